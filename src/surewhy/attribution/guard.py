"""Before any work: is the model that we call the model that the user runs?"""

import warnings
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse

from surewhy.arrays import Floats, Ints
from surewhy.attribution.maskers.masker import BoundMasker
from surewhy.attribution.perturbations import Perturbations
from surewhy.errors import InputError
from surewhy.models.evaluator import (
    Evaluator,
    batch_length,
    model_failed,
    stack_outputs,
    widen,
)
from surewhy.models.model import Model

_ROWS = 6
_ROUNDS = 8  # of repeats, before a gap is taken for more than chance
_BEYOND_NOISE = 5
# Of an output's range. A network's kernels and padding depend on the batch, most of all in half precision.
_TOLERANCE, _NETWORK_TOLERANCE = 1e-3, 0.02


@dataclass(frozen=True)
class Guarded:
    model: Model  # with all that the calls revealed of it
    n_inputs: int


def guard(model: Model, bound: BoundMasker, inputs: Any) -> Guarded:
    """Refuse a model that answers differently for a rebuilt input, in another place or among other rows."""
    evaluator = Evaluator(model, tests_batches=True)
    try:
        _Trial(evaluator, bound, inputs).run()
    except Exception as error:
        # The work itself meets this failure again, and knows which input it belongs to.
        if not model_failed(error):
            raise
    return Guarded(evaluator.model, evaluator.n_inputs)


class _Trial:
    def __init__(self, evaluator: Evaluator, bound: BoundMasker, inputs: Any) -> None:
        self.evaluator, self.bound = evaluator, bound
        self.is_table = bound.background is not None
        self.rows = np.arange(min(len(bound), _ROWS if self.is_table else 1))
        self.widths = [len(bound.instance(row).names) for row in self.rows.tolist()]
        self.untouched = _first_rows(inputs, self._rebuilt(self.rows), len(bound), evaluator.model)
        self.seen: list[Floats] = []

    def run(self) -> None:
        own = self._as_given if self._takes_untouched() else self._alone
        first = self.seen[0] if self.seen else own()
        if self._agree(own, self._among_others, first):
            return
        if own != self._alone and not self._agree(own, self._alone):
            raise InputError(self._why_rebuilding_matters())
        alone, backwards = self._alone(), self._ask(self._rebuilt(self.rows[::-1]))
        sorts = len(self.rows) > 1 and np.ptp(alone) > 0 and not self._apart(alone, backwards)
        raise InputError(
            "The model returns its answers in another order than its rows, as if it sorted them. "
            "Make it restore their order, or give batch_size=1 (--batch-size 1)."
            if sorts
            else "The model's answer for an input depends on its place in the batch or on the other inputs. "
            "It may sort them, read their index, or scale them by the batch. Make it score each input by "
            "itself, or give batch_size=1 (--batch-size 1)."
        )

    def _takes_untouched(self) -> bool:
        """Some models take only our form of a row, such as its categories or its columns' order."""
        if self.untouched is None:
            return False
        try:
            with warnings.catch_warnings(action="ignore"):
                self._as_given()
        except Exception as error:
            if not model_failed(error):
                raise
        return bool(self.seen)

    def _ask(self, batch: Any) -> Floats:
        self.seen.append(self.evaluator(batch))
        return self.seen[-1]

    def _rebuilt(self, rows: Ints) -> Any:
        return self.bound.render([(row, self._masks(row, [1])) for row in rows.tolist()])

    def _masks(self, row: int, shares: list[float]) -> Perturbations:
        """Each keeps that share of the features."""
        keep = np.random.default_rng(row).random((len(shares), self.widths[row])) < np.array(shares)[:, None]
        background = self.bound.background
        donors = (
            None if background is None else (row * len(shares) + np.arange(len(shares))) % len(background)
        )
        return Perturbations(keep, donors)

    def _as_given(self) -> Floats:
        return self._ask(deepcopy(self.untouched))

    def _alone(self) -> Floats:
        return self._ask(self._rebuilt(self.rows))

    def _among_others(self) -> Floats:
        shares = [0, 1, 0.5] if len(self.rows) > 1 or not self.is_table else [0, 1, 0.5, 0, 0.5, 0, 0]
        batch = self.bound.render([(row, self._masks(row, shares)) for row in self.rows[::-1].tolist()])
        return self._ask(batch)[1 :: len(shares)][::-1]

    def _agree(
        self, one: Callable[[], Floats], other: Callable[[], Floats], first: Floats | None = None
    ) -> bool:
        """Up to rounding, and up to the noise that repeating each of the two calls shows."""
        first, second = one() if first is None else first, other()
        noise: Floats = np.zeros(1)
        for _ in range(_ROUNDS):
            if not self._apart(first, second, noise):
                return True
            gaps = [noise[None], _gaps(first, one()), _gaps(second, other())]
            noise = stack_outputs(gaps).max(axis=0)
        return not self._apart(first, second, noise)

    def _apart(self, first: Floats, second: Floats, noise: Floats | None = None) -> bool:
        seen = stack_outputs(self.seen)
        spread, size = np.ptp(seen, axis=0), np.abs(seen).max(axis=0)
        allowed = _TOLERANCE * np.maximum(spread, size / 10)
        if self.evaluator.model.module is not None or not self.is_table:
            allowed = _NETWORK_TOLERANCE * np.full_like(size, max(spread.max(), size.max() / 2))
        widened = partial(widen, width=seen.shape[1])
        allowed = allowed + (0 if noise is None else _BEYOND_NOISE * widened(noise[None]))
        return bool((widened(_gaps(first, second)) > allowed).any())

    def _why_rebuilding_matters(self) -> str:
        given, rebuilt = self.untouched, self._rebuilt(self.rows)
        opening = "The model answers differently for your inputs and for surewhy's copy of them"
        if hasattr(given, "iloc") and self._agree(
            lambda: self._ask(given.reset_index(drop=True)), self._alone
        ):
            return f"{opening}, because it reads their index. Make that a column, with reset_index."
        if list(getattr(given, "columns", ())) != list(getattr(rebuilt, "columns", ())):
            return f"{opening}, which has the background's column order. Put both in the model's order."
        return (
            f"{opening}, which has types and categories that hold the background too. "
            "Give both the types and categories that the model was fitted on."
            if self.is_table
            else f"{opening}. Convert them first to the type and size that the masker sends."
        )


def _gaps(first: Floats, second: Floats) -> Floats:
    width = max(first.shape[1], second.shape[1])
    return np.abs(widen(first, width) - widen(second, width))


def _first_rows(inputs: Any, rebuilt: Any, n_inputs: int, model: Model) -> Any:
    """The user's own form of `rebuilt`, or None if `inputs` is no batch of that kind."""
    if issparse(inputs):
        return inputs.tocsr()[: batch_length(rebuilt)]
    if type(inputs) is not type(rebuilt) or getattr(inputs, "ndim", 0) != getattr(rebuilt, "ndim", 0):
        return None
    if batch_length(inputs) != n_inputs or (
        isinstance(inputs, list) and type(inputs[0]) is not type(rebuilt[0])
    ):
        return None
    rows = getattr(inputs, "iloc", inputs)[: batch_length(rebuilt)]
    rows = rows.detach() if hasattr(rows, "detach") else rows  # only such a tensor can be copied
    return rows[list(rebuilt.columns)] if model.columns and hasattr(rows, "columns") else rows
