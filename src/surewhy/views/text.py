"""Explanations as plain text."""

from typing import TYPE_CHECKING

import numpy as np

from surewhy.formatting import decimals, level, number, shortened

if TYPE_CHECKING:
    from surewhy.results.explanation import Explanation

_MOST_FEATURES = 10
_LONGEST_LABEL = 44
_BAR = 10


def headline(row: "Explanation") -> str:
    return f"{row.output}: {number(row.prediction, 4)} (base value {number(row.base_value, 4)})"


def describe_row(row: "Explanation") -> str:
    order = np.argsort(-np.abs(row.values), kind="stable")
    shown, rest = order[:_MOST_FEATURES], order[_MOST_FEATURES:]
    largest = float(np.abs(row.values).max(initial=0)) or 1.0
    digits = decimals(largest, 4)
    labels = [shortened(row.conditions[j], _LONGEST_LABEL) for j in shown]
    label_width = max(map(len, labels), default=0)
    number_width = len(f"{largest:+.{digits}f}")
    lines = [
        headline(row),
        f"{row.method}, {row.status.replace('_', ' ')}, {row.n_evaluations:,} model inputs"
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


def caveats(row: "Explanation") -> list[str]:
    """What a reader must know beside the numbers, one sentence each."""
    notes = []
    if row.top_status:
        verdicts = {"settled": "are settled", "tie": "end in a tie", "open": "are not settled"}
        notes.append(f"The top {row.top} {verdicts[row.top_status]}.")
    if (fit := row.surrogate) is not None:
        notes.append(
            f"The linear surrogate {'fits poorly' if fit.poor else 'fits'}: R-squared {fit.score:.2f}, and "
            f"it gives {number(fit.local_prediction, 4)} where the model gives {number(row.prediction, 4)}."
        )
    if row.noise:
        notes.append(f"The model's output is random (deviation {row.noise:.2g}); the intervals include that.")
    if row.n_clipped:
        notes.append(f"{row.n_clipped:,} probabilities of 0 or 1 were clipped to give finite log-odds.")
    return notes
