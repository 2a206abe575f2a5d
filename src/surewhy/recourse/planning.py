"""Choose a search, then find and appraise every row's plans, on one process or several."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from surewhy.arguments import check_choice
from surewhy.arrays import Floats
from surewhy.errors import InputError, require
from surewhy.models.decision_rule import score_name
from surewhy.models.model import Model, few_classes
from surewhy.recourse.appraisal import appraise
from surewhy.recourse.gradient.objectives import OBJECTIVES, GradientSearch
from surewhy.recourse.practical import COARSE, FINE, Trends, executions, firm_up, practical_limits, room_for
from surewhy.recourse.problem import Aim, RecourseProblem
from surewhy.recourse.query.search import query_search
from surewhy.recourse.solving import LEAST_SEARCH, RowOutcome, SearchMethod, blocks, search_budget, solve
from surewhy.recourse.space import Space
from surewhy.results.provenance import versions
from surewhy.results.recourse import Counterfactuals, Recourse
from surewhy.workers import map_rows

_MORE_ROOM = (4, 12)
_ONLY_IMPRACTICAL = "only changes that a person could not follow were found; practical=False gives them"


def choose_search(model: Model, method: str | GradientSearch, aim: Aim) -> tuple[str, SearchMethod]:
    """A search's name and the function that runs it."""
    if not isinstance(method, GradientSearch):
        check_choice("method", method, ["query", *OBJECTIVES])
        if method == "query":
            return method, query_search
        method = GradientSearch(method)
    if isinstance(aim.target, tuple | list) or (aim.decision and aim.decision.is_range):
        raise InputError(f"method={method.objective!r} aims at a class. Leave method out to aim at a range.")
    require("torch", "torch")
    from surewhy.recourse.gradient.search import gradient_method

    return method.name, gradient_method(model, method)


class Planner:
    """Plans for a block of rows: a first search, and others for rows left without a good plan."""

    def __init__(
        self, problem: RecourseProblem, search: SearchMethod, count: int, slip: float, trends: Trends | None
    ) -> None:
        """`trends` is given for practical plans."""
        self.problem, self.search, self.count, self.slip, self.trends = problem, search, count, slip, trends
        self.budget = search_budget(problem, count)  # too small a one is refused before any worker starts

    def __call__(self, rows: Floats, starts: Floats | None) -> list[Recourse]:
        cases = self._attempt(
            self._variant(COARSE, 1, self.problem.asks_predict), rows, starts, [0] * len(rows)
        )
        for variant, applies in self._retries():
            which = [
                i
                for i, case in enumerate(cases)
                if applies(case) and self._left(case.n_evaluations) >= 4 * LEAST_SEARCH
            ]
            if which and not self.problem.evaluator.out_of_time:
                spent = [cases[i].n_evaluations for i in which]
                again = self._attempt(
                    variant(), rows[which], None if starts is None else starts[which], spent
                )
                for i, case in zip(which, again, strict=True):
                    cases[i] = self._better(cases[i], case)
        return appraise(self.problem, cases, self.slip)

    def _retries(self) -> Iterator[tuple[Callable[[], RecourseProblem], Callable[[RowOutcome], bool]]]:
        """Other ways to put the problem, each with the rows that it is for."""
        asks = self.problem.goal.predict is not None
        yield partial(self._variant, COARSE, 1, asks), lambda case: case.vetoed
        if self.trends is None:
            return
        if math.isinf(
            self.problem.goal.high - self.problem.goal.low
        ):  # between two edges, any plan can overshoot
            for times in _MORE_ROOM:
                yield (
                    partial(self._variant, COARSE, times, asks),
                    lambda case: case.status == "found" and not case.firm,
                )
        yield partial(self._variant, FINE, 0, asks), _has_no_plan
        yield partial(self.problem.variant, asks_predict=asks), _has_no_plan  # to prove that there is none

    def _variant(self, fineness: float, room: float, asks_predict: bool) -> RecourseProblem:
        problem = self.problem.variant(asks_predict=asks_predict)
        if self.trends is None:
            return problem
        goal = replace(problem.goal, room=room * room_for(problem))
        examples = problem.sample[: len(problem.sample_outputs)][goal.reached(problem.sample_outputs)]
        return problem.variant(
            goal=goal, examples=examples, limits=practical_limits(problem, self.trends, fineness)
        )

    def _left(self, spent: int) -> int:
        """Only the user's own budget is shared by all of a row's searches."""
        return self.budget - (spent if self.problem.limits.constraints.budget else 0)

    def _attempt(
        self, problem: RecourseProblem, rows: Floats, starts: Floats | None, spent: list[int]
    ) -> list[RowOutcome]:
        practical = problem.limits is not self.problem.limits
        confirms = problem.goal.predict is not None and not problem.asks_predict
        budgets = [(self._left(n) - 2 * bool(n) - confirms * self.count) // (1 + practical) for n in spent]
        cases = solve(problem, rows, method=self.search, count=self.count, starts=starts, budgets=budgets)
        if practical:
            # Half of what is left, since `predict` is asked about the same rows again.
            problem.run(
                [
                    firm_up(problem, self.problem.limits, case, self.slip, budget // (1 + confirms))
                    for case, budget in zip(cases, budgets, strict=True)
                ]
            )
        if confirms:
            self._confirm(problem, cases)
        for case, earlier in zip(cases, spent, strict=True):
            case.n_evaluations += earlier
            case.proved &= not practical
            if self.trends is not None and case.status == ("none_exists" if practical else "found"):
                case.status, case.states = "gave_up", None
                case.reason = case.reason if practical else _ONLY_IMPRACTICAL
        return cases

    def _confirm(self, problem: RecourseProblem, cases: list[RowOutcome]) -> None:
        """Ask the model's own `predict` about plans that were found by their scores."""

        def tried(case: RowOutcome) -> Floats:
            if not case.firm:
                return case.plans
            fine = Space(self.problem.limits, case.row)
            return np.vstack([executions(problem, fine, plan, self.slip) for plan in case.plans])

        parts = list(map(tried, cases))
        if len(codes := np.concatenate(parts)):
            approved = problem.approved(problem.limits.derived.updated(codes)[0])
            for case, own in zip(
                cases, np.split(approved, np.cumsum(list(map(len, parts)))[:-1]), strict=True
            ):
                case.n_evaluations += len(own)
                case.vetoed = not own.all()
                case.firm &= not case.vetoed

    @staticmethod
    def _better(earlier: RowOutcome, later: RowOutcome) -> RowOutcome:
        keep = earlier.status == "found" and not earlier.vetoed and (later.vetoed or not later.firm)
        return replace(earlier, n_evaluations=later.n_evaluations) if keep else later


def _has_no_plan(case: RowOutcome) -> bool:
    return case.status in ("gave_up", "none_exists")


def plan_all(
    planner: Planner, rows: Floats, starts: Any, method: str, n_jobs: int | None, progress: bool | None
) -> Counterfactuals:
    problem = planner.problem
    start_codes = None if starts is None else problem.codes_of(starts)
    if start_codes is not None and len(start_codes) != len(rows):
        raise InputError(
            f"starts has {len(start_codes)} rows but inputs has {len(rows)}. Give one start for each."
        )

    def work(share: Sequence[int]) -> Iterator[tuple[int, Recourse]]:
        for block in blocks(share, rows.shape[1]):
            yield from zip(
                block, planner(rows[block], None if start_codes is None else start_codes[block]), strict=True
            )

    results, goal, model = (
        dict(map_rows(work, len(rows), n_jobs, progress)),
        problem.goal,
        problem.evaluator.model,
    )
    return Counterfactuals(
        rows=tuple(results[i] for i in range(len(rows))),
        goal=goal.describe(),
        target=None if goal.names_adverse else goal.label,
        low=goal.low,
        high=goal.high,
        margin=goal.margin,
        slip=planner.slip,
        method=method,
        constraints=problem.limits.constraints.to_mapping(),
        model_name=model.name,
        n_shared_evaluations=problem.n_shared_evaluations
        + (planner.trends.n_evaluations if planner.trends else 0),
        seed=problem.seed,
        versions=versions(model, problem.schema),
        decision=goal.decision,
        practical=planner.trends is not None,
        score_name=score_name(model, goal),
        classes=few_classes(model),
        fingerprint=problem.fingerprint(),
    )
