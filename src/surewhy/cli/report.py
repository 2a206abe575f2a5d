"""`surewhy report`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from surewhy.cli import options
from surewhy.cli.terminal import note, show

if TYPE_CHECKING:
    from surewhy.cli.invocation import Invocation

_PAGE_OPTIONS = ("paths", "out", "title", "full_rows", "reasons", "direction", "config", "progress")
_DECISION_OPTIONS = ("favourable", "adverse", "cutoff", "at_least", "at_most")


@click.command(
    cls=options.Command,
    short_help="Write reasons, recourse and an audit as one HTML file.",
    help=f"""Write reasons, recourse and an audit as one HTML file.

Give MODEL and DATA, or else .surewhy files that other commands wrote, or the folder of a batch job.

{options.MODEL_HELP}

\b
Examples:
  surewhy report model.skops applicants.csv --favourable approved --sensitive sex --out report.html
  surewhy report reasons.surewhy audit.surewhy --out report.html""",
)
@click.argument("paths", nargs=-1, required=True, metavar="MODEL DATA | SAVED...")
@options.inputs
@options.decision
@options.row_choice
@options.section(
    "Output",
    options.option(
        "-o --out FILE",
        "An .html file, or a .surewhy file of all the results. May be repeated.",
        type=options.PATH,
        multiple=True,
        default=["report.html"],
        show_default=True,
    ),
    options.option("--title TEXT", "The report's heading."),
    options.option(
        "--full-rows N",
        "How many rows get a chart. Every row gets its decision, reasons and plans.",
        type=click.IntRange(0),
        default=50,
        show_default=True,
    ),
    options.option("--interactions", "Also find the pairs of features that act together.", is_flag=True),
    options.option("--no-recourse", "Search for no plans.", is_flag=True),
    options.option("--no-audit", "Run no audit.", is_flag=True),
)
@options.progress
@options.explaining
@options.jobs
@options.reason_count
@options.direction
@options.letters
@options.recourse
@options.auditing
@options.documents
@options.dry_run
@options.model_loading
@options.table_reading
def command(paths: tuple[str, ...], **given: Any) -> None:
    from surewhy.cli.outputs import is_saved

    files = [Path(path) for path in paths]
    if any(map(is_saved, files)) or (len(files) == 1 and files[0].is_dir()):
        _from_saved(files, given)
    elif len(paths) == 2:
        _from_model(given | {"model": paths[0], "data": files[1]})
    else:
        raise click.UsageError("Give MODEL and DATA, or else saved .surewhy files.")


def _from_saved(paths: list[Path], given: dict[str, Any]) -> None:
    from surewhy.batching.shards import Shards
    from surewhy.cli import outputs
    from surewhy.cli.configuration import read_configuration, read_decision
    from surewhy.results.storage import load
    from surewhy.views.report.origins import known_classes

    _refuse_options_of_a_run()
    given = given | {"saved": paths}
    outputs.check_outputs(given, (outputs.PAGE,))
    configuration = read_configuration(given["config"])
    results = [Shards(path) if path.is_dir() else load(path) for path in paths]
    source = click.get_current_context().get_parameter_source("reasons")
    outputs.write_outputs(
        given,
        results,
        rows=given["full_rows"],
        reasons=given["reasons"] if source is ParameterSource.COMMANDLINE else None,  # or else a job's own
        wording=configuration.wording or None,
        decision=read_decision(given, configuration, known_classes(results)),
        details={f"report {name}": value for name, value in outputs.provenance(given).items()},
    )


def _refuse_options_of_a_run() -> None:
    """Someone who adds --sensitive must not be left thinking that an audit was run."""
    context = click.get_current_context()
    for option in context.command.params:
        given = context.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE
        if given and option.name not in _PAGE_OPTIONS + _DECISION_OPTIONS:
            raise click.UsageError(
                f"{option.opts[0]} needs MODEL and DATA. Saved results are shown as they are."
            )


def _from_model(given: dict[str, Any]) -> None:
    from surewhy.cli import outputs
    from surewhy.cli.invocation import Invocation
    from surewhy.models.remote.credentials import without_secrets
    from surewhy.results.marked_reasons import ReasonStyle

    outputs.check_outputs(given, (outputs.PAGE, outputs.SAVED))
    given["title"] = given["title"] or f"Explanation report: {Path(without_secrets(given['model'])).name}"
    run = Invocation.load(given)
    style = ReasonStyle(given["reasons"], given["direction"], run.configuration.wording).check(run.decision)
    has_letters, has_plans = run.decision and run.kind == "table" and not style.direction, _wants_plans(run)
    run.stop_if_dry(
        "explain",
        *["interactions"] * given["interactions"],
        *["reasons"] * bool(has_letters),
        *["counterfactuals"] * has_plans,
        audits=_audits,
    )
    # The explanations come last, so that a mistake in the others' options shows at once.
    audits, plans = _audits(run), [run.counterfactuals()] if has_plans else []
    letters = [run.reasons()] if has_letters else []
    pairs = [run.interactions()] if given["interactions"] else []
    results = [run.explain(), *pairs, *letters, *plans, *audits]
    page = {"rows": given["full_rows"], "wording": style.wording, "protected": run.protected}
    outputs.write_outputs(given, results, **page)
    for audit in audits:
        show(f"{audit}\n")


def _audits(run: "Invocation") -> Sequence[object]:
    from surewhy.cli.checks import chosen_checks, obstacle, run_checks

    if run.options["no_audit"]:
        return []
    names = chosen_checks(run)
    if not run.options["checks"] and (reason := obstacle(run)):
        names.remove("scaffolding")
        note(f"Note: the report has no {'scaffolding ' * bool(names)}audit, since {reason}.")
    return run_checks(run, names)


def _wants_plans(run: "Invocation") -> bool:
    if run.options["no_recourse"] or run.kind != "table":
        return False
    if run.decision is None and len(run.options["target"]) != 1 and run.options["threshold"] is None:
        note(
            "Note: each row's reasons are for the outcome that it got, and the report has no plans. "
            "To add them, say which outcome is wanted with --favourable, --adverse, --at-least or --at-most."
        )
        return False
    return True
