"""The model's outputs on a table's background, which every explanation against it shares."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.attribution.engine.links import apply_link, variance_of
from surewhy.attribution.maskers.sparse import SparseTable
from surewhy.attribution.maskers.table import Donors
from surewhy.caching import Cache
from surewhy.models.evaluator import Evaluator, take_columns, widen
from surewhy.models.model import Model
from surewhy.results.provenance import Fingerprint
from surewhy.statistics.repeated_outputs import COARSE_REPEATS, is_coarse, worth_repeating
from surewhy.tables.schema import Schema

_MOST_KEPT = 64
_SPOT_CHECKS = 32
_WITNESSES = 500  # rows in a result's fingerprint
_REPEATS = 16  # of background rows, to learn whether the model is random


@dataclass(frozen=True, eq=False)
class TargetOutputs:
    """The outputs with every feature absent, of shape (background rows or 1, targets)."""

    raw: Floats
    linked: Floats
    noise: Floats | float = 0.0  # (targets,): the variance of one linked output
    shared: dict[Any, Any] = field(default_factory=dict)  # what estimators derive from them


@dataclass(frozen=True, eq=False)
class ScoredBackground:
    model: Model  # with all that the pass revealed of it
    outputs: Floats  # (rows, outputs), before the link
    repeated: tuple[Floats, Floats] | None = None  # both outputs of the rows that were scored twice
    _by_targets: Cache[TargetOutputs] = field(default_factory=lambda: Cache(_MOST_KEPT))
    _fingerprints: Cache[Fingerprint] = field(default_factory=lambda: Cache(1))

    def fingerprint(self, schema: Schema, donors: Donors) -> Fingerprint:
        return self._fingerprints.get(
            schema.names,
            partial(Fingerprint.of_rows, self.model, schema, donors.codes, self.outputs[:_WITNESSES]),
        )

    def among(self, rows: Ints) -> "ScoredBackground":
        return ScoredBackground(self.model, self.outputs[rows], self.repeated)

    def for_targets(self, columns: Ints, link: str) -> TargetOutputs:
        def select() -> TargetOutputs:
            raw = take_columns(self.outputs, columns)
            if self.repeated is None:
                return TargetOutputs(raw, apply_link(link, raw))
            first, again = (take_columns(one, columns) for one in self.repeated)
            return TargetOutputs(raw, apply_link(link, raw), variance_of(link, first, again, raw))

        return self._by_targets.get((link, *columns.tolist()), select)


class BackgroundScorer:
    """Scores a background once.

    Inputs in another container or a wider dtype change how the model gets the background too. A few rows
    then show whether it tells the two forms apart, and only if it does is the new form scored as well.
    """

    def __init__(self, model: Model) -> None:
        self._model, self._by_form = model, Cache[ScoredBackground](_MOST_KEPT)

    @property
    def has_scored(self) -> bool:
        return bool(self._by_form.items())

    def score(self, schema: Schema | SparseTable, donors: Donors | SparseTable) -> ScoredBackground:
        return self._by_form.get((donors.key, schema.form), lambda: self._score(schema, donors))

    def _score(self, schema: Schema | SparseTable, donors: Donors | SparseTable) -> ScoredBackground:
        codes = donors.codes
        earlier = dict.fromkeys(one for (key, _), one in self._by_form.items() if key == donors.key)
        if earlier:
            # Rows with the most unusual outputs are the likeliest to overflow a narrow dtype.
            order = np.argsort(next(iter(earlier)).outputs[:, -1], kind="stable")
            rows = np.unique(order[np.linspace(0, len(order) - 1, _SPOT_CHECKS).astype(np.intp)])
            now = Evaluator(next(iter(earlier)).model).on_rows(schema, codes[rows])
            for scored in earlier:
                before = scored.outputs[rows]
                if now.shape == before.shape and np.abs(now - before).max() <= 1e-12 * np.abs(before).max():
                    return scored
        evaluator = Evaluator(self._model)
        outputs = evaluator.on_rows(schema, codes)
        # A call of their own also shows a model whose answers depend on the batch.
        twice = worth_repeating(
            outputs, min(COARSE_REPEATS if is_coarse(outputs) else _REPEATS, 2 * len(codes))
        )
        again = evaluator.on_rows(schema, codes[twice])
        outputs = widen(outputs, again.shape[1])
        outputs.flags.writeable = False  # every result holds this array
        return ScoredBackground(evaluator.model, outputs, (outputs[twice], again))
