"""`surewhy reasons`."""

from typing import Any

import click

from surewhy.cli import options


@click.command(
    cls=options.Command,
    short_help="Give each applicant's decision, and the principal reasons for a denial.",
    help=f"""Give each applicant's decision, and the principal reasons for a denial.

{options.TABLE_HELP} The output has one line per applicant.

\b
Example:
  surewhy reasons model.skops applicants.csv --background train.csv --id account \\
    --adverse default --cutoff 0.15 --codes codes.toml --out letters.xlsx""",
)
@options.model_and_data
@options.inputs
@options.decision
@options.row_choice
@options.output
@options.progress
@options.reason_count
@options.letters
@options.protected
@options.section(
    "Reasons",
    options.option(
        "--link",
        "The scale of the attributions. Default: that on which the model adds up.",
        type=click.Choice(["identity", "logit"]),
    ),
    options.option("--budget N", "The most model inputs per row.", type=click.IntRange(1)),
)
@options.jobs
@options.dry_run
@options.model_loading
@options.table_reading
def command(**given: Any) -> None:
    from surewhy.cli import outputs
    from surewhy.cli.invocation import Invocation

    outputs.check_outputs(given)
    run = Invocation.load(given)
    run.stop_if_dry("reasons")
    result = run.reasons()
    del run  # the result has its own copy of the rows
    outputs.write_outputs(given, [result], result.lines)
    outputs.show_letters(result)
