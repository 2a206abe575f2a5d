"""What the results say together, and what of that a reviewer must act on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import spearmanr

from surewhy.decision import Decision
from surewhy.errors import listing
from surewhy.formatting import counted, number, shortened, value_text
from surewhy.results.audits.scaffolding import ScaffoldingAudit
from surewhy.results.overview import Overview
from surewhy.tables.columns import on_number_line
from surewhy.views.charts import Chart, chart
from surewhy.views.report.contents import MOST_LISTED, Contents, Explained

_MOST_DRIVERS, _MOST_BARS = 3, 10
_WATCHED_DRIVERS = 5  # a protected feature among so many is called out
_TRENDING = 0.5  # rank correlation
_LEAST_ROWS = 5
_MISSTATEMENTS = {
    "hidden": "The model uses {!r} on real applicants, but hardly at all on the artificial ones that explanations are made from. So explanations hide its role.",
    "hidden_interaction": "The model uses {!r}, together with other features, on real applicants, but hardly at all on the artificial ones that explanations are made from. So explanations hide its role.",
    "reversed": "The model uses {!r} one way on real applicants, and the opposite way on the artificial ones that explanations are made from. So explanations reverse its role.",
    "invented": "The model hardly uses {!r} on real applicants, but does on the artificial ones that explanations are made from. So explanations overstate its role.",
    "partly_hidden": "The model uses {!r} more on real applicants than on the artificial ones that explanations are made from. So explanations may understate its role.",
}


@dataclass(frozen=True)
class Notice:
    headline: str
    detail: str
    link: str | None = None  # the place on the page that has the evidence
    serious: bool = False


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
            harm = _who_is_harmed(audit, contents.origins.decision)
            detail = f"{_MISSTATEMENTS[audit.findings[0].kind].format(audit.feature)} {harm} The test cannot tell why."
        if audit.verdict == "flagged":
            yield Notice(
                "An audit objects. Do not rely on these results until that is resolved.",
                detail,
                f"audit-{place}",
                True,
            )
        elif audit.verdict == "review":
            yield Notice("An audit asks for a closer look.", detail, f"audit-{place}")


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
        facts += [f"It is among the reasons for {counted(as_reason[name], 'row')}, each marked."] * bool(
            as_reason[name]
        )
        if facts:
            yield Notice(
                f"The protected feature {name!r} affects outcomes.",
                " ".join(facts),
                "rows" if as_reason[name] else "findings",
                True,
            )


def _of_rows(contents: Contents) -> Iterator[Notice]:
    explained, lettered = contents.explained, contents.lettered
    for count, headline, detail in (
        (
            contents.n_failed,
            "The model failed on {}.",
            "This report leaves them out. The job's failures() lists them.",
        ),
        (
            lettered.n_without_reasons,
            "No reason was found for {} with an adverse outcome.",
            "No feature sets them apart from those who were approved.",
        ),
        (
            lettered.n_unsettled,
            "The reasons of {} are not settled.",
            "The budget ran out. Each is marked, and a larger budget would settle it.",
        ),
        (
            explained.statuses["budget_exhausted"],
            "In {} the budget ran out before the precision was reached.",
            "Their intervals are wider than was asked.",
        ),
        (
            explained.n_poor_fits,
            "The linear surrogate imitates the model poorly in {}.",
            "More sampling does not mend that. Use Shapley values.",
        ),
    ):
        if count:
            yield Notice(
                headline.format(counted(count, "row")),
                detail,
                serious=headline.startswith(("The model", "No reason")),
            )


def _of_plans(contents: Contents) -> Iterator[Notice]:
    planned = contents.planned
    if planned.settings is None:
        return
    if "mutable" not in planned.settings.constraints and planned.changed:
        changed = listing(name for name, _ in planned.changed.most_common())
        yield Notice(
            "A plan may change what a person cannot.",
            f"The features that may change were not listed (mutable). The cheapest plans change {changed}.",
            "rows",
        )
    if planned.n_fragile:
        yield Notice(
            f"The cheapest plan of {counted(planned.n_fragile, 'row')} leaves little room for error.",
            "It can fail if its numbers are met only roughly. Each is marked.",
            "rows",
        )
    if without := planned.statuses["gave_up"] + planned.statuses["none_exists"]:
        yield Notice(f"No plan was found for {counted(without, 'row')}.", "Each says why.", "rows")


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
            "So this report does not say which outcomes are adverse, and has no plans unless they were given a target. Give decision=, or on the command line --favourable or --adverse.",
        )
    if not contents.audits:
        yield Notice("No audit was run.", "Nothing here shows whether the model misleads its explainer.")
    if (unlisted := contents.n_rows - MOST_LISTED) > 0:
        yield Notice(
            f"Only the first {MOST_LISTED:,} rows are listed.",
            f"The findings also cover {counted(unlisted, 'further row')}.",
        )


def main_drivers(explained: Explained, most: int = _MOST_DRIVERS) -> list[Driver]:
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
    return f"It is highest with \u201c{shortened(levels[-1], 60)}\u201d and lowest with \u201c{shortened(levels[0], 60)}\u201d."


def importance_chart(overview: Overview | None) -> Chart | None:
    if overview is None:
        return None
    order, ends = overview.order(), np.array(overview.importance())
    shown, rest = order[:_MOST_BARS], order[_MOST_BARS:]
    names = [overview.names[j] for j in shown]
    return chart(names, ends[:, shown], ["size"] * len(shown), [False] * len(shown), ends[0, rest])
