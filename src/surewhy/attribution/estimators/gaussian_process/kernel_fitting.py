"""Fit the kernel's hyperparameters by their posterior mode, and add strong three-way interactions."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri
from scipy.optimize import minimize

from surewhy.arrays import Floats, Ints
from surewhy.attribution.estimators.gaussian_process.kernel import Kernel, products

# Five parameters are shared: log sum(b), the power of a feature's importance that b follows, the same two
# for a, and the log nugget. Each feature then has its own log factor on b, and another on a.
_MEANS = np.array([np.log(3), 0.7, -1.0, 1.5, -5.0])
_DEVIATIONS = np.array([0.7, 0.4, 2.0, 0.5, 2.0])
_OWN_DEVIATIONS = (0.8, 1.0)
_STEPS = np.array([0.25, 0.25, 1.0, 0.5, 1.5])  # near the posterior deviations, which speeds up the search
_OWN_STEP = 0.7
_LIMITS = [(-5.0, 5.5), (-6.0, 8.0), (-6.0, 6.0), (-4.0, 4.0), (-4.0, 3.5)]  # in steps from the mean
_EVALUATIONS = 7  # per round; each round starts from the last, and a full search overfits
_FLOOR = 0.45  # added to importances that average 1, so that a feature once thought small can recover

_MOST_CANDIDATES = 1000  # interactions
_MOST_MEMBERS = 45  # features that a triple may hold
_PAIR_EVIDENCE, _TRIPLE_EVIDENCE = 8.0, 3.0  # in squared standard errors


@dataclass(frozen=True, eq=False)
class FittedKernel:
    kernel: Kernel
    position: Floats  # in steps from the prior mean

    @property
    def adaptation(self) -> float:
        """How far the features' own parameters have moved to suit the data."""
        return float(np.sum(self.position[len(_MEANS) :] ** 2))


def fit_kernel(
    signs: Floats, odd: Floats, importance: Floats, linearity: float, start: Floats | None
) -> FittedKernel:
    """`linearity` is a first guess at the ratio of linear to other variance."""
    objective = _NegativeLogPosterior(signs, odd, importance, linearity)
    start = np.zeros(5 + 2 * signs.shape[1]) if start is None else start
    limits = _LIMITS + [(-6.0, 6.0)] * (len(start) - 5)
    with suppress(StopIteration):
        minimize(objective, start, jac=True, method="L-BFGS-B", bounds=limits)
    position = min(objective.evaluated, key=lambda point: point[0])[1]
    return FittedKernel(objective.kernel(position), position)


def invert(covariance: Floats) -> tuple[Floats, Floats]:
    """The inverse and the lower Cholesky factor."""
    factor, failed = dpotrf(covariance, lower=True)
    if failed:
        raise np.linalg.LinAlgError("The kernel matrix is not positive definite.")
    lower = dpotri(factor, lower=True)[0]
    inverse = lower + lower.T
    np.fill_diagonal(inverse, lower.diagonal())
    return inverse, factor


class _NegativeLogPosterior:
    """Minus the log posterior and its gradient, with the amplitude profiled out."""

    def __init__(self, signs: Floats, odd: Floats, importance: Floats, linearity: float) -> None:
        self.signs, self.odd, d = signs, odd, signs.shape[1]
        self.importance = np.log(importance / (importance.mean() or 1) + _FLOOR)
        self.means = np.append(_MEANS, np.zeros(2 * d))
        self.means[2] = np.clip(np.log(max(linearity, 1e-9)), _MEANS[2], 9)
        self.steps = np.append(_STEPS, _OWN_STEP * np.repeat(_OWN_DEVIATIONS, d))
        self.precisions = (self.steps / np.append(_DEVIATIONS, np.repeat(_OWN_DEVIATIONS, d))) ** 2
        self.evaluated: list[tuple[float, Floats]] = []

    def kernel(self, position: Floats) -> Kernel:
        parameters = self.means + self.steps * position
        own = parameters[5:].reshape(2, -1)
        shares = np.exp(np.outer(parameters[[1, 3]], self.importance) + own)
        interaction, linear = shares * (np.exp(parameters[[0, 2]]) / shares.sum(axis=1))[:, None]
        return Kernel(interaction, linear, float(np.exp(parameters[4])))

    def __call__(self, position: Floats) -> tuple[float, Floats]:
        signs, n, kernel = self.signs, len(self.signs), self.kernel(position)
        sinh, cosh = kernel.hyperbolic(signs, signs)
        covariance = sinh + (signs * kernel.linear) @ signs.T
        covariance.flat[:: n + 1] += kernel.nugget
        slope, factor = invert(covariance)
        weights = slope @ self.odd
        misfit = weights @ self.odd
        value = n * np.log(misfit) / 2 + np.log(factor.diagonal()).sum() + self.precisions @ position**2 / 2
        self.evaluated.append((value, position.copy()))
        if len(self.evaluated) >= _EVALUATIONS:
            raise StopIteration  # the search's own limit lets a line search run on

        slope -= np.outer(weights, weights * (n / misfit))  # twice the derivative by the covariance
        cosh *= slope
        by_interaction = ((cosh @ signs) * signs).sum(axis=0) - np.vdot(slope, sinh) / np.tanh(
            kernel.interaction.sum()
        )
        by_linear = ((slope @ signs) * signs).sum(axis=0)
        shared, own = [], []
        for values, derivative in ((kernel.interaction, by_interaction), (kernel.linear, by_linear)):
            by_share = values * (derivative - derivative @ values / values.sum())
            shared += [derivative @ values, by_share @ self.importance]
            own.append(by_share)
        gradient = np.concatenate([shared, [np.trace(slope) * kernel.nugget], *own]) / 2
        return value, gradient * self.steps + self.precisions * position


def with_triples(kernel: Kernel, signs: Floats, odd: Floats, even: Floats, inverse: Floats) -> Kernel:
    """Single out the few strong interactions of three features that a boosted model or a rule has.

    The kernel spreads its prior over all triples. A strong one also shows as three strong two-way
    interactions in the even part, which comes free with every pair of masks. `inverse` is that of the odd
    part's covariance under `kernel`.
    """
    strength = _pair_strength(kernel, signs, even - even.mean())
    members = np.argsort(-strength.sum(axis=0))[:_MOST_MEMBERS]
    triples = members[_all_triples(len(members))]
    priority = strength[triples, np.roll(triples, 1, axis=1)].prod(axis=1)
    triples = triples[np.argsort(-priority)[:_MOST_CANDIDATES]]
    # The further down the list, the more evidence it takes.
    needed = _TRIPLE_EVIDENCE + 2 * np.log(5 + np.arange(len(triples)))
    chosen, variances = _select(products(signs, triples), odd, inverse, needed)
    return replace(kernel, triples=triples[chosen], triple_variances=variances)


def _pair_strength(kernel: Kernel, signs: Floats, even: Floats) -> Floats:
    inverse = invert(kernel.even_among(signs))[0]
    strength = np.outer(kernel.interaction, kernel.interaction) / np.sinh(kernel.interaction.sum())
    pairs = np.column_stack(np.triu_indices(len(strength), 1))
    means = ((signs.T * (inverse @ even)) @ signs * strength)[tuple(pairs.T)]
    pairs = pairs[np.argsort(-np.abs(means))[:_MOST_CANDIDATES]]
    chosen, variances = _select(products(signs, pairs), even, inverse, np.full(len(pairs), _PAIR_EVIDENCE))
    strength[tuple(pairs[chosen].T)] += variances
    return np.triu(strength, 1) + np.triu(strength, 1).T


def _select(terms: Floats, outputs: Floats, inverse: Floats, needed: Floats) -> tuple[Ints, Floats]:
    """Forward selection by marginal likelihood, as in Tipping and Faul's sparse Bayesian learning.

    Columns of `terms` are added while one has the evidence needed, each at its likeliest variance.
    """
    n, solved = len(outputs), inverse @ terms
    score, precision, misfit = outputs @ solved, np.sum(solved * terms, axis=0), outputs @ inverse @ outputs
    updates, variances = np.empty((n // 8, terms.shape[1])), []
    chosen: list[int] = []
    least_misfit = 1e-6 * misfit  # what is left of an exact fit is rounding
    while (j := len(chosen)) < len(updates) and misfit > least_misfit:
        evidence = score**2 / precision * (n / misfit)
        evidence[chosen] = 0
        i = int(np.argmax(evidence - needed))
        if evidence[i] < needed[i]:
            break
        chosen.append(i)
        variances.append((evidence[i] - 1) / precision[i])
        share = variances[-1] / evidence[i]
        overlap = solved[:, i] @ terms - updates[:j, i] @ updates[:j]
        misfit -= share * score[i] ** 2
        score = score - share * score[i] * overlap
        precision = np.maximum(precision - share * overlap**2, 1e-3)
        updates[j] = overlap * np.sqrt(share)
    return np.array(chosen, dtype=np.intp), np.array(variances)


@cache
def _all_triples(n: int) -> Ints:
    return np.array(list(combinations(range(n), 3)))
