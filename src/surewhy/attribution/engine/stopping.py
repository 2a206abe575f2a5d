"""When to stop sampling, and how much more to expect until then."""

from dataclasses import dataclass

import numpy as np

from surewhy.arrays import Floats
from surewhy.attribution.estimators.estimator import Estimate
from surewhy.statistics.intervals import inputs_needed, quantile
from surewhy.statistics.ranks import TopStatus, top_status

DEFAULT_SHARE = 0.05  # of the row's largest absolute value
_LOOKS = 5  # the order is tested after every round, so each test gets a share of the error rate
_SEARCH = 2**15  # model inputs spent on a table before a run that has seen nothing move may stop
_GROWTH = np.append(0, np.geomspace(0.1, 1e4, 31))


@dataclass(frozen=True)
class StoppingRule:
    within: float | None = None
    top: int | None = None
    budget: int | None = None
    confidence: float = 0.95

    @property
    def is_default(self) -> bool:
        return self.within is None and self.top is None and self.budget is None

    @property
    def spends_budget(self) -> bool:
        return self.within is None and self.top is None and self.budget is not None


@dataclass(frozen=True)
class Assessment:
    """An estimate held against the goal."""

    estimate: Estimate
    half_widths: Floats
    forecast: Floats
    top_status: TopStatus | None
    to_go: int  # model inputs expected until the goal is met; 0 if it is


def assess(estimate: Estimate, stopping: StoppingRule, spent: int, exact_cost: float) -> Assessment:
    half_widths = quantile(stopping.confidence, estimate.dof) * estimate.standard_error
    widest = float(half_widths.max(initial=0))
    forecast = _forecast(estimate, half_widths, stopping.confidence, spent, exact_cost)
    wanted, status = widest, None
    if stopping.is_default:
        wanted = DEFAULT_SHARE * float(np.abs(estimate.values).max(initial=0))
    if stopping.within is not None:
        wanted = stopping.within
    if stopping.top is not None:
        margins = quantile(1 - (1 - stopping.confidence) / _LOOKS, estimate.dof) * estimate.standard_error
        status, factor = top_status(estimate.values, margins, estimate.correlation_matrix(), stopping.top)
        if status == "open":
            wanted = min(wanted, widest * min(factor, 0.99))
    to_go = inputs_needed(forecast, max(wanted, 1e-6 * widest)) if wanted < widest else 0
    if estimate.detection_limit and not estimate.values.any():
        # Zeros have no largest value and no order, so only `within` can ask for more than the search.
        to_go = max(
            _SEARCH - spent, 0 if stopping.within is None else inputs_needed(forecast, stopping.within)
        )
    return Assessment(estimate, half_widths, forecast, status, to_go)


def _forecast(
    estimate: Estimate, half_widths: Floats, confidence: float, spent: int, exact_cost: float
) -> Floats:
    if not half_widths.any():
        return np.zeros((2, 1))
    more = spent * _GROWTH
    if np.isfinite(exact_cost):
        more = np.append(more[more < exact_cost], exact_cost)
    growth = 1 + more[:, None] / spent
    shrinkage = growth**-0.5 if estimate.shrinkage is None else estimate.shrinkage(more)
    # The t quantile's excess over the normal one fades as the degrees of freedom grow.
    settled = quantile(confidence, np.inf) * estimate.standard_error
    widths = ((settled + (half_widths - settled) / growth) * shrinkage).max(axis=1)
    widths[0] = half_widths.max()
    return np.array([more, np.where(more < exact_cost, widths, 0)])
