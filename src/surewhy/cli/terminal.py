"""What the commands print. Results go to standard output and everything else to standard error."""

import click

from surewhy.errors import InputError

_LONGEST_MESSAGE = 600


def show(text: object = "") -> None:
    click.echo(_inert(str(text)))


def note(text: str) -> None:
    click.echo(_inert(text), err=True)


def short_message(error: Exception) -> str:
    if isinstance(error, InputError | ModuleNotFoundError):
        return _inert(str(error))
    if isinstance(error, OSError) and error.strerror:
        return _inert(f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}.")
    return f"{gist(error)}\nRun `surewhy --debug ...` to see where it happened."


def gist(error: BaseException) -> str:
    """Another library's error on one line."""
    return _inert(" ".join(f"{type(error).__name__}: {error}".split())[:_LONGEST_MESSAGE])


def _inert(text: str) -> str:
    from surewhy.results.labels import printable

    return "\n".join(map(printable, text.split("\n")))
