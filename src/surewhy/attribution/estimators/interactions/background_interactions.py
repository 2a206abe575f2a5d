"""Survey second differences while calls are few, and solve each background row once they allow it."""

from dataclasses import replace

import numpy as np

from surewhy.arrays import Floats
from surewhy.attribution.estimators.estimator import Estimate, Estimator, Problem, pool
from surewhy.attribution.estimators.interactions.row_pairs import RowPairs
from surewhy.attribution.estimators.interactions.stars import StarSurvey
from surewhy.attribution.estimators.pair_index import PairsEstimate, with_main_effects
from surewhy.attribution.estimators.table_sampling.background_shapley import BackgroundShapley
from surewhy.attribution.perturbations import Perturbations
from surewhy.statistics.threads import one_thread

_SHAPLEY_SHARE = 0.15  # of a survey's calls. There are d values beside d (d - 1) / 2 pairs


class BackgroundInteractions:
    """The `Estimator` for any number of background rows, and for a random model."""

    def __init__(self, problem: Problem) -> None:
        self._problem, differs = problem, problem.differing_cells()
        self._rows = RowPairs(problem, differs) if RowPairs.can_solve(problem, differs) else None
        self._shapley, self._stars = BackgroundShapley(problem), StarSurvey(problem, differs)
        self.least = self._shapley.least + self._stars.least
        self.opening = self._shapley.opening + self._stars.opening
        self._asking: Estimator | StarSurvey | RowPairs | None = None
        self._on_shapley = self._surveyed = 0
        self._earlier: list[Estimate] | None = None  # the survey's, once the rows have taken over

    @property
    def exact_cost(self) -> float:
        return np.inf if self._rows is None else self._rows.exact_cost

    @one_thread()
    def propose(self, most: int, horizon: int) -> Perturbations:
        rows = self._rows
        enough = np.inf if rows is None else min(rows.exact_cost, max(rows.least, self._surveyed))
        if horizon >= enough and self._asking is not rows:
            self._earlier, self._asking = self.estimate() if self._surveyed else None, rows
        if rows is not None and self._asking is rows:
            if rows.is_between_plans:
                rows.plan(horizon)
            return rows.propose(most)

        planned = self._surveyed + horizon
        share = max(_SHAPLEY_SHARE * planned, self._shapley.opening * min(planned / self.opening, 1))
        share = max(min(share, planned - self._stars.least), self._shapley.least)
        if (due := min(int(share) - self._on_shapley, horizon)) > 0 and self._shapley.exact_cost:
            self._asking = self._shapley
            if len(asked := self._shapley.propose(min(most, due), due)):
                return asked
        self._asking = self._stars
        return self._stars.propose(most, horizon)

    @one_thread()
    def update(self, outputs: Floats) -> None:
        assert self._asking is not None
        self._asking.update(outputs)
        self._on_shapley += len(outputs) * (self._asking is self._shapley)
        self._surveyed += len(outputs) * (self._asking is not self._rows)

    @one_thread()
    def estimate(self) -> list[Estimate]:
        if self._rows is not None and (self._asking is self._rows or self.exact_cost == 0):
            estimates = list(map(_joined, self._rows.pair_estimates(), self._rows.estimate()))
            if self._earlier is None or self.exact_cost == 0:
                return estimates
            return [
                replace(pool(old, new), ranked=new.ranked)
                for old, new in zip(self._earlier, estimates, strict=True)
            ]
        # The Shapley estimator's own forecast takes every further call for its own.
        shapley = (replace(one, shrinkage=None) for one in self._shapley.estimate())
        return list(map(_joined, self._stars.estimates(), shapley))

    @one_thread()
    def variance_between_rows(self) -> Floats:
        if self._rows is not None and (self._asking is self._rows or self.exact_cost == 0):
            found, values = (
                self._rows.pair_estimates(),
                np.array([one.values for one in self._rows.estimate()]),
            )
            of_values = self._rows.variance_between_rows(values)
        else:
            found, of_values = self._stars.estimates(), self._shapley.variance_between_rows()
        # A main effect's two parts come from the same rows, and may vary together.
        return np.array(
            [
                np.concatenate(
                    [one.between_rows, (np.sqrt(own) + np.sqrt(one.sums_between_rows) / 2) ** 2, own]
                )
                for one, own in zip(found, of_values, strict=True)
            ]
        )


def _joined(found: PairsEstimate, shapley: Estimate) -> Estimate:
    return with_main_effects(
        found.pairs, shapley, np.sqrt(shapley.standard_error**2 + found.variances_of_sums / 4)
    )
