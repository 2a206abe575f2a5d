"""`surewhy demo`."""

from pathlib import Path

import click

from surewhy.cli.options import PATH


@click.command(short_help="See all of it on simulated loans, with no download.")
@click.option(
    "-o", "--out", type=PATH, default="surewhy-demo", show_default=True, help="The folder to write to."
)
@click.option("--files", is_flag=True, help="Only write models and tables to try the other commands on.")
def command(out: Path, files: bool) -> None:
    """Explain an honest model, find recourse for a denied applicant, catch a model that hides its bias,
    and write a report on each model. The loans are simulated, and nothing is downloaded."""
    from surewhy.cli.practice_files import write_practice_files
    from surewhy.cli.walkthrough import run_demo

    (write_practice_files if files else run_demo)(out)
