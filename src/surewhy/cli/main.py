"""The entry point: the table of commands, and how their failures reach the user."""

import gc
import shlex
import sys
import warnings
from importlib import import_module
from io import TextIOWrapper
from typing import Any

import click

from surewhy.cli.terminal import note, short_message
from surewhy.version import __version__

# Each is a module of this package that defines `command`.
COMMANDS = (
    "demo",
    "explain",
    "interactions",
    "reasons",
    "counterfactuals",
    "cite",
    "audit",
    "compare",
    "report",
    "batch",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["command_line"] = shlex.join(["surewhy", *args])  # a report says how to repeat it
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_: note(f"Warning: {message}")
                return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            if ctx.params["debug"]:
                raise
            raise click.ClickException(short_message(error)) from error


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, prog_name="surewhy")
@click.option("--debug", is_flag=True, help="Show the traceback of an error.")
def main(debug: bool) -> None:
    """Explain any model's predictions, and say how far each explanation can be trusted.

    Start with `surewhy demo`. Each command has its own --help.
    """
    # Imports and tables make millions of objects and hardly any cycles, so frequent collections waste time.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a pipe's encoding may lack a column's letters


for _name in COMMANDS:
    main.add_command(import_module(f"surewhy.cli.{_name}").command, _name)
