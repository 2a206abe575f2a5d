"""What a worker does with one chunk: explain the rows that it can, and encode the shard."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from surewhy.api.explainer import Explainer
from surewhy.attribution.maskers.table import BoundTable
from surewhy.batching.rows import Chunk, take_rows
from surewhy.batching.shard_files import EncodedShard, encode_shard
from surewhy.errors import InputError, ModelOutputError
from surewhy.models.evaluator import Evaluator, raised_by_model
from surewhy.results.explanations import Explanations
from surewhy.results.reasons import ReasonStyle


@dataclass(frozen=True, eq=False)
class ShardTask:
    explainer: Explainer
    style: ReasonStyle

    def __call__(self, chunk: Chunk) -> EncodedShard:
        parts: list[Explanations] = []
        errors: dict[int, str] = {}
        bound, evaluator = self.explainer.bind(chunk.rows), Evaluator(self.explainer.model)
        assert isinstance(bound, BoundTable)

        def score_rows(rows: list[int]) -> None:
            """Most failures show on the row itself, which is far cheaper to find out."""
            evaluator.on_rows(bound.schema, bound.rows[rows])

        def explain_rows(rows: list[int]) -> None:
            parts.append(
                self.explainer.explain_quietly(take_rows(chunk.rows, rows), n_jobs=1, progress=False)
            )

        rows = list(range(len(chunk.rows)))
        for attempt in (score_rows, explain_rows):
            errors |= _failures(attempt, [row for row in rows if row not in errors])
        # A model that has gone down must stop the job, not mark every row as failed.
        if errors and (
            failure := _failure(lambda: evaluator.on_rows(bound.schema, bound.donors.table.codes[:64]))
        ):
            raise InputError(
                f"The model now fails on the background too ({failure}), so the job has stopped. "
                "Finished shards are kept; run it again to resume."
            )
        return encode_shard(chunk, _merged(parts) if parts else None, errors, self.style)


def _merged(parts: list[Explanations]) -> Explanations:
    """Without the model's outputs, which would be most of a shard."""
    return replace(
        parts[0],
        by_row=tuple(row for part in parts for row in part.by_row),
        journals=tuple(journal.emptied() for part in parts for journal in part.journals),
        background_outputs=None,
    )


def _failures(attempt: Callable[[list[int]], None], rows: list[int]) -> dict[int, str]:
    """Halve the rows until those on which the model fails stand alone. The others are attempted in order."""
    if not rows or (failure := _failure(partial(attempt, rows))) is None:
        return {}
    if len(rows) == 1:
        return {rows[0]: failure}
    return _failures(attempt, rows[: len(rows) // 2]) | _failures(attempt, rows[len(rows) // 2 :])


def _failure(attempt: Callable[[], object]) -> str | None:
    """How the model failed, if it did. Any other error is a fault of the job, not of a row, and stops it."""
    try:
        attempt()
    except ModelOutputError as error:
        return str(error)
    except Exception as error:
        if not raised_by_model(error):
            raise
        return f"{type(error).__name__}: {error}"
    return None
