"""`report`."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import Any

from jinja2 import ChoiceLoader, PackageLoader, Template

from surewhy.arguments import check_count
from surewhy.atomic_writes import replacing
from surewhy.files.writers import check_output
from surewhy.results.explanation import Direction
from surewhy.results.reasons import ReasonStyle
from surewhy.views.notebook import environment
from surewhy.views.report import figures
from surewhy.views.report.contents import MOST_LISTED, Contents, importance_chart, main_drivers, pair_up

_ROWS_PER_FOLD = 500


def report(
    results: Any,
    path: str | os.PathLike[str],
    *,
    title: str | None = None,
    rows: int = 50,
    row_labels: Iterable[object] | None = None,
    reasons: int = 4,
    direction: Direction | None = None,
    wording: Mapping[str, str] | None = None,
    details: Mapping[str, object] | None = None,
) -> Path:
    """Write explanations, recourse and audits as one HTML file that needs no script and no network.

    The findings cover every row. The first `rows` rows are shown in full, and the others, up to 10,000,
    on one line each. Recourse is shown with the explanation of the row that has the same values.

    Args:
        results: A result, or an iterable of results of `explain`, `counterfactuals` and the audits. It is
            read once, so it may yield the parts of a job too large for memory.
        row_labels: A name for each explained row, such as its id. The default is its number.
        reasons, direction, wording: As in `Explanation.reasons`. The default direction is "against" for
            tables and "for" for other inputs.
        details: Further lines for the section on repeating the run, such as the data's source.

    >>> import numpy as np, surewhy as sw, tempfile
    >>> e = sw.explain(lambda x: x @ [1, 2], np.eye(2), np.zeros((1, 2)))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     "Main drivers" in report(e, f"{folder}/report.html").read_text("utf-8")
    True
    """
    style = ReasonStyle.checked(reasons, direction, wording)
    check_output(Path(path), (".html", ".htm"), [])
    rows = check_count("rows", rows, 0)
    contents = Contents.of(results, rows, style)
    cases = pair_up(contents, row_labels)
    page = _template().render(
        title=title or f"Explanation report: {contents.model}",
        explained=contents.explained,
        planned=contents.planned,
        audits=contents.audits,
        audit_figure=figures.of_audit,
        drivers=main_drivers(contents.explained),
        importance=importance_chart(contents.explained.overview),
        figures=figures.of_population(contents.explained.overview),
        full=cases[:rows],
        folds=[cases[start : start + _ROWS_PER_FOLD] for start in range(rows, len(cases), _ROWS_PER_FOLD)],
        n_unlisted=max(contents.explained.n, contents.planned.n, MOST_LISTED) - MOST_LISTED,
        n_failed=contents.n_failed,
        picture=partial(figures.of_image, n_images=len(cases[:rows])),
        settings=asdict(contents.explained.settings) if contents.explained.settings else None,
        details=details or {},
        versions=contents.versions,
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
    return Path(path)


@cache
def _template() -> Template:
    loader = ChoiceLoader([PackageLoader("surewhy.views.report"), PackageLoader("surewhy.views")])
    return environment().overlay(loader=loader).get_template("report.html")
