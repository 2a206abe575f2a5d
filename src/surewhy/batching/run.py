"""`batch`, on this machine's cores or on a Dask cluster."""

import os
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, replace
from functools import partial
from itertools import chain, islice
from numbers import Integral
from pathlib import Path
from typing import Any, Unpack
from uuid import uuid4

from surewhy.api.explainer import Explainer, ExplainKeywords
from surewhy.arguments import check_count, name_of
from surewhy.attribution.cost import Cost, say_before_long_run
from surewhy.attribution.engine.background_sample import sample_size
from surewhy.attribution.engine.request import ExplainOptions
from surewhy.attribution.engine.run import options_of, warn_of_missed_precision
from surewhy.attribution.letters import LetterOptions
from surewhy.attribution.maskers.table import Table
from surewhy.batching.folder import EncodedShard, JobFolder, check_free, holds_job, locked
from surewhy.batching.manifest import check_same_job, describe_job, probe_cost, probe_model
from surewhy.batching.rows import Chunk, RowSource, open_rows
from surewhy.batching.shard import ShardTask
from surewhy.batching.shards import Shards
from surewhy.errors import InputError, require
from surewhy.models.evaluator import batch_length
from surewhy.results.explanation import Direction
from surewhy.results.explanations import Explanations
from surewhy.results.marked_reasons import ReasonStyle
from surewhy.results.reason_codes import GivenCodes, with_wording
from surewhy.version import __version__
from surewhy.workers import count_workers, map_items, progress_bar

_RECORDED = ("target", "within", "top", "budget", "confidence", "rng")
_SAMPLED_ROWS, _READ_LINES = 500, 400_000  # per shard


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
    shard_rows: int | None = None,
    batch_size: int | None = None,
    scheduler: Any = None,
    on_shard: Callable[[Explanations], object] | None = None,
    **options: Unpack[ExplainKeywords],
) -> Shards:
    """Explain every row of a table into a folder of Parquet shards, with the values that `explain` gives.

    Calling it again finishes an interrupted job and repairs damaged shards. That is refused if the model,
    data, background or settings have changed, or while another job runs in the folder. A row on which the
    model fails is recorded with its error, and the others go on.

    Args:
        data: A CSV, TSV or Parquet file of any size, or a frame or array.
        background: A file, frame or array, or a `Table` with groups.
        out: A new or empty folder, or that of the job to finish.
        id_column: A column of `data` that names the rows. The model does not get it. The default is a
            pandas frame's index. A warning names any id that is repeated.
        reasons, direction, wording: Which lines to mark as reasons, as in `Explanation.reasons`.
        reference, codes, strict, protected: As in `surewhy.reasons`. With a `decision`, the job also
            settles each adverse row's reasons, and `Shards.reasons` has one line per row.
        shard_rows: Rows per shard, which is the most work that a worker can lose. The default is 500,
            and where the values are read from the model, about 400,000 lines.
        scheduler: A Dask scheduler's address, a cluster or a client, to run there and not on this machine.
        on_shard: Called in this process with each shard's explanations, in any order, also if an earlier
            run made them.
        options: `explain`'s decision, method, target, link, within, top, budget, confidence, rng,
            n_jobs and progress.

    >>> import numpy as np, tempfile
    >>> rows = np.random.default_rng(0).random((30, 3))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     batch(lambda x: x @ [1, 5, 0], rows, rows, folder, shard_rows=10).importance()["feature"].tolist()
    ['x1', 'x0', 'x2']
    """
    require("pyarrow", "tables")
    chosen, size = (
        ExplainOptions().updated(options),
        None if shard_rows is None else check_count("shard_rows", shard_rows),
    )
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
    masker = replace(masker, background=table)
    explainer = Explainer(model, masker, batch_size=batch_size, eager=False, **options)
    task, size = _planned(ShardTask(explainer, style, letters), rows, size)
    statuses = Counter[str]()
    with (
        _claimed(Path(out), task, rows, masker, size) as folder,
        closing(_finish(folder, task, rows, size, workers, scheduler)) as results,
    ):
        for result in results:
            statuses.update(result.statuses())
            if on_shard is not None:
                on_shard(result)
    warn_of_missed_precision(statuses["budget_exhausted"], rows.n_rows, explainer.model)
    return Shards(out)


def _planned(task: ShardTask, rows: RowSource, size: int | None) -> tuple[ShardTask, int]:
    """Say what the job will cost, and settle its wording and its rows per shard."""
    explainer, chosen, first = task.explainer, task.explainer.options, next(rows.chunks(1)).rows
    tasks = ["explain", *["reasons"] * (task.letters is not None)]
    cost = job_cost([explainer.cost(first, of=one) for one in tasks], rows.n_rows)
    # What a remote model costs is told before any of it is spent.
    read = None if explainer.model.is_remote else explainer.ready(first).read
    say_before_long_run(cost, explainer.model, chosen.progress, read, chosen.link)
    is_exact = read is not None and read.adds_up_on(chosen.link or "identity")
    # The manifest would store a position as text, which is a name.
    names = explainer.bind(first).instance(0).names
    style = replace(
        task.style, wording={name_of(key, names): text for key, text in task.style.wording.items()}
    )
    return replace(task, style=style), size or max(_SAMPLED_ROWS, is_exact * _READ_LINES // len(names))


def _finish(
    folder: JobFolder, task: ShardTask, rows: RowSource, size: int, workers: int, scheduler: Any
) -> Generator[Explanations, None, None]:
    """Write the shards that are lacking, and give the explanations of all."""
    finished, schema = set(filter(folder.is_whole, folder.numbers)), task.schema(next(rows.chunks(1)))
    chunks = (chunk for chunk in rows.chunks(size) if chunk.number not in finished)
    write = partial(_write, JobFolder(folder.path.absolute()), schema)  # a worker has its own directory
    if scheduler is None:
        written = map_items(lambda chunk: write(task(chunk)), chunks, workers)
    else:
        written = map(write, map_on_cluster(task, chunks, scheduler))
    with progress_bar(rows.n_rows, "row", task.explainer.options.progress) as bar:
        for number in chain(finished, written):
            bar.update(min(size, rows.n_rows - number * size))
            if (part := folder.results(number)) is not None:
                yield part[0]


def _write(folder: JobFolder, schema: Any, shard: EncodedShard) -> int:
    folder.write(shard, schema)
    return shard.number


def job_cost(costs: list[Cost], n_rows: int) -> Cost:
    """From the cost of some rows' explanations, and of their reasons if the job has any."""
    whole = [one.for_rows(n_rows) for one in costs]
    return sum((one.unshared() for one in whole[1:]), whole[0] + probe_cost(n_rows))


@contextmanager
def _claimed(path: Path, task: ShardTask, rows: RowSource, masker: Table, size: int) -> Iterator[JobFolder]:
    """Lock the folder, and check it against the job or start it."""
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
        "max_background": sample_size(task.explainer.model, chosen.method, batch_length(masker.background)),
        "surewhy": __version__,
    }
    check_free(path)
    with ExitStack() as held:
        # A running job is noticed before the data is read, and a new folder waits until the job can start.
        if existed := holds_job(path):
            held.enter_context(locked(path))
        description, first = (
            describe_job(rows, masker, task.explainer, settings),
            next(rows.chunks(1)),
        )
        if not existed:
            task(first)  # catches a bad option
            held.enter_context(locked(path))
        folder = (
            JobFolder(path) if holds_job(path) else JobFolder.start(path, description, task.schema(first))
        )
        check_same_job(path, folder.manifest, description, lambda: probe_model(task.explainer, rows))
        if existed:
            task(first)  # so that the workers' copies have the background prepared
        rows.warn_of_repeated_ids()
        folder.remove_scratch_files()
        yield folder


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
