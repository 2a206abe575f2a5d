"""How many model inputs to spend before each look at the intervals."""

from surewhy.attribution.engine.stopping import StoppingRule
from surewhy.attribution.estimators.estimator import Estimator

# Without a budget: the most model inputs, and the most that an exact answer may cost up front.
_DEFAULT_CAP = {"table": 250_000, "baseline": 8_192}
CHEAP_TO_ENUMERATE = 8_192
_CHEAP = {"table": CHEAP_TO_ENUMERATE, "baseline": 0}


def default_cap(estimator: Estimator, kind: str) -> int:
    return max(_DEFAULT_CAP[kind], 8 * estimator.opening)


def first_round(estimator: Estimator, kind: str, stopping: StoppingRule, left: int) -> int:
    """The model inputs to spend before the first look."""
    cheap = _CHEAP[kind] if stopping.is_default or stopping.letter else 0
    count = left if stopping.spends_budget else min(left, estimator.opening)
    return int(estimator.exact_cost) if estimator.exact_cost <= min(left, max(2 * count, cheap)) else count


def later_round(estimator: Estimator, stopping: StoppingRule, left: int, sampled: int, to_go: int) -> int:
    """The model inputs to spend next, where `to_go` more are expected to meet the goal."""
    # Near the goal, a margin over the forecast is cheaper than another round. Far off, aim short.
    aim = 0.75 if to_go > 2 * sampled else 1.1
    expected = max(int(aim * to_go), sampled // 6, estimator.least // 2)
    trusted = (7 if stopping.top is None else 1) * sampled + 1
    count, exact_cost = min(left, expected, trusted), estimator.exact_cost
    # A ranking has no forecast to trust, so it is enumerated once it has spent half of what that costs.
    likely = max(2 * sampled * stopping.is_ranking, to_go if stopping.top is None else 0)
    if exact_cost <= min(left, max(1.3 * count, likely)):
        return int(exact_cost)
    return count
