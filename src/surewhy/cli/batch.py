"""`surewhy batch`."""

from collections import Counter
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
        "--reasons-out FILE",
        "With a decision: also write one line per applicant, as .csv, .parquet, .xlsx or .json.",
        type=options.PATH,
    ),
    options.option(
        "--shard-rows N",
        "Rows per shard. Default: 500, or more where values are read from the model.",
        type=click.IntRange(1),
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
@options.dry_run
@options.model_loading
@options.table_reading
def command(**given: Any) -> None:
    import surewhy as sw
    from surewhy.batching.run import job_cost
    from surewhy.cli import outputs
    from surewhy.cli.invocation import Invocation
    from surewhy.cli.sources import note_remarks, open_table_files, spare_sensitive
    from surewhy.cli.terminal import note, show
    from surewhy.rehearsal import FIRST_ROWS
    from surewhy.results.explanations import Explanations
    from surewhy.results.overview import Overview

    if given["background"] is None:
        raise click.UsageError("--background is needed, because it is held in memory and DATA is not.")
    run = Invocation(given)
    run.require_table("A batch job")
    files = open_table_files(given, run.expected)
    background, run.spare = files[-1].read(), spare_sensitive(given, files[0])
    run.try_model(background, given["background"])
    if given["reasons_out"]:
        _check_reasons_out(given, run.decision is not None)
    if given["dry_run"]:
        tasks = ["explain", *["reasons"] * (run.decision is not None and given["direction"] is None)]
        some = files[0].first_rows(FIRST_ROWS)
        show(job_cost([run.cost(task, some, background) for task in tasks], files[0].n_rows))
        return
    statuses, overviews = Counter[str](), list[Overview]()  # a job whose rows all failed has no overview

    def tally(part: Explanations) -> None:
        statuses.update(part.statuses())
        if not overviews:
            overviews.append(Overview(part[0].feature_names, part[0].confidence))
        overviews[0].add_rows(part.by_row)

    try:
        shards = sw.batch(
            run.model,
            files[0],
            run.masker(background),
            given["out"],
            **{name: given[name] for name in ("id_column", "reasons", "shard_rows", "scheduler")},
            direction=given["direction"],
            on_shard=tally,
            **run.letter_keywords(),
            wording=run.configuration.wording,
            **run.explain_keywords(),
        )
    except KeyboardInterrupt:
        note("\nFinished shards are kept. Run the same command again to resume.")
        raise
    note_remarks(files)
    if given["reasons_out"]:
        shards.export_reasons(given["reasons_out"])
        note(f"Wrote {given['reasons_out']}")
    for overview in overviews:
        outputs.show_importance(overview.finished())
    statuses += Counter(failed=shards.n_rows - statuses.total())
    show(f"{shards.folder}: " + ", ".join(f"{n:,} {status}" for status, n in statuses.items()))
    if "failed" in statuses:
        failures = shards.failures()
        note(f"The model failed on row {failures['row'][0]}: {failures['error'][0]}")
        raise SystemExit(ROWS_FAILED)


def _check_reasons_out(given: dict[str, Any], has_decision: bool) -> None:
    from surewhy.cli.outputs import check_outputs
    from surewhy.files.writers import TABLE_SUFFIXES

    if not has_decision or given["direction"]:
        raise click.UsageError("--reasons-out needs a decision, such as --favourable, and no --direction.")
    if given["reasons_out"].resolve().is_relative_to(given["out"].resolve()):
        raise click.UsageError("--reasons-out must lie outside the job's folder, which reads as one table.")
    check_outputs(given | {"out": [given["reasons_out"]]}, TABLE_SUFFIXES)
