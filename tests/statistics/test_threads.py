from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from surewhy.statistics.threads import one_thread


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def two_blas_threads():
    """Set from a thread that then ends, since threadpoolctl ignores other threads while that one lives."""
    with ThreadPoolExecutor(1) as thread:
        limits = thread.submit(threadpool_limits, 2, "blas").result()
    if blas_threads() != {2}:
        pytest.skip("This BLAS has no process-wide limit.")
    yield
    with limits:
        pass


@pytest.mark.parametrize("leaves_first", [0, 1])
def test_overlapping_threads_keep_the_limit_until_the_last_one_leaves(leaves_first):
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        users = [(first, ExitStack()), (second, ExitStack())]
        for thread, stack in users:
            thread.submit(stack.enter_context, one_thread()).result()
        seen = []
        for thread, stack in (users.pop(leaves_first), users.pop()):
            thread.submit(stack.close).result()
            seen.append(blas_threads())
    assert seen == [{1}, {2}]


def test_nesting_and_errors_leave_the_limit_as_it_was():
    @one_thread()
    def fail():
        with one_thread():
            pass
        raise ValueError(blas_threads())

    with pytest.raises(ValueError, match=r"^\{1\}$"):
        fail()
    assert blas_threads() == {2}
