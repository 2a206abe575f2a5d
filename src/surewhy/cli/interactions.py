"""`surewhy interactions`."""

from typing import Any

import click

from surewhy.cli import options


@click.command(
    cls=options.Command,
    short_help="Find the pairs of features that act together, with intervals.",
    help=f"""Find the pairs of features that act together, with intervals.

A table has one line per row and pair, and one per main effect. --top settles the strongest pairs.

{options.MODEL_HELP}

\b
Example:
  surewhy interactions model.skops new.csv --background train.csv --link logit --out pairs.csv""",
)
@options.model_and_data
@options.inputs
@options.decision
@options.row_choice
@options.output
@options.progress
@options.precision
@options.jobs
@options.documents
@options.dry_run
@options.model_loading
@options.table_reading
def command(**given: Any) -> None:
    from surewhy.cli import outputs
    from surewhy.cli.invocation import Invocation
    from surewhy.cli.terminal import show

    outputs.check_outputs(given)
    run = Invocation.load(given)
    run.stop_if_dry("interactions")
    result = run.interactions()
    outputs.write_outputs(given, [result], lambda: run.source.named(result.to_columns()))
    show(str(result))
