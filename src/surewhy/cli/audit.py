"""`surewhy audit`."""

from typing import Any

import click

from surewhy.cli import options
from surewhy.cli.terminal import show

FLAGGED, REVIEW = 3, 4


@click.command(
    cls=options.Command,
    short_help="Test whether the model's explanations can be trusted.",
    help=f"""Test whether the model's explanations can be trusted.

{options.TABLE_HELP} It should hold at least 50 real rows, best a few hundred, that the model's owner
has not seen. No verdict means "safe".

\b
Exit codes:
  0  nothing was flagged     {FLAGGED}  an audit raised a flag
  1  an error                {REVIEW}  with --strict, an audit asks for review
  2  a wrong option

\b
Examples:
  surewhy audit model.onnx fresh.csv --sensitive sex --out audit.html
  surewhy audit model.onnx fresh.csv --id account --adverse default --sensitive race \\
    --claimed vendor.csv --hurts debt --helps income --out audit.html""",
)
@options.model_and_data
@options.inputs
@options.decision
@options.row_choice
@options.auditing
@options.section("Audit", options.option("--strict", 'Also fail on the verdict "review".', is_flag=True))
@options.codes
@options.output
@options.section(
    "Output",
    options.option("--tables FOLDER", "Write each audit's own table there, as CSV.", type=options.PATH),
)
@options.recourse
@options.documents
@options.dry_run
@options.model_loading
@options.table_reading
def command(**given: Any) -> None:
    from surewhy.cli import outputs
    from surewhy.cli.checks import chosen_checks, run_checks
    from surewhy.cli.invocation import Invocation

    outputs.check_outputs(given)
    run = Invocation.load(given)
    names = chosen_checks(run)
    run.stop_if_dry(audits=lambda one: run_checks(one, names))
    audits = run_checks(run, names)
    outputs.write_outputs(given, audits, lambda: outputs.audit_columns(audits))
    if given["tables"]:
        outputs.write_audit_tables(given, audits)
    verdicts = {audit.verdict for audit in audits}
    show("\n\n".join(map(str, audits)))
    code = FLAGGED if "flagged" in verdicts else REVIEW if given["strict"] and "review" in verdicts else 0
    click.get_current_context().exit(code)
