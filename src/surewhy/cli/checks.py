"""The audits that --check names."""

from collections.abc import Callable
from typing import Any

import surewhy as sw
from surewhy.audit.groups import UnusableGroups
from surewhy.cli.invocation import Invocation
from surewhy.cli.sources import read_claimed
from surewhy.cli.terminal import note
from surewhy.errors import InputError, listing
from surewhy.files.model_files import local_path, read_model
from surewhy.results.audits.summary import Audit
from surewhy.results.reason_codes import with_wording

_LEAST_REAL_ROWS = 50
_DIRECTIONS = {"helps": "helps", "hurts": "hurts", "raises": +1, "lowers": -1}
_MOST_INPUTS = 20  # for the audits that explain each input several times


def chosen_checks(run: Invocation) -> list[str]:
    """Those that --check names or else the defaults, and those that an option is given for."""
    options, names = run.options, list(run.options["checks"])
    if not names:
        names = ["scaffolding"]
        names += ["disparity"] * bool(options["sensitive"] and run.decision and run.kind == "table")
        names += ["monotone"] * bool(run.configuration.monotone)
        if run.spare and run.decision is None:
            note(f"Note: the model does not take {listing(run.spare)}. A decision is needed to audit it.")
    names += ["disparity"] * (options["reference_group"] is not None)
    names += ["attributions"] * bool(options["claimed"])
    names += ["monotone"] * any(options[name] for name in _DIRECTIONS)
    return list(dict.fromkeys(names))


def run_checks(run: Invocation, names: list[str]) -> list[Audit]:
    audits = {}
    # Those with inputs of their own run first, so that a mistake in one does not waste the others' calls.
    for name in sorted(names, key=lambda name: name not in ("attributions", "monotone")):
        if name not in ("stability", "faithfulness"):
            run.require_table(f"The {name} audit")
        note(f"Running the {name} audit...")
        audits[name] = _CHECKS[name](run)
    return [audit for name in names for audit in audits[name]]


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
    sensitive = run.protected or None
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
    groups = [
        source.groups[name].iloc[list(source.numbers)] if name in run.spare else name for name in sensitive
    ]
    return [
        sw.audit.recourse(run.model, source.inputs, source.background, groups=one, **keywords)
        for one in groups
    ]


def _disparity(run: Invocation) -> list[Audit]:
    options, source, audits = run.options, run.source, list[Audit]()
    if not options["sensitive"]:
        raise InputError("The disparity audit compares groups. Name their column with --sensitive.")
    if run.decision is None:
        raise run.undecided("The disparity audit needs to know which outcome is favourable.")
    keywords = {"decision": run.decision, "rng": options["seed"], "reference": options["reference_group"]}
    for name in dict.fromkeys(options["sensitive"]):
        columns = run.configuration.groups.get(name)
        by = source.everything[columns] if columns else source.groups.get(name, name)
        try:
            audits.append(
                sw.audit.disparity(
                    run.model, source.everything, run.masker(source.background), by=by, **keywords
                )
            )
        except UnusableGroups as error:
            if options["checks"] or options["reference_group"]:
                raise
            note(f"Note: outcomes are not compared by {name!r}. {error}")
    return audits


def _attributions(run: Invocation) -> list[Audit]:
    options, source = run.options, run.source
    if options["claimed"] is None:
        raise InputError("The attributions audit checks a vendor's table. Name it with --claimed.")
    claimed = read_claimed(options)
    rows = source.inputs if len(claimed) == len(source.inputs) and source.ids is None else source.everything
    codes = with_wording(options["codes"] or run.configuration.codes or None, run.configuration.wording)
    keywords: dict[str, Any] = _shared(run) | {"codes": codes, "additive": not options["not_additive"]}
    return [sw.audit.attributions(run.model, rows, run.masker(source.background), claimed, **keywords)]


def _monotone(run: Invocation) -> list[Audit]:
    given = [(name, direction) for option, direction in _DIRECTIONS.items() for name in run.options[option]]
    if len(dict(given)) < len(set(given)):
        raise InputError(
            "A column is given two directions. Name it in one of --helps, --hurts, --raises, --lowers."
        )
    if not (directions := run.configuration.monotone | dict(given)):
        raise InputError("The monotone audit needs directions. Give --helps, --hurts, --raises or --lowers.")
    if run.decision is None and any(one in ("helps", "hurts") for one in directions.values()):
        raise run.undecided("To help or to hurt needs to know which outcome is favourable.")
    return [sw.audit.monotone(run.model, run.source.everything, directions, **_shared(run))]


_CHECKS: dict[str, Callable[[Invocation], list[Audit]]] = {
    "scaffolding": _scaffolding,
    "disparity": _disparity,
    "attributions": _attributions,
    "monotone": _monotone,
    "background": _background,
    "stability": _stability,
    "faithfulness": _faithfulness,
    "recourse": _recourse,
}
