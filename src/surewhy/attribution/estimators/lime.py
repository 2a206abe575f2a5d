"""LIME."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from surewhy.arguments import check_between, check_choice, check_count
from surewhy.attribution.estimators.estimator import Estimator, Problem
from surewhy.attribution.estimators.gaussian_process import modelled_features
from surewhy.attribution.estimators.linear_surrogate.fit import LinearFit
from surewhy.attribution.estimators.linear_surrogate.neighbourhoods import (
    MaskNeighbourhood,
    Neighbourhood,
    TableNeighbourhood,
    presence_chances,
)
from surewhy.errors import InputError

# Under a narrower kernel nearly every feature is kept, so a mask's complement is a wasted call.
# The default kernel is within this limit from six features on.
_MOST_KEEP_PROBABILITY = 0.54
_MOST_ALWAYS_ENUMERATED = 6  # features


@dataclass(frozen=True, kw_only=True)
class LimeOptions:
    kernel_width: float | None = None
    bins: int = 4
    continuous: bool = False

    def __post_init__(self) -> None:
        if self.kernel_width is not None:
            check_between("kernel_width", self.kernel_width)
        check_count("bins", self.bins, least=2)
        check_choice("continuous", self.continuous, (False, True))

    def neighbourhood(self, problem: Problem, controlled: bool) -> Neighbourhood:
        if problem.background is not None:
            return TableNeighbourhood(problem, self.kernel_width, int(self.bins), self.continuous, controlled)
        if self.continuous:
            raise InputError("continuous=True needs a table. Leave it out for text, images and arrays.")
        return MaskNeighbourhood(problem, self.kernel_width)


@dataclass(frozen=True, kw_only=True)
class Lime(LimeOptions):
    """The coefficients of the best linear fit to the model near the input, with no feature left out.

    On a table, a value is how much higher the output is when the feature lies in the input's bin than
    when it does not. Features are drawn independently from the background.

    Args:
        kernel_width: How far "near" reaches, in changed features. The default is 0.75 * sqrt(features).
        bins: The number of quantile bins of a numeric column.
        continuous: Add normal noise to numeric columns instead of binning them. Their values are then
            slopes per standard deviation, and the model gets fractions and values outside the data's range.
        focused: For text, images and arrays, choose masks by a Gaussian process and fit LIME to that.
            Otherwise it is plain regression on random masks: more calls, but almost no other work.
            docs/theory/one-baseline.md derives the first.

    >>> import surewhy as sw
    >>> rows = np.arange(200.0).reshape(100, 2)
    >>> sw.explain(lambda x: x[:, 0], rows[3], rows, method=sw.Lime(bins=5))[0].conditions
    ('x0 <= 38', 'x1 <= 39')
    """

    name: ClassVar[str] = "lime"
    additive: ClassVar[bool] = False

    focused: bool = True

    def __post_init__(self) -> None:
        LimeOptions.__post_init__(self)
        check_choice("focused", self.focused, (False, True))

    def start(self, problem: Problem) -> Estimator:
        regression = LinearFit(problem, self.neighbourhood(problem, controlled=True))
        active = modelled_features(problem, 1) if self.focused and problem.background is None else None
        if active is None:
            return regression
        chance = float(presence_chances(np.array(0.5), problem.n_features, self.kernel_width))
        if chance > _MOST_KEEP_PROBABILITY and active.sum() > _MOST_ALWAYS_ENUMERATED:
            return regression
        from surewhy.attribution.estimators.gaussian_process.baseline_lime import (
            BaselineLime,  # slow to import
        )

        return BaselineLime(problem, active, chance, regression)
