"""`surewhy counterfactuals`."""

from typing import Any

import click

from surewhy.cli import options


@click.command(
    cls=options.Command,
    short_help="Find the cheapest changes that would turn each decision.",
    help=f"""Find the cheapest changes that would turn each decision.

{options.TABLE_HELP} New values stay within those of the background.

\b
Example:
  surewhy counterfactuals model.skops denied.csv --background train.csv \\
    --favourable approved --cutoff 0.7 --config policy.toml --out plans.csv""",
)
@options.model_and_data
@options.inputs
@options.decision
@options.row_choice
@options.output
@options.progress
@options.recourse
@options.jobs
@options.dry_run
@options.model_loading
@options.table_reading
def command(**given: Any) -> None:
    from surewhy.cli import outputs
    from surewhy.cli.invocation import Invocation

    outputs.check_outputs(given)
    run = Invocation.load(given)
    run.stop_if_dry("counterfactuals")
    result = run.counterfactuals()
    outputs.write_outputs(given, [result], lambda: run.source.named(outputs.plan_columns(result)))
    outputs.show_plans(result)
