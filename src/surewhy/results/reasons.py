"""How a report or a table of reasons picks and words them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from surewhy.arguments import check_choice, check_count
from surewhy.results.explanation import Direction, Explanation, Reason
from surewhy.results.explanations import Explanations


@dataclass(frozen=True)
class ReasonStyle:
    count: int
    direction: Direction | None
    wording: Mapping[str, str]

    @classmethod
    def checked(
        cls, reasons: int, direction: Direction | None, wording: Mapping[str, str] | None
    ) -> "ReasonStyle":
        """From the arguments of a public function, before any work is done."""
        if direction is not None:
            check_choice("direction", direction, ("against", "for"))
        return cls(check_count("reasons", reasons), direction, dict(wording or {}))

    def direction_for(self, row: Explanation) -> Direction:
        return self.direction or ("against" if row.layout is None else "for")

    def reasons(self, row: Explanation) -> list[Reason]:
        """Only features that surely push that way: sampling noise is no reason to give anyone."""
        # Texts and images each have features of their own.
        wording = {
            name: text
            for name, text in self.wording.items()
            if row.layout is None or name in row.feature_names
        }
        found = row.reasons(self.count, direction=self.direction_for(row), wording=wording)
        return [reason for reason in found if reason.certain]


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
