"""One of the two results under comparison, as arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.decision import Decision
from surewhy.errors import InputError
from surewhy.results.explanations import Explanations
from surewhy.results.layouts import ImageLayout, SparseLayout, TextLayout
from surewhy.results.provenance import Fingerprint
from surewhy.results.reasons import Reasons
from surewhy.results.rows import RowIds, id_text

_NEGLIGIBLE = 0.01  # of a row's strongest push, as in a letter
_MOST_CHECKED = 200  # pairs of rows


@dataclass(frozen=True)
class Side:
    names: tuple[str, ...]
    values: Floats  # (rows, features); zero in a row that has none
    errors: Floats  # their standard errors
    explained: Bools  # a favourable letter has no values
    harms: Ints  # the sign of the values that are reasons; 0 to go by size
    adverse: Bools | None
    letters: Sequence[Sequence[str]] | None  # the reasons as given, for a result of `reasons`
    parts: Sequence[Explanations | Reasons]  # the result, or a job's shards
    shares_errors: bool  # all rows have one sample of the background, so their errors do not average out
    ids: RowIds
    model: str
    output: str
    target: Any
    basis: dict[str, Any]  # what else must be the same for values to be comparable
    decision: Decision | None
    fingerprint: Fingerprint | None
    seed: int

    @classmethod
    def read(cls, result: Any, decision: Decision | None, argument: str) -> "Side":
        parts = [result]
        if isinstance(result, Iterable) and not isinstance(result, Explanations | Reasons | str):
            parts = list(result)
        if not parts or not any(
            all(isinstance(one, kind) for one in parts) for kind in (Explanations, Reasons)
        ):
            raise TypeError(
                f"{argument} must be a result of explain, reasons or batch, not {type(result).__name__}. "
                "surewhy.load reads a saved one."
            )
        if sum(map(len, parts)) < 2:
            raise InputError(f"{argument} has under two rows. Explain more; a few hundred is best.")
        first, *rest = sides = [
            _of_letters(one) if isinstance(one, Reasons) else _of_explanations(one, decision, argument)
            for one in parts
            if len(one)
        ]
        if any((one.names, one.model, one.basis) != (first.names, first.model, first.basis) for one in rest):
            raise InputError(f"{argument} holds results of different models or settings. Give one.")
        arrays = [name for name, value in vars(first).items() if isinstance(value, np.ndarray)]
        stacked: dict[str, Any] = {
            name: np.concatenate([getattr(one, name) for one in sides]) for name in arrays
        }
        return replace(
            first,
            **stacked,
            letters=first.letters and [row for one in sides for row in one.letters or ()],
            parts=parts,
            ids=replace(first.ids, values=tuple(name for one in sides for name in one.ids.values)),
        )

    def __len__(self) -> int:
        return len(self.values)

    def cells(self, row: int) -> dict[str, Any]:
        """A row's own values."""
        for part in self.parts:
            if row < len(part):
                break
            row -= len(part)
        return dict(
            zip(
                self.names,
                part[row].values if isinstance(part, Reasons) else part[row].feature_values,
                strict=True,
            )
        )

    def on(self, names: Sequence[str], values: Floats) -> Floats:
        """With a column for each of `names`. A feature that this model lacks is zero."""
        place = {name: j for j, name in enumerate(self.names)}
        return np.pad(values, [(0, 0), (0, 1)])[:, [place.get(name, -1) for name in names]]

    def reasons(self, names: Sequence[str], k: int, multiple: float) -> tuple[Ints, Bools, Bools]:
        """(rows, features): the place among the reasons, k if none; and whether it is surely so.

        The second array is of being first or not, and the third of being listed or not. `multiple` is how
        many standard errors make a difference sure.
        """
        values, margins = self.on(names, self.values), multiple * self.on(names, self.errors)
        pushes = np.where(self.harms[:, None] == 0, np.abs(values), values * self.harms[:, None])
        floor = _NEGLIGIBLE * np.maximum(pushes.max(axis=1, keepdims=True), 0)
        places = np.argsort(-pushes, axis=1, kind="stable").argsort(axis=1)
        places = np.where(pushes > floor, np.minimum(places, k), k)
        if self.letters is not None:
            places[:], column = k, {name: j for j, name in enumerate(names)}
            for row, listed in enumerate(self.letters):
                places[row, [column[name] for name in listed[:k]]] = range(len(listed[:k]))
        if self.adverse is not None:
            places[~self.adverse] = k

        def is_sure(count: int) -> Bools:
            inside, low, high = places < count, pushes - margins, pushes + margins
            best_outside = np.maximum(high.max(axis=1, where=~inside, initial=0, keepdims=True), floor)
            worst_inside = low.min(axis=1, where=inside, initial=np.inf, keepdims=True)
            is_full = inside.sum(axis=1, keepdims=True) == count
            return np.where(
                inside,
                low > np.where(is_full, best_outside, floor),
                (high <= floor) | (is_full & (high < worst_inside)),
            )

        return places, is_sure(1), is_sure(k)


def _of_explanations(result: Explanations, decision: Decision | None, argument: str) -> Side:
    first, made, is_one_output = result[0], result.settings, len(result.targets) <= len(result.by_row[0])
    if isinstance(first.layout, TextLayout | ImageLayout | SparseLayout):
        raise InputError(
            f"{argument} has other features in each row. Only tables and arrays can be compared."
        )
    decision = decision or made.decision
    standings = [row.standing(decision) for row in result] if decision else []
    values, errors = result.values, result.standard_error
    if first.surrogate is not None and first.surrogate.offsets is not None:  # slopes, as pushes
        offsets = np.array([row.surrogate.offsets for row in result if row.surrogate])
        values, errors = values * offsets, errors * np.abs(offsets)
    return Side(
        names=result.feature_names,
        values=values,
        errors=errors,
        explained=np.ones(len(result), dtype=bool),
        harms=np.array([one.harm for one in standings] or [0] * len(result)),
        adverse=np.array([one.adverse for one in standings]) if decision else None,
        letters=None,
        parts=[result],
        shares_errors=bool(first.background_sample),
        ids=result.row_ids,
        model=made.model,
        output=first.output if is_one_output else "output for each row's own class",
        target=first.target if is_one_output else None,
        basis={"method": made.method, "background": made.masker_key},
        decision=decision,
        fingerprint=result.fingerprint,
        seed=made.seed,
    )


def _of_letters(result: Reasons) -> Side:
    values, errors = np.zeros((2, len(result), len(result.feature_names)))
    harms = np.ones(len(result), dtype=np.intp)
    for i, letter in enumerate(result):
        if letter.explanation is not None:
            values[i], errors[i] = letter.explanation.values, letter.explanation.standard_error
            harms[i] = np.sign(letter.reasons[0].attribution) if letter.reasons else 1
    shown = next((letter.explanation for letter in result if letter.explanation), None)
    has_positions = not result.index_names and result.row_ids.values == tuple(range(len(result)))
    # A reason that covers several features stays the same reason whichever of them leads it.
    first_of = {
        name: next(one for one in code.features if one in result.feature_names)
        for code in result.codes
        for name in code.features
        if name in result.feature_names
    }
    return Side(
        names=result.feature_names,
        values=values,
        errors=errors,
        explained=np.array([letter.explanation is not None for letter in result]),
        harms=harms,
        adverse=result.adverse,
        letters=[[first_of.get(name, name) for name in letter.features] for letter in result],
        parts=[result],
        shares_errors=bool(shown and shown.background_sample),
        ids=RowIds() if has_positions else result.row_ids,
        model=result.model,
        output=shown.output if shown else result.score_name,
        target=shown and shown.target,
        basis={"reference": result.reference, "dictionary of codes": result.codes},
        decision=result.decision,
        fingerprint=result.fingerprint,
        seed=result.seed,
    )


def shared_rows(a: Side, b: Side) -> tuple[Ints, Ints]:
    """The places in each of the rows that are in both.

    Ids say so if they are texts or have a name. Plain numbers may only count each table's rows, so then the
    values of the features that both models take must be the same too.
    """
    keys = [list(map(id_text, side.ids.values or range(len(side)))) for side in (a, b)]
    if any(len(set(own)) < len(own) for own in keys) or (
        not (a.ids.values and b.ids.values) and len(a) == len(b)
    ):
        keys = [list(map(str, range(len(side)))) for side in (a, b)]
        are_ids = False
    else:
        are_ids = all(
            side.ids.names or any(not isinstance(one, int) for one in side.ids.values) for side in (a, b)
        )
    place = {key: i for i, key in enumerate(keys[1])}
    pairs = [(i, place[key]) for i, key in enumerate(keys[0]) if key in place]
    checked = ((a.cells(i), b.cells(m)) for i, m in pairs[:: max(len(pairs) // _MOST_CHECKED, 1)])
    if not are_ids and not all(
        own[name] == other[name] for own, other in checked for name in own.keys() & other
    ):
        pairs = []
    first, second = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
    return first, second
