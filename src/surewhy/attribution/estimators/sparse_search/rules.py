"""Sparse hypotheses about a game, found by beam search and weighed by their marginal likelihood.

A *rule* is a conjunction such as "3 is kept and 7 is absent". A hypothesis is a weighted sum of a few rules,
a constant and the share of parts kept. Rules grow one condition at a time, as in Friedman's MARS (1991).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from math import comb
from typing import TypeAlias

import numpy as np

from surewhy.arrays import Bools, Floats

Conjunction: TypeAlias = tuple[tuple[int, bool], ...]  # each condition is a part, and whether it is kept

# `python -m benchmarks.citing.simulated` shows what the search finds with these.
_RIDGE = 0.1  # the noise's variance over the prior variance of a rule's weight
_BEAM, _KEPT = 10, 60  # of each number of rules: the hypotheses that are extended, and those that are kept
_MOST_RULES, _MOST_CONDITIONS, _MOST_PARENTS = 20, 4, 12
_PATIENCE = 3  # rules beyond the best hypothesis so far, since the first of a pair may explain little
_TEMPERATURE = 1.5  # flattens the weights, as no hypothesis is true and noise is not normal


class Design:
    """Masks, with each one's share of the input, and the rules' truth at them."""

    def __init__(self, masks: Bools, shares: Floats) -> None:
        self.masks, self._base = masks, [np.ones(len(masks)), shares - 0.5]
        self._columns: dict[Conjunction, Floats] = {(): self._base[0]}

    def column(self, rule: Conjunction) -> Floats:
        if rule not in self._columns:
            part, kept = rule[-1]
            self._columns[rule] = self.column(rule[:-1]) * (self.masks[:, part] == kept)
        return self._columns[rule]

    def matrix(self, rules: tuple[Conjunction, ...]) -> Floats:
        """(2 + rules, masks)."""
        return np.array([*self._base, *map(self.column, rules)])


@dataclass(frozen=True, eq=False)
class Hypotheses:
    hypotheses: list[tuple[Conjunction, ...]]
    coefficients: list[Floats]  # for the rows of `Design.matrix`
    weights: Floats  # they sum to 1
    noise: float  # the variance that the hypotheses leave unexplained

    def predict(self, design: Design) -> Floats:
        """(hypotheses, masks)."""
        pairs = zip(self.hypotheses, self.coefficients, strict=True)
        return np.array([coefficients @ design.matrix(rules) for rules, coefficients in pairs])

    def values_and_chances(self, n_parts: int) -> Floats:
        """(2, parts): each part's mean Shapley value, and its chance of being in some rule."""
        values, chances = both = np.zeros((2, n_parts))
        for rules, coefficients, weight in zip(self.hypotheses, self.coefficients, self.weights, strict=True):
            chances[list({part for rule in rules for part, _ in rule})] += weight
            for rule, coefficient in zip(rules, coefficients[2:], strict=True):
                n_kept = sum(kept for _, kept in rule)
                for part, kept in rule:
                    values[part] += weight * coefficient * _shapley_share(len(rule), n_kept, kept)
        return both


@cache
def _shapley_share(n_conditions: int, n_kept: int, kept: bool) -> float:
    """The chance that a part's arrival, in a random order, makes the rule true; or minus that of false."""
    return 1 / comb(n_conditions, n_kept) / (n_kept if kept else n_kept - n_conditions)


def fit_posterior(design: Design, outputs: Floats, log_prior: Floats) -> Hypotheses:
    """`log_prior` holds each part's log odds of mattering, against an average part."""
    centred, numbers = outputs - outputs.mean(), design.masks.astype(np.float64)
    if not centred.any():
        return Hypotheses([()], [np.zeros(2)], np.ones(1), 1.0)
    scores: dict[tuple[Conjunction, ...], float] = {(): 0.0}
    beam, best_depth = list(scores), 0
    for depth in range(1, min(len(outputs) // 3 + 1, _MOST_RULES) + 1):
        children: dict[frozenset[Conjunction], tuple[float, tuple[Conjunction, ...]]] = {}
        for rules in beam:
            for gain, rule in _extensions(design, numbers, centred, rules, log_prior):
                child = scores[rules] + gain, (*rules, rule)
                children[frozenset(child[1])] = max(child, children.get(frozenset(child[1]), child))
        kept = sorted(children.values(), reverse=True)[:_KEPT]
        if kept and kept[0][0] > max(scores.values()):
            best_depth = depth
        scores |= {rules: score for score, rules in kept}
        beam = [rules for _, rules in kept[:_BEAM]]
        if depth >= best_depth + _PATIENCE:
            break
    hypotheses = sorted(scores, key=scores.__getitem__, reverse=True)[: 2 * _KEPT]
    weights = np.exp((np.array([scores[one] for one in hypotheses]) - scores[hypotheses[0]]) / _TEMPERATURE)
    fits = [_ridge(design.matrix(rules), centred)[1:] for rules in hypotheses]
    misfit = np.average([residuals @ centred for _, residuals in fits], weights=weights)
    return Hypotheses(hypotheses, [one for one, _ in fits], weights / weights.sum(), misfit / len(outputs))


def _ridge(matrix: Floats, outputs: Floats) -> tuple[Floats, Floats, Floats]:
    """The columns whitened by the regularised Gram matrix, the coefficients and the residuals."""
    root = np.linalg.inv(np.linalg.cholesky(matrix @ matrix.T + _RIDGE * np.eye(len(matrix))))
    whitened = root @ matrix
    coefficients = (whitened @ outputs) @ root
    return whitened, coefficients, outputs - coefficients @ matrix


def _extensions(
    design: Design, numbers: Floats, outputs: Floats, rules: tuple[Conjunction, ...], log_prior: Floats
) -> Iterator[tuple[float, Conjunction]]:
    """The best further rules, each with its gain in log posterior. The noise's variance is integrated out."""
    (n, d), parents = numbers.shape, _parents(rules)
    whitened, _, residuals = _ridge(design.matrix(rules), outputs)
    within = np.array(list(map(design.column, parents)))
    # (parents, parts): each candidate's product with the residuals, and its squared length beyond the fit.
    products = (within * residuals) @ numbers
    explained = ((within[:, None] * whitened).reshape(-1, n) @ numbers).reshape(len(parents), -1, d)
    lengths = np.maximum(within @ numbers - np.sum(explained**2, axis=1), 0) + _RIDGE
    left = np.maximum(1 - products**2 / lengths / (residuals @ outputs), 1e-12)
    gains = log_prior - n / 2 * np.log(left) - np.log(lengths / _RIDGE) / 2

    # The prior: a rule is as likely to stand alone as to refine another, and to bring a new part as an old.
    used = list({part for rule in rules for part, _ in rule})
    choices = np.full(d, d / (len(used) + 1))
    choices[used] = len(used)
    gains -= np.log(choices)
    gains[1:] -= np.log(max(len(parents) - 1, 1))
    for place, parent in enumerate(parents):
        gains[place, [part for part, _ in parent]] = -np.inf
    best = np.argsort(-gains, axis=None)[: _KEPT // (1 + bool(rules))]
    for place, part in zip(*(index.tolist() for index in np.divmod(best, d)), strict=True):
        if (rule := (*parents[place], (part, True))) not in rules and gains[place, part] > -np.inf:
            yield float(gains[place, part]), rule


def _parents(rules: tuple[Conjunction, ...]) -> list[Conjunction]:
    """What a new rule may refine: nothing, or an earlier rule with its last condition either way."""
    either_way = [(*rule[:-1], (rule[-1][0], kept)) for rule in rules for kept in (True, False)]
    return [(), *[rule for rule in either_way if len(rule) < _MOST_CONDITIONS][:_MOST_PARENTS]]
