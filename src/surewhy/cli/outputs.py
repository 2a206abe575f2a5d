"""What a command gives back: lines for the terminal, and the files that --out names."""

import hashlib
import shlex
import zipfile
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import click
import numpy as np

from surewhy.batching.folder import holds_job
from surewhy.cli.sources import Options
from surewhy.cli.terminal import note, show
from surewhy.files.model_files import local_path
from surewhy.files.writers import TABLE_SUFFIXES, check_output, write_table
from surewhy.formatting import counted, decimals, level, printable, shortened
from surewhy.models.remote.credentials import without_secrets
from surewhy.results import storage
from surewhy.results.audits.summary import Audit
from surewhy.results.explanations import Explanations
from surewhy.results.layouts import TextLayout
from surewhy.results.lines import Lines
from surewhy.results.marked_reasons import ReasonStyle
from surewhy.results.overview import Overview
from surewhy.results.reasons import Reasons
from surewhy.results.recourse import Counterfactuals

SAVED, PAGE = ".surewhy", ".html"
_MOST_ROWS, _MOST_FEATURES, _LONGEST_NAME, _BAR = 5, 10, 44, 20


def is_saved(path: Path) -> bool:
    """A batch job's folder or a saved result, which `save` in Python writes under any name."""
    if path.is_dir():
        return holds_job(path)
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return "result.json" in archive.namelist()
    return path.suffix.lower() == SAVED


def input_paths(options: Options) -> dict[str, Path]:
    named = {"model": local_path(options["model"]) if "model" in options else None}
    named |= {name: options.get(name) for name in ("data", "background", "config", "codes", "claimed")}
    named |= {f"result {n}": path for n, path in enumerate(options.get("saved", ()), 1)}
    return {name: path for name, path in named.items() if path is not None and path.exists()}


def check_outputs(options: Options, suffixes: Sequence[str] = (*TABLE_SUFFIXES, PAGE, SAVED)) -> None:
    inputs = [
        one for path in input_paths(options).values() for one in (path.iterdir() if path.is_dir() else [path])
    ]
    inputs += filter(None, [options.get("cache")])
    for path in options["out"]:
        check_output(path, suffixes, inputs)


def write_outputs(
    options: Options, results: Sequence[object], table: Callable[[], Lines] = dict, **page: Any
) -> None:
    """`table` builds the lines of a CSV, Parquet or JSON file, and `page` holds the options of a report."""
    table = cache(table)
    for path in options["out"]:
        if path.suffix.lower() == SAVED:
            storage.save(results[0] if len(results) == 1 else results, path)
        elif path.suffix.lower() == PAGE:
            from surewhy.views.report.page import report

            chosen = {name: options[name] for name in ("title", "reasons", "direction") if name in options}
            report(results, path, **chosen | page)
        else:
            write_table(table(), path)
        note(f"Wrote {path}")


def provenance(options: Options) -> dict[str, str]:
    """The command and its inputs, which results carry so that any report on them can say how to repeat it."""
    details = {"command": _command_line()}
    outputs = options["out"] if isinstance(options["out"], tuple) else ()
    if outputs and not any(path.suffix.lower() in (SAVED, PAGE) for path in outputs):
        return details
    for name, path in input_paths(options).items():
        files = sorted(one for one in path.rglob("*") if one.is_file()) if path.is_dir() else [path]
        digests = list(map(_checksum, files))
        digest = digests[0] if path.is_file() else hashlib.sha256("".join(digests).encode()).hexdigest()
        details[f"{name} file"] = f"{options['model'] if name == 'model' else path}, SHA-256 {digest}"
    return details


def _command_line() -> str:
    """Without a URL's query or a header's value, which may be secret under any name."""
    words = shlex.split(click.get_current_context().meta["command_line"])
    for i, word in enumerate(words):
        if "${" not in word and (word.startswith("--header=") or words[i - 1] == "--header"):
            words[i] = f"{word.partition(':')[0]}: ..."
    return shlex.join(map(without_secrets, words))


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def plan_columns(result: Counterfactuals) -> dict[str, list[Any]]:
    return record_columns(result.records())


def record_columns(records: Sequence[dict[str, Any]]) -> dict[str, list[Any]]:
    return {name: [record[name] for record in records] for name in records[0]}


def audit_columns(audits: Sequence[Audit]) -> dict[str, list[Any]]:
    fields = ("verdict", "feature", "sentence", "seed")
    return {"audit": [type(audit).__name__ for audit in audits]} | {
        name: [getattr(audit, name, None) for audit in audits] for name in fields
    }


def write_audit_tables(options: Options, audits: Sequence[Any]) -> None:
    options["tables"].mkdir(parents=True, exist_ok=True)
    names = [type(audit).__name__.removesuffix("Audit").lower() for audit in audits]
    paths = [
        options["tables"] / f"{name}{f'-{names[:n].count(name) + 1}' * (names.count(name) > 1)}.csv"
        for n, name in enumerate(names)
    ]
    check_outputs({**options, "out": paths})
    for audit, path in zip(audits, paths, strict=True):
        write_table(audit.to_frame().to_dict("list"), path)
        note(f"Wrote {path}")


def show_explanations(result: Explanations, style: ReasonStyle) -> None:
    for number, targets in enumerate(result.by_row[:_MOST_ROWS]):
        for row in targets:
            show(f"{result.label(number)}, {row!r}")
            if (style.wording or row.decision) and (reasons := style.reasons(row)):
                show(
                    "\n  ".join(
                        [f"Reasons {style.direction or 'for the adverse outcome'}:", *map(str, reasons)]
                    )
                )
            show()
    _show_rest(len(result))
    if len(result) > _MOST_ROWS and isinstance(result[0].layout, TextLayout | None):
        show_importance(Overview.of(result, by_word=True))


def show_importance(overview: Overview) -> None:
    shown, (mean, low, high) = overview.order()[:_MOST_FEATURES], overview.importance()
    names = [shortened(overview.names[j], _LONGEST_NAME) for j in shown]
    width, largest = max(map(len, names), default=0), float(mean.max(initial=0)) or 1.0
    style = f"{len(f'{largest:.{decimals(largest)}f}')}.{decimals(largest)}f"
    show(f"Mean absolute attribution, with {level(overview.confidence)}: {overview.title}")
    for name, j in zip(names, shown, strict=True):
        bar = "#" * round(_BAR * mean[j] / largest)
        show(f"  {name:<{width}}  {mean[j]:{style}}  ({low[j]:{style}} to {high[j]:{style}})  {bar}".rstrip())


def show_letters(result: Reasons) -> None:
    adverse = np.flatnonzero(result.adverse)
    show(f"{len(adverse):,} of {counted(len(result), 'row')} adverse. The outcome is {result.decision}.\n")
    for letter in result[adverse[:_MOST_ROWS]]:
        show(f"{printable(letter.name)}: {letter}\n")
    _show_rest(len(adverse))
    by_row = result.summarised(lambda letter: letter.protected) if result.protected else ()
    if flagged := Counter(name for names in by_row for name in names):
        note(
            "Warning: protected features are among the reasons: "
            + ", ".join(f"{name} in {counted(n, 'row')}" for name, n in flagged.items())
        )


def show_plans(result: Counterfactuals) -> None:
    tally = ", ".join(
        f"{n:,} {status.replace('_', ' ')}" for status, n in Counter(result.statuses).most_common()
    )
    show(f"Plans to reach {result.goal}: {tally}\n")
    wanting = [pair for pair in zip(result.labels, result, strict=True) if pair[1].status != "already_there"]
    for label, row in wanting[:_MOST_ROWS]:
        show(f"{label}, {row!r}\n")
    _show_rest(len(wanting))


def _show_rest(n_rows: int) -> None:
    if n_rows > _MOST_ROWS:
        show(
            f"And {counted(n_rows - _MOST_ROWS, 'more row')}. --out writes them all, and --rows picks some.\n"
        )
