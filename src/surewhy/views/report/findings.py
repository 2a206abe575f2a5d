"""What the results say together, and what of that a reviewer must act on."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.stats import spearmanr

from surewhy.decision import Decision
from surewhy.errors import listing
from surewhy.formatting import counted, number, shortened, value_text
from surewhy.results.audits.comparison import Comparison
from surewhy.results.audits.disparity import DisparityAudit
from surewhy.results.audits.scaffolding import ScaffoldingAudit
from surewhy.results.overview import Overview
from surewhy.tables.columns import on_number_line
from surewhy.views.charts import Chart, chart
from surewhy.views.report.contents import FIRM, MOST_LISTED, Applicant, Attributed, Contents

_MOST_DRIVERS, _MOST_BARS = 3, 10
_WATCHED_DRIVERS = 5  # a protected feature among so many is called out
_TRENDING = 0.5  # rank correlation
_LEAST_ROWS = 5
_NO_PLAN = ("gave_up", "none_exists")
# How a feature is used on real rows, how on artificial ones, and what explanations then do to its role.
_MISSTATEMENTS = {
    "hidden": ("uses {!r}", "but hardly at all", "hide"),
    "hidden_interaction": ("uses {!r}, together with other features,", "but hardly at all", "hide"),
    "reversed": ("uses {!r} one way", "and the opposite way", "reverse"),
    "invented": ("hardly uses {!r}", "but does", "overstate"),
    "partly_hidden": ("uses {!r} more", "than", "may understate"),
}


@dataclass(frozen=True)
class Notice:
    headline: str
    detail: str
    link: str | None = None  # the place on the page that has an audit's evidence
    serious: bool = False
    concerns: Callable[[Applicant], object] = lambda _: False  # true of the rows to link to


@dataclass(frozen=True)
class Driver:
    name: str
    share: float  # of all attribution; or for a word, of the texts that it leads
    trend: str = ""  # which way it acts, as a sentence


def notices(contents: Contents, protected: Sequence[str]) -> list[Notice]:
    """The most serious first."""
    found = [
        *_of_audits(contents),
        *_of_protected(contents, protected),
        *_of_rows(contents),
        *_of_plans(contents),
        *_of_scope(contents),
    ]
    return sorted(found, key=lambda notice: not notice.serious)


def _of_audits(contents: Contents) -> Iterator[Notice]:
    for place, audit in enumerate(contents.audits, 1):
        detail = audit.sentence
        if isinstance(audit, ScaffoldingAudit) and audit.findings:
            real, artificial, effect = _MISSTATEMENTS[audit.findings[0].kind]
            detail = (
                f"The model {real.format(audit.feature)} on real applicants, {artificial} on the artificial "
                f"ones that explanations are made from. So explanations {effect} its role. "
                f"{_who_is_harmed(audit, contents.origins.decision)} The test cannot tell why."
            )
        if audit.verdict == "flagged":
            yield Notice(
                audit.objection or "An audit objects. Do not rely on these results until that is resolved.",
                detail,
                f"audit-{place}",
                True,
            )
        elif audit.verdict == "review":
            yield Notice("An audit asks for a closer look.", detail, f"audit-{place}")
        elif isinstance(audit, DisparityAudit) and audit.gaps[0].is_clear:
            yield Notice(f"Outcomes differ by {audit.by}.", detail, f"audit-{place}", True)
        elif isinstance(audit, DisparityAudit) and audit.feature is not None:
            yield Notice(f"A feature's effect differs by {audit.by}.", detail, f"audit-{place}")


def _who_is_harmed(audit: ScaffoldingAudit, decision: Decision | None) -> str:
    if len(audit.group_means) < 2:
        return ""
    low, *_, high = sorted(audit.group_means, key=lambda group: group.mean)
    means = " and ".join(
        f"{number(one.mean)} where {one.condition} ({counted(one.n_rows, 'row')})" for one in (low, high)
    )
    output = f"score for class {audit.targets[0]!r}" if audit.classes else "output"
    favours = decision.favours(audit.targets[0], audit.classes) if decision else 0
    harmed = f" That works against those with {(low if favours > 0 else high).condition}." if favours else ""
    return f"On real applicants its mean {output} is {means}.{harmed}"


def _of_protected(contents: Contents, protected: Sequence[str]) -> Iterator[Notice]:
    drivers = [driver.name for driver in main_drivers(contents.explained, _WATCHED_DRIVERS)]
    as_reason = (contents.lettered if contents.lettered.n else contents.explained).reason_counts
    for name in protected:
        facts = (
            [f"It is number {drivers.index(name) + 1} among the model's drivers."] if name in drivers else []
        )
        facts += [f"It is among the reasons for {counted(as_reason[name], 'row')}."] * bool(as_reason[name])
        if facts:
            headline = f"The protected feature {name!r} affects outcomes."
            yield Notice(headline, " ".join(facts), serious=True, concerns=partial(_has_reason, name))


def _has_reason(feature: str, row: Applicant) -> bool:
    return any(feature in reason.features for reason in row.reasons)


def _of_rows(contents: Contents) -> Iterator[Notice]:
    explained, lettered = contents.explained, contents.lettered
    if count := contents.n_failed:
        detail = "This report leaves them out. The job's table lists them, with the status 'failed'."
        yield Notice(f"The model failed on {counted(count, 'further row')}.", detail, serious=True)
    if count := lettered.n_without_reasons if lettered.n else explained.n_without_reasons:
        detail = (
            "No feature sets them apart from those who were approved."
            if lettered.n
            else "They do better than the average in every way. "
            "surewhy.reasons compares such rows with the approved."
        )
        headline = f"No reason was found for {counted(count, 'adverse row')}."
        yield Notice(headline, detail, serious=True, concerns=lambda row: row.adverse and not row.reasons)
    if count := lettered.n_unsettled:
        headline = f"The reasons of {counted(count, 'row')} are not settled."
        yield Notice(
            headline, "The budget ran out first.", concerns=lambda row: row.letter and not row.letter.settled
        )
    if count := explained.statuses["budget_exhausted"]:
        headline = f"In {counted(count, 'row')} the budget ran out before the precision was reached."
        yield Notice(headline, "Their intervals are wider than was asked.")
    if count := explained.n_unmoved:
        headline = f"In {counted(count, 'row')}, masking everything leaves the prediction as it was."
        detail = "Their attributions cannot say what it rests on. Try another fill or mask."
        yield Notice(headline, detail, concerns=lambda row: any(one.unmoved for one in row.charted))
    if count := explained.n_poor_fits:
        headline = (
            f"The linear surrogate imitates the model poorly in {count:,} of {counted(explained.n, 'row')}."
        )
        yield Notice(headline, "More sampling does not mend that. Use Shapley values.")


def _of_plans(contents: Contents) -> Iterator[Notice]:
    planned = contents.planned
    if planned.settings is not None and "mutable" not in planned.settings.constraints and planned.changed:
        changed = listing(name for name, _ in planned.changed.most_common())
        detail = (
            f"The features that may change were not listed (mutable). The cheapest plans change {changed}."
        )
        yield Notice("A plan may change what a person cannot.", detail)
    if count := planned.n_fragile:
        headline = f"The cheapest plan of {counted(count, 'row')} leaves little room for error."
        detail = "It can fail if its numbers are met only roughly."
        yield Notice(
            headline, detail, concerns=lambda row: row.recourse and (row.recourse.robustness[:1] < FIRM).any()
        )
    if count := sum(planned.statuses[status] for status in _NO_PLAN):
        headline = f"No plan was found for {counted(count, 'row')}."
        yield Notice(
            headline, "Each says why.", concerns=lambda row: row.recourse and row.recourse.status in _NO_PLAN
        )


def _of_scope(contents: Contents) -> Iterator[Notice]:
    origins = contents.origins
    if origins.unconfirmed:
        kinds = " and ".join(sorted(origins.unconfirmed))
        yield Notice(
            f"Nothing confirms that {kinds} came from the same model as the rest.",
            "The model's name is the same, but the results have no row in common to compare.",
        )
    if origins.decision is None and contents.explained.n:
        yield Notice(
            "No decision was given.",
            "So this report cannot say which outcomes are adverse, or what would change them. "
            "Give decision=, or on the command line --favourable, --adverse, --at-least or --at-most.",
        )
    if contents.n_rows and all(isinstance(audit, Comparison) for audit in contents.audits):
        yield Notice("No audit was run.", "Nothing here shows whether the model misleads its explainer.")
    if (unlisted := contents.n_rows - MOST_LISTED) > 0:
        yield Notice(
            f"Only the first {MOST_LISTED:,} rows are listed.",
            f"The findings also cover {counted(unlisted, 'further row')}.",
        )


def main_drivers(explained: Attributed, most: int = _MOST_DRIVERS) -> list[Driver]:
    overview = explained.overview
    if overview is None:
        return [Driver(word, n / explained.n) for word, n in explained.words.most_common(most)]
    mean = overview.importance()[0]
    leading = [j for j in overview.order()[:most].tolist() if mean[j] > 1e-9 * mean.max()]
    return [Driver(overview.names[j], mean[j] / mean.sum(), _trend(overview, j)) for j in leading]


def _trend(overview: Overview, feature: int) -> str:
    values, _, cells = overview.sample(feature)
    numbers = on_number_line(cells)
    known = ~np.isnan(numbers)
    if len(values) < _LEAST_ROWS or not np.ptp(values) or len(set(cells)) < 2:
        return ""
    if len(np.unique(numbers[known])) > 2 and np.ptp(values[known]):
        trend = spearmanr(numbers[known], values[known]).statistic
        return (
            "It acts in no single direction."
            if abs(trend) < _TRENDING
            else f"Higher values {'raise' if trend > 0 else 'lower'} it."
        )
    by_level = defaultdict[str, list[float]](list)
    for cell, value in zip(cells, values.tolist(), strict=True):
        by_level[value_text(cell)].append(value)
    levels = sorted(by_level, key=lambda level: float(np.mean(by_level[level])))
    lowest, highest = (f"\u201c{shortened(levels[end], 60)}\u201d" for end in (0, -1))
    return f"It is highest with {highest} and lowest with {lowest}."


def importance_chart(overview: Overview | None) -> Chart | None:
    if overview is None:
        return None
    order, ends = overview.order(), np.array(overview.importance())
    shown, rest = order[:_MOST_BARS], order[_MOST_BARS:]
    names = [overview.names[j] for j in shown]
    return chart(names, ends[:, shown], ["size"] * len(shown), [False] * len(shown), ends[0, rest])
