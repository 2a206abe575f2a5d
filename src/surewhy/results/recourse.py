"""Plans that would change a model's decision."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from surewhy.arrays import Floats
from surewhy.decision import Decision
from surewhy.results.provenance import Fingerprint
from surewhy.results.record import Frame, Record, frame
from surewhy.results.rows import LabelledRows
from surewhy.results.storage import stored

Bound: TypeAlias = Literal["at least", "at most"] | None
RecourseStatus = Literal["found", "already_there", "none_exists", "gave_up"]

_PLAN_COLUMNS = ["plan", "plan_cost", "score", "plausibility", "robustness"]
_CHANGE_COLUMNS = ["feature", "before", "after", "cost", "bound"]


@stored
@dataclass(frozen=True)
class Change:
    """One column's part in a plan. The columns of a one-hot group share the cost of its switch."""

    feature: str
    before: Any  # None if missing
    after: Any
    before_text: str
    after_text: str
    cost: float
    # The signed size in median absolute deviations; None unless both ends are numbers or dates.
    mads: float | None
    # Set where the plan was tried with this number overshot, up to the end of its range, and held.
    bound: Bound = None

    @property
    def aim(self) -> str:
        """What to reach, in words."""
        return f"{self.bound} {self.after_text}" if self.bound else self.after_text

    def __str__(self) -> str:
        return f"{self.feature}: {self.before_text} -> {self.aim}"


@stored
@dataclass(frozen=True, eq=False, repr=False)
class Recourse(Record):
    """One row's plans, cheapest first. The arrays and `changes` have one entry per plan.

    status: "found", "already_there", "none_exists" (proved) or "gave_up"; `reason` says why in words.
    prediction, scores: the model's score for the target, at the row and at each plan.
    plausibility: the share of real rows that are at least as isolated as the plan. Near 0 is an outlier.
    robustness: the share of slightly misjudged executions of the plan that still reach the target.
    proved_cheapest: every allowed change that costs less than the first plan was tried.
    """

    status: RecourseStatus
    reason: str
    goal: str
    feature_names: tuple[str, ...]
    values: tuple[Any, ...]
    prediction: float
    changes: tuple[tuple[Change, ...], ...]
    costs: Floats
    scores: Floats
    plausibility: Floats
    robustness: Floats
    proved_cheapest: bool
    n_evaluations: int
    consequences: tuple[tuple[Change, ...], ...] = ()  # per plan, the derived columns that follow
    build_plans: Callable[[], Any] | None = field(default=None, compare=False)

    @cached_property
    def plans(self) -> Any:
        """The changed rows, in the container and dtypes of the input; after `load`, a pandas frame."""
        if self.build_plans is not None:
            return self.build_plans()
        row = dict(zip(self.feature_names, self.values, strict=True))
        plans = [
            row | {change.feature: change.after for change in self._all_changes(n)}
            for n in range(len(self.changes))
        ]
        return frame(plans, columns=list(row))

    def records(self) -> list[dict[str, Any]]:
        """One dict per changed column of each plan, or a single one if there is no plan."""
        head = {"status": self.status, "prediction": self.prediction}
        measures = zip(self.costs, self.scores, self.plausibility, self.robustness, strict=True)
        return [
            head
            | dict(zip(_PLAN_COLUMNS, (plan, *map(float, measured)), strict=True))
            | {name: getattr(change, name) for name in _CHANGE_COLUMNS}
            for plan, measured in enumerate(measures)
            for change in self._all_changes(plan)
        ] or [head | dict.fromkeys(_PLAN_COLUMNS + _CHANGE_COLUMNS)]

    def to_frame(self) -> Frame:
        return _frame(self.records())

    def _all_changes(self, plan: int) -> tuple[Change, ...]:
        return self.changes[plan] + (self.consequences[plan] if self.consequences else ())


@stored
@dataclass(frozen=True, eq=False, repr=False)
class Counterfactuals(LabelledRows[Recourse]):
    """The recourse of every row: `c[i]` is a `Recourse`, and a selection is another `Counterfactuals`.

    goal: the target in words. `target` is its class, or None for a range; `low` and `high` bound its score.
    slip: the size of the errors behind `robustness`, in median absolute deviations.
    n_shared_evaluations: model inputs spent once on the data, on top of each row's own.
    """

    rows: tuple[Recourse, ...]
    goal: str
    target: Any
    low: float
    high: float
    margin: float
    slip: float
    method: str
    constraints: Mapping[str, Any]
    model_name: str
    n_shared_evaluations: int
    seed: int
    versions: Mapping[str, str]
    labels: tuple[str, ...] = ()  # what views call the rows; by default their numbers
    decision: Decision | None = None  # as given, or as `target` and `threshold` amount to
    practical: bool = False
    score_name: str = "score"
    classes: tuple[Any, ...] = ()
    fingerprint: Fingerprint | None = None
    ids: tuple[Any, ...] = ()  # as in `RowIds`
    index_names: tuple[str, ...] = ()

    _PER_ROW = ("rows",)

    def __len__(self) -> int:
        return len(self.rows)

    def _row(self, place: int) -> Recourse:
        return self.rows[place]

    @property
    def statuses(self) -> tuple[RecourseStatus, ...]:
        return tuple(row.status for row in self.rows)

    @property
    def least_costs(self) -> Floats:
        """Each row's cheapest plan: 0 if it is already there, NaN if it has none."""
        return np.array(
            [min(row.costs, default=0.0 if row.status == "already_there" else np.nan) for row in self.rows]
        )

    def records(self) -> list[dict[str, Any]]:
        names = self._id_columns(range(len(self)))
        return [
            {name: cells[i] for name, cells in names.items()} | record
            for i, row in enumerate(self.rows)
            for record in row.records()
        ]

    def to_frame(self) -> Frame:
        """A pandas frame with one line per row, plan and changed column. A row without plans has one line."""
        table = _frame(self.records())
        return table.assign(**{name: table[name].infer_objects() for name in table if name.startswith("id")})


def _frame(records: list[dict[str, Any]]) -> Frame:
    # Built as objects, so that a whole number beside a fraction in `before` stays whole.
    table = frame(records, dtype=object)
    kinds = dict.fromkeys(["prediction", "cost", *_PLAN_COLUMNS], float) | {"row": int, "plan": "Int64"}
    return table.astype({name: kind for name, kind in kinds.items() if name in table})
