"""The audits that --check names."""

from collections.abc import Callable
from typing import Any

import surewhy as sw
from surewhy.cli.invocation import Invocation
from surewhy.cli.terminal import note
from surewhy.errors import InputError
from surewhy.files.model_files import local_path, read_model
from surewhy.results.audits.summary import Audit

_LEAST_REAL_ROWS = 50
_MOST_INPUTS = 20  # for the audits that explain each input several times


def run_checks(run: Invocation) -> list[Audit]:
    audits = []
    for name in dict.fromkeys(run.options["checks"] or ["scaffolding"]):
        if name not in ("stability", "faithfulness"):
            run.require_table(f"The {name} audit")
        note(f"Running the {name} audit...")
        audits += _CHECKS[name](run)
    return audits


def obstacle(run: Invocation) -> str | None:
    """Why the default audit cannot be run, if it cannot."""
    if run.kind != "table":
        return "--check names none"
    if max(len(run.source.everything), len(run.source.background)) < _LEAST_REAL_ROWS:
        return f"one needs at least {_LEAST_REAL_ROWS} rows"
    return None


def _shared(run: Invocation) -> dict[str, Any]:
    return {"target": run.target, "decision": run.decision, "rng": run.options["seed"]}


def _scaffolding(run: Invocation) -> list[Audit]:
    """After a finding, the behaviour on real rows shows what the explanations missed."""
    real, background = run.source.everything, run.source.background
    if len(real) < _LEAST_REAL_ROWS <= len(background):
        note(f"Note: DATA has under {_LEAST_REAL_ROWS} rows, so the audit takes the background's as real.")
        real = background
    keywords: dict[str, Any] = _shared(run) | {"groups": run.configuration.groups or None}
    sensitive = list(run.options["sensitive"]) or None
    audit = sw.audit.scaffolding(
        run.model, real, None if background is real else background, sensitive, **keywords
    )
    return [audit, sw.audit.real_rows(run.model, real, **keywords)] if audit.findings else [audit]


def _background(run: Invocation) -> list[Audit]:
    source = run.source
    if source.background is source.everything:
        raise InputError("The background audit compares --background with DATA. Give a --background.")
    masker = run.masker(source.background)
    return [sw.audit.background(run.model, masker, source.everything, source.inputs, **_shared(run))]


def _stability(run: Invocation) -> list[Audit]:
    chosen = {name: run.options[name] for name in ("method", "budget") if name in run.options}
    inputs = run.source.inputs[:_MOST_INPUTS]
    return [sw.audit.stability(run.model, inputs, run.explainer.masker, **chosen, **_shared(run))]


def _faithfulness(run: Invocation) -> list[Audit]:
    inputs = run.source.inputs[:_MOST_INPUTS]
    return [sw.audit.faithfulness(run.model, inputs, run.explainer.masker, **_shared(run))]


def _recourse(run: Invocation) -> list[Audit]:
    sensitive, search = run.options["sensitive"], run.options["search"]
    if not sensitive:
        raise InputError("The recourse audit compares groups. Name their column with --sensitive.")
    if local_path(search).suffix == ".py":
        search = read_model(search).model
    source, keywords = run.source, run.recourse_keywords() | {"search": search}
    return [
        sw.audit.recourse(run.model, source.inputs, source.background, groups=name, **keywords)
        for name in sensitive
    ]


_CHECKS: dict[str, Callable[[Invocation], list[Audit]]] = {
    "scaffolding": _scaffolding,
    "background": _background,
    "stability": _stability,
    "faithfulness": _faithfulness,
    "recourse": _recourse,
}
