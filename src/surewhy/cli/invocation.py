"""The model, data and settings that a command's options name, and the library calls made with them."""

import atexit
import gc
from collections.abc import Callable, Collection
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import click
import numpy as np

import surewhy as sw
from surewhy.attribution.cost import Cost
from surewhy.attribution.maskers.masker import Masker
from surewhy.cli.configuration import read_configuration, read_decision, read_label
from surewhy.cli.model_options import makes_no_calls, open_model
from surewhy.cli.outputs import provenance
from surewhy.cli.sources import Options, Source, kind_of, read_source, read_weights
from surewhy.cli.terminal import note, show
from surewhy.decision import Decision
from surewhy.errors import InputError, listing, unknown
from surewhy.files.model_files import ModelFile, local_path
from surewhy.files.paths import gist
from surewhy.formatting import counted
from surewhy.models.adapters import adapt
from surewhy.models.evaluator import Evaluator, raised_by_model
from surewhy.models.model import Model
from surewhy.rehearsal import STAND_IN_AIMS, rehearse, request_cost
from surewhy.results.explanations import Explanations
from surewhy.results.interactions import Interactions
from surewhy.results.reason_codes import with_wording
from surewhy.results.reasons import Reasons
from surewhy.results.recourse import Counterfactuals
from surewhy.results.rows import RowIds

_TASKS = {"text": "text-classification", "image": "image-classification"}
_LOADERS = {
    ".skops": "skops",
    ".onnx": "onnxruntime",
    ".joblib": "joblib",
    ".txt": "lightgbm",
    ".cbm": "catboost",
}
_LOADERS |= dict.fromkeys([".json", ".ubj"], "xgboost")
_PLAIN_DATA = ("onnxruntime", "lightgbm", "catboost", "xgboost")
_TRIAL_ROWS = 2


class Invocation:
    source: Source
    spare: Collection[str] = ()  # --sensitive columns that the model does not take

    @classmethod
    def load(cls, options: Options) -> "Invocation":
        """With DATA in memory. A command that streams it builds a plain one and calls `try_model`."""
        run = cls(options)
        run.source = read_source(options, run.kind, run.expected)
        run.spare = run.source.groups
        run.try_model(run.source.inputs, options["data"])
        run._check_wording()
        if run.kind == "table" and options["background"] is None and len(run.source.everything) == 1:
            raise InputError(
                f"{options['data']} has one row, which cannot be its own background. "
                "Name the training rows with --background."
            )
        return run

    def __init__(self, options: Options) -> None:
        self.options, self.kind = options, kind_of(options)
        self.configuration = read_configuration(options["config"])
        file = open_model(options, _TASKS.get(self.kind))
        self.expected, self.model = file.expected, _callable(file, options, self.kind == "table")
        self._classes, self._is_rehearsal = self.model.classes or [], False

    def try_model(self, inputs: Any, path: Path) -> None:
        """Fail early, and in plain words, if the model cannot take these inputs; and learn its outputs."""
        if self.kind == "table" and self.expected.columns is None and not self.options["columns"]:
            note(f"Note: the model knows no column names, and gets {listing(inputs)} in that order.")
        if makes_no_calls(self.options):
            return
        trial = Evaluator(self.model)
        try:
            trial(inputs[:_TRIAL_ROWS].copy())
        except Exception as error:
            if isinstance(error, InputError) or not raised_by_model(error):
                raise
            hint = ""
            if self.kind == "table":
                kinds = listing([f"{name}: {dtype}" for name, dtype in inputs.dtypes.items()])
                hint = f" It got the columns {kinds}. --columns, --ignore, --type and --as-array change that."
            raise InputError(f"The model failed on {path} ({gist(error)}).{hint}") from error
        self._classes = trial.model.classes or []

    @property
    def target(self) -> Any:
        """The labels that --target spells. It is known once the model has been tried."""
        if self._is_rehearsal:
            return STAND_IN_AIMS["target"] if self.options["target"] else None
        targets = [read_label(text, self._classes) for text in self.options["target"]]
        return targets if len(targets) > 1 else next(iter(targets), None)

    @property
    def protected(self) -> list[str]:
        """The --sensitive names that should be features."""
        return [name for name in self.options.get("sensitive", ()) if name not in self.spare]

    @cached_property
    def decision(self) -> Decision | None:
        return read_decision(self.options, self.configuration, self._classes)

    def masker(self, background: Any) -> Masker:
        if self.kind == "table":
            return sw.Table(background, self.configuration.groups or None, weights=self._weights)
        if self.kind == "text":
            return sw.Text(self.options["units"])
        return sw.Image(n_segments=self.options["segments"])

    @cached_property
    def explainer(self) -> sw.Explainer:
        return sw.Explainer(self.model, self.masker(self.source.background), eager=False)

    @cached_property
    def _weights(self) -> Any:
        return None if self.options["weights"] is None else read_weights(self.options)

    def stop_if_dry(self, *tasks: str, audits: "Callable[[Invocation], object] | None" = None) -> None:
        """Under --dry-run, print the cost of these `Explainer` methods and of the audits, and end."""
        if self.options["dry_run"]:
            costs = [self.cost(task, self.source.inputs, self.source.background) for task in tasks]
            costs[1:] = [one.unshared() for one in costs[1:]]
            costs += [rehearse(self.model, lambda model: audits(self._on(model)))] if audits else []
            show(sum(costs[1:], costs[0]))
            raise click.exceptions.Exit

    def cost(self, task: str, inputs: Any, background: Any) -> Cost:
        explains = task in ("explain", "interactions")
        if not explains:
            self.require_table("This command")
        keywords = self.recourse_keywords() if task == "counterfactuals" else {"decision": self.decision}
        if task == "reasons":
            keywords |= {"k": self.options["reasons"], "budget": self.options["budget"]}
        keywords = self.explain_keywords() if explains else keywords | {"rng": self.options["seed"]}
        keywords |= {"method": "shapley"} if task == "interactions" else {}
        pilot = self.options["pilot"] or 0
        return request_cost(self.model, inputs, self.masker(background), task, keywords, pilot)

    def _on(self, stand_in: Model) -> "Invocation":
        other = copy(self)
        vars(other).pop("explainer", None)
        other.model, other._is_rehearsal = stand_in, True
        other.decision = self.decision and STAND_IN_AIMS["decision"]
        return other

    def explain_keywords(self) -> dict[str, Any]:
        same = ("method", "link", "within", "top", "budget", "confidence", "progress")
        return {name: self.options[name] for name in same if name in self.options} | {
            "target": self.target,
            "decision": self.decision,
            "rng": self.options["seed"],
            "n_jobs": self.options["jobs"],
        }

    def letter_keywords(self) -> dict[str, Any]:
        options = self.options
        return {
            "reference": options["reference"],
            "codes": options["codes"] or self.configuration.codes or None,
            "strict": options["strict_codes"],
            "protected": self.protected,
        }

    def recourse_keywords(self) -> dict[str, Any]:
        options, decision = self.options, self.decision
        if decision is None and len(options["target"]) != 1:
            raise self.undecided("Plans need to know which outcome is wanted.")
        if decision is not None and options["threshold"] is not None:
            raise InputError("--threshold goes with --target. Under a decision, give --cutoff.")
        fixed = [*options["immutable"], *self.protected]
        aim = (
            {"decision": decision} if decision else {"target": self.target, "threshold": options["threshold"]}
        )
        return aim | {
            "constraints": self.configuration.constrained(options["mutable"], fixed),
            "rng": options["seed"],
        }

    def reasons(self) -> Reasons:
        self.require_table("A list of reasons")
        source, options = self.source, self.options
        if self.decision is None:
            raise self.undecided("Reasons need to know which outcome is adverse.")
        note(f"Finding reasons for {counted(len(source.numbers), 'row')}...")
        keywords = self.letter_keywords() | {name: options[name] for name in ("link", "budget", "progress")}
        keywords["codes"] = with_wording(keywords["codes"], self.configuration.wording)
        keywords |= {"decision": self.decision, "rng": options["seed"], "n_jobs": options["jobs"]}
        return self.explainer.reasons(
            source.inputs, k=options["reasons"], ids=source.ids or source.numbers, **keywords
        )

    def undecided(self, need: str) -> InputError:
        classes = f" The model's classes are {listing(self._classes)}." if self._classes else ""
        return InputError(
            f"{need}{classes} Give --favourable LABEL or --adverse LABEL, or for a model of one number "
            "--at-least or --at-most."
        )

    def explain(self) -> Explanations:
        source = self.source
        note(f"Explaining {counted(len(source.numbers), 'row' if self.kind == 'table' else self.kind)}...")
        result = self.explainer.explain(source.inputs, **self.explain_keywords())
        return result.named(RowIds(tuple(source.ids or ())), source.labels)

    def interactions(self) -> Interactions:
        source, noun = self.source, "row" if self.kind == "table" else self.kind
        note(f"Finding interactions in {counted(len(source.numbers), noun)}...")
        keywords: dict[str, Any] = self.explain_keywords() | {"method": "shapley"}
        result = self.explainer.interactions(source.inputs, **keywords)
        return result.named(RowIds(tuple(source.ids or ())), source.labels)

    def counterfactuals(self) -> Counterfactuals:
        self.require_table("Recourse")
        source, own = (
            self.source,
            {name: self.options[name] for name in ("count", "margin", "practical", "progress")},
        )
        keywords = self.recourse_keywords() | own
        note(f"Searching for plans for {counted(len(source.numbers), 'row')}...")
        result = self.explainer.counterfactuals(source.inputs, **keywords, n_jobs=self.options["jobs"])
        return result.named(RowIds(tuple(source.ids or ())), source.labels)

    def require_table(self, what: str) -> None:
        if self.kind != "table":
            raise InputError(f"{what} needs a table, and {self.options['data']} holds {self.kind}s.")

    def _check_wording(self) -> None:
        """A misspelt name should not wait until the work is done."""
        if self.kind == "table":
            groups = self.configuration.groups
            grouped = {member for members in groups.values() for member in members}
            features = [*groups, *(name for name in self.source.inputs if name not in grouped)]
            for name in self.configuration.wording:
                if name not in features:
                    raise unknown("[wording]", name, features)


def _callable(file: ModelFile, options: Options, takes_tables: bool) -> Model:
    try:
        model = adapt(file.model, options["batch_size"])
    except TypeError as error:
        raise InputError(f"{options['model']}: {error}") from error
    # An estimator that was fitted on arrays complains of frames.
    unnamed = hasattr(
        file.model.model if isinstance(file.model, sw.Remote) else file.model, "n_features_in_"
    ) and not (model.columns or file.expected.columns)
    if takes_tables and (options["as_array"] or unnamed):
        predict = model.predict and partial(_on_array, model.predict)
        model = replace(model, function=partial(_on_array, model.function), predict=predict)
    loader = _LOADERS.get(local_path(options["model"]).suffix.lower())
    if loader in _PLAIN_DATA:  # none of the user's code has run, so the last collection would only take time
        atexit.register(gc.freeze)
    return replace(
        model, source={**provenance(options), **model.source}, libraries=model.libraries | {loader or ""}
    )


def _on_array(function: Callable[[Any], Any], frame: Any) -> Any:
    return function(np.array(frame))
