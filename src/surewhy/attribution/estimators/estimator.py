"""What the engine asks of a method."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol, TypeVar, runtime_checkable

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.attribution.background import Background
from surewhy.attribution.perturbations import Perturbations
from surewhy.attribution.reading.control import Control
from surewhy.results.surrogates import Posterior, Surrogate
from surewhy.statistics.intervals import correlation_of
from surewhy.tables.columns import same_codes

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Problem:
    """What is known of one input before sampling starts."""

    n_features: int
    prediction: Floats  # (targets,)
    base_outputs: Floats  # (background rows, targets); one row where there is a single baseline
    noise: Floats  # (targets,): the variance of repeated calls on one input, 0 for a deterministic model
    rng: np.random.Generator
    background: Background | None = None  # tables only
    row: Floats | None = None  # the input's codes, as in `Instance`
    n_repeats: int = 1  # calls that `prediction` is the mean of
    shared: dict[str, Any] = field(default_factory=dict)  # a cache for all rows with these base outputs
    control: Control | None = None  # tables, where the model's additive score has been read

    def cached(self, key: str, build: Callable[[], _Value]) -> _Value:
        """A value in `shared`. It must pickle, never change, and not depend on the input.

        Threads that arrive together each build it, and all get the first one finished.
        """
        return self.shared[key] if key in self.shared else self.shared.setdefault(key, build())

    @cached_property
    def total(self) -> Floats:
        """What Shapley values sum to."""
        return (self.prediction - self.base_outputs).mean(axis=0)  # exactly 0 for a constant model

    @cached_property
    def output_scale(self) -> Floats:
        """(targets,): how far the output is known to move. Where it never has, its own size, or else 1."""
        gap = np.sqrt(np.mean((self.base_outputs - self.prediction) ** 2, axis=0))
        if self.background is None:
            return gap
        return np.where(gap > 0, gap, np.where(self.prediction != 0, np.abs(self.prediction), 1))

    def differing_cells(self) -> Bools:
        """(background rows, features): where a row differs from the input. Elsewhere lie null players."""
        if self.background is None or self.row is None:
            return np.ones((1, self.n_features), dtype=bool)
        return ~same_codes(self.background.codes, self.row)

    def varying_features(self) -> Bools:
        """Those that differ from some baseline. Images and arrays give the others the code 0."""
        if self.background is None and self.row is not None:
            return np.not_equal(self.row, 0)
        return np.any(self.differing_cells(), axis=0)


@dataclass(frozen=True)
class Estimate:
    """One target's attributions so far. An interval is values +/- t(dof) * standard_error."""

    values: Floats
    standard_error: Floats  # all zero only for proved values
    dof: Floats | float = np.inf
    correlation: Callable[[], Floats] | None = None  # of the errors; a function, as it is seldom needed
    # Half widths after m more model inputs, as (len(m), features) multiples of today's. The default
    # is the square-root law.
    shrinkage: Callable[[Floats], Floats] | None = None
    surrogate: Surrogate | None = None
    posterior: Posterior | None = None
    bounds: tuple[Floats, Floats] | None = None  # the bins that the values refer to
    # Tables: an effect confined to a smaller share of the (background row, coalition) pairs, or of LIME's
    # neighbourhood, could have gone wholly unseen with a chance of 5%. It is 0 for exact values.
    detection_limit: float = 0.0
    ranked: int | None = None  # `top` ranks only so many of the first values

    @classmethod
    def exact(cls, values: Floats) -> "Estimate":
        return cls(values, np.zeros_like(values))

    def detached(self) -> "Estimate":
        """The same numbers, without holding on to the samples behind them."""
        matrix = self.correlation_matrix()
        return replace(self, correlation=None if matrix is None else lambda: matrix, shrinkage=None)

    def expanded(self, active: Ints | Bools, n_features: int) -> "Estimate":
        """This estimate of the `active` features among all of them. The others are exactly zero."""

        def expand(by_active: Floats | float, fill: float = 0.0) -> Floats:
            result = np.full((*np.shape(by_active)[:-1], n_features), fill)
            result[..., active] = by_active
            return result

        def correlation() -> Floats:
            assert self.correlation is not None
            matrix = np.eye(n_features)
            matrix[np.ix_(active, active)] = self.correlation()
            return matrix

        shrinkage = self.shrinkage
        return replace(
            self,
            values=expand(self.values),
            standard_error=expand(self.standard_error),
            dof=expand(self.dof, np.inf),
            correlation=correlation if self.correlation else None,
            shrinkage=None if shrinkage is None else lambda more: expand(shrinkage(more)),
        )

    def correlation_matrix(self) -> Floats | None:
        """None where errors count as independent, as they do above 256 features to bound memory."""
        return self._correlation_matrix

    @cached_property
    def _correlation_matrix(self) -> Floats | None:
        return None if self.correlation is None or len(self.values) > 256 else self.correlation()


class Estimator(Protocol):
    """One input's sampling, as alternating calls of `propose` and `update`.

    It must be a pure function of its `Problem` and of these calls: `refine` replays them. It belongs
    to one thread, and does its linear algebra under `one_thread`.
    """

    @property
    def least(self) -> int:
        """The fewest model inputs that give an estimate."""

    @property
    def opening(self) -> int:
        """The model inputs after which the intervals are good enough to stop on."""

    @property
    def exact_cost(self) -> float:
        """The further model inputs that would make the answer exact; may be infinite."""

    def propose(self, most: int, horizon: int) -> Perturbations:
        """At most `most` perturbations, of the `horizon` that will be allowed before the next `estimate`.

        None at all means that `most` is too few to use, or that the answer is exact.
        """

    def update(self, outputs: Floats) -> None:
        """Take the (n, targets) outputs for the last proposal."""

    def estimate(self) -> list[Estimate]:
        """One estimate per target."""


@runtime_checkable
class Aimable(Protocol):
    """An `Estimator` that can spend its samples on single features."""

    def aim(self, doubts: Floats) -> None:
        """Take the factor by which each feature's error must still shrink.

        Where any is above 1, the estimator may stop proposing until it has been given new ones.
        """


@runtime_checkable
class Method(Protocol):
    """A frozen dataclass of options, which results record."""

    name: ClassVar[str]
    additive: ClassVar[bool]  # the values sum to prediction minus base value

    def start(self, problem: Problem) -> Estimator: ...


def pool(finished: Estimate, ongoing: Estimate) -> Estimate:
    """The inverse-variance weighted mean of two independent estimates, with Welch-Satterthwaite dof.

    One weight for all features keeps the values' sum, and is too stable to add bias.
    """
    old, new = finished.standard_error**2, ongoing.standard_error**2

    def weigh(new: Floats) -> tuple[Floats, Floats, Floats]:
        total = old.sum() + new.sum(axis=-1, keepdims=True)
        weight = np.divide(old.sum(), total, out=np.full_like(total, 0.5), where=total > 0)
        return weight, (1 - weight) ** 2 * old, weight**2 * new

    weight, from_old, from_new = weigh(new)
    variance = from_old + from_new
    spread_of_variance = from_old**2 / finished.dof + from_new**2 / ongoing.dof
    dof = np.divide(
        variance**2, spread_of_variance, out=np.full(len(old), np.inf), where=spread_of_variance > 0
    )

    def correlation() -> Floats:
        assert finished.correlation is not None and ongoing.correlation is not None
        parts = ((finished.correlation(), np.sqrt(from_old)), (ongoing.correlation(), np.sqrt(from_new)))
        return correlation_of(np.sum([matrix * np.outer(spread, spread) for matrix, spread in parts], axis=0))

    def shrinkage(more: Floats) -> Floats:
        assert ongoing.shrinkage is not None
        _, old_part, new_part = weigh(new * ongoing.shrinkage(more) ** 2)
        return np.sqrt((old_part + new_part) / np.maximum(variance, 1e-300))

    values = finished.values + weight * (ongoing.values - finished.values)
    # Expected numbers of sightings add up, and a limit is inversely proportional to its number.
    limits = finished.detection_limit, ongoing.detection_limit
    return Estimate(
        values,
        np.sqrt(variance),
        dof,
        correlation if finished.correlation else None,
        shrinkage,
        detection_limit=limits[0] * limits[1] / sum(limits) if all(limits) else max(limits),
    )
