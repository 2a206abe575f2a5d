"""`surewhy demo`."""

from pathlib import Path

import click

from surewhy.cli.options import PATH


@click.command(short_help="See all of it on simulated loans, with no download.")
@click.option(
    "-o", "--out", type=PATH, default="surewhy-demo", show_default=True, help="The folder to write to."
)
def command(out: Path) -> None:
    """Explain an honest model, find recourse for a denied applicant, catch a model that hides its bias,
    and write a report on each model. The loans are simulated, and nothing is downloaded."""
    from surewhy.cli.walkthrough import run_demo

    run_demo(out)
