"""Explanations as the columns of a table, with their reasons marked."""

from typing import Any

from surewhy.results.explanations import Explanations
from surewhy.results.reason_style import ReasonStyle


def explanation_columns(result: Explanations, style: ReasonStyle) -> dict[str, list[Any]]:
    """One line per row, target and feature. The lines of a row's reasons also hold their rank and wording."""
    ranks: list[int | None] = []
    texts: list[str | None] = []
    for row in (row for targets in result.by_row for row in targets):
        start = len(ranks)
        ranks += [None] * len(row.values)
        texts += [None] * len(row.values)
        for reason in style.reasons(row):
            # A word may occur twice in a text.
            places = [j for j, name in enumerate(row.feature_names) if name == reason.feature]
            j = min(
                places, key=lambda j: (texts[start + j] is not None, abs(row.values[j] - reason.attribution))
            )
            ranks[start + j], texts[start + j] = reason.rank, reason.text
    return result.to_columns() | {"reason_rank": ranks, "reason": texts}
