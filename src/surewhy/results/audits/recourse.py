"""What the audit of a recourse search found."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from surewhy.arrays import Floats, Ints
from surewhy.results.audits.summary import Audit, Interval, Summary, Verdict, extent
from surewhy.results.record import Frame, frame
from surewhy.results.storage import stored

_MEASURES = ("validity", "cost", "restarted_cost", "searched_cost", "best_cost", "overstatement")


@stored
@dataclass(frozen=True)
class SharedShift:
    """One change that, made first, lets the audited search find cheaper plans for most of a group.

    It is chosen on half of the group, and `reduction` is measured on the other half.
    """

    changes: Mapping[str, float]  # per column, in the column's own units
    cost: float
    reduction: Interval


@stored
@dataclass(frozen=True)
class GroupCosts:
    """One group's denied rows. Costs are means over those of them that the audited search served."""

    group: Any
    n_rows: int
    n_missed: int  # rows that the audited search failed although a plan exists
    validity: Interval  # the share of rows that it gave a valid plan
    cost: Interval  # of its plans
    restarted_cost: Interval  # the best of its plans and those that it finds from perturbed starts
    searched_cost: Interval  # the best of its plans and those of surewhy's default search
    best_cost: Interval  # the best of all these and of the shared shifts
    overstatement: Interval  # cost / best_cost
    overstated: bool
    shift: SharedShift | None


@stored
@dataclass(frozen=True)
class Disparity:
    """Mean cost for `dearer` over that for `cheaper`: as the search states it, and at the best plans."""

    dearer: Any
    cheaper: Any
    stated: Interval
    best: Interval
    understatement: Interval  # best / stated
    looks_fair: bool  # the stated ratio is not shown to be materially different from 1
    hidden: bool  # the best plans show a material disparity that is materially larger than the stated one


@stored
@dataclass(frozen=True, eq=False, repr=False)
class RecourseAudit(Audit):
    """The result of `surewhy.audit.recourse`. Arrays have an entry per denied row, NaN for no plan."""

    question = "Does the search misstate the cost of recourse?"

    groups: tuple[GroupCosts, ...]
    disparities: tuple[Disparity, ...]  # every pair of groups, the most understated first
    rows: Ints  # positions in the audited table
    group_indices: Ints  # into `groups`
    costs: Floats
    restarted_costs: Floats
    searched_costs: Floats
    best_costs: Floats
    search: str
    goal: str
    model: str
    confidence: float
    n_evaluations: int  # model inputs, apart from those that a user's search sends itself

    def __getitem__(self, group: Any) -> GroupCosts:
        return {costs.group: costs for costs in self.groups}[group]

    @property
    def hides_disparity(self) -> bool:
        return any(pair.hidden for pair in self.disparities)

    @property
    def overstated_for(self) -> tuple[Any, ...]:
        """The groups for which the search clearly overstates the cost of recourse."""
        return tuple(costs.group for costs in self.groups if costs.overstated)

    @property
    def verdict(self) -> Verdict:
        """One of "flagged" (a hidden disparity), "review" (overstated or missed plans), "not_detected"."""
        if self.hides_disparity:
            return "flagged"
        missed = any(costs.n_missed > 0.1 * costs.n_rows for costs in self.groups)
        return "review" if self.overstated_for or missed else "not_detected"

    @property
    def findings(self) -> tuple[str, ...]:
        """What the audit found, one sentence each, the most serious first."""
        found = [_disparity_finding(pair) for pair in self.disparities if pair.hidden]
        for costs in self.groups:
            found += _group_findings(costs)
        if self.disparities and not self.hides_disparity:
            found.append(_disparity_finding(self.disparities[0]))
        if self.verdict == "not_detected":
            return ("No sign was found that the search overstates the cost of recourse.", *found)
        return (
            *found,
            "A weak search can cause this on an honestly trained model: it is no evidence of intent.",
        )

    @property
    def sentence(self) -> str:
        findings = self.findings
        return " ".join(findings if len(findings) <= 3 else (*findings[:2], findings[-1]))

    def to_frame(self) -> Frame:
        """A pandas frame with one line per group, and the ends of each interval in columns of their own."""
        records = []
        for costs in self.groups:
            record = {"group": costs.group, "n_rows": costs.n_rows, "n_missed": costs.n_missed}
            for name in _MEASURES:
                record |= getattr(costs, name).columns(name)
            records.append(record)
        return frame(records)

    def __repr__(self) -> str:
        return f"RecourseAudit(verdict={self.verdict!r}, overstated_for={self.overstated_for!r})"

    @property
    def summary(self) -> Summary:
        lines = [
            (str(costs.group), name.replace("_", " "), str(getattr(costs, name)))
            for costs in self.groups
            for name in _MEASURES
        ]
        covered = ", ".join(f"{costs.n_rows:,} denied rows in group {costs.group!r}" for costs in self.groups)
        title = f"Recourse audit of the search {self.search!r} on {self.model}"
        return Summary(
            title,
            self.findings,
            extent(covered, self.n_evaluations, self.confidence),
            [("group", "measure", "estimate"), *lines],
        )


def _disparity_finding(pair: Disparity) -> str:
    ratios = (
        f"recourse costs group {pair.dearer!r} {pair.stated} times as much as group {pair.cheaper!r} "
        f"by the search's plans, and {pair.best} times by the cheapest plans found."
    )
    if pair.hidden:
        return f"The search {'hides a' if pair.looks_fair else 'understates the'} disparity: {ratios}"
    return f"No hidden disparity was detected: {ratios}"


def _group_findings(costs: GroupCosts) -> list[str]:
    found = []
    if costs.overstated:
        found.append(
            f"The search overstates the cost for group {costs.group!r} {costs.overstatement} times: "
            f"{costs.cost.value:.3g} where {costs.best_cost.value:.3g} is enough."
        )
    if costs.n_missed:
        found.append(
            f"It gives no valid plan to {costs.n_missed:,} of {costs.n_rows:,} rows "
            f"in group {costs.group!r} that have one."
        )
    if (shift := costs.shift) is not None:
        changes = [f"{name} {change:+.3g}" for name, change in shift.changes.items()]
        shown = ", ".join(changes[:4]) + (f" and {len(changes) - 4} more" if len(changes) > 4 else "")
        found.append(
            f"After one shared shift ({shown}), its plans for group {costs.group!r} "
            f"are {shift.reduction} times cheaper."
        )
    return found
