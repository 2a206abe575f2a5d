"""Share rows among processes."""

from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from typing import TypeVar

from surewhy.errors import InputError

_Result = TypeVar("_Result")
_SHARES_PER_WORKER = 4  # small enough to even out slow rows, large enough to fill the model's batches


def map_rows(
    work: Callable[[Sequence[int]], Iterator[_Result]], n_rows: int, n_jobs: int | None
) -> Iterator[_Result]:
    """Everything that `work` yields for the row numbers, in any order.

    `n_jobs` follows joblib: None is one process unless a `joblib.parallel_config` says otherwise, and -1
    is every core. joblib caps each worker's OpenMP and BLAS threads at its share of the cores.
    """
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(
            f"n_jobs must be a positive number of processes, or -1 for every core, not {n_jobs!r}."
        )
    from joblib import Parallel, delayed, effective_n_jobs

    workers = min(effective_n_jobs(n_jobs), n_rows)
    if workers <= 1:
        yield from work(range(n_rows))
        return
    count = min(_SHARES_PER_WORKER * workers, n_rows)
    shares = [range(start, n_rows, count) for start in range(count)]
    for results in Parallel(workers, return_as="generator_unordered")(
        delayed(_listed)(work, s) for s in shares
    ):
        yield from results


def _listed(work: Callable[[Sequence[int]], Iterator[_Result]], rows: Sequence[int]) -> list[_Result]:
    return list(work(rows))
