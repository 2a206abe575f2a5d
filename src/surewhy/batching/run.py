"""`batch`, on this machine's cores or on a Dask cluster."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import asdict
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import Any, Unpack
from uuid import uuid4

from surewhy.api.explainer import Explainer, ExplainKeywords
from surewhy.arguments import check_count
from surewhy.atomic_writes import remove_scratch_files
from surewhy.attribution.engine.request import ExplainOptions
from surewhy.attribution.engine.run import options_of, warn_of_missed_precision
from surewhy.attribution.letters import LetterOptions
from surewhy.attribution.maskers.table import Table
from surewhy.batching.manifest import (
    MANIFEST,
    check_same_job,
    describe_job,
    probe_model,
    read_manifest,
    write_manifest,
)
from surewhy.batching.rows import Chunk, RowSource, open_rows
from surewhy.batching.shard import (
    REASONS,
    RESULTS,
    EncodedShard,
    ShardTask,
    is_finished,
    shard_numbers,
    write_shard,
)
from surewhy.batching.shards import Shards
from surewhy.errors import InputError, require
from surewhy.results.explanation import Direction
from surewhy.results.reason_codes import GivenCodes, with_wording
from surewhy.results.reasons import ReasonStyle
from surewhy.version import __version__
from surewhy.workers import count_workers, map_items, progress_bar

_RECORDED = ("target", "within", "top", "budget", "confidence", "rng")


def batch(
    model: Any,
    data: Any,
    background: Any,
    out: str | os.PathLike[str],
    *,
    id_column: str | None = None,
    reasons: int = 4,
    direction: Direction | None = None,
    wording: Mapping[str, str] | None = None,
    reference: str = "all",
    codes: GivenCodes = None,
    strict: bool = False,
    protected: Any = None,
    shard_rows: int = 500,
    batch_size: int | None = None,
    scheduler: Any = None,
    **options: Unpack[ExplainKeywords],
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
        reference, codes, strict, protected: As in `surewhy.reasons`. With a `decision`, the job also
            settles each adverse row's reasons, and `Shards.reasons` has one line per row.
        shard_rows: Rows per shard, which is the most work that a worker can lose.
        scheduler: A Dask scheduler's address, a cluster or a client, to run there and not on this machine.
        options: `explain`'s decision, method, target, link, within, top, budget, confidence, rng,
            n_jobs and progress.

    >>> import numpy as np, tempfile
    >>> rows = np.random.default_rng(0).random((30, 3))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     batch(lambda x: x @ [1, 5, 0], rows, rows, folder, shard_rows=10).importance()["feature"].tolist()
    ['x1', 'x0', 'x2']
    """
    require("pyarrow", "tables")
    chosen, size = ExplainOptions().updated(options), check_count("shard_rows", shard_rows)
    style, letters = ReasonStyle(reasons, direction, wording or {}).check(chosen.decision), None
    if chosen.decision is not None and direction is None:
        letters = LetterOptions.checked(reasons, reference, with_wording(codes, wording), strict, protected)
    elif (reference, codes, strict, protected or None) != ("all", None, False, None):
        raise InputError("reference, codes, strict and protected need a decision, and no direction.")
    if not isinstance(options.get("rng", 0), Integral):
        raise TypeError("rng must be an int here, so that a rerun continues with the same seed.")
    if scheduler is not None and chosen.n_jobs is not None:
        raise InputError("Give n_jobs or scheduler, not both: a cluster has its own number of workers.")
    workers = count_workers(chosen.n_jobs)
    masker = background if isinstance(background, Table) else Table(background)
    rows, table = open_rows(model, data, masker.background, id_column)
    if not rows.n_rows:
        raise InputError("data has no rows.")
    masker, folder = Table(table, masker.groups), Path(out)
    task = ShardTask(Explainer(model, masker, batch_size=batch_size, eager=False, **options), style, letters)
    _claim(folder, task, rows, masker, size)
    with progress_bar(rows.n_rows, "row", chosen.progress) as bar:
        finished = {number for number in shard_numbers(rows.n_rows, size) if is_finished(folder, number)}
        bar.update(sum(min(size, rows.n_rows - number * size) for number in finished))
        chunks = (chunk for chunk in rows.chunks(size) if chunk.number not in finished)
        for shard in (
            map_items(task, chunks, workers) if scheduler is None else map_on_cluster(task, chunks, scheduler)
        ):
            write_shard(folder, shard)
            bar.update(shard.n_rows)
    shards = Shards(out)
    warn_of_missed_precision(shards.statuses().get("budget_exhausted", 0), rows.n_rows)
    return shards


def _claim(folder: Path, task: ShardTask, rows: RowSource, masker: Table, size: int) -> None:
    """Check the folder against the job, or start it."""
    chosen = task.explainer.options
    settings = {
        **{name: getattr(chosen, name) for name in _RECORDED},
        "method": {"name": chosen.method.name, **options_of(chosen.method)},
        "link": chosen.link or "identity",
        "decision": chosen.decision and vars(chosen.decision),
        "letters": task.letters and asdict(task.letters) | {"link": chosen.link},
        **asdict(task.style),
        "groups": masker.groups,
        "shard_rows": size,
        "surewhy": __version__,
    }
    resumed = (folder / MANIFEST).exists()
    if not resumed and (folder.is_file() or any(not p.name.startswith(".") for p in folder.glob("*"))):
        raise InputError(f"{folder} already holds other files. Name a new or empty folder.")
    description = describe_job(rows, masker.background, task.explainer, settings)
    if resumed:
        check_same_job(folder, read_manifest(folder), description, lambda: probe_model(task.explainer, rows))
    # One row catches a bad option, and prepares the background before the workers get their copies.
    task(next(rows.chunks(1)))
    if not resumed:
        folder.mkdir(parents=True, exist_ok=True)
        write_manifest(folder, description)
    for part in (folder, folder / RESULTS, *[folder / REASONS] * bool(task.letters)):
        part.mkdir(exist_ok=True)
        remove_scratch_files(part)


def map_on_cluster(task: ShardTask, chunks: Iterator[Chunk], scheduler: Any) -> Iterator[EncodedShard]:
    """`scheduler` is an address, a cluster or a client. Shards come back here to be written."""
    distributed = require("distributed", "dask")

    class Holder(distributed.WorkerPlugin):  # type: ignore[misc, name-defined]
        """A plugin reaches each worker once, also one that joins or restarts later."""

        def __init__(self, task: ShardTask) -> None:
            self.task = task

    with ExitStack() as cleanup:
        client, name = scheduler, f"surewhy-{uuid4().hex}"
        if not isinstance(scheduler, distributed.Client):
            client = cleanup.enter_context(distributed.Client(scheduler, set_as_default=False))
        client.register_plugin(Holder(task), name=name)
        cleanup.callback(client.unregister_worker_plugin, name)
        running = distributed.as_completed(loop=client.loop)
        cleanup.callback(lambda: client.cancel(list(running.futures)))

        def top_up() -> None:
            room = 2 * max(sum(client.nthreads().values()), 1) - running.count()
            for chunk in islice(chunks, max(room, 0)):
                # Wrapped, because Dask would search a dataclass's every field for other tasks.
                running.add(client.submit(_Call(name, chunk), key=f"{name}-{chunk.number}"))

        top_up()
        for future in running:
            yield future.result()
            top_up()


class _Call:
    def __init__(self, plugin: str, chunk: Chunk) -> None:
        self.plugin, self.chunk = plugin, chunk

    def __call__(self) -> EncodedShard:
        return require("distributed", "dask").get_worker().plugins[self.plugin].task(self.chunk)
