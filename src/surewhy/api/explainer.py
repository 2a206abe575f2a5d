"""`Explainer`: a model and a masker, prepared once for any number of requests."""

import math
import time
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, TypedDict, Unpack

from surewhy.api.preparation import Preparation, ReadyInputs
from surewhy.arguments import Seed, check_between, check_choice, check_count
from surewhy.arrays import Floats
from surewhy.attribution.cost import (
    ROWS_FOR_A_DRY_RUN,
    TASKS,
    Cost,
    cost_of_reading,
    estimate_cost,
    is_likely_read,
)
from surewhy.attribution.engine.background_outputs import ScoredBackground
from surewhy.attribution.engine.background_sample import sample_size
from surewhy.attribution.engine.refining import earlier_rows, presented_like, recorded_method
from surewhy.attribution.engine.repeats import check_background
from surewhy.attribution.engine.request import ExplainOptions, Request
from surewhy.attribution.engine.run import explain_all, warn_of_missed_precision
from surewhy.attribution.estimators.choice import choose_method
from surewhy.attribution.estimators.estimator import Method
from surewhy.attribution.estimators.interactions import ShapleyInteractions
from surewhy.attribution.estimators.shapley import Shapley
from surewhy.attribution.interactions import as_interactions
from surewhy.attribution.letters import LetterOptions, LetterWriter
from surewhy.attribution.maskers.choice import choose_masker
from surewhy.attribution.maskers.masker import BoundMasker
from surewhy.attribution.maskers.sparse import BoundSparse
from surewhy.attribution.maskers.table import BoundTable, PreparedTable, Table
from surewhy.caching import Kept
from surewhy.decision import Decision
from surewhy.errors import InputError
from surewhy.models.adapters import adapt
from surewhy.models.decision_rule import missing_decision
from surewhy.models.evaluator import Evaluator
from surewhy.recourse.constraints import Constraints
from surewhy.recourse.gradient.objectives import GradientSearch
from surewhy.recourse.limits import Limits, limits_from_data
from surewhy.recourse.planning import Planner, choose_search, plan_all
from surewhy.recourse.practical import Trends
from surewhy.recourse.problem import Aim, RecourseProblem
from surewhy.results.explanations import Explanations
from surewhy.results.interactions import Interactions
from surewhy.results.reason_codes import GivenCodes
from surewhy.results.reasons import Reasons
from surewhy.results.recourse import Counterfactuals
from surewhy.results.rows import RowIds, warn_of_repeated_ids


class RunKeywords(TypedDict, total=False):
    rng: Seed
    n_jobs: int | None
    progress: bool | None


class ExplainKeywords(RunKeywords, total=False):
    within: float | None
    top: int | None
    budget: int | None
    method: str | Method
    target: Any
    link: str | None
    decision: Decision | None
    confidence: float


class Explainer:
    """Answer many requests about one model, and do once all that depends only on it and its background.

    The background is encoded, scored and sorted once, so later changes to the table do not reach it. Each
    method gives the same numbers as the function of its name. It pickles if the model does, and threads may
    share it if they may share the model. Make a new one after refitting the model.

    Args:
        model, masker, batch_size: As in `surewhy.explain`.
        eager: Score the background now. Otherwise the first request that needs it does.
        options: Any other option of `surewhy.explain`. A request may override each.

    >>> import numpy as np
    >>> explainer = Explainer(lambda x: x @ [3, 1], np.array([[0, 0], [2, 4]]))
    >>> explainer.explain([2, 1])[0].values.tolist()
    [3.0, -1.0]
    >>> explainer.counterfactuals([0, 1], target=(4, None))[0].plans[0].tolist()
    [1, 1]
    """

    def __init__(
        self,
        model: Any,
        masker: Any = None,
        *,
        batch_size: int | None = None,
        eager: bool = True,
        **options: Unpack[ExplainKeywords],
    ) -> None:
        self.options, self.model = ExplainOptions().updated(options), adapt(model, batch_size)
        masker = None if masker is None else choose_masker(masker, None)
        self.masker = masker.prepared(self.model) if isinstance(masker, Table) else masker
        self._prepared = Preparation(self.model, self.masker)
        if eager and isinstance(self.masker, PreparedTable):
            self._prepared.score_as_given(self.masker, self.options)

    def explain(self, inputs: Any, **options: Unpack[ExplainKeywords]) -> Explanations:
        """Attribute each prediction to the features of its input, as `surewhy.explain` does."""
        return self._warned(self.explain_quietly(inputs, **options))

    def explain_quietly(self, inputs: Any, **options: Unpack[ExplainKeywords]) -> Explanations:
        """The same without a `PrecisionWarning`, for callers that read each row's `status`."""
        chosen = self.options.updated(options)
        ready = inputs if isinstance(inputs, ReadyInputs) else self._prepared.ready(inputs, chosen, "explain")
        bound, scored, guarded = ready.bound, ready.scored, ready.guarded
        request = Request(
            bound,
            Evaluator(scored.model if scored else guarded.model),
            scored,
            chosen,
            reserved=0 if scored else guarded.n_inputs,
            asks_predict=True,
            read=ready.read,
            answers=ready.answers,
        )
        result = explain_all(
            request, "Table" if scored else type(choose_masker(self.masker, ready.given)).__name__
        )
        ids = RowIds.of(ready.given, len(bound), of_table=isinstance(bound, BoundTable))
        return replace(result, n_rescored=result.n_rescored + guarded.n_inputs).named(ids)

    def refine(self, result: Explanations, inputs: Any, **options: Unpack[ExplainKeywords]) -> Explanations:
        """Continue `result` to a new goal, as `surewhy.refine` does. Its link, level and seed stay."""
        if not isinstance(result, Explanations):
            raise TypeError(
                f"refine takes what explain returned, not {type(result).__name__}. For one row, use e[i:i+1]."
            )
        made = result.settings
        same = {"link": made.link, "confidence": made.confidence, "rng": made.seed, "decision": made.decision}
        chosen = self.options.updated({"within": None, "top": None, "budget": None, **options, **same})
        chosen = replace(chosen, method=recorded_method(made, chosen.method))
        bound, checker = self._prepared.bind_for(chosen, inputs), Evaluator(self.model)
        earlier, outputs = earlier_rows(result, bound), result.background_outputs
        within = 0 if chosen.top else chosen.within or 0
        if isinstance(bound, BoundTable | BoundSparse) and any(
            (one.half_width > within).any() for row in result.by_row for one in row
        ):
            check_background(result, bound, checker)
        scored = None if outputs is None else ScoredBackground(checker.model, outputs)
        request = Request(
            bound,
            Evaluator(checker.model),
            scored,
            chosen,
            reserved=0 if scored else result.n_rescored,
            # Not kept, since these outputs are the result's, and only some have been checked.
            read=self._prepared.read(bound, scored, chosen, keep=False),
        )
        refined = explain_all(request, made.masker, earlier)
        refined = replace(refined, n_rescored=result.n_rescored + checker.n_inputs)
        return self._warned(presented_like(result, refined))

    def interactions(self, inputs: Any, **options: Unpack[ExplainKeywords]) -> Interactions:
        """What each pair of features adds to each prediction, as `surewhy.interactions` finds it."""
        return as_interactions(
            self._warned(self.explain_quietly(inputs, **_for_interactions(options, self.options.method)))
        )

    def reasons(
        self,
        inputs: Any,
        *,
        k: int = 4,
        reference: str = "all",
        codes: GivenCodes = None,
        strict: bool = False,
        protected: Any = None,
        ids: Iterable[Any] | None = None,
        **options: Unpack[ExplainKeywords],
    ) -> Reasons:
        """Each adverse row's principal reasons, as `surewhy.reasons` finds them."""
        given = None if ids is None else RowIds.given(ids)
        warn_of_repeated_ids(given.values if given else ())
        letters = self.reasons_quietly(
            inputs, LetterOptions.checked(k, reference, codes, strict, protected), given, **options
        )
        warn_of_missed_precision(letters.n_unsettled, len(letters), self.model)
        return letters

    def reasons_quietly(
        self,
        inputs: Any,
        wanted: LetterOptions,
        ids: RowIds | None,
        **options: Unpack[ExplainKeywords],
    ) -> Reasons:
        """The same without a `PrecisionWarning`, for callers that read each letter's `settled`."""
        chosen, _ = self.options.updated(options), self._prepared.table()
        ready = inputs if isinstance(inputs, ReadyInputs) else self._prepared.ready(inputs, chosen, "reasons")
        bound, scored = ready.bound, ready.scored
        assert isinstance(bound, BoundTable) and scored is not None
        if chosen.decision is None:
            raise missing_decision(
                "decision must say which outcome is adverse.", scored.model, scored.outputs
            )
        writer = LetterWriter(
            bound, scored, chosen.decision, self._prepared.keeper(bound.donors.table, bound.schema)
        )
        return writer.write(RowIds.of(ready.given, len(bound), ids), wanted, chosen, ready.answers)

    def counterfactuals(
        self,
        inputs: Any,
        *,
        decision: Decision | None = None,
        target: Any = None,
        threshold: float | None = None,
        count: int = 3,
        constraints: Constraints | None = None,
        practical: bool | None = None,
        method: str | GradientSearch = "query",
        starts: Any = None,
        margin: float = 0.0,
        slip: float = 0.05,
        **options: Unpack[RunKeywords],
    ) -> Counterfactuals:
        """The cheapest changes within the background's values, as `surewhy.counterfactuals` finds them."""
        chosen, count = self.options.updated(options), check_count("count", count)
        slip, decision = (
            check_between("slip", slip),
            decision or (self.options.decision if target is None else None),
        )
        aim = Aim(decision, target, threshold, margin)
        name, search = choose_search(self.model, method, aim)
        check_choice("practical", practical, (None, False, True))
        if self.model.is_remote:
            self._prepared.announce(
                self._prepared.table().bind(inputs, self.model), chosen, "counterfactuals", None
            )
        problem, rows, kept = self.recourse_problem(inputs, aim, constraints, chosen.rng)
        trends = None
        if practical or (practical is None and decision is not None and name == "query"):
            limits, goal = problem.limits, problem.goal
            movable = tuple(
                (one.frozen, one.values is None or one.values.tobytes()) for one in limits.by_column
            )
            key = (
                chosen.rng,
                goal.column,
                goal.label,
                movable,
                repr(limits.constraints.one_hot),
                *limits.constraints.derived.items(),
            )
            trends = kept(("trends", key), partial(Trends.of, problem))
        return plan_all(
            Planner(problem, search, count, slip, trends), rows, starts, name, chosen.n_jobs, chosen.progress
        ).named(RowIds.of(inputs, len(rows)))

    def cost(self, inputs: Any, *, of: str = "explain", **options: Unpack[ExplainKeywords]) -> Cost:
        """The model calls that the method named by `of` would take, as `surewhy.dry_run` counts them."""
        check_choice("of", of, TASKS)
        chosen = self.options.updated(
            _for_interactions(options, self.options.method) if of == "interactions" else options
        )
        bound = self._prepared.bind_for(chosen, inputs)
        if (
            of != "counterfactuals"
            and isinstance(bound, BoundTable)
            and is_likely_read(self.model, chosen, of)
        ):
            return cost_of_reading(bound)
        return estimate_cost(bound, chosen, of, ROWS_FOR_A_DRY_RUN)

    def bind(self, inputs: Any) -> BoundMasker:
        """The inputs split into features, ready to be masked. Audits send their own masks through it."""
        bound = choose_masker(self.masker, inputs).bind(inputs, self.model)
        self._prepared.guard(bound, inputs)
        return bound

    def ready(self, inputs: Any) -> ReadyInputs:
        """For a caller that wants both explanations and reasons of the same rows."""
        return self._prepared.ready(inputs, replace(self.options, progress=False), "explain")

    def recourse_problem(
        self, inputs: Any, aim: Aim, constraints: Constraints | None, seed: int
    ) -> tuple[RecourseProblem, Floats, Kept]:
        """What any search for these inputs' plans needs, and their codes. The recourse audit runs its own."""
        if not isinstance(constraints := Constraints() if constraints is None else constraints, Constraints):
            raise TypeError(f"constraints must be a surewhy.Constraints, not {type(constraints).__name__}.")
        if inputs is None:
            raise TypeError("inputs must be a table or one row, not None.")
        stop_at, masker = time.time() + (constraints.deadline or math.inf), self._prepared.table()
        schema, table, rows = masker.reference.encode(inputs)
        guarded = self._prepared.guard(BoundTable(schema, masker.donors(table), rows), inputs)
        kept = self._prepared.keeper(table, schema)
        limits = Limits(
            constraints, schema, table.codes, kept("limits", partial(limits_from_data, schema, table.codes))
        )
        # Plans need the outputs of only a sample, so the whole background is not scored for their sake.
        model, known = self.model, None
        if self._prepared.background.has_scored and not sample_size(model, Shapley(), len(table.codes)):
            scored = self._prepared.background.score(schema, masker.donors(table))
            model, known = scored.model, scored.outputs
        problem = RecourseProblem(Evaluator(model, stop_at), limits, table.codes, known, aim, seed, kept)
        problem.n_shared_evaluations += guarded.n_inputs
        return problem, rows, kept

    def _warned(self, result: Explanations) -> Explanations:
        warn_of_missed_precision(result.statuses().get("budget_exhausted", 0), len(result), self.model)
        return result

    def __repr__(self) -> str:
        method, decision = self.options.method.name, self.options.decision
        return f"Explainer({self.model.name}, {method=}, {decision=})"


def _for_interactions(options: ExplainKeywords, usual: Method) -> ExplainKeywords:
    method = choose_method(options.get("method", usual if isinstance(usual, Shapley) else "shapley"))
    if not isinstance(method, Shapley):
        raise InputError(
            f"method={method.name!r} gives no interactions. Leave it out, since they are Shapley's."
        )
    return {**options, "method": ShapleyInteractions(method.read)}
