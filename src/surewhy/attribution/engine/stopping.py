"""When to stop sampling, and how much more to expect until then."""

from dataclasses import dataclass

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.attribution.estimators.estimator import Estimate
from surewhy.results.explanation import SamplingStatus
from surewhy.statistics.intervals import inputs_needed, quantile
from surewhy.statistics.ranks import TIE_SHARE, Pushes, TopStatus, letter_margins, top_doubts, top_status

DEFAULT_SHARE = 0.05  # of the row's largest absolute value
_LOOKS = 5  # the order is tested after every round, so each test gets a share of the error rate
_NOISE_SHARE = 0.7  # of the wanted half width, and so half of the variance
# Model inputs spent before a run that has seen nothing move may stop.
_SEARCH_TABLE, _SEARCH_BASELINE = 2**15, 600
_SEARCH_SILENT = 2**13  # the same, for a ranking while any one feature of a table has not
_GROWTH = np.append(0, np.geomspace(0.1, 1e4, 31))


@dataclass(frozen=True, eq=False)
class LetterGoal:
    """Stop once the k strongest reasons in the direction of `sign`, and their order, are settled or tied."""

    k: int
    sign: int
    reason_of: Ints  # per feature
    confidence: float

    def doubts(self, estimate: Estimate) -> Floats:
        """Per feature, the factor by which its error must still shrink."""
        half_widths = quantile(self.confidence, estimate.dof) * estimate.standard_error
        margins = letter_margins(half_widths, self.confidence)
        pushes = Pushes(self.sign * estimate.values, margins, estimate.correlation_matrix(), self.reason_of)
        return pushes.doubts(self.k)[self.reason_of]


@dataclass(frozen=True)
class StoppingRule:
    within: float | None = None
    top: int | None = None
    budget: int | None = None
    confidence: float = 0.95
    letter: LetterGoal | None = None

    @property
    def is_default(self) -> bool:
        return self.within is None and self.top is None and self.budget is None and self.letter is None

    @property
    def spends_budget(self) -> bool:
        return self.within is None and self.top is None and self.budget is not None and self.letter is None

    @property
    def is_ranking(self) -> bool:
        return self.top is not None or self.letter is not None

    @property
    def status_when_met(self) -> SamplingStatus:
        return "budget_spent" if self.spends_budget else "converged"

    def tolerates(self, error: Floats, largest: Floats) -> bool:
        """Whether the goal leaves room for a standard error that no sampling shrinks. Both are per target."""
        wanted = self.within or (TIE_SHARE if self.is_ranking else DEFAULT_SHARE) * largest
        return bool(np.all(quantile(self.confidence, np.inf) * error <= _NOISE_SHARE * wanted))


@dataclass(frozen=True)
class Assessment:
    """An estimate held against the goal."""

    estimate: Estimate
    half_widths: Floats
    forecast: Floats
    top_status: TopStatus | None
    to_go: int  # model inputs expected until the goal is met; 0 if it is
    doubts: Floats  # per feature: the factor by which its error must still shrink

    def doubts_within(self, left: float) -> Floats:
        """Of a width that so many more inputs can reach, so that a run cut short has no stray wide one."""
        inputs, widths = self.forecast
        if self.to_go <= left or not self.doubts.any():
            return self.doubts
        reachable = np.interp(left, inputs, (widths[0] / widths.clip(1e-9 * widths[0])) ** 2)
        return self.doubts * min(np.sqrt(reachable) / self.doubts.max(), 1)


def assess(estimate: Estimate, stopping: StoppingRule, spent: int, exact_cost: float) -> Assessment:
    half_widths = quantile(stopping.confidence, estimate.dof) * estimate.standard_error
    widest = float(half_widths.max(initial=0))
    forecast = _forecast(estimate, half_widths, stopping.confidence, spent, exact_cost)
    wanted, status = stopping.within or np.inf, None
    if stopping.is_default:
        wanted = DEFAULT_SHARE * float(np.abs(estimate.values).max(initial=0))
    doubts = half_widths / max(wanted, 1e-6 * widest, 1e-300)
    if stopping.top is not None:
        margins = quantile(1 - (1 - stopping.confidence) / _LOOKS, estimate.dof) * estimate.standard_error
        ranked = slice(estimate.ranked)
        ranking = estimate.values[ranked], margins[ranked], estimate.correlation_matrix(), stopping.top
        if (status := top_status(*ranking)) == "open":
            doubts[ranked] = np.maximum(doubts[ranked], open_doubts := top_doubts(*ranking))
            wanted = min(wanted, widest / max(open_doubts.max(), 1.01))
    to_go = inputs_needed(forecast, max(wanted, 1e-6 * widest)) if wanted < widest else 0
    if stopping.letter is not None:
        doubts = np.maximum(doubts, letter_doubts := stopping.letter.doubts(estimate))
        if (doubt := letter_doubts.max(initial=0)) > 1:
            # The samples gather on a few features, so these gain faster than the forecast for all says.
            to_go = max(to_go, int(spent * np.clip((doubt**2 - 1) / 4, 0.2, 1)), 1)
    silent = (estimate.values == 0) & (half_widths > 0)
    if widest and not estimate.values.any():
        # Zeros have no largest value and no order, so only `within` can ask for more than the search.
        search = (_SEARCH_TABLE if estimate.detection_limit else _SEARCH_BASELINE) - spent
        to_go = max(search, 0 if stopping.within is None else inputs_needed(forecast, stopping.within))
        doubts = np.zeros_like(doubts)
    elif estimate.detection_limit and stopping.is_ranking and silent.any():
        # A rare rule could put a silent feature first. The search takes half of a budget at most.
        search = min(_SEARCH_SILENT, (stopping.budget or 2 * _SEARCH_SILENT) // 2) - spent
        doubts, to_go = np.maximum(doubts, 2 * silent * (search > 0)), max(to_go, search)
    return Assessment(estimate, half_widths, forecast, status, to_go, doubts)


def _forecast(
    estimate: Estimate, half_widths: Floats, confidence: float, spent: int, exact_cost: float
) -> Floats:
    if not half_widths.any():
        return np.zeros((2, 1))
    more = spent * _GROWTH
    if np.isfinite(exact_cost):
        more = np.append(more[more < exact_cost], exact_cost)
    shrinkage = (
        (1 + more[:, None] / spent) ** -0.5 if estimate.shrinkage is None else estimate.shrinkage(more)
    )
    # The t quantile's excess over the normal one fades as each value's own samples grow.
    settled = quantile(confidence, np.inf) * estimate.standard_error
    widths = ((settled + (half_widths - settled) * shrinkage**2) * shrinkage).max(axis=1)
    widths[0] = half_widths.max()
    return np.array([more, np.where(more < exact_cost, widths, 0)])
