"""The features that push hardest one way, for one row or for very many."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from surewhy.arrays import AnyArray, Bools, Floats, Ints
from surewhy.results.reason_codes import ReasonCode, code_of_each
from surewhy.results.storage import stored
from surewhy.statistics.ranks import Pushes, letter_margins
from surewhy.tables.feature_rows import FeatureRows


@stored
@dataclass(frozen=True)
class Reason:
    feature: str  # the strongest of `features`
    text: str  # the user's wording, or else the feature and its value
    attribution: float  # summed over all the features that the wording covers
    low: float
    high: float
    rank: int  # one more than the number of reasons known to be stronger, so tied reasons share it
    tied_with: tuple[str, ...]  # reasons that cannot be told from this one, listed or not, by their feature
    certain: bool  # its interval excludes zero
    features: tuple[str, ...] = ()  # those under this wording that push this way, strongest first
    code: str | None = None
    protected: tuple[str, ...] = ()  # those of `features` that were named as protected
    outcome: str = ""  # what it is a reason for, where no direction was given

    def __str__(self) -> str:
        notes = [f"for {self.outcome}"] if self.outcome else []
        notes += [f"tied with {', '.join(self.tied_with)}"] if self.tied_with else []
        notes += [] if self.certain else ["may have no effect"]
        notes += [f"PROTECTED: {', '.join(self.protected)}"] if self.protected else []
        return f"{self.rank}. {self.text}" + (f" ({'; '.join(notes)})" if notes else "")


@dataclass(frozen=True)
class Wording:
    """How features are summed into reasons, and what those are called."""

    names: Sequence[str]
    codes: Sequence[ReasonCode]
    condition: Callable[[int, int], str]  # of a row and a feature: what is said where there is no code
    is_missing: Callable[[int, int], bool]
    protected: Sequence[str] = ()

    @cached_property
    def code_of(self) -> list[ReasonCode | None]:
        return code_of_each(self.codes, self.names)

    def text(self, row: int, feature: int) -> str:
        """That of the feature's code, if any. "Income too low" is false of an income that is not known."""
        code = self.code_of[feature]
        coded = None if code is None else code.missing if self.is_missing(row, feature) else code.text
        return coded or self.condition(row, feature)


class Listed(NamedTuple):
    """Many rows' reasons as arrays, with one entry for each reason."""

    rows: Ints
    places: Ints  # on the row's list
    features: Ints
    ranks: Ints
    texts: AnyArray

    @classmethod
    def of(cls, by_row: Iterable[Sequence[Reason]], names: Sequence[str]) -> "Listed":
        entries = [
            (row, place, names.index(one.feature), one.rank, one.text)
            for row, reasons in enumerate(by_row)
            for place, one in enumerate(reasons)
        ]
        *numbers, texts = np.array(entries, object).reshape(-1, len(cls._fields)).T
        return cls._make([*np.array(numbers, np.intp), texts])

    @classmethod
    def joined(cls, parts: Iterable[tuple[Ints, "Listed"]]) -> "Listed":
        """Each part comes after the numbers that its rows have in the whole."""
        renumbered = (part._replace(rows=rows[part.rows]) for rows, part in parts)
        return cls._make(map(np.concatenate, zip(cls.of((), ()), *renumbered, strict=True)))


@stored
@dataclass(frozen=True, eq=False)
class RankedReasons:
    """Arrays by row and place on the list. Features are numbers, strongest first, and -1 fills a line."""

    strongest: Ints  # each reason's strongest feature
    attributions: Floats
    half_widths: Floats
    ranks: Ints
    members: Ints  # (rows, places, some): the reason's features that push this way
    tied_with: Ints  # (rows, places, some): the strongest features of the reasons that it ties with
    marginal: Ints  # (rows, some), as in `Letter`

    @classmethod
    def of(
        cls,
        effects: Floats,
        half_widths: Floats,
        correlation: Floats | None,
        reason_of: Ints,
        k: int,
        sign: int,
        letter_confidence: float | None = None,
    ) -> Self:
        """From (rows, features) arrays. A letter lists only what surely pushes this way, by wider margins."""
        signed, for_letter = sign * effects, letter_confidence is not None
        pushes = shown = Pushes(signed, half_widths, correlation, reason_of)
        if letter_confidence is not None and half_widths.any():
            pushes = Pushes(signed, letter_margins(half_widths, letter_confidence), correlation, reason_of)
        listed, rows = pushes.leading(k, for_letter), np.arange(len(effects))[:, None]
        order = np.argsort(-signed, axis=1, kind="stable").astype(np.int32)
        in_order, first = reason_of[order], np.full(pushes.sizes.shape, len(reason_of))
        np.minimum.at(first, (rows, in_order), np.indices(order.shape)[1])
        leaders = order[rows, first]  # each reason's strongest feature
        tied = np.zeros((*listed.shape, pushes.sizes.shape[1]), bool)
        for place, reason in enumerate(listed.T):
            tied[:, place] = pushes.tied(reason)
        sizes, own = pushes.sizes[rows, listed], in_order[:, None] == listed[:, :, None]
        others = (
            np.take_along_axis(tied, in_order[:, None], 2)
            & (leaders[rows, in_order] == order)[:, None]
            & ~own
        )
        return cls(
            strongest=np.where(listed < 0, -1, leaders[rows, listed]),
            attributions=sign * sizes,
            half_widths=shown.margins[rows, listed],
            ranks=1 + ((pushes.sizes[:, None] > sizes[:, :, None]) & ~tied).sum(axis=2, dtype=np.int32),
            members=_picked(own & (signed[rows, order] > 0)[:, None], order[:, None]),
            tied_with=_picked(others & (listed >= 0)[:, :, None], order[:, None]),
            marginal=_picked(
                pushes.marginal(listed)[:, reason_of], np.arange(len(reason_of), dtype=np.int32)
            ),
        )

    def take(self, rows: Ints | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def listed(self, inputs: FeatureRows, codes: Sequence[ReasonCode]) -> Listed:
        """As `reasons` words them, without making an object of each."""
        rows, places = np.nonzero(self.strongest >= 0)
        features, texts = self.strongest[rows, places], np.empty(len(rows), object)
        wording = Wording(inputs.names, codes, inputs.condition, inputs.is_missing)
        for j in np.unique(features).tolist():
            own = rows[is_own := features == j]
            if wording.code_of[j] is None:
                texts[is_own] = inputs.all_conditions(own, j)
            else:
                texts[is_own] = [wording.text(row, j) for row in own.tolist()]
        return Listed(rows, places, features, self.ranks[rows, places], texts)

    def reasons(self, wording: Wording, rows: range) -> Iterator[list[Reason]]:
        names, code_of = wording.names, wording.code_of

        def reason(
            row: int, j: int, size: float, half: float, rank: int, own: list[int], tied: list[int]
        ) -> Reason:
            code, features = code_of[j], tuple([names[one] for one in own if one >= 0])
            return Reason(
                feature=names[j],
                text=wording.text(row, j),
                attribution=size,
                low=size - half,
                high=size + half,
                rank=rank,
                tied_with=tuple([names[one] for one in tied if one >= 0]),
                certain=abs(size) > half,
                features=features,
                code=code.code if code else None,
                protected=tuple([name for name in features if name in wording.protected]),
            )

        arrays = self.strongest, self.attributions, self.half_widths, self.ranks, self.members, self.tied_with
        for row, *lines in zip(rows, *(one[rows.start : rows.stop].tolist() for one in arrays), strict=True):
            yield [reason(row, *place) for place in zip(*lines, strict=True) if place[0] >= 0]


def _picked(mask: Bools, items: Ints) -> Ints:
    """Along the last axis, the items that the mask picks, and then -1."""
    counts = mask.sum(axis=-1, keepdims=True)
    has_item = np.arange(counts.max(initial=0)) < counts
    picked = np.full(has_item.shape, -1, items.dtype)
    picked[has_item] = np.broadcast_to(items, mask.shape)[mask]
    return picked
