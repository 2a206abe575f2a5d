"""`report`."""

import datetime as dt
import os
from collections.abc import Iterable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

from jinja2 import ChoiceLoader, PackageLoader, Template
from markupsafe import Markup

from surewhy.arguments import check_count, name_of
from surewhy.atomic_writes import replacing
from surewhy.batching.shards import Shards
from surewhy.decision import Decision, check_decision
from surewhy.files.writers import check_output
from surewhy.formatting import shortened
from surewhy.results.citations import Citations
from surewhy.results.explanation import Direction
from surewhy.results.marked_reasons import ReasonStyle
from surewhy.views.notebook import environment
from surewhy.views.report import figures
from surewhy.views.report.applicants import list_applicants
from surewhy.views.report.contents import FIRM, Contents
from surewhy.views.report.findings import importance_chart, main_drivers, notices
from surewhy.views.report.origins import at_hand, origins_at_hand
from surewhy.views.text import unseen


def report(
    results: Any,
    path: str | os.PathLike[str],
    *,
    decision: Decision | None = None,
    protected: Iterable[str | int] | str | int = (),
    title: str | None = None,
    rows: int = 50,
    row_labels: Iterable[object] | None = None,
    reasons: int | None = None,
    direction: Direction | None = None,
    wording: Mapping[str, str] | None = None,
    details: Mapping[str, object] | None = None,
) -> Path:
    """Write explanations, reasons, plans and audits as one HTML file that needs no script and no network.

    It opens with what a reviewer must act on. Every row, up to 10,000, gets its outcome, reasons and plans.
    Results of different models or decisions are refused. Results of `cite` get a page of their own.

    Args:
        results: A result, or an iterable of results of `explain`, `interactions`, `reasons`,
            `counterfactuals`, the audits and batch jobs. It is read once, so it may yield the parts of a job
            too large for memory.
        decision: Which outcome is adverse. The default is the one that the results were made with. Without
            any, each row's reasons are for the outcome that it got.
        protected: Features to flag, beside those that the results name as protected or sensitive.
        rows: How many rows also get a chart of their attributions. Adverse rows come first.
        row_labels: A name for each row, such as its id. The default is its id in the results, or its number.
        reasons, direction, wording: As in `Explanation.reasons`, for rows that have no result of `reasons`.
            The defaults are those of a batch job among the results, or else 4 reasons.
        details: Further lines for the section on repeating the run, such as the data's source.

    >>> import numpy as np, surewhy as sw, tempfile
    >>> e = sw.explain(lambda x: x @ [1, 2], np.eye(2), np.zeros((1, 2)))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     page = report(e, f"{folder}/report.html", decision=sw.Decision(at_least=2)).read_text("utf-8")
    >>> "1 adverse" in page
    True
    """
    check_output(Path(path), (".html", ".htm"), [])
    if (cited := list(at_hand(results))) and all(isinstance(one, Citations) for one in cited):
        page = _template("citations.html").render(results=cited, title=title or "Sources of the answer")
        return _written(page, path)
    decision = check_decision(decision) or next(
        (one.decision for one in origins_at_hand(results) if one.decision), None
    )
    job: dict[str, Any] = next(
        (one.manifest["settings"] for one in at_hand(results) if isinstance(one, Shards)), {}
    )
    count, wording = (
        job.get("count", 4) if reasons is None else reasons,
        job.get("wording", {}) if wording is None else wording,
    )
    style, rows = (
        ReasonStyle(count, direction or job.get("direction"), wording).check(decision),
        check_count("rows", rows, 0),
    )
    contents = Contents(results, rows, style, decision)
    named = protected if isinstance(protected, Iterable) and not isinstance(protected, str) else [protected]
    flagged = list(
        dict.fromkeys([*(name_of(one, contents.feature_names) for one in named), *contents.protected])
    )
    applicants = list_applicants(contents, row_labels, rows, flagged)
    has_model = any(one.model for one in contents.origins.seen) or not contents.audits
    title = title or (
        f"Explanation report: {contents.origins.model}" if has_model else contents.audits[0].summary.title
    )
    page = _template("report.html").render(
        **vars(contents),
        title=title,
        has_model=has_model,
        footer=_css_string(
            shortened(
                f"{title} \u00b7 {contents.origins.model}" if contents.origins.model not in title else title,
                90,
            )
        ),
        date=dt.date.today().isoformat(),
        decision=decision,
        n_rows=contents.n_rows,
        notices=[
            (one, [(n, row) for n, row in enumerate(applicants) if one.concerns(row)])
            for one in notices(contents, flagged)
        ],
        protected=flagged,
        applicants=list(enumerate(applicants)),
        drivers=main_drivers(contents.explained),
        importance=importance_chart(contents.explained.overview),
        figures=figures.of_population(contents.explained.overview),
        interaction_figures=figures.of_interactions,
        picture_of_pairs=partial(figures.of_image, n_images=1),
        rows_in_full=rows,
        audit_figure=figures.of_audit,
        picture=partial(figures.of_image, n_images=sum(bool(one.charted) for one in applicants)),
        details={**contents.origins.source, **(details or {})},
        firm=FIRM,
        unseen=unseen,
    )
    return _written(page, path)


def _written(page: str, path: str | os.PathLike[str]) -> Path:
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
    return Path(path)


def _css_string(text: str) -> Markup:
    """Every character as its code, so that no text can end the string or the style sheet."""
    return Markup('"{}"').format("".join(f"\\{ord(character):06x}" for character in text))


@cache
def _template(name: str) -> Template:
    loader = ChoiceLoader([PackageLoader("surewhy.views.report"), PackageLoader("surewhy.views")])
    return environment().overlay(loader=loader).get_template(name)
