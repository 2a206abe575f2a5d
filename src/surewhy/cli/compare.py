"""`surewhy compare`."""

from pathlib import Path
from typing import Any

import click

from surewhy.cli import options
from surewhy.cli.terminal import note, show


@click.command(
    cls=options.Command,
    short_help="Say which features changed in weight between two results, and whose reasons change.",
    help="""Say which features changed in weight between two results, and whose reasons change.

A and B are .surewhy files that `explain`, `reasons` or `report` wrote, or the folders of batch jobs: of two
models on the same rows, or of one model on two periods or cohorts.

\b
Example:
  surewhy explain champion.skops applicants.csv --id account --out champion.surewhy
  surewhy explain challenger.skops applicants.csv --id account --out challenger.surewhy
  surewhy compare champion.surewhy challenger.surewhy --out comparison.html""",
)
@click.argument("a", type=options.PATH)
@click.argument("b", type=options.PATH)
@options.reason_count
@options.output
@options.section(
    "Output",
    options.option("--changed-rows FILE", "A table of the rows whose reasons change.", type=options.PATH),
)
def command(a: Path, b: Path, **given: Any) -> None:
    import surewhy as sw
    from surewhy.cli import outputs
    from surewhy.files.writers import TABLE_SUFFIXES, write_table

    given, rows = given | {"saved": [a, b]}, given["changed_rows"]
    outputs.check_outputs(given)
    outputs.check_outputs(given | {"out": [rows] if rows else []}, TABLE_SUFFIXES)
    names = (a.stem, b.stem) if a.stem != b.stem else (str(a), str(b)) if a != b else None
    result = sw.compare(_read(a), _read(b), names=names, k=given["reasons"])
    outputs.write_outputs(given, [result], lambda: outputs.record_columns(result.records()))
    if rows:
        write_table(result.row_columns(), rows)
        note(f"Wrote {rows}")
    show(result)


def _read(path: Path) -> Any:
    """Of the several results that `report` saves, the attributions."""
    import surewhy as sw
    from surewhy.errors import InputError
    from surewhy.results.explanations import Explanations
    from surewhy.results.reasons import Reasons

    if path.is_dir():
        return sw.Shards(path)
    saved = sw.load(path)
    for result in saved if isinstance(saved, tuple) else [saved]:
        if isinstance(result, Explanations | Reasons):
            return result
    raise InputError(f"{path} holds no attributions and no reasons. Write it with `surewhy explain --out`.")
