"""`batch`."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from inspect import signature
from numbers import Integral
from pathlib import Path
from typing import Any

from surewhy.api.explain import explain, warn_of_missed_precision
from surewhy.arguments import check_count
from surewhy.atomic_writes import remove_scratch_files
from surewhy.attribution.estimators.choice import choose_method
from surewhy.attribution.maskers.table import Table
from surewhy.batching import manifest
from surewhy.batching.cluster import map_on_cluster
from surewhy.batching.identity import check_same_job, describe_job, probe_model
from surewhy.batching.rows import Rows, open_rows
from surewhy.batching.shard_files import RESULTS, is_finished, shard_numbers, write_shard
from surewhy.batching.shard_task import ShardTask
from surewhy.batching.shards import Shards
from surewhy.errors import InputError, require, unknown
from surewhy.models import adapt
from surewhy.progress import progress_bar
from surewhy.results.reason_style import ReasonStyle
from surewhy.results.reasons import Direction
from surewhy.version import __version__
from surewhy.workers import count_workers, map_items

_PASSED_ON = ("method", "target", "link", "within", "top", "budget", "confidence", "rng")


def batch(
    model: Any,
    data: Any,
    background: Any,
    out: str | os.PathLike[str],
    *,
    id_column: str | None = None,
    reasons: int = 4,
    direction: Direction = "against",
    wording: Mapping[str, str] | None = None,
    shard_rows: int = 500,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    scheduler: Any = None,
    progress: bool | None = None,
    **options: Any,
) -> Shards:
    """Explain every row of a table into a folder of Parquet shards, with the values that `explain` gives.

    Calling it again finishes an interrupted job, and is refused if the model, data, background or settings
    have changed. A row on which the model fails is recorded with its error, and the others go on.

    Args:
        data: A CSV, TSV or Parquet file of any size, or a frame or array.
        background: A file, frame or array, or a `Table` with groups.
        out: A new or empty folder, or that of the job to finish.
        id_column: A column of `data` that names the rows. The model does not get it.
        reasons, direction, wording: Which lines to mark as reasons, as in `Explanation.reasons`.
        shard_rows: Rows per shard, which is the most work that a worker can lose.
        n_jobs: Processes on this machine.
        scheduler: A Dask scheduler's address, a cluster or a client, to run there instead.
        options: `explain`'s method, target, link, within, top, budget, confidence and rng.

    >>> import numpy as np, tempfile
    >>> rows = np.random.default_rng(0).random((30, 3))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     batch(lambda x: x @ [1, 5, 0], rows, rows, folder, shard_rows=10).importance()["feature"].tolist()
    ['x1', 'x0', 'x2']
    """
    require("pyarrow", "tables")
    style = ReasonStyle.checked(reasons, direction, wording)
    options, workers, size = _complete(options), count_workers(n_jobs), check_count("shard_rows", shard_rows)
    if scheduler is not None and n_jobs is not None:
        raise InputError("Give n_jobs or scheduler, not both: a cluster has its own number of workers.")
    masker = background if isinstance(background, Table) else Table(background)
    rows, table = open_rows(model, data, masker.background, id_column)
    task = ShardTask(adapt(model, batch_size), Table(table, masker.groups), options, style)
    _run(task, rows, Path(out), size, workers, scheduler, progress)
    shards = Shards(out)
    warn_of_missed_precision(shards.statuses().get("budget_exhausted", 0), rows.n_rows, stacklevel=3)
    return shards


def _complete(options: dict[str, Any]) -> dict[str, Any]:
    """With defaults filled in, so that spelling one out does not make it another job."""
    for name in options:
        if name not in _PASSED_ON:
            raise TypeError(str(unknown("batch got an unexpected option", name, _PASSED_ON)))
    complete = {name: options.get(name, signature(explain).parameters[name].default) for name in _PASSED_ON}
    if not isinstance(complete["rng"], Integral):
        raise TypeError("rng must be an int here, so that a rerun continues with the same seed.")
    return complete | {"method": choose_method(complete["method"])}


def _run(
    task: ShardTask, rows: Rows, folder: Path, size: int, workers: int, scheduler: Any, progress: bool | None
) -> None:
    if not rows.n_rows:
        raise InputError("data has no rows.")
    _claim(folder, task, rows, size)
    with progress_bar(rows.n_rows, "row", progress) as bar:
        finished = {number for number in shard_numbers(rows.n_rows, size) if is_finished(folder, number)}
        bar.update(sum(min(size, rows.n_rows - number * size) for number in finished))
        chunks = (chunk for chunk in rows.chunks(size) if chunk.number not in finished)
        shards = (
            map_items(task, chunks, workers) if scheduler is None else map_on_cluster(task, chunks, scheduler)
        )
        for shard in shards:
            write_shard(folder, shard)
            bar.update(shard.n_rows)


def _claim(folder: Path, task: ShardTask, rows: Rows, size: int) -> None:
    """Check the folder against the job, or start it. A row is tried first, to catch a bad option."""
    method = task.options["method"]
    settings = {
        **task.options,
        "method": {"name": method.name, **asdict(method)},
        **asdict(task.style),
        "groups": task.masker.groups,
        "shard_rows": size,
        "surewhy": __version__,
    }

    if (folder / manifest.NAME).exists():
        before, now = manifest.read_manifest(folder), describe_job(rows, task.masker, task.model, settings)
        check_same_job(folder, before, now, lambda: probe_model(task.model, task.masker, rows))
    elif folder.is_file() or (folder.exists() and any(not p.name.startswith(".") for p in folder.iterdir())):
        raise InputError(f"{folder} already holds other files. Name a new or empty folder.")
    else:
        description = describe_job(rows, task.masker, task.model, settings)
        task(next(rows.chunks(1)))
        folder.mkdir(parents=True, exist_ok=True)
        manifest.write_manifest(folder, description)
    (folder / RESULTS).mkdir(exist_ok=True)
    remove_scratch_files(folder)
    remove_scratch_files(folder / RESULTS)
