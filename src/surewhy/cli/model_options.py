"""MODEL as the library's model: a file or a URL, behind a `Remote` where the options ask for one."""

from dataclasses import replace
from typing import Any

import click

from surewhy.cli.configuration import read_label
from surewhy.cli.sources import Options
from surewhy.cli.terminal import note
from surewhy.errors import InputError
from surewhy.files.expectations import Expected
from surewhy.files.model_files import ModelFile, model_file, read_model
from surewhy.formatting import counted
from surewhy.models.remote.endpoint import is_url
from surewhy.models.remote.remote import Remote

_AS_GIVEN = ("cache", "max_calls", "concurrency", "max_rows", "retries", "timeout", "version")
_FOR_URLS = ("token_env", "protocol", "output")


def makes_no_calls(options: Options) -> bool:
    return bool(options.get("dry_run") and not options["pilot"])


def open_model(options: Options, task: str | None) -> ModelFile:
    """`task` is the transformers task for DATA's kind, if it has one."""
    if options.get("pilot") and not options["dry_run"]:
        raise click.UsageError("--pilot goes with --dry-run.")
    source, remote = options["model"], remote_keywords(options)
    if is_url(source):
        file = model_file(Remote(source, **remote), Expected())
    else:
        file = read_model(source, allow_pickle=options["allow_pickle"], trusted=options["trust"], task=task)
        if remote:
            remote.setdefault("concurrency", 1)
            file = model_file(Remote(file.model, **remote), file.expected)
    if makes_no_calls(options):
        return replace(file, expected=replace(file.expected, try_rows=None))
    if isinstance(model := file.model, Remote):
        tally = lambda: note(f"The model had {counted(model.n_calls, 'call')}.")  # noqa: E731
        click.get_current_context().call_on_close(tally)
    return file


def remote_keywords(options: Options) -> dict[str, Any]:
    given = {name: options[name] for name in _AS_GIVEN + _FOR_URLS if options.get(name) is not None}
    if options.get("max_background") is not None:
        given["max_background"] = options["max_background"] or None
    if options.get("classes"):
        given["classes"] = [read_label(text, ()) for text in options["classes"]]
    if options["headers"]:
        if not all(":" in header for header in options["headers"]):
            raise InputError("--header needs a name and a value, as in 'X-Api-Key: ${MODEL_KEY}'.")
        pairs = (header.partition(":") for header in options["headers"])
        given["headers"] = {name.strip(): value.strip() for name, _, value in pairs}
    return given
