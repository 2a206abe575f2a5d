"""Keep an estimator's linear algebra on one thread.

NumPy and SciPy each bring a BLAS whose idle threads spin. Alternating between the two on small matrices
made a fit 20 times slower on two threads than on one. The number of BLAS threads also changes the rounding,
so a step outside the limit would depend on whether another Python thread was inside it.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from threading import Lock

import scipy.linalg  # noqa: F401 - the controller sees only the libraries that are loaded
from threadpoolctl import ThreadpoolController

_lock = Lock()
_users = 0
_restore = ExitStack()


@contextmanager
def one_thread() -> Iterator[None]:
    """A context or decorator. The first user sets the process-wide limit, and the last one lifts it."""
    global _users
    with _lock:
        process_wide, per_thread = _libraries()
        if not _users and any(library.num_threads > 1 for library in process_wide.lib_controllers):
            _restore.callback(_lift, process_wide.limit(limits=1))
            # threadpoolctl lets only one thread change OpenBLAS until that thread leaves a `with` block.
            # The last user may be another thread, so give up the claim now.
            _lift(process_wide.limit(limits=1))
        _users += 1
    try:
        with per_thread.limit(limits=1) if per_thread.lib_controllers else nullcontext():
            yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _restore.close()


def _lift(limit: AbstractContextManager[object]) -> None:
    with limit:
        pass


@cache
def _libraries() -> tuple[ThreadpoolController, ThreadpoolController]:
    """The BLAS libraries with one limit for the process, and those with one for each thread."""
    blas = ThreadpoolController().select(user_api="blas")
    per_thread = blas.select(internal_api="mkl", threading_layer="openmp")
    others = [
        library.filepath for library in blas.lib_controllers if library not in per_thread.lib_controllers
    ]
    return blas.select(filepath=others), per_thread
