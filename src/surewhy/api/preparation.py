"""What an `Explainer` works out once about its model and masker, and how it makes inputs ready."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from surewhy.attribution.cost import (
    ROWS_FOR_A_NOTICE,
    estimate_cost,
    is_likely_read,
    may_be_long,
    say_before_long_run,
)
from surewhy.attribution.engine.background_outputs import BackgroundScorer, ScoredBackground
from surewhy.attribution.engine.background_sample import sample_of, sample_size
from surewhy.attribution.engine.links import LINKS
from surewhy.attribution.engine.read_model import ReadModel, read_for
from surewhy.attribution.engine.request import ExplainOptions
from surewhy.attribution.engine.rounds import CHEAP_TO_ENUMERATE
from surewhy.attribution.engine.run import check_room
from surewhy.attribution.estimators.estimator import Method
from surewhy.attribution.estimators.shapley import Shapley
from surewhy.attribution.guard import Guarded, guard
from surewhy.attribution.maskers.choice import choose_masker
from surewhy.attribution.maskers.masker import BoundMasker
from surewhy.attribution.maskers.sparse import BoundSparse
from surewhy.attribution.maskers.table import BoundTable, Donors, PreparedTable
from surewhy.attribution.reading.answers import Answers
from surewhy.caching import Cache, Kept
from surewhy.errors import InputError
from surewhy.models.evaluator import raised_by_model
from surewhy.models.model import Model
from surewhy.tables.containers import Arrays
from surewhy.tables.encoding import EncodedTable
from surewhy.tables.schema import Schema

_MOST_KEPT = 32
_MANY_CELLS = 10**6


@dataclass(frozen=True, eq=False)
class ReadyInputs:
    """Bound and checked. The two quiet methods take it, so that the model is asked about each row once."""

    given: Any
    bound: BoundMasker
    guarded: Guarded
    scored: ScoredBackground | None = None  # tables only
    read: ReadModel | None = None
    answers: Answers | None = None  # dense tables only


class Preparation:
    def __init__(self, model: Model, masker: Any) -> None:
        self.model, self.masker, self.background = model, masker, BackgroundScorer(model)
        self._kept, self._guarded = Cache[Any](_MOST_KEPT), Cache[Guarded](_MOST_KEPT)
        self._announced = Cache[None](_MOST_KEPT)

    def ready(self, inputs: Any, chosen: ExplainOptions, task: str) -> ReadyInputs:
        if task == "reasons" and not isinstance(chosen.method, Shapley):
            chosen = replace(chosen, method=Shapley())
        self._refuse_too_many(inputs, chosen, task)
        bound = self.bind_for(chosen, inputs)
        if self.model.is_remote or bound.background is None:
            self.announce(bound, chosen, task, None)
        ready = ReadyInputs(inputs, bound, self.guard(bound, inputs))
        if not isinstance(bound, BoundTable | BoundSparse):
            return ready
        scored = self.background.score(bound.schema, bound.donors)
        read = self.read(bound, scored, chosen)
        links = [chosen.link] if chosen.link else LINKS if task == "reasons" else ["identity"]
        reader = read.reader if read and any(map(read.adds_up_on, links)) else None
        if reader is None:
            self.announce(bound, chosen, task, read)
        answers = Answers(bound, scored.model, reader) if isinstance(bound, BoundTable) else None
        return replace(ready, scored=scored, read=read, answers=answers)

    def bind_for(self, chosen: ExplainOptions, inputs: Any) -> BoundMasker:
        """Against the part of the background that is scored. It calls no model."""
        bound = choose_masker(self.masker, inputs).bind(inputs, self.model)
        if isinstance(bound, BoundTable):
            return BoundTable(
                bound.schema, self._to_score(bound.donors, chosen.method, chosen.rng), bound.rows
            )
        return bound

    def announce(self, bound: BoundMasker, chosen: ExplainOptions, task: str, read: ReadModel | None) -> None:
        """Once for each size of request, since audits and services repeat theirs."""
        if chosen.progress is not False and may_be_long(self.model, bound, chosen):

            def say() -> None:
                cost = estimate_cost(bound, chosen, task, ROWS_FOR_A_NOTICE)
                say_before_long_run(cost, self.model, chosen.progress, read, chosen.link)

            self._announced.get((task, len(bound), chosen.budget, chosen.within), say)

    def guard(self, bound: BoundMasker, inputs: Any) -> Guarded:
        """Once for each form in which inputs come."""
        form = (type(inputs), *map(str, getattr(inputs, "columns", ())))
        form += bound.schema.form if isinstance(bound, BoundTable) else ()
        return self._guarded.get(form, partial(guard, self.model, bound, inputs))

    def read(
        self, bound: BoundMasker, scored: ScoredBackground | None, chosen: ExplainOptions, keep: bool = True
    ) -> ReadModel | None:
        if scored is None or not isinstance(bound, BoundTable):
            return None
        return read_for(
            chosen.method,
            scored,
            bound,
            self.keeper(bound.donors.table, bound.schema) if keep else Cache[Any](1).get,
        )

    def table(self) -> PreparedTable:
        if not isinstance(self.masker, PreparedTable):
            raise TypeError("Reasons and plans need a dense table. Give the training rows as the masker.")
        return self.masker

    def keeper(self, table: EncodedTable, schema: Schema) -> Kept:
        return lambda key, compute: self._kept.get((table, schema.form, key), compute)

    def score_as_given(self, masker: PreparedTable, options: ExplainOptions) -> None:
        """Unless only the inputs can show what the model takes: its names, or a function's container."""
        table = masker.reference.table
        if table is None or (self.model.columns and type(table.schema.container) is Arrays):
            return
        try:
            donors = self._to_score(masker.donors(table), options.method, options.rng)
            self.background.score(table.schema, donors)
        except Exception as error:
            if self.model.columns or isinstance(error, InputError) or not raised_by_model(error):
                raise

    def _to_score(self, donors: Donors, method: Method, seed: int) -> Donors:
        if (size := sample_size(self.model, method, len(donors.codes))) is None:
            return donors
        return self._kept.get((donors.table, "sample", seed), partial(sample_of, donors, size, seed))

    def _refuse_too_many(self, inputs: Any, chosen: ExplainOptions, task: str) -> None:
        """Before they are copied, where it is plain that each column is a feature and each row is sampled."""
        shape, masker = list(getattr(inputs, "shape", ())), self.masker
        if task != "explain" or not isinstance(masker, PreparedTable) or masker.groups or len(shape) != 2:
            return
        is_large = math.prod(shape) > _MANY_CELLS and 2 ** shape[1] > 2 * CHEAP_TO_ENUMERATE
        if is_large and not is_likely_read(self.model, chosen, task):
            check_room(shape[0], shape[1], 1, chosen.method)
