"""How a report or a table of reasons picks and words them."""

from collections.abc import Mapping
from dataclasses import dataclass

from surewhy.arguments import check_choice, check_count
from surewhy.results.explanation import Explanation
from surewhy.results.reasons import Direction, Reason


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
