"""What a linear fit asks of its source of samples."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.attribution.perturbations import Perturbations
from surewhy.limits import SURROGATE_FEATURES, check_limit


@dataclass(frozen=True)
class Draw:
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
    inputs_per_sample: int = 1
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

    def scatter(self, by_active: Floats, n_features: int, fill: float = 0.0) -> Floats:
        """Spread a vector or a square matrix over all features."""
        result = np.full((n_features,) * by_active.ndim, fill)
        result[np.ix_(*[self.active] * by_active.ndim)] = by_active
        return result


def check_width(n_features: int) -> None:
    remedy = 'Use method="shapley", or group the features.'
    check_limit(n_features, SURROGATE_FEATURES, "This method would fit {} features", remedy)


class Sampler(Protocol):
    @property
    def terms(self) -> Terms: ...

    def draw(self, samples: int) -> Draw: ...

    def response(self, draw: Draw, outputs: Floats) -> Floats:
        """What is regressed on the design, as (samples, targets)."""
