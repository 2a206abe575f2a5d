"""What the commands print. Results go to standard output and everything else to standard error."""

import click

from surewhy.errors import InputError, RemoteError


def show(text: object = "") -> None:
    click.echo(_inert(str(text)))


def note(text: str) -> None:
    click.echo(_inert(text), err=True)


def short_message(error: Exception) -> str:
    from surewhy.files.paths import gist

    if isinstance(error, InputError | RemoteError | ModuleNotFoundError):
        return _inert(str(error))
    if isinstance(error, OSError) and error.strerror:
        return _inert(f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}.")
    return _inert(f"{gist(error)}\nRun `surewhy --debug ...` to see where it happened.")


def _inert(text: str) -> str:
    from surewhy.formatting import printable

    return "\n".join(map(printable, text.split("\n")))
