"""`surewhy batch`."""

from typing import Any

import click

from surewhy.cli import options

ROWS_FAILED = 5


@click.command(
    cls=options.Command,
    short_help="Explain a table of any size into Parquet shards; a rerun resumes.",
    help=f"""Explain a table of any size into a folder of Parquet shards.

Run the same command again to finish an interrupted job. A row on which the model fails is recorded
with its error; the others go on, and the exit code is {ROWS_FAILED}.

{options.TABLE_HELP}

\b
Example:
  surewhy batch model.skops all.parquet --background train.csv --out shards --jobs -1
  surewhy report shards --out report.html""",
)
@options.model_and_data
@options.inputs
@options.decision
@options.section(
    "Output",
    options.option(
        "-o --out FOLDER", "A new folder, or that of the job to finish.", type=options.PATH, required=True
    ),
    options.option(
        "--shard-rows N", "Rows per shard.", type=click.IntRange(1), default=500, show_default=True
    ),
)
@options.progress
@options.explaining
@options.jobs
@options.section("Cores", options.option("--scheduler ADDRESS", "Run on this Dask scheduler's workers."))
@options.reason_count
@options.direction
@options.letters
@options.protected
@options.model_loading
@options.table_reading
def command(**given: Any) -> None:
    import surewhy as sw
    from surewhy.cli import outputs
    from surewhy.cli.invocation import Invocation
    from surewhy.cli.sources import note_remarks, open_table_files
    from surewhy.cli.terminal import note, show
    from surewhy.results.overview import Overview

    if given["background"] is None:
        raise click.UsageError("--background is needed, because it is held in memory and DATA is not.")
    run = Invocation(given)
    run.require_table("A batch job")
    files = open_table_files(given, run.expected)
    background = files[-1].read()
    run.try_model(background, given["background"])
    try:
        shards = sw.batch(
            run.model,
            files[0],
            run.masker(background),
            given["out"],
            **{name: given[name] for name in ("id_column", "reasons", "shard_rows", "scheduler")},
            direction=given["direction"],
            **run.letter_keywords(),
            wording=run.configuration.wording,
            **run.explain_keywords(),
        )
    except KeyboardInterrupt:
        note("\nFinished shards are kept. Run the same command again to resume.")
        raise
    note_remarks(files)
    failures = shards.failures()
    if len(failures) < shards.n_rows:
        outputs.show_importance(Overview.of(shards))
    show(f"{shards.folder}: " + ", ".join(f"{n:,} {status}" for status, n in shards.statuses().items()))
    if len(failures):
        note(f"The model failed on row {failures['row'][0]}: {failures['error'][0]}")
        raise SystemExit(ROWS_FAILED)
