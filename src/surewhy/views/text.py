"""Results as plain text."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import singledispatch

import numpy as np

from surewhy.formatting import counted, decimals, level, number, printable, shortened
from surewhy.results.audits.summary import Audit
from surewhy.results.citations import Citations
from surewhy.results.explanation import Explanation
from surewhy.results.explanations import Explanations
from surewhy.results.interactions import Interaction, Interactions
from surewhy.results.letter import Letter
from surewhy.results.reasons import Reasons
from surewhy.results.record import Record
from surewhy.results.recourse import Counterfactuals, Recourse
from surewhy.views.pairs import pairs_chart, passages, summarises

_MOST_FEATURES = 10
_LONGEST_LABEL = 44
_LONGEST_PASSAGE, _LONGEST_SOURCE = 72, 120
_BAR = 10
_MOST_ROWS = 3
_UNNAMED_OUTPUT = r"(output|raw output|probability|log-odds) \d+"


@singledispatch
def describe(result: Record) -> str:
    return object.__repr__(result)


def headline(row: Explanation) -> str:
    return f"{row.output}: {number(row.prediction, 4)} (base value {number(row.base_value, 4)})"


@describe.register
def _explanation(row: Explanation) -> str:
    order = np.argsort(-np.abs(row.values), kind="stable")
    shown, rest = order[:_MOST_FEATURES], order[_MOST_FEATURES:]
    largest = float(np.abs(row.values).max(initial=0)) or 1.0
    digits = decimals(largest, 4)
    labels = [shortened(row.conditions[j], _LONGEST_LABEL) for j in shown]
    label_width = max(map(len, labels), default=0)
    number_width = len(f"{largest:+.{digits}f}")
    lines = [
        headline(row),
        f"{row.method}, {row.status.replace('_', ' ')}, {row.source}"
        + ("" if row.status == "exact" else f", {level(row.confidence)}"),
    ]
    for label, j in zip(labels, shown, strict=True):
        value = row.values[j]
        interval = "" if row.status == "exact" else f" +/- {row.half_width[j]:.{digits}f}"
        bar = ("+" if value > 0 else "-") * round(_BAR * abs(value) / largest)
        lines.append(f"  {label:<{label_width}}  {value:+{number_width}.{digits}f}{interval}  {bar}".rstrip())
    if len(rest):
        lines.append(f"  and {len(rest)} more, none larger than {abs(row.values[rest[0]]):.{digits}f}")
    return "\n".join(lines + caveats(row))


UNMOVED = (
    "Masking everything leaves the prediction as it was, so these values cannot say what it rests on. "
    "Try another fill or mask."
)


def unseen(detection_limit: float) -> str:
    if detection_limit > 0.5:
        return "Even an effect in half of the perturbations may have gone unseen."
    return f"An effect in under {100 * detection_limit:.2g}% of the perturbations may have gone unseen."


def caveats(row: Explanation) -> list[str]:
    """What a reader must know beside the numbers, one sentence each."""
    notes = _why_this_output(row)
    if row.top_status:
        verdicts = {"settled": "are settled", "tie": "end in a tie", "open": "are not settled"}
        notes.append(f"The top {row.top} {verdicts[row.top_status]}.")
    if (fit := row.surrogate) is not None:
        notes.append(
            f"The linear surrogate {'fits poorly' if fit.poor else 'fits'}: R-squared {fit.score:.2f}, and "
            f"it gives {number(fit.local_prediction, 4)} where the model gives {number(row.prediction, 4)}."
        )
    notes += screening_notes(row)
    if row.unmoved:
        notes.append(UNMOVED)
    if row.detection_limit:
        notes.append(unseen(row.detection_limit))
    if row.noise:
        notes.append(f"The model's output is random (deviation {row.noise:.2g}); the intervals include that.")
    if row.background_sample:
        notes.append(
            f"A random {row.background_sample:,} background rows were used; the intervals include that."
        )
    if row.n_clipped:
        notes.append(f"{row.n_clipped:,} probabilities of 0 or 1 were clipped to give finite log-odds.")
    return notes


def screening_notes(row: Explanation) -> list[str]:
    if row.screening is None or (n_found := len(row.screening.found)) == row.screening.n_parts:
        return []
    notes = [
        f"Screening picked {n_found} of {row.screening.n_parts:,} parts. The values are for these and the "
        "rest as one, which holds any part that it missed."
    ]
    if 2 * abs(row.values[-1]) > np.abs(row.values[:-1]).max():
        notes.append("The rest matters much too: a larger top or budget may find more in it.")
    return notes


def _why_this_output(row: Explanation) -> list[str]:
    """For numbers that may or may not be the scores of classes, where this one is the default."""
    if row.outcome is None or row.decision or not re.fullmatch(_UNNAMED_OUTPUT, row.output):
        return []
    is_pair = len(row.classes) == 2
    if row.target != (1 if is_pair else row.outcome):
        return []
    return [
        f"Nothing says whether the model's outputs are classes. As for a classifier, output {row.target} is "
        f"the default because it is {'the second of two' if is_pair else 'the largest for this input'}; "
        "target chooses another."
    ]


@describe.register
def _explanations(result: Explanations) -> str:
    blocks = [f"{result.label(i)}, {one}" for i, row in enumerate(result.by_row[:_MOST_ROWS]) for one in row]
    return "\n\n".join(blocks + _more_rows(len(result)))


def support(result: Citations, place: int) -> str:
    """What a sentence's sources leave unexplained."""
    row, cited = result[place], result.sources(place)
    change = f"log-probability {row.prediction:.2f} with every passage, {row.base_value:.2f} with none"
    others = row.values.sum() - sum(one.value for one in cited)
    lead = f"The other passages add {others:+z.2f} together" if cited else "No passage stands out"
    return f"{lead} ({change})." if len(cited) < len(result.passages) else f"{change.capitalize()}."


def citing_notes(result: Citations) -> list[str]:
    row = result.rows[0]
    assert row.screening is not None
    n_found, n_passages = len(row.screening.found), len(result.passages)
    precision = "exact" if row.status == "exact" else level(row.confidence)
    calls = counted(result.n_evaluations, "model call")
    notes = [f"Shapley values of each sentence's log-probability ({precision}), from {calls}."]
    if n_found < n_passages:
        notes.append(f"Screening picked {n_found} of {n_passages:,} passages, and valued the rest as one.")
    if any(one.noise for one in result):
        notes.append("The model's output varies between calls, and the intervals include that.")
    return [*notes, "A source is what the model relied on, which is no proof that the sentence is true."]


@describe.register
def _citations(result: Citations) -> str:
    lines = []
    for place, sentence in enumerate(result.sentences):
        lines.append(printable(sentence))
        for one in result.sources(place):
            interval = f" ({one.low:.2f} to {one.high:.2f})" if one.high > one.low else ""
            name = "" if one.name == one.text else f"{shortened(one.name, _LONGEST_LABEL)}: "
            passage = shortened(" ".join(one.text.split()), _LONGEST_SOURCE)
            lines.append(f"  {one.value:+6.2f}{interval}  [{one.index}] {name}{passage}")
        lines += [f"  {support(result, place)}", ""]
    return "\n".join(lines + (citing_notes(result) if lines else []))


@describe.register
def _interaction(row: Interaction) -> str:
    lines = [
        f"  {pair.value_text.replace('±', '+/- '):<20}  {{}}[{{}}]{{}}[{{}}]{{}}".format(*runs)
        for pair, runs in passages(row, _MOST_ROWS, _LONGEST_PASSAGE)
    ]
    return "\n".join([describe(row.pairs), *["In the text:"] * bool(lines), *lines])


@describe.register
def _interactions(result: Interactions) -> str:
    blocks = [f"{result.label(i)}, {one}" for i, row in enumerate(result.by_row[:_MOST_ROWS]) for one in row]
    blocks += _more_rows(len(result))
    if summarises(result):
        title, chart = pairs_chart(result, _MOST_FEATURES)
        labels = [shortened(bar.label, 2 * _LONGEST_LABEL) for bar in chart.bars]
        lines = (
            f"  {label:<{max(map(len, labels))}}  {bar.value}  ({bar.interval or 'exact'})"
            for label, bar in zip(labels, chart.bars, strict=True)
        )
        head = f"Mean absolute interaction, with {level(result.settings.confidence)}: {title}"
        blocks.append("\n".join([head, *lines]))
    return "\n\n".join(blocks)


@describe.register
def _recourse(row: Recourse) -> str:
    lines = [f"{row.status}: {row.reason} (score now {row.prediction:.4g})"]
    for plan, changes in enumerate(row.changes):
        lines.append(
            f"  plan {plan}: cost {row.costs[plan]:.3g}, score {row.scores[plan]:.4g}, "
            f"plausibility {row.plausibility[plan]:.2f}, robustness {row.robustness[plan]:.2f}"
        )
        lines += [f"    {change}" for change in changes[:_MOST_FEATURES]]
        if len(changes) > _MOST_FEATURES:
            lines.append(f"    and {len(changes) - _MOST_FEATURES} smaller changes")
        lines += [f"    and so {change}" for change in (row.consequences[plan] if row.consequences else ())]
    return "\n".join(lines)


@describe.register
def _counterfactuals(result: Counterfactuals) -> str:
    tally = ", ".join(f"{n} {status}" for status, n in Counter(result.statuses).most_common())
    lines = [f"{result.label(i)}, {row}" for i, row in enumerate(result.rows[:_MOST_ROWS])]
    return "\n".join([f"Counterfactuals to reach {result.goal}: {tally}", *lines, *_more_rows(len(result))])


@describe.register
def _audit(audit: Audit) -> str:
    summary = audit.summary
    title = summary.title + (f": {audit.verdict.replace('_', ' ')}" if audit.verdict else "")
    tables = "\n\n".join(map(_aligned, summary.tables))
    return "\n".join([*map(printable, [title, *summary.paragraphs]), *filter(None, [tables]), summary.extent])


def _aligned(table: Sequence[Sequence[str]]) -> str:
    lines = [list(map(printable, line)) for line in table]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


@describe.register
def _letter(letter: Letter) -> str:
    head = f"{'adverse' if letter.adverse else 'favourable'} (score {number(letter.score, 4)})"
    lines = [f"  {replace(reason, rank=n)}" for n, reason in enumerate(letter.reasons, 1)]
    if letter.adverse and not letter.reasons:
        lines.append("  No feature sets this row apart from the reference.")
    return "\n".join(
        [head, *lines, *["  The budget ran out before these were settled."] * (not letter.settled)]
    )


@describe.register
def _reasons(result: Reasons) -> str:
    adverse = np.flatnonzero(result.adverse)
    head = f"{len(adverse):,} of {counted(len(result), 'row')} adverse. The outcome is {result.decision}."
    lines = [f"{printable(letter.name)}: {letter}" for letter in result[adverse[:_MOST_ROWS]]]
    return "\n".join([head, *lines, *_more_rows(len(adverse))])


def _more_rows(n_rows: int) -> list[str]:
    return [f"... and {n_rows - _MOST_ROWS:,} more rows"] * (n_rows > _MOST_ROWS)
