"""Tell failures that may pass from those that will not, and try again after the first kind."""

import random
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from http import HTTPStatus
from threading import Event
from typing import Any, TypeVar

from surewhy.arguments import check_count
from surewhy.errors import RemoteError

_Result = TypeVar("_Result")

FIRST_WAIT, _LONGEST_WAIT = 0.5, 30.0  # seconds; the wait doubles with each failure
_LONGEST_RETRY_AFTER = 600.0  # a longer one is a spent quota, which the user should hear of
_PASSING_REFUSALS = (408, 425, 429)
_LASTING_FAULTS = (501, 505)
_BAD_INPUTS = (400, 422)


def status_error(message: str, status: int, headers: Mapping[str, str]) -> RemoteError:
    """What an HTTP status means for the caller (RFC 9110, section 15)."""
    return RemoteError(
        message,
        status,
        transient=status in _PASSING_REFUSALS or (status >= 500 and status not in _LASTING_FAULTS),
        retry_after=_seconds(headers.get("Retry-After") or headers.get("retry-after") or ""),
        of_the_input=status in _BAD_INPUTS,
    )


def _seconds(retry_after: str) -> float | None:
    """The header holds a number of seconds or a date (RFC 9110, section 10.2.3)."""
    with suppress(ValueError):
        return max(0.0, float(retry_after))
    date = parsedate_tz(retry_after)
    return None if date is None else max(0.0, mktime_tz(date) - time.time())


class Retrier:
    """Repeats a call after a transient `RemoteError`, with exponential backoff and jitter.

    Threads that call one server should share one: a `Retry-After` then holds them all back, and a thread
    that keeps losing the race for a rate limit does not give up while the others get through.
    """

    def __init__(self, retries: int = 5) -> None:
        self.retries = check_count("retries", retries, 0)
        self._not_before, self._last_success = 0.0, 0.0
        self._jitter = random.Random()  # unseeded, so that processes spread out; no result depends on it

    def __reduce__(self) -> tuple[Any, ...]:
        return Retrier, (self.retries,)

    def run(self, call: Callable[[], _Result], cancelled: Event | None = None) -> _Result:
        """What `call` returns. Setting `cancelled` ends any wait with an error."""
        cancelled, failures, wake = cancelled or Event(), 0, 0.0
        failed_at = time.monotonic()
        while True:
            while (wait := max(wake, self._not_before) - time.monotonic()) > 0:
                if cancelled.wait(wait):
                    raise RemoteError("The request was cancelled.")
            try:
                result = call()
            except RemoteError as error:
                if not error.transient:
                    raise
                crowded_out = error.status == HTTPStatus.TOO_MANY_REQUESTS and self._last_success > failed_at
                failures, failed_at = 1 if crowded_out else failures + 1, time.monotonic()
                self._give_up_if_due(error, failures)
                if error.retry_after is not None:
                    self._not_before = max(self._not_before, failed_at + error.retry_after)
                backoff = min(FIRST_WAIT * 2 ** min(failures - 1, 30), _LONGEST_WAIT)
                wake = failed_at + backoff * self._jitter.uniform(0.5, 1)
            else:
                self._last_success = time.monotonic()
                return result

    def _give_up_if_due(self, error: RemoteError, failures: int) -> None:
        if (error.retry_after or 0) > _LONGEST_RETRY_AFTER:
            ending = f"It asks for a wait of {error.retry_after:,.0f} seconds. Run again after that."
        elif failures > self.retries:
            ending = f"That was try {failures} of {failures}. Run again later, or raise retries."
        else:
            return
        raise RemoteError(f"{error} {ending}", error.status, transient=True) from error.__cause__
