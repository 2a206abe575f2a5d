"""Search for each denied row's plan in several ways, and keep the cheapest."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.audit.recourse_searches import Outcome, Planner, checked
from surewhy.audit.recourse_starts import likeliest_shift, perturbed_starts, shifted
from surewhy.recourse.problem import Problem
from surewhy.recourse.space import Space
from surewhy.results.audit_terms import Interval
from surewhy.results.recourse_audit import SharedShift
from surewhy.statistics.recourse_means import LogMean

_WORTHWHILE_SHIFT = 2.0  # the least factor by which a shift must cut the cost to be reported
_LEAST_FOR_A_SHIFT = 8  # served rows in the group


@dataclass(eq=False)
class CostEvidence:
    """Each denied row's cost by each way of searching."""

    problem: Problem
    spaces: list[Space]
    rows: Floats
    audited: Planner
    stated: Floats  # by the audited search; NaN where it gave no valid plan
    best: Outcome  # of every search so far
    restarted: Floats = field(init=False)  # the least of `stated` and the costs from perturbed starts
    searched: Floats = field(init=False)  # the lesser of `stated` and the default search's cost

    @staticmethod
    def gather(
        problem: Problem, spaces: list[Space], audited: Planner, default: Planner, restarts: int, bar: Any
    ) -> "CostEvidence":
        rows = np.array([space.row for space in spaces])
        first = checked(problem, rows, audited(rows, None))
        bar.update()
        self = CostEvidence(problem, spaces, rows, audited, first.costs.copy(), first)
        everyone = np.arange(len(rows))
        self.restarted = self.searched = self.stated
        for starts in perturbed_starts(problem, spaces, self.stated, restarts):
            self.restarted = np.fmin(self.restarted, self._run(audited, everyone, starts))
            bar.update()
        if audited is not default:
            self.searched = np.fmin(self.stated, self._run(default, everyone, None))
        bar.update()
        return self

    def try_shift(self, group: Bools, confidence: float) -> SharedShift | None:
        """Choose a shift on half of the group's served rows, and measure it on the other half."""
        served = np.flatnonzero(group & ~np.isnan(self.stated))
        if len(served) < _LEAST_FOR_A_SHIFT:
            return None
        served = served[
            np.argsort([self.problem.schema.row_key(row) for row in self.rows[served]], kind="stable")
        ]
        chosen_on = served[::2]
        spaces = [self.spaces[i] for i in chosen_on]
        shift = likeliest_shift(self.problem, spaces, self.best.plans[chosen_on], self.stated[chosen_on])
        if shift is None:
            return None
        starts = shifted([self.spaces[i] for i in served], shift[None])[:, 0]
        after, before = self._run(self.audited, served, starts)[1::2], self.stated[served[1::2]]
        after = np.where(np.isnan(after), before, after)
        reduction = Interval(*(LogMean.of(before, 0) - LogMean.of(after, 0)).interval(confidence))
        if not (reduction.value >= _WORTHWHILE_SHIFT and reduction.low > 1):
            return None
        limits = self.problem.limits
        costs = np.abs(shift) * limits.factors / limits.mads
        order = np.argsort(-costs, kind="stable")[: np.count_nonzero(shift)]
        changes = {self.problem.schema.names[j]: float(shift[j]) for j in order}
        return SharedShift(changes, float(costs.sum()), reduction)

    def log_means(self, group: Bools, key: object) -> tuple[LogMean, LogMean]:
        """The group's stated and best cost, over the rows that the audited search served."""
        served = group & ~np.isnan(self.stated)
        return LogMean.of(self.stated[served], key), LogMean.of(self.best.costs[served], key)

    def _run(self, planner: Planner, which: Ints, starts: Floats | None) -> Floats:
        found = checked(self.problem, self.rows[which], planner(self.rows[which], starts))
        better = found.costs < np.nan_to_num(self.best.costs[which], nan=np.inf)
        self.best.plans[which[better]] = found.plans[better]
        self.best.costs[which[better]] = found.costs[better]
        return found.costs
