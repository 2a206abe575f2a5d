"""Share work among processes, and show its progress."""

import os
import pickle
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import chain
from numbers import Integral
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import RLock, Thread
from typing import Any, TypeVar

import numpy as np
from tqdm import tqdm

from surewhy.arrays import Floats
from surewhy.errors import InputError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_SHARES_PER_WORKER = 4  # small enough to even out slow rows, large enough to fill the model's batches
_ROWS_WORTH_THREADS = 1_000
_PARENT_CHECK_SECONDS = 0.5


def count_workers(n_jobs: int | None) -> int:
    """As in joblib: None is one unless a `joblib.parallel_config` says otherwise, and -1 is every core."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of processes, or -1 for every core, not {n_jobs!r}.")
    from joblib import effective_n_jobs

    return effective_n_jobs(n_jobs)


def map_items(work: Callable[[_Item], _Result], items: Iterable[_Item], workers: int) -> Iterator[_Result]:
    """The results in any order. Items are read only a little ahead of the workers."""
    if workers <= 1:
        yield from map(work, items)
        return
    from joblib import Parallel, cpu_count, delayed, wrap_non_picklable_objects

    # The backend is named because a `joblib.parallel_config` may choose one that cannot stream results.
    parallel = Parallel(
        workers,
        backend="loky",
        return_as="generator_unordered",
        batch_size=1,
        initializer=_start_worker,
        initargs=(os.getpid(), max(cpu_count() // workers, 1)),
    )
    # The work holds a model and its background, which would otherwise be sent again with every item.
    with TemporaryDirectory(prefix="surewhy-") as folder:
        (path := Path(folder, "work")).write_bytes(
            pickle.dumps(wrap_non_picklable_objects(work, keep_wrapper=False))
        )
        yield from parallel(delayed(_do)(path, item) for item in items)


def _do(path: Path, item: Any) -> Any:
    return _work_in(path)(item)


@lru_cache(maxsize=1)
def _work_in(path: Path) -> Callable[[Any], Any]:
    return pickle.loads(path.read_bytes())


def map_rows(
    work: Callable[[Sequence[int]], Iterator[_Result]], n_rows: int, n_jobs: int | None, progress: bool | None
) -> Iterator[_Result]:
    """What `work` yields for the row numbers: one result for each, in any order."""
    workers = min(count_workers(n_jobs), n_rows)
    count = min(_SHARES_PER_WORKER * workers, n_rows)
    shares = [range(start, n_rows, count) for start in range(count)]
    parts = (
        map_items(lambda rows: list(work(rows)), shares, workers) if workers > 1 else [work(range(n_rows))]
    )
    with progress_bar(n_rows, "row", progress) as bar:
        for result in chain.from_iterable(parts):
            yield result
            bar.update()


def map_in_threads(work: Callable[[Floats], Floats], rows: Floats, n_jobs: int | None) -> Floats:
    """For work that releases the interpreter's lock, and gives one line per row."""
    if len(rows) < _ROWS_WORTH_THREADS or (workers := count_workers(n_jobs)) == 1:
        return work(rows)
    with ThreadPoolExecutor(workers) as pool:
        return np.concatenate(list(pool.map(work, np.array_split(rows, workers))))


def _start_worker(parent: int, cores: int) -> None:
    # joblib caps a worker's OpenMP and BLAS threads, but LightGBM and scikit-learn's n_jobs=-1 count
    # the machine's cores for themselves. They count them through joblib, which reads this.
    os.environ["LOKY_MAX_CPU_COUNT"] = str(cores)
    Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    """A killed process cannot stop its workers, but they can see that another process has adopted them."""
    while os.getppid() == parent:
        time.sleep(_PARENT_CHECK_SECONDS)
    os._exit(1)


class _Bar(tqdm):  # type: ignore[misc]
    # tqdm's own lock is a semaphore between processes, which an interrupted job would leave behind.
    _lock = RLock()


def progress_bar(total: int, unit: str, progress: bool | None) -> tqdm:
    """A bar on standard error. By default it shows only in a terminal or notebook, after two seconds."""
    interactive = (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules
    shown = interactive if progress is None else progress
    return _Bar(total=total, unit=unit, disable=not shown, delay=0 if progress else 2, leave=bool(progress))
