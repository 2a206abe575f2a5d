"""The distributions of perturbations that a linear model is fitted on.

LIME's kernel exp(-distance^2 / (2 width^2)) is a product over features, so it is folded into the probability
of each feature's value. Samples then carry no kernel weight, and none is wasted on a narrow kernel.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from surewhy.arguments import SURROGATE_FEATURES, check_limit
from surewhy.arrays import Bools, Floats, Ints
from surewhy.attribution.estimators.coalitions import random_masks
from surewhy.attribution.estimators.estimator import Problem
from surewhy.attribution.estimators.table_sampling.cells import (
    Covariates,
    additive_fit,
    relative,
    row_sizes,
    standard_score,
)
from surewhy.attribution.perturbations import Perturbations

_Scalar = TypeVar("_Scalar", bound=np.generic)

# `python -m benchmarks.tabular.ablation` varies each of these.
_RARE = 0.12  # a feature that is this seldom present, or absent, is oversampled
_FAR = 4.0  # mean absolute deviations, beyond which values are oversampled; 0.14% of normal ones are
_CONTROL_PENALTY = 3.0  # in samples, so that control variates do no harm while those are few
_MOST_FORCED = 0.5  # so that no importance weight passes 2
_MOST_CONTROLLED = 300  # features; beyond, doubling the design costs more than it saves


def presence_chances(share: Floats, n_features: int, kernel_width: float | None) -> Floats:
    """The chance that a feature is present under the kernel, given its chance without."""
    weight_if_absent = max(math.exp(-0.5 / width_in_use(n_features, kernel_width) ** 2), 1e-4)
    return share / (share + (1 - share) * weight_if_absent)


def width_in_use(n_features: int, kernel_width: float | None) -> float:
    return kernel_width or 0.75 * math.sqrt(max(n_features, 1))


@dataclass(frozen=True)
class DesignBatch:
    perturbations: Perturbations
    design: Floats  # (samples, terms) float32
    weights: Floats | None = None  # importance weights with mean 1


@dataclass(frozen=True)
class Terms:
    """The design's columns: an intercept, one per active feature, then any control variates."""

    active: Ints  # the features that vary at all; the others' values are zero
    centres: Floats  # what was subtracted from each active feature's column
    at_input: Floats  # each active feature's column, before centring, for the input itself
    offset: Floats  # (targets, active): a known part of the coefficients, left out of the fit
    penalty: Floats  # (terms, terms)
    least_density: float  # of the draws, relative to the distribution that a detection limit refers to
    inputs_per_sample: int = 1
    sums_to_total: bool = False  # the coefficients sum to prediction minus base value, so one is not free
    bounds: tuple[Floats, Floats] | None = None
    input_offsets: Floats | None = None  # see Surrogate.offsets

    @property
    def main(self) -> slice:
        return slice(1, 1 + len(self.active))

    @property
    def variances(self) -> Floats:
        """Of each column of the design, roughly."""
        variances = np.ones(len(self.penalty))
        variances[self.main] = np.where(self.centres > 0, self.centres * (1 - self.centres), 0.25)
        return variances


class Neighbourhood(ABC):
    """A source of samples for a linear fit."""

    terms: Terms

    def __init__(self, problem: Problem) -> None:
        remedy = 'Use method="shapley", or group the features.'
        check_limit(problem.n_features, SURROGATE_FEATURES, "This method would fit {} features", remedy)
        self._problem = problem

    @abstractmethod
    def draw(self, samples: int) -> DesignBatch: ...

    def response(self, batch: DesignBatch, outputs: Floats) -> Floats:
        """What is regressed on the design, as (samples, targets)."""
        return outputs - self._problem.base_outputs.mean(axis=0)


class _Bernoulli:
    """Independent Bernoulli draws, as uniform numbers to compare with the chances.

    Some samples have one number forced into a *range*, and bounded importance weights undo that. Ranges are
    the columns of (feature, low, high, share of the samples): each feature's rare side, and any `tails`.
    """

    def __init__(self, chances: Floats, rng: np.random.Generator, tails: Floats | None = None) -> None:
        self.chances, self._rng = chances.astype(np.float32), rng
        low, high = np.where(chances < 0.5, 0, chances), np.where(chances < 0.5, chances, 1)
        ranges = np.array([np.arange(len(chances)), low, high, _RARE - (high - low)])
        ranges = ranges if tails is None else np.hstack([ranges, tails])
        features, self._low, self._high, forcing = ranges[:, (ranges[2] > ranges[1]) & (ranges[3] > 0)]
        self._features = features.astype(np.intp)
        self._forcing = forcing * min(1, _MOST_FORCED / (forcing.sum() or 1))
        self.unforced = 1 - float(self._forcing.sum())

    def sample(self, n: int) -> tuple[Floats, Bools, Floats | None]:
        uniform = self._rng.random((n, len(self.chances)), np.float32)
        if not len(self._features):
            return uniform, uniform < self.chances, None
        choice = np.cumsum(self._forcing).searchsorted(self._rng.random(n))
        rows, lengths = np.flatnonzero(choice < len(self._features)), self._high - self._low
        choice = choice[rows]
        uniform[rows, self._features[choice]] = self._rng.uniform(self._low[choice], self._high[choice])
        drawn = uniform[:, self._features]
        shown = (self._low.astype(np.float32) <= drawn) & (drawn <= self._high.astype(np.float32))
        return uniform, uniform < self.chances, 1 / (self.unforced + shown @ (self._forcing / lengths))


class MaskNeighbourhood(Neighbourhood):
    """Text, images and arrays: each feature is kept by a fair coin, before the kernel."""

    def __init__(self, problem: Problem, kernel_width: float | None) -> None:
        super().__init__(problem)
        d = problem.n_features
        self._presence = _Bernoulli(presence_chances(np.full(d, 0.5), d, kernel_width), problem.rng)
        offset = np.zeros((len(problem.prediction), d))
        chances, penalty = self._presence.chances, np.zeros((d + 1, d + 1))
        self.terms = Terms(np.arange(d), chances, np.ones(d), offset, penalty, self._presence.unforced)

    def draw(self, samples: int) -> DesignBatch:
        _, present, weights = self._presence.sample(samples)
        design = np.ones((samples, 1 + present.shape[1]), np.float32)
        np.subtract(present, self._presence.chances, out=design[:, 1:])
        return DesignBatch(Perturbations(present), design, weights)


class TableNeighbourhood(Neighbourhood):
    """Each feature takes the value of its own random background row, so only seen values occur.

    A feature is present when that value falls in the input's bin. With `continuous`, numeric features
    get normal noise around the input instead. With `controlled`, a value's effect in an additive fit to the
    background is a control variate. It is centred on either side of the bin, so it removes only noise.
    """

    def __init__(
        self, problem: Problem, kernel_width: float | None, bins: int, continuous: bool, controlled: bool
    ) -> None:
        super().__init__(problem)
        background, row, d = problem.background, problem.row, problem.n_features
        assert background is not None and row is not None
        self._background, n = background, len(background)
        low, high = background.bin_of(row, bins)
        self._noisy = continuous & background.numeric & np.isfinite(row) & (background.n_values > 2)
        low, high = np.where(self._noisy, row, low), np.where(self._noisy, row, high)
        self._start, stop = background.members(low, high)
        self._size = stop - self._start
        self._own = ~(low < high) | (self._size == 0)  # present means the input's own value
        share = np.where(self._noisy, 1, np.where(self._size == 0, max(1 / (n + 1), 0.01), self._size / n))
        chances = presence_chances(share, d, kernel_width)
        self._presence = _Bernoulli(chances, problem.rng, self._tails(chances))
        self._noise = 1 / math.hypot(1, 1 / width_in_use(d, kernel_width))

        active = np.flatnonzero((share < 1) | self._noisy)
        varied = (background.n_values > 2) & (share < 1) & (controlled and len(active) <= _MOST_CONTROLLED)
        self._controls = np.flatnonzero(varied)
        if len(self._controls):
            self._prepare_controls()
        distances = (row - background.mean) / np.where(self._noisy, background.deviation, 1)
        self.terms = Terms(
            active=active,
            centres=np.where(self._noisy, 0, self._presence.chances)[active],
            at_input=1.0 - self._noisy[active],
            offset=np.zeros((len(problem.prediction), len(active))),
            penalty=np.diag(
                np.append(np.zeros(1 + len(active)), np.full(len(self._controls), _CONTROL_PENALTY))
            ),
            least_density=self._presence.unforced,
            bounds=(low, high),
            input_offsets=np.where(self._noisy, distances, 1) if self._noisy.any() else None,
        )

    def draw(self, samples: int) -> DesignBatch:
        uniform, present, weights = self._presence.sample(samples)
        places, terms = self._places(uniform), self.terms
        design = np.empty((samples, len(terms.penalty)), np.float32)
        design[:, 0] = 1
        design[:, terms.main] = _columns(present, terms.active) - terms.centres.astype(np.float32)
        shifts = None
        if self._noisy.any():
            deviations = (self._noise * self._noisy).astype(np.float32)
            shifts = self._problem.rng.standard_normal(present.shape, np.float32) * deviations
            design[:, terms.main] += _columns(shifts - self._noisy, terms.active)
        if len(self._controls):
            controls = design[:, terms.main.stop :]
            np.subtract(
                self._control_values.take(_columns(places, self._controls)), self._outside, out=controls
            )
            controls -= _columns(present, self._controls) * (self._inside - self._outside)
            controls *= ~(_columns(present, self._controls) & self._own[self._controls])
        donors = self._background.order.take(places)
        return DesignBatch(
            Perturbations(present & (self._own | self._noisy), donors, shifts), design, weights
        )

    def _places(self, uniform: Floats) -> Ints:
        """Flat indices into the sorted background: inside the bin for a present feature, else outside."""
        n, chances = len(self._background), self._presence.chances
        inside, outside = self._size / chances, (n - self._size) / np.maximum(1 - chances, 1e-12)
        steps = np.minimum(uniform, chances) * inside.astype(np.float32)
        steps += np.maximum(uniform - chances, 0) * outside.astype(np.float32)
        places = np.minimum(steps, n - 1, out=steps).astype(np.int32)
        places += self._start.astype(np.int32)
        places -= (places >= n) * np.int32(n)
        return places + np.arange(len(chances), dtype=np.int32 if n * len(chances) < 2**31 else np.int64) * n

    def _tails(self, chances: Floats) -> Floats:
        """`_far_strata` as ranges of uniform numbers, by the inverse of `_places`."""
        features, first, last, shares = self._problem.cached("tails", partial(_far_strata, self._problem))
        j, n = features.astype(np.intp), len(self._background)
        steps = (first - self._start[j]) % n + np.array([0 * first, last - first])
        inside = np.minimum(steps, self._size[j]) / np.maximum(self._size[j], 1)
        outside = np.maximum(steps - self._size[j], 0) / np.maximum(n - self._size[j], 1)
        low, high = np.minimum(inside * chances[j] + outside * (1 - chances[j]), 1)
        return np.array([features, low, high, shares * ~self._noisy[j]])

    def _prepare_controls(self) -> None:
        n, j = len(self._background), self._controls
        self._control_values, sums = self._problem.cached("controls", self._sorted_controls)
        inside = sums[j, self._start[j] + self._size[j]] - sums[j, self._start[j]]
        self._inside = (inside / np.maximum(self._size[j], 1)).astype(np.float32)
        self._outside = ((sums[j, -1] - inside) / (n - self._size[j])).astype(np.float32)

    def _sorted_controls(self) -> tuple[Floats, Floats]:
        """Each cell's control variate, in the background's sorted order, and the running sums."""
        effects = np.take_along_axis(additive_fit(self._problem).effects, self._background.order, axis=1)
        scores = standard_score(effects, effects.mean(axis=1)[:, None], effects.std(axis=1)[:, None])
        return scores, np.pad(scores.cumsum(axis=1, dtype=np.float64), [(0, 0), (1, 0)])


def _far_strata(problem: Problem) -> Floats:
    """Columns of (feature, first rank, last rank + 1, share of the samples) for each feature's far values.

    The strata hold 1, 3, 12, 48, ... rows from either end. Their shares make a value's chance grow in
    proportion to its size, but not beyond the size of the most unusual output: a bounded model needs none.
    """
    background, outputs = problem.background, problem.base_outputs
    assert background is not None
    most, n, strata = relative(np.abs(outputs - outputs.mean(axis=0)).sum(axis=1)).max(), len(outputs), []
    steps = np.append(0, 4 ** np.arange(int(math.log(n, 4)) + 1))
    for j, scores in enumerate(Covariates.of(problem).scores):
        sizes = relative(np.abs(scores[background.order[j]]))
        excess = np.append(0, np.maximum(np.minimum(sizes, most) / _FAR - 1, 0).cumsum() / n)
        edges = np.unique(np.clip([steps, background.n_finite[j] - steps], 0, n))
        strata.append([np.full(len(edges) - 1, j), edges[:-1], edges[1:], np.diff(excess[edges])])
    return np.hstack(strata)


def _columns(matrix: NDArray[_Scalar], columns: Ints) -> NDArray[_Scalar]:
    return matrix if len(columns) == matrix.shape[1] else matrix.take(columns, axis=1)


class ShapleyNeighbourhood(Neighbourhood):
    """Coalitions drawn from the Shapley kernel, so that an unweighted fit converges to Shapley values.

    A sample is a coalition and its complement, filled from one background row, drawn by `row_sizes`.
    The even split of prediction minus base value is taken out first, and the design is centred across
    features. What is fitted therefore sums to zero, and the values sum exactly.
    """

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        active = np.flatnonzero(problem.varying_features())
        k = len(active)
        penalty = np.zeros((k + 1, k + 1))
        penalty[0, 0], penalty[1:, 1:] = 1, 100  # pins the two directions that the design lacks
        offset = np.repeat(problem.total[:, None] / max(k, 1), k, axis=1)
        mass = 1 / (np.arange(1, k) * np.arange(k - 1, 0, -1))
        self._size_chances = mass / mass.sum()
        self._row_sizes = np.ones(1) if problem.background is None else row_sizes(problem)
        density = self._row_sizes.min() * (k - 1) * self._size_chances.min(initial=1)
        self.terms = Terms(
            active, np.zeros(k), np.ones(k), offset, penalty, density, inputs_per_sample=2, sums_to_total=True
        )

    def draw(self, samples: int) -> DesignBatch:
        problem, k = self._problem, len(self.terms.active)
        sizes = 1 + problem.rng.choice(k - 1, samples, p=self._size_chances)[:, None]
        members = random_masks(sizes[:, 0], k, problem.rng)
        design = np.zeros((samples, k + 1), np.float32)
        np.subtract(members, (sizes / k).astype(np.float32), out=design[:, 1:])
        keep = np.zeros((samples, problem.n_features), dtype=bool)
        keep[:, self.terms.active] = members
        if problem.background is None:
            return DesignBatch(Perturbations(np.vstack([keep, ~keep])), design)
        rows = problem.rng.choice(len(self._row_sizes), samples, p=self._row_sizes / self._row_sizes.sum())
        perturbations = Perturbations(np.vstack([keep, ~keep]), np.tile(rows, 2))
        return DesignBatch(perturbations, design, 1 / self._row_sizes[rows])

    def response(self, batch: DesignBatch, outputs: Floats) -> Floats:
        n, problem, donors = len(batch.design), self._problem, batch.perturbations.donors
        totals = problem.prediction - problem.base_outputs[0 if donors is None else donors[:n]]
        shares = np.count_nonzero(batch.perturbations.keep[:n], axis=1)[:, None] / len(self.terms.active)
        return (outputs[:n] - outputs[n:]) / 2 - totals * (shares - 0.5)
