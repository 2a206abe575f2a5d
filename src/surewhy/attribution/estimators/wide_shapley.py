"""Shapley values of thousands of features against one baseline, by regression on pairs of masks.

This is KernelSHAP with paired sampling (Covert and Lee, 2021) and coalition sizes drawn uniformly, which
gives every pair the same leverage (Musco and Witter, 2025).
docs/theory/one-baseline.md derives the interval.
"""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import brentq
from scipy.sparse.linalg import LinearOperator, cg

from surewhy.arrays import Bools, Floats
from surewhy.attribution.estimators.coalitions import random_masks
from surewhy.attribution.estimators.estimator import Estimate, Problem
from surewhy.attribution.estimators.gaussian_process.calibration import unseen_error
from surewhy.attribution.perturbations import Perturbations
from surewhy.statistics.intervals import effective_dof
from surewhy.statistics.threads import one_thread

_BLOCK_CELLS = 2**17  # masks are kept as bits, and unpacked a cache-sized block at a time
_TOLERANCE, _ROUNDING = 1e-6, 1e-4
_PASSES, _DEGREE, _LEAST_GAIN = 3, 11, 0.1


class WideShapley:
    """An `Estimator` that needs no matrix of features by features. Only `active` features can matter."""

    exact_cost = np.inf

    def __init__(self, problem: Problem, active: Bools) -> None:
        self._problem, self._active = problem, active
        self._d = d = int(active.sum())
        self.least, self.opening = 2 * (d + d // 4), 4 * d  # as for the Gaussian process, just below
        self._bits = np.empty((0, -(-d // 8)), dtype=np.uint8)
        self._shares = np.empty(0)  # of the features, in each mask
        # (pairs, targets): the odd part of the game, less what an even split of the total would give.
        self._odd = np.empty((0, len(problem.prediction)))

    def propose(self, most: int, horizon: int) -> Perturbations:
        d, rng = self._d, self._problem.rng
        sizes = np.array_split(rng.integers(1, d, most // 2), 1 + most * d // _BLOCK_CELLS)
        self._masks = np.vstack([random_masks(some, d, rng) for some in sizes])
        keep = np.ones((2 * len(self._masks), self._problem.n_features), dtype=bool)
        keep[:, self._active] = np.vstack([self._masks, ~self._masks])
        return Perturbations(keep)

    def update(self, outputs: Floats) -> None:
        (kept, complement), shares = np.split(outputs, 2), self._masks.mean(axis=1)
        odd = (kept - complement) / 2 - np.outer(shares - 0.5, self._problem.total)
        self._bits = np.vstack([self._bits, np.packbits(self._masks, axis=1)])
        self._shares, self._odd = np.append(self._shares, shares), np.vstack([self._odd, odd])

    @one_thread()
    def estimate(self) -> list[Estimate]:
        targets = range(self._odd.shape[1])
        return [self._estimate(target).expanded(self._active, self._problem.n_features) for target in targets]

    def _estimate(self, target: int) -> Estimate:
        d, n, odd = self._d, len(self._odd), self._odd[:, target]
        trend: Floats = np.zeros(n)
        gains: Floats = np.ones(n)
        departures: Floats = np.zeros(d)
        for last in np.arange(_PASSES) == _PASSES - 1:
            departures = self._solve(odd - trend, gains, departures)
            fitted = np.concatenate([masks @ departures for _, masks in self._blocks()])
            residuals, inverse = odd - trend - gains * fitted, _inverse_diagonal(gains, d)
            if last or np.abs(residuals).max() <= _ROUNDING * np.abs(odd).max():
                break
            # What each pair's fit would be, were that pair left out.
            trend, gains = self._by_size(odd, fitted - d * inverse * residuals)
        squares, fourth_powers = np.zeros((2, d))
        errors = inverse * self._weights * residuals
        for rows, masks in self._blocks():
            terms = ((masks - self._shares[rows, None]) * errors[rows, None]) ** 2
            squares += terms.sum(axis=0)
            fourth_powers += (terms**2).sum(axis=0)
        values = departures + self._problem.total[target] / d
        # A perfect fit is no proof of one, and nothing bounds a departure, so the largest effect stands in.
        scale = np.abs(values).max() or np.abs(self._problem.prediction[target]) or 1.0
        return Estimate(
            values,
            np.sqrt(squares + unseen_error(float(scale), n) ** 2),
            effective_dof(squares, fourth_powers, n - d),
            shrinkage=lambda more: np.outer(np.sqrt((n - d) / (n - d + more / 2)), np.ones(d)),
        )

    @property
    def _weights(self) -> Floats:
        """With these, the squares of each column of the centred masks average 1."""
        return 1 / (self._shares * (1 - self._shares))

    def _solve(self, odd: Floats, gains: Floats, start: Floats) -> Floats:
        """The b at which X'W(odd - gains * Xb) is zero. Centring b and the sums stands for centring X."""
        weights = self._weights

        def moments(outputs: Floats, b: Floats) -> Floats:
            centred, sums = b - b.mean(), np.zeros(self._d)
            for rows, masks in self._blocks():
                sums += (weights[rows] * (outputs[rows] - gains[rows] * (masks @ centred))) @ masks
            return sums - sums.mean()

        normal = LinearOperator((self._d,) * 2, lambda b: moments(0 * odd, -b), dtype=np.float64)
        return cg(normal, moments(odd, 0 * start), start, rtol=_TOLERANCE)[0]

    def _by_size(self, odd: Floats, linear: Floats) -> tuple[Floats, Floats]:
        """Fit `odd` as trend + gains * `linear`, both smooth in the size of the mask.

        A model that saturates departs from a line mostly in these two ways. Neither moves the values, as long
        as the gains average 1 over sizes, so taking them out only removes noise.
        """
        polynomials = np.polynomial.legendre.legvander(2 * self._shares - 1, _DEGREE)
        trends, gains = polynomials[:, 1::2] - polynomials[:, 1:2], polynomials[:, ::2]  # trends end at 0
        design, roots = np.hstack([trends, gains * linear[:, None]]), np.sqrt(self._weights)
        of_trends, of_gains = np.split(np.linalg.lstsq(design * roots[:, None], odd * roots)[0], 2)
        gain = np.maximum(gains @ of_gains / max(of_gains[0], _LEAST_GAIN), _LEAST_GAIN)
        return trends @ of_trends, gain / gain.mean()

    def _blocks(self) -> Iterator[tuple[slice, Floats]]:
        step = max(_BLOCK_CELLS // self._d, 1)
        for rows in (slice(start, start + step) for start in range(0, len(self._bits), step)):
            yield rows, np.unpackbits(self._bits[rows], axis=1, count=self._d).astype(np.float64)


def _inverse_diagonal(gains: Floats, d: int) -> float:
    """Of X'W diag(gains) X, by the fixed point of Marchenko and Pastur. For gains of 1 it is 1 / (n - d)."""
    return brentq(lambda k: np.sum(gains * k / (1 + gains * k * d)) - 1, 0, 1, xtol=1e-15)
