"""Keep an estimator's linear algebra on one thread.

NumPy and SciPy each bring a BLAS whose idle threads spin. Alternating between the two on small matrices
made a fit 20 times slower on two threads than on one.
"""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401 - the controller sees only the libraries that are loaded
from threadpoolctl import ThreadpoolController


def one_thread() -> AbstractContextManager[Any]:
    return _controller().limit(limits=1, user_api="blas")


@cache
def _controller() -> Any:
    return ThreadpoolController()
