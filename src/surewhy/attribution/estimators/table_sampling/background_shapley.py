"""Survey the background while calls are few, and solve it row by row once they near enumeration."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from surewhy.arrays import Floats
from surewhy.attribution.estimators.estimator import Estimate, Problem, pool
from surewhy.attribution.estimators.table_sampling.cells import Cells
from surewhy.attribution.estimators.table_sampling.row_regression import RowRegression
from surewhy.attribution.estimators.table_sampling.survey import Survey, cost_of_one_observation_each
from surewhy.attribution.perturbations import Perturbations
from surewhy.statistics.threads import one_thread

# `python -m benchmarks.tabular.ablation` varies the openings and the share for regression.
_LEAST_OBSERVATIONS, _OPENING_OBSERVATIONS = 4, 10  # per feature
_NARROW_OPENING = 16_000  # model inputs times features: a narrow table can afford a search for rare rows
_SURVEY_INPUTS = 2**18  # a survey keeps every observation, so a full one is summarised and another begun
_SHARE_FOR_REGRESSION = 0.07  # of its coalitions drawn, from which a row is better solved than surveyed


class BackgroundShapley:
    """The `Estimator` for any number of background rows. See docs/theory/table-shapley.md."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self._differs = problem, problem.differing_cells()
        solvable = RowRegression.can_solve(problem, self._differs)
        self._regression = RowRegression(problem, self._differs) if solvable else None
        cost = cost_of_one_observation_each(self._differs)
        self.least = _LEAST_OBSERVATIONS * cost
        search = _NARROW_OPENING // max(problem.n_features, 8) * (len(self._differs) > 1)
        self.opening = max(_OPENING_OBSERVATIONS * cost, search)
        self._stage: Survey | RowRegression | None = None
        self._earlier: list[Estimate] | None = None  # finished surveys, pooled
        self._null = not self._differs.any()

    @property
    def exact_cost(self) -> float:
        if self._null:
            return 0
        return np.inf if self._regression is None else self._regression.exact_cost

    def aim(self, doubts: Floats) -> None:
        if isinstance(self._stage, Survey):
            self._stage.aim(doubts)

    @one_thread()
    def propose(self, most: int, horizon: int) -> Perturbations:
        regression = self._regression
        if regression is not None and self._stage is not regression:
            surveyed = 0 if self._stage is None else self._stage.spent
            if horizon >= regression.exact_cost or (
                horizon >= surveyed and regression.share_enumerated(horizon) >= _SHARE_FOR_REGRESSION
            ):
                self._begin(regression)
        if regression is not None and self._stage is regression:
            if regression.is_between_plans:
                regression.plan(horizon)
            return regression.propose(most)

        capacity = max(_SURVEY_INPUTS, 4 * self.opening)
        if self._stage is None or (self._stage.spent >= capacity and most >= self.opening):
            self._begin(Survey(self.problem, self._cells))
        assert isinstance(self._stage, Survey)
        spent, most = self._stage.spent, int(min(most, self._stage.room))
        if spent and most < max(spent // 100, 8):  # not worth another fit
            return Perturbations(np.empty((0, self.problem.n_features), dtype=bool))
        # The allocation is learnt from what came before, so rounds grow gradually.
        step = max(self.opening, min(5 * spent, capacity - spent))
        return self._stage.propose(step if most > 1.3 * step else most)

    def update(self, outputs: Floats) -> None:
        assert self._stage is not None
        self._stage.update(outputs)

    @one_thread()
    def estimate(self) -> list[Estimate]:
        if self._null:
            return [Estimate.exact(np.zeros(self.problem.n_features)) for _ in self.problem.prediction]
        stage = self._stage or self._regression
        assert stage is not None
        estimates = stage.estimate()
        if stage is not self._regression and self._regression is not None:
            estimates = [replace(one, shrinkage=partial(self._with_regression, one)) for one in estimates]
        if self._earlier is None or self.exact_cost == 0:
            return estimates
        return [pool(*pair) for pair in zip(self._earlier, estimates, strict=True)]

    def variance_between_rows(self) -> Floats:
        values, stage = np.array([one.values for one in self.estimate()]), self._stage or self._regression
        return 0 * values if self._null or stage is None else stage.variance_between_rows(values)

    def _with_regression(self, surveyed: Estimate, more: Floats) -> Floats:
        """The survey's forecast, times the finite population correction that the regression would have."""
        assert self._regression is not None and surveyed.shrinkage is not None
        share = self._regression.share_enumerated(more)[:, None]
        return surveyed.shrinkage(more) * np.sqrt(np.maximum(1 - share, 1e-3))

    def _begin(self, stage: Survey | RowRegression) -> None:
        if self._stage is not None:
            self._earlier = [one.detached() for one in self.estimate()]
        self._stage = stage

    @cached_property
    def _cells(self) -> Cells:
        return Cells.of(self.problem, self._differs)
