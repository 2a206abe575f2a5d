"""`surewhy explain`."""

from typing import Any

import click

from surewhy.cli import options


@click.command(
    cls=options.Command,
    short_help="Attribute each prediction to its features, with intervals.",
    help=f"""Attribute each prediction to its features, with intervals.

{options.MODEL_HELP}

\b
Example:
  surewhy explain model.skops new.csv --background train.csv --out attributions.csv""",
)
@options.model_and_data
@options.inputs
@options.decision
@options.row_choice
@options.output
@options.progress
@options.explaining
@options.jobs
@options.reason_count
@options.direction
@options.documents
@options.dry_run
@options.model_loading
@options.table_reading
def command(**given: Any) -> None:
    from surewhy.cli import outputs
    from surewhy.cli.invocation import Invocation
    from surewhy.results.marked_reasons import ReasonStyle, explanation_columns

    outputs.check_outputs(given)
    run = Invocation.load(given)
    style = ReasonStyle(given["reasons"], given["direction"], run.configuration.wording).check(run.decision)
    run.stop_if_dry("explain")
    result = run.explain()
    outputs.write_outputs(
        given, [result], lambda: run.source.named(explanation_columns(result, style)), wording=style.wording
    )
    outputs.show_explanations(result, style)
