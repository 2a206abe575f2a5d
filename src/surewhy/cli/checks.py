"""The audits that --check names."""

from collections.abc import Callable
from typing import Any

import surewhy as sw
from surewhy.cli.job import Job
from surewhy.cli.terminal import note
from surewhy.errors import InputError
from surewhy.files.model_files import local_path, read_model

_LEAST_REAL_ROWS = 50
_MOST_INPUTS = 20  # for the audits that explain each input several times


def run_checks(job: Job) -> list[Any]:
    audits = []
    for name in dict.fromkeys(job.options["checks"] or ["scaffolding"]):
        if name not in ("stability", "faithfulness"):
            job.require_table(f"The {name} audit")
        note(f"Running the {name} audit...")
        audits += _CHECKS[name](job)
    return audits


def obstacle(job: Job) -> str | None:
    """Why the default audit cannot be run, if it cannot."""
    if job.kind != "table":
        return "--check names none"
    if max(len(job.source.everything), len(job.source.background)) < _LEAST_REAL_ROWS:
        return f"one needs at least {_LEAST_REAL_ROWS} rows"
    return None


def _shared(job: Job) -> dict[str, Any]:
    return {"target": job.target, "rng": job.options["seed"]}


def _scaffolding(job: Job) -> list[Any]:
    """After a finding, the behaviour on real rows shows what the explanations missed."""
    real, background = job.source.everything, job.source.background
    if len(real) < _LEAST_REAL_ROWS <= len(background):
        note(f"Note: DATA has under {_LEAST_REAL_ROWS} rows, so the audit takes the background's as real.")
        real = background
    keywords: dict[str, Any] = _shared(job) | {"groups": job.configuration.groups or None}
    sensitive = list(job.options["sensitive"]) or None
    audit = sw.audit.scaffolding(
        job.model, real, None if background is real else background, sensitive, **keywords
    )
    return (
        [audit]
        if audit.verdict == "not_detected"
        else [audit, sw.audit.real_rows(job.model, real, **keywords)]
    )


def _background(job: Job) -> list[Any]:
    source = job.source
    if source.background is source.everything:
        raise InputError("The background audit compares --background with DATA. Give a --background.")
    masker = job.masker(source.background)
    return [sw.audit.background(job.model, masker, source.everything, source.inputs, **_shared(job))]


def _stability(job: Job) -> list[Any]:
    chosen = {name: job.options[name] for name in ("method", "budget") if name in job.options}
    inputs, masker = job.source.inputs[:_MOST_INPUTS], job.masker(job.source.background)
    return [sw.audit.stability(job.model, inputs, masker, **chosen, **_shared(job))]


def _faithfulness(job: Job) -> list[Any]:
    inputs, masker = job.source.inputs[:_MOST_INPUTS], job.masker(job.source.background)
    return [sw.audit.faithfulness(job.model, inputs, masker, **_shared(job))]


def _recourse(job: Job) -> list[Any]:
    sensitive, search = job.options["sensitive"], job.options["search"]
    if not sensitive:
        raise InputError("The recourse audit compares groups. Name their column with --sensitive.")
    if local_path(search).suffix == ".py":
        search = read_model(search).model
    source, keywords = job.source, job.recourse_keywords() | {"search": search}
    return [
        sw.audit.recourse(job.model, source.inputs, source.background, groups=name, **keywords)
        for name in sensitive
    ]


_CHECKS: dict[str, Callable[[Job], list[Any]]] = {
    "scaffolding": _scaffolding,
    "background": _background,
    "stability": _stability,
    "faithfulness": _faithfulness,
    "recourse": _recourse,
}
