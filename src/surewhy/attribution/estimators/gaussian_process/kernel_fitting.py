"""Fit the kernel's hyperparameters by their posterior mode, and add strong three-way interactions."""

from contextlib import suppress
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri
from scipy.optimize import minimize

from surewhy.arrays import Floats, Ints
from surewhy.attribution.estimators.gaussian_process.kernel import EvenKernel, Kernel, products

# `python -m benchmarks.baseline.ablation constants` searches around the tuned constants of this file.
# Normal priors on log sum(b), the power of a feature's importance that b follows, the same two for a, and
# the log nugget.
_MEANS = np.array([np.log(3), 0.7, -1.0, 1.5, -5.0])
_DEVIATIONS = np.array([0.7, 0.4, 2.0, 0.5, 2.0])
_OWN_DEVIATION = 0.8  # of each feature's own log factor on b
_FLOOR = 0.45  # added to importances that average 1, so that a feature once thought small can recover
_EVALUATIONS = 7  # per round; each round starts from the last
_STEP = 0.6  # the search's unit, in prior deviations
_LIMIT = 3 / _STEP  # three prior deviations, which keep the kernel matrix well conditioned

_SPARE_PAIRS = 4  # beyond one per feature, before residuals mean anything
_MOST_CANDIDATES = 1000  # interactions; this and the next bound the cost
_MOST_MEMBERS = 45  # features that a triple may hold
_PAIR_EVIDENCE, _TRIPLE_EVIDENCE = 8.0, 3.0  # in squared standard errors


def fit_kernel(signs: Floats, parts: Floats, sizes: Floats, start: Floats | None) -> tuple[Kernel, Floats]:
    """The kernel for the (2, n) odd and even `parts`, and its position in steps from the prior mean.

    `sizes` are the absolute values so far, which stand for the features' importance.
    """
    objective = _NegativeLogPosterior(signs, parts, sizes)
    start = np.zeros(len(objective.means)) if start is None else start
    with suppress(StopIteration):
        minimize(objective, start, jac=True, method="L-BFGS-B", bounds=[(-_LIMIT, _LIMIT)] * len(start))
    position = min(objective.evaluated, key=lambda point: point[0])[1]
    return objective.kernel(position), position


def least_squares(signs: Floats, odd: Floats) -> Floats:
    """The slopes. With too few pairs they are shrunk, so that they do not look like a perfect fit."""
    n, d = signs.shape
    ridge = 1e-12 * n if n > d + _SPARE_PAIRS else 0.1 * d
    return np.linalg.solve(signs.T @ signs + ridge * np.eye(d), odd @ signs)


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
    """Minus the log posterior and its gradient, with each part's amplitude profiled out."""

    def __init__(self, signs: Floats, parts: Floats, importance: Floats) -> None:
        self.signs, self.parts, d = signs, (parts[0], parts[1] - parts[1].mean()), signs.shape[1]
        # A part that is flat but for float32's rounding says nothing of the kernel.
        sizes = np.abs(self.parts).max(axis=1)
        self.informative = sizes > 1e-5 * sizes.max()
        self.importance = np.log(importance / (importance.mean() or 1) + _FLOOR)
        self.means = np.append(_MEANS, np.zeros(d))
        self.steps = _STEP * np.append(_DEVIATIONS, np.full(d, _OWN_DEVIATION))
        self.evaluated: list[tuple[float, Floats]] = []

    def kernel(self, position: Floats) -> Kernel:
        parameters = self.means + self.steps * position
        shares = np.exp(np.outer(parameters[[1, 3]], self.importance))
        shares[0] *= np.exp(parameters[5:])
        interaction, linear = shares * (np.exp(parameters[[0, 2]]) / shares.sum(axis=1))[:, None]
        return Kernel(interaction, float(np.exp(parameters[4])), linear)

    def __call__(self, position: Floats) -> tuple[float, Floats]:
        signs, (n, d), kernel = self.signs, self.signs.shape, self.kernel(position)
        hyperbolic = kernel.hyperbolic(signs, signs)
        value, by_nugget = float(_STEP**2 * position @ position / 2), 0.0
        by_b, by_a = np.zeros((2, d))
        for is_even in np.flatnonzero(self.informative):
            own, derivative, part = hyperbolic[is_even], hyperbolic[1 - is_even], self.parts[is_even]
            covariance = own + (1 if is_even else (signs * kernel.linear) @ signs.T)
            slope, factor = invert(kernel.with_nugget(covariance))
            weights = slope @ part
            value += n * np.log(weights @ part) / 2 + np.log(factor.diagonal()).sum()
            # Twice the derivative by the covariance.
            slope -= np.outer(weights, weights * n / (weights @ part))
            by_b += (((slope * derivative) @ signs) * signs).sum(axis=0)
            by_b -= np.vdot(slope, own) / np.tanh(kernel.interaction.sum())
            by_a += 0 if is_even else ((slope @ signs) * signs).sum(axis=0)
            by_nugget += np.trace(slope) * kernel.nugget
        self.evaluated.append((value, position.copy()))
        if len(self.evaluated) >= _EVALUATIONS:
            raise StopIteration  # the search's own limit lets a line search run on

        shared, by_shares = [], []
        for values, by_values in ((kernel.interaction, by_b), (kernel.linear, by_a)):
            by_shares.append(values * (by_values - by_values @ values / values.sum()))
            shared += [by_values @ values, by_shares[-1] @ self.importance]
        gradient = np.concatenate([shared, [by_nugget], by_shares[0]]) / 2
        return value, gradient * self.steps + _STEP**2 * position


def with_triples(kernel: Kernel, signs: Floats, parts: Floats, inverses: tuple[Floats, Floats]) -> Kernel:
    """Single out the few strong interactions of three features that a boosted model or a rule has.

    The kernel spreads its prior over all triples. A strong one also shows as three strong two-way
    interactions in the even part, which comes free with every pair of masks. `inverses` are those of the
    two parts' covariances under `kernel`.
    """
    strength = _pair_strength(with_pairs(kernel.even, signs, parts[1] - parts[1].mean(), inverses[1]))
    members = np.argsort(-strength.sum(axis=0))[:_MOST_MEMBERS]
    triples = np.array(list(combinations(members.tolist(), 3)))
    priority = strength[triples, np.roll(triples, 1, axis=1)].prod(axis=1)
    triples = triples[np.argsort(-priority)[:_MOST_CANDIDATES]]
    # The largest of k null terms has evidence of about 2 log k, so it takes more further down the list.
    needed = _TRIPLE_EVIDENCE + 2 * np.log(5 + np.arange(len(triples)))
    chosen, variances = _select(products(signs, triples), parts[0], inverses[0], needed)
    return replace(kernel, triples=triples[chosen], triple_variances=variances)


def with_pairs(kernel: EvenKernel, signs: Floats, even: Floats, inverse: Floats) -> EvenKernel:
    """Single out the strong interactions of two features. `even` is centred."""
    pairs = np.column_stack(np.triu_indices(signs.shape[1], 1))
    means = ((signs.T * (inverse @ even)) @ signs * _pair_strength(kernel))[tuple(pairs.T)]
    pairs = pairs[np.argsort(-np.abs(means))[:_MOST_CANDIDATES]]
    chosen, variances = _select(products(signs, pairs), even, inverse, np.full(len(pairs), _PAIR_EVIDENCE))
    return replace(kernel, pairs=pairs[chosen], pair_variances=variances)


def _pair_strength(kernel: EvenKernel) -> Floats:
    strength = np.outer(kernel.interaction, kernel.interaction) / np.sinh(kernel.interaction.sum())
    strength[tuple(kernel.pairs.T)] += kernel.pair_variances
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
