"""Plans that a person can follow: in round numbers, each the sensible way, and with room to spare."""

import math
from copy import copy
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from surewhy.arrays import Floats
from surewhy.models.evaluator import Evaluator, batch_capacity
from surewhy.models.scheduler import run_tasks
from surewhy.recourse.candidates import Asking, different_plans
from surewhy.recourse.column_limits import Limit
from surewhy.recourse.limits import Limits
from surewhy.recourse.problem import Purpose, RecourseProblem
from surewhy.recourse.query.proposals import distinct
from surewhy.recourse.solving import RowOutcome
from surewhy.recourse.space import Space

# How much of a column's spread its round step may be: at first, and where that left no plan.
COARSE, FINE = 0.2, 0.02
ROOM = 0.08  # standard deviations of the score over the data, on its near-additive scale

_PAIRS, _PER_LEVEL, _MOST_LEVELS = 128, 32, 30
_CLEAR_T, _CLEAR_SHARE = 3.0, 0.5
_EXTENSIONS = (0.1, 0.25, 0.5, 1.0)  # of a change, by which a plan that does not hold is taken further
_SHORTFALLS = np.array([-2.0, -1.0])  # in slips
_NEAR = np.array([0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0, 1.5])  # overshoots, in MADs
_JOINT_OVERSHOOTS = 48


@dataclass(frozen=True)
class Trends:
    """How each movable column moves the score over the data as a whole."""

    # Per number: +1 if more of it raises the score, -1 if less does, 0 if that is unclear, NaN if it is idle.
    leans: dict[int, float]
    merits: dict[int, dict[float, float]]  # per category: each level's mean score
    group_merits: list[Floats]  # per one-hot group: the same for each pattern
    n_evaluations: int

    @classmethod
    def of(cls, problem: RecourseProblem) -> "Trends":
        limits, rng = problem.limits, np.random.default_rng([problem.seed, len(Purpose)])
        rows = problem.sample[np.arange(_PAIRS) % len(problem.sample)]
        movable = [j for j in limits.singles if not limits.by_column[j].frozen]
        scales = [
            j for j in movable if len(_values_of(limits.by_column[j])) > 1 and not limits.is_category[j]
        ]
        options = {j: _values_of(limits.by_column[j]) for j in movable if limits.is_category[j]}
        options = {j: levels for j, levels in options.items() if 1 < len(levels) <= _MOST_LEVELS}
        tasks = [
            *(_lean(problem, rows, j, rng) for j in scales),
            *(_merits(rows[:_PER_LEVEL], [j], levels[:, None]) for j, levels in options.items()),
            *(_merits(rows[:_PER_LEVEL], group.columns, group.patterns) for group in limits.groups),
        ]
        evaluator = Evaluator(problem.evaluator.model)

        def answer(parts: list[tuple[int, Floats]]) -> Floats:
            codes = limits.derived.updated(np.concatenate([part for _, part in parts]))[0]
            return problem.goal.link(problem.goal.scores(evaluator.on_rows(problem.schema, codes)))[:, None]

        finished = dict(run_tasks(enumerate(tasks), answer, batch_capacity(problem.schema.row_bytes)))
        found = (finished[i] for i in range(len(tasks)))
        return cls(
            {j: float(next(found)[0]) for j in scales},
            {
                j: dict(zip(levels.tolist(), next(found).tolist(), strict=True))
                for j, levels in options.items()
            },
            list(found),
            evaluator.n_inputs,
        )


def _values_of(limit: Limit) -> Floats:
    values = limit.values if limit.column.kind == "category" else limit.quantiles
    return np.empty(0) if values is None else values


def _lean(problem: RecourseProblem, rows: Floats, j: int, rng: np.random.Generator) -> Asking[Floats]:
    """From real rows, each given a lower and a higher value of the column."""
    values = _values_of(problem.limits.by_column[j])
    first = rng.integers(len(values), size=len(rows))
    pairs = np.sort([first, (first + rng.integers(1, len(values), len(rows))) % len(values)], axis=0)
    codes = np.tile(rows, (2, 1))
    codes[:, j] = values[pairs.ravel()]
    lower, higher = (yield codes).reshape(2, -1)
    gains = np.where(np.abs(higher - lower) > 1e-9 * np.abs(higher).max(), higher - lower, 0)
    size, mean = np.abs(gains).mean(), abs(gains.mean())
    significant = mean * np.sqrt(len(gains)) > _CLEAR_T * gains.std() or mean == size
    return np.sign([(gains.mean() if size else np.nan) * (significant and mean >= _CLEAR_SHARE * size)])


def _merits(rows: Floats, columns: list[int], options: Floats) -> Asking[Floats]:
    codes = np.tile(rows, (len(options), 1))
    codes[:, columns] = np.repeat(options, len(rows), axis=0)
    return (yield codes).reshape(len(options), -1).mean(axis=1).round(9)


def practical_limits(problem: RecourseProblem, trends: Trends, fineness: float) -> Limits:
    """A column without a clear trend stays as it is, except at a fine try where the user has listed it."""
    limits = problem.limits
    practical, named = copy(limits), limits.constraints.mutable is not None
    practical.by_column = [
        replace(limit, merits=trends.merits.get(j)) for j, limit in enumerate(limits.by_column)
    ]
    practical.groups = [
        replace(group, merits=merits)
        for group, merits in zip(limits.groups, trends.group_merits, strict=True)
    ]
    for j, lean in trends.leans.items():
        limit = practical.by_column[j]
        ranged = limit.low is not None or limit.high is not None or limits.is_relative(j)
        if math.isnan(lean):  # only a rule in the model's `predict` can give a reason to move it
            limit.stays = not problem.asks_predict
        else:
            limit.lean = int(lean)
            limit.stays = not lean and (fineness == COARSE or not (named or limit.direction))
        if limit.values is None and not named:
            limit.fillers = None  # nobody can be told to have a value that they lack
        if limit.column.kind == "number" and not limit.step_is_set and limit.values is None:
            if limit.few_values and not ranged:
                limit.values = limit.quantiles
            else:
                limit.step, limit.stepped = _round_step(limit, fineness * limit.spread), True
    return practical


def _round_step(limit: Limit, most: float) -> Fraction:
    """1 or 5 times a power of ten, where the data's own values allow that."""
    power = Fraction(10) ** math.floor(math.log10(most))
    step = 5 * power if 5 * power <= most else power
    if limit.stepped and step % limit.unit:  # whole numbers, or the months of a term in sixes
        return Fraction(limit.unit * max(round(step / limit.unit), 1))
    return step


def room_for(problem: RecourseProblem) -> float:
    """0 for a model that gives only labels."""
    scores = problem.goal.link(problem.goal.scores(problem.sample_outputs))
    low, high = np.quantile(scores, [0.25, 0.75])
    return ROOM * float(high - low) / 1.349 if len(np.unique(scores)) > 2 else 0.0


def firm_up(
    problem: RecourseProblem, plain: Limits, case: RowOutcome, slip: float, budget: int
) -> Asking[None]:
    """Take each plan just far enough that it holds when its numbers fall a little short, or overshoot.

    If none gets there, the plans stay as they are. `plain` holds the user's own limits.
    """
    space, price = case.space, 1 + problem.asks_predict
    if space is None or case.states is None:
        return
    fine, firm, budget = Space(plain, case.row), [], case.n_evaluations + budget
    for state in case.states:
        for candidate in _extensions(space, state):
            probes = executions(problem, fine, space.codes(candidate[None])[0], slip)
            if case.n_evaluations + len(probes) * (1 + bool(problem.goal.predict)) > budget:
                break
            scores = yield probes
            case.n_evaluations += price * len(scores)
            if len(scores) == len(probes) and scores[0, 3] and scores[:, 4].all():
                firm.append(candidate)
                break
    if firm:
        case.states, case.firm = different_plans(space, np.array(firm), len(firm)), True


def _extensions(space: Space, state: Floats) -> Floats:
    """The plan, and then the plan with one or all of its changes taken further, cheapest first."""
    change = (state - space.origin) * ~space.is_choice
    moved = np.flatnonzero(change)
    further = [
        np.sign(change) * np.maximum(share * np.abs(change), n * space.steps)
        for n, share in enumerate(_EXTENSIONS, 1)
    ]
    which = np.vstack([np.eye(space.size)[moved], np.ones(space.size)])
    states = np.unique(
        space.snap(state + (np.array(further)[:, None] * which).reshape(-1, space.size)), axis=0
    )
    states = states[(states != state).any(axis=1) & (space.costs(states) <= space.max_cost)]
    return np.vstack([state, states[np.argsort(space.costs(states), kind="stable")]])


def executions(problem: RecourseProblem, fine: Space, plan: Floats, slip: float) -> Floats:
    """The plan itself, then with its numbers a little short, and overshot alone and together."""
    row, mads = fine.row, problem.limits.mads
    moved = [j for j in fine.columns if plan[j] != row[j]]
    rng, ladders = problem.rng(row, Purpose.OVERSHOOTS), []
    for j in moved:
        sign, values = np.sign(plan[j] - row[j]), _values_of(problem.limits.by_column[j])
        further = np.concatenate([_NEAR * mads[j], np.maximum(sign * (values - plan[j]), 0), [1e6 * mads[j]]])
        ladders.append(plan[j] + sign * np.concatenate([_SHORTFALLS * slip * mads[j], np.unique(further)]))
    parts = [np.tile(plan, (len(ladder), 1)) for ladder in ladders]
    joint = np.tile(plan, (len(_SHORTFALLS) + _JOINT_OVERSHOOTS * (len(moved) > 1), 1))
    for j, ladder, alone in zip(moved, ladders, parts, strict=True):
        # Most people overshoot by a little, so most of the joint ones are near.
        rungs = (len(ladder) * rng.random(len(joint) - len(_SHORTFALLS)) ** 2).astype(np.intp)
        alone[:, j], joint[:, j] = ladder, np.append(ladder[: len(_SHORTFALLS)], ladder[rungs])
    return np.vstack([plan, distinct(fine.carried_out(np.vstack([*parts, joint])))])
