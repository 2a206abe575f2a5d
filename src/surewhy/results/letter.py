"""An applicant's outcome and principal reasons, and many of them held as arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.results.exact_rows import ExactRows
from surewhy.results.explanation import Explanation
from surewhy.results.lazy_rows import LazyRows, take
from surewhy.results.ranking import Listed, RankedReasons, Reason, Wording
from surewhy.results.reason_codes import ReasonCode
from surewhy.results.record import Record
from surewhy.results.rows import id_text
from surewhy.results.storage import stored
from surewhy.tables.feature_rows import FeatureRows


@stored
@dataclass(frozen=True, eq=False, repr=False)
class Letter(Record):
    """One applicant's outcome, and the principal reasons for it if it is adverse."""

    id: Any
    score: float
    adverse: bool
    reasons: tuple[Reason, ...]
    values: tuple[Any, ...]  # the applicant's own, by feature
    outcome: Any = None  # the class that the model's own `predict` gives, where that decides
    reference: str | None = None  # the applicants that the reasons compare this one with
    explanation: Explanation | None = None  # the attributions behind the reasons
    settled: bool = True  # False if the budget ran out before the reasons and their order were known
    marginal: tuple[str, ...] = ()  # features that lie, within their error, at 1% of the strongest reason

    @property
    def name(self) -> str:
        """Its id as text."""
        return id_text(self.id)

    @property
    def features(self) -> tuple[str, ...]:
        """Each reason's strongest feature."""
        return tuple(reason.feature for reason in self.reasons)

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(reason.text for reason in self.reasons)

    @property
    def protected(self) -> tuple[str, ...]:
        """The protected features among the reasons."""
        return tuple(name for reason in self.reasons for name in reason.protected)

    @property
    def tied(self) -> tuple[str, ...]:
        """The features whose place, on the list or off it, a tie may have decided."""
        pairs = ((reason.feature, *reason.tied_with) for reason in self.reasons if reason.tied_with)
        return tuple(dict.fromkeys(name for names in (*pairs, self.marginal) for name in names))


@stored
@dataclass(frozen=True, eq=False)
class LetterRows(LazyRows[Letter]):
    """Those that have reasons have them against one reference."""

    ids: Sequence[Any]
    scores: Floats
    adverse: Bools
    outcomes: Sequence[Any]  # empty unless the model's own `predict` decides
    inputs: FeatureRows
    explanations: Sequence[tuple[Explanation, ...]] = ()
    ranking: RankedReasons | None = None
    reference: str | None = None
    codes: tuple[ReasonCode, ...] = ()
    protected: tuple[str, ...] = ()
    settled: bool = True

    def __len__(self) -> int:
        return len(self.scores)

    def _row(self, place: int) -> Letter:
        (letter,) = self.briefs(range(place, place + 1))
        if not self.explanations:
            return replace(letter, values=self.inputs.values(place))
        explanation = self.explanations[place][0]
        return replace(letter, values=explanation.feature_values, explanation=explanation)

    def briefs(self, rows: range) -> Iterator[Letter]:
        """Without `values` and `explanation`, which take most of the time to make."""
        names, inputs = self.inputs.names, self.inputs
        wording = Wording(names, self.codes, inputs.condition, inputs.is_missing, self.protected)
        reasons = self.ranking.reasons(wording, rows) if self.ranking else None
        for row in rows:
            yield Letter(
                id=self.ids[row],
                score=self.scores.item(row),
                adverse=self.adverse.item(row),
                reasons=tuple(next(reasons)) if reasons else (),
                values=(),
                outcome=self.outcomes[row] if self.outcomes else None,
                reference=self.reference,
                settled=self.settled,
                marginal=tuple(names[j] for j in self.ranking.marginal[row].tolist() if j >= 0)
                if self.ranking
                else (),
            )

    def each(self, field: str) -> Sequence[Any]:
        """A field of every letter: id, score, adverse, reference or settled."""
        if field in ("reference", "settled"):
            return [getattr(self, field)] * len(self)
        return self.ids if field == "id" else (self.scores if field == "score" else self.adverse).tolist()

    def listed(self) -> Listed:
        return self.ranking.listed(self.inputs, self.codes) if self.ranking else Listed.of((), ())

    def has_notes(self) -> Bools:
        """Whether each letter has anything `protected` or `tied`."""
        if (ranking := self.ranking) is None:
            return np.zeros(len(self), bool)
        protected = [j for j, name in enumerate(self.inputs.names) if name in self.protected]
        notes = np.isin(ranking.members, protected), ranking.tied_with >= 0, ranking.marginal[:, None] >= 0
        return np.any([one.any(axis=(1, 2)) for one in notes], axis=0)

    def take(self, places: Ints) -> Self:
        explanations = take(self.explanations, places) if self.explanations else ()
        return replace(
            self,
            ids=take(self.ids, places),
            scores=self.scores[places],
            adverse=self.adverse[places],
            outcomes=take(self.outcomes, places) if self.outcomes else (),
            inputs=explanations.inputs if isinstance(explanations, ExactRows) else self.inputs.take(places),
            explanations=explanations,
            ranking=self.ranking and self.ranking.take(places),
        )
