"""A user's function as a remote model: which of its errors may pass, and what tells it from another."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from threading import Thread
from types import CodeType
from typing import Any

from surewhy.errors import RemoteError
from surewhy.models.remote.credentials import without_secrets
from surewhy.models.remote.retries import status_error

# These come from the input or from a fault in the code, so another try would end the same way.
_LASTING = (
    *(ValueError, TypeError, LookupError, ArithmeticError, AttributeError, NameError, AssertionError),
    *(ImportError, NotImplementedError, RecursionError, MemoryError, FileNotFoundError, PermissionError),
)
_LONGEST_QUOTE = 400


def call_function(function: Callable[[Any], Any], timeout: float | None, batch: Any) -> Any:
    """One try, with any failure that may pass as a transient `RemoteError`."""
    try:
        return function(batch) if timeout is None else _within(timeout, partial(function, batch))
    except RemoteError:
        raise
    except Exception as error:
        said = " ".join(without_secrets(str(error)).split())[:_LONGEST_QUOTE].rstrip(".")
        message = f"The model raised {type(error).__name__}{f' ({said})' if said else ''}."
        # requests, httpx and openai attach a response. urllib and aiohttp put its fields on the error.
        reply = error if getattr(error, "response", None) is None else error.response  # type: ignore[attr-defined]
        status = getattr(reply, "status_code", None) or getattr(reply, "status", None)
        if isinstance(status, int) and 300 <= status < 600:
            raise status_error(message, status, getattr(reply, "headers", None) or {}) from error
        if isinstance(error, _LASTING):
            raise
        raise RemoteError(message, transient=True) from error


def _within(timeout: float, call: Callable[[], Any]) -> Any:
    """Python cannot stop a thread, so a late call is left to finish unheard."""
    outcome = Future[Any]()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=run, daemon=True).start()
    if not wait([outcome], timeout).done:
        raise RemoteError(f"The model gave no answer in timeout={timeout:g} s.", transient=True)
    return outcome.result()


def name_of_function(function: Any) -> str:
    if isinstance(function, partial):
        return name_of_function(function.func)
    return getattr(function, "__name__", type(function).__name__)


def code_of(function: Any) -> Any:
    """The function's own instructions and constants, without its place in a file. It prints alike each run.

    What it reads from elsewhere, such as fitted weights, is left to the checks of stored answers.
    """
    if isinstance(function, partial):
        return code_of(function.func)
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    return _constant(code)


def _constant(value: Any) -> Any:
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, [_constant(one) for one in value.co_consts]
    return sorted(map(ascii, value)) if isinstance(value, frozenset) else value
