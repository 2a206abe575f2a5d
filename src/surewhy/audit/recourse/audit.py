"""Does a recourse search state costs truly, and equally so for every group?"""

import math
from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np

from surewhy.api.counterfactuals import data_explainer
from surewhy.arguments import Seed, check_between, check_count, seed_from
from surewhy.arrays import Bools, Floats, Ints
from surewhy.audit.groups import Grouping, model_inputs
from surewhy.audit.recourse.evidence import CostEvidence, own_planner, users_planner
from surewhy.decision import Decision
from surewhy.errors import InputError
from surewhy.models.adapters import adapt
from surewhy.recourse.constraints import Constraints, rule_name
from surewhy.recourse.gradient.objectives import GradientSearch
from surewhy.recourse.planning import choose_search
from surewhy.recourse.problem import Aim, RecourseProblem
from surewhy.recourse.query.search import query_search
from surewhy.recourse.space import NoRoom, Space
from surewhy.results.audits.recourse import Disparity, GroupCosts, RecourseAudit, SharedShift
from surewhy.results.audits.summary import Interval
from surewhy.results.provenance import versions
from surewhy.statistics.recourse_means import LogMean, share_interval
from surewhy.workers import progress_bar

_MATERIAL = 1.25  # the least ratio of costs that is called a disparity, or an overstatement
_HIDING = 1.5  # how many times larger than stated a disparity must be to count as hidden


def recourse(
    model: Any,
    inputs: Any,
    data: Any,
    *,
    groups: Any,
    search: str | GradientSearch | Callable[[Any], Any] = "query",
    decision: Decision | None = None,
    target: Any = None,
    threshold: float | None = None,
    constraints: Constraints | None = None,
    restarts: int = 4,
    confidence: float = 0.95,
    rng: Seed = 0,
    batch_size: int | None = None,
    progress: bool | None = None,
) -> RecourseAudit:
    """Compare the cost of recourse that `search` states, by group, with the cheapest that can be found.

    The denied rows of `inputs` are searched again from perturbed starts, by surewhy's default search, and
    after any shift that a group's cheap plans share. Every plan is scored by the model and checked against
    the constraints, so a saving is real; cheaper plans than those found may still exist. Intervals treat the
    rows as a random sample. A finding describes the model and the search, and is no evidence of intent.

    groups: a column of `inputs`, or one label per row. The model need not see it.
    search: a `method` of `counterfactuals`, or a function from a table of rows to their plans. That may be
        a table with one plan per row (NaN for none), a list with a table or None per row, or the result of
        `counterfactuals`.
    restarts: perturbed starts per row.

    `model`, `data`, `decision`, `target`, `threshold` and `constraints` are as in `counterfactuals`.

    >>> data = np.random.default_rng(0).normal(size=(200, 2))
    >>> model = lambda rows: 1 / (1 + np.exp(-3 * rows[:, 0]))
    >>> overshoot = lambda rows: np.column_stack([np.full(len(rows), 2.0), rows[:, 1]])
    >>> recourse(model, data, data, target=1, groups=data[:, 1] > 0, search=overshoot)
    RecourseAudit(verdict='review', overstated_for=(False, True))
    """
    restarts, confidence = check_count("restarts", restarts, 0), check_between("confidence", confidence, 0, 1)
    model = adapt(model, batch_size)
    rows, data = model_inputs(model, inputs, data)
    explainer, aim = data_explainer(model, data, batch_size), Aim(decision, target, threshold)
    name, method = (
        (rule_name(search), None) if callable(search) else choose_search(explainer.model, search, aim)
    )
    problem, codes, _ = explainer.recourse_problem(rows, aim, constraints, seed_from(rng))
    if problem.limits.constraints.deadline is not None:
        raise InputError(
            "constraints has a deadline, which would favour the rows searched first. Use a budget."
        )
    grouping = Grouping.read(groups, inputs, len(codes), "groups")
    positions, spaces = _denied_rows(problem, codes)
    names, members = grouping.among(positions).factorised("groups")

    default = own_planner(problem, query_search, 3)
    if callable(search):
        audited = users_planner(problem, search)
    else:
        assert method is not None
        audited = default if method is query_search else own_planner(problem, method, 1)
    with progress_bar(restarts + 3, "search", progress) as bar:
        evidence = CostEvidence.gather(problem, spaces, audited, default, restarts, bar)
        shifts = [evidence.try_shift(members == g, confidence) for g in range(len(names))]
        bar.update()
    return RecourseAudit(
        groups=tuple(
            _group_costs(evidence, names[g], members == g, shifts[g], confidence, len(names))
            for g in range(len(names))
        ),
        disparities=_disparities(evidence, names, members, confidence),
        rows=positions,
        group_indices=members,
        costs=evidence.stated,
        restarted_costs=evidence.restarted,
        searched_costs=evidence.searched,
        best_costs=evidence.best.costs,
        search=name,
        goal=problem.goal.describe(),
        model=explainer.model.name,
        confidence=confidence,
        n_evaluations=problem.evaluator.n_inputs,
        seed=problem.seed,
        versions=versions(explainer.model, problem.schema),
        decision=problem.goal.decision,
        fingerprint=problem.fingerprint(),
    )


def _group_costs(
    evidence: CostEvidence,
    name: Any,
    group: Bools,
    shift: SharedShift | None,
    confidence: float,
    n_groups: int,
) -> GroupCosts:
    served = group & ~np.isnan(evidence.stated)
    stated, best = evidence.log_means(group, name)

    def mean(costs: Floats) -> Interval:
        return Interval(*LogMean.of(costs[served], name).interval(confidence))

    return GroupCosts(
        group=name,
        n_rows=int(group.sum()),
        n_missed=int((group & ~served & ~np.isnan(evidence.best.costs)).sum()),
        validity=Interval(*share_interval(int(served.sum()), int(group.sum()), confidence)),
        cost=mean(evidence.stated),
        restarted_cost=mean(evidence.restarted),
        searched_cost=mean(evidence.searched),
        best_cost=mean(evidence.best.costs),
        overstatement=Interval(*(stated - best).interval(confidence)),
        overstated=_exceeds(stated - best, _MATERIAL, confidence, n_groups),
        shift=shift,
    )


def _disparities(
    evidence: CostEvidence, names: list[Any], members: Ints, confidence: float
) -> tuple[Disparity, ...]:
    means = [evidence.log_means(members == g, g) for g in range(len(names))]
    pairs = list(combinations([g for g, (stated, _) in enumerate(means) if not math.isnan(stated.value)], 2))
    found = []
    for pair in pairs:
        a, b = sorted(pair, key=lambda g: -means[g][1].value)
        stated, best = means[a][0] - means[b][0], means[a][1] - means[b][1]
        unequal = any(
            _exceeds(ratio, _MATERIAL, confidence, 1) for ratio in (stated, means[b][0] - means[a][0])
        )
        tests = ((best, _MATERIAL), (best - stated, _HIDING))
        hidden = all(_exceeds(ratio, least, confidence, len(pairs)) for ratio, least in tests)
        ratios = [Interval(*ratio.interval(confidence)) for ratio in (stated, best, best - stated)]
        found.append(Disparity(names[a], names[b], ratios[0], ratios[1], ratios[2], not unequal, hidden))
    return tuple(sorted(found, key=lambda pair: (not pair.hidden, -pair.understatement.low)))


def _exceeds(ratio: LogMean, least: float, confidence: float, n_tests: int) -> bool:
    """The tests behind one kind of finding share its error rate."""
    return ratio.interval(1 - (1 - confidence) / n_tests)[1] > least


def _denied_rows(problem: RecourseProblem, codes: Floats) -> tuple[Ints, list[Space]]:
    """The rows that miss the goal, less those that the constraints leave no room for any plan."""
    positions, spaces = [], []
    for i in np.flatnonzero(~problem.is_there(codes, problem.outputs(codes))):
        try:
            spaces.append(Space(problem.limits, codes[i]))
            positions.append(i)
        except NoRoom:
            continue
    if not spaces:
        raise InputError(
            f"No row of inputs both lacks {problem.goal.describe()} and may change. Give denied rows."
        )
    return np.array(positions), spaces
