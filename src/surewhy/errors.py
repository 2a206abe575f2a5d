"""The errors and warnings that users see, and the wording they share."""

import sys
import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from typing import Any


class InputError(ValueError):
    """An argument, column or file cannot be used. The message names it and the remedy."""


class ModelOutputError(InputError):
    """The model returned something that cannot be explained."""


class RemoteError(RuntimeError):
    """A remote model gave no answer.

    `status` is the HTTP status, if there was one. A `transient` failure may pass, after `retry_after` seconds
    where the server says so. `of_the_input` means that the model works, and refused these inputs.
    """

    def __init__(
        self,
        message: str,
        status: int | None = None,
        *,
        transient: bool = False,
        retry_after: float | None = None,
        of_the_input: bool = False,
    ) -> None:
        super().__init__(message)
        self.status, self.transient, self.retry_after = status, transient, retry_after
        self.of_the_input = of_the_input


class CallLimitError(RemoteError):
    """A remote model has had its `max_calls`. The answers bought so far are kept."""


class PrecisionWarning(UserWarning):
    """The budget ran out before the requested precision was reached."""


def listing(items: Iterable[object], most: int = 8) -> str:
    """The first few items, quoted, for use in a message."""
    shown = [repr(item) for item in items]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def unknown(argument: str, value: object, choices: Iterable[object]) -> InputError:
    """The error for a value outside `choices`, with the nearest spelling if there is one."""
    choices = list(choices)
    by_text = {str(choice): choice for choice in choices}
    close = get_close_matches(str(value), by_text, n=1)
    hint = f" Did you mean {by_text[close[0]]!r}?" if close else ""
    return InputError(f"{argument}: {value!r} is not one of {listing(choices)}.{hint}")


def require(module: str, extra: str) -> Any:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'{module} is needed for this. Install it with: pip install "surewhy[{extra}]"'
        ) from error


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """A warning that names the user's line, however deep in surewhy it arises."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("surewhy."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
