"""What a folder of shards was made from, and whether a rerun is the same job."""

import json
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from surewhy.api.explainer import Explainer
from surewhy.arrays import Floats
from surewhy.attribution.cost import Cost
from surewhy.attribution.maskers.table import BoundTable, Table
from surewhy.batching.rows import BLOCK_ROWS, RowSource
from surewhy.errors import InputError
from surewhy.models.evaluator import Evaluator, model_failed
from surewhy.statistics.repeated_outputs import differ, model_changed
from surewhy.tables.encoding import encode

Description: TypeAlias = dict[str, Any]

_PROBES = 500  # of each kind


def describe_job(
    rows: RowSource, background: Table, explainer: Explainer, settings: dict[str, Any]
) -> Description:
    """Reads the rows once, so a file that cannot be read fails here and not hours later."""
    data = sha256()
    for chunk in rows.chunks(BLOCK_ROWS):
        data.update(_digest(chunk.rows) + ascii(chunk.ids.values).encode())
    description = {
        "n_rows": rows.n_rows,
        "data": data.hexdigest(),
        "background": _digest(background.background, background.weights).hex(),
        "settings": settings,
        "model": {"name": explainer.model.name, "probes": probe_model(explainer, rows)[1].tolist()},
    }
    return json.loads(json.dumps(description, default=str))


def check_same_job(
    folder: Path, before: Description, now: Description, again: Callable[[], tuple[Floats, Floats]]
) -> None:
    """`again` probes the model once more. It is called only to tell a random model from a changed one."""
    changed = [name for name in ("data", "background") if before.get(name) != now[name]]
    changed += [
        f"{name} ({before['settings'].get(name)!r} then, {value!r} now)"
        for name, value in now["settings"].items()
        if before["settings"].get(name) != value
    ]
    if not changed and not _same_model(before["model"], now["model"], again):
        changed.append("model")
    if changed:
        raise InputError(
            f"{folder} holds a job with a different {', '.join(changed)}. Nothing was changed. "
            "Use another folder, or repeat that job to finish it."
        )


def _digest(table: Any, weights: Any = None) -> bytes:
    schema, codes, _ = encode(table, argument="data")
    digest = sha256(ascii([(c.name, c.levels) for c in schema.columns]).encode() + codes.tobytes())
    digest.update(np.asarray(() if weights is None else weights, np.float64).tobytes())
    return digest.digest()


def probe_model(explainer: Explainer, rows: RowSource) -> tuple[Floats, Floats]:
    """Background rows, the first rows of the data and mixes of the two, with the model's outputs for them.

    A model is known by its behaviour, because its pickled bytes differ from one process to the next.
    """
    bound, evaluator = explainer.bind(next(rows.chunks(_PROBES)).rows), Evaluator(explainer.model)
    assert isinstance(bound, BoundTable)
    schema, background, data = bound.schema, bound.donors.table.codes, bound.rows
    rng = np.random.default_rng(0)
    known = background[rng.integers(len(background), size=_PROBES)]
    mixes = np.where(rng.random(known.shape) < 0.5, known, data[rng.integers(len(data), size=_PROBES)])
    inputs, outputs = [known], [evaluator.on_rows(schema, known)]
    for codes in (data, mixes):
        try:
            outputs.append(evaluator.on_rows(schema, codes)[:, : outputs[0].shape[1]])
            inputs.append(codes)
        except Exception as error:
            if not model_failed(error):  # a row that makes the model fail is dealt with in its shard
                raise
    return np.concatenate(inputs), np.concatenate(outputs)


def probe_cost(n_rows: int) -> Cost:
    calls = 2 * _PROBES + min(n_rows, _PROBES)
    return Cost(
        least=_PROBES, likely=calls + n_rows, shared=0, n_rows=n_rows
    )  # a shard first scores its rows


def _same_model(
    before: dict[str, Any], now: dict[str, Any], again: Callable[[], tuple[Floats, Floats]]
) -> bool:
    old, new = np.array(before["probes"]), np.array(now["probes"])
    if before["name"] != now["name"] or old.shape != new.shape:
        return False
    if not differ(old, new, old).any():
        return True
    inputs, repeated = again()
    return repeated.shape == new.shape and not model_changed(old, new, repeated, inputs)
