"""The model, data and TOML file that a command's options name, and the library calls made with them."""

import tomllib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

import surewhy as sw
from surewhy.attribution.maskers.masker import Masker
from surewhy.cli.sources import Options, Source, kind_of, read_source
from surewhy.cli.terminal import note
from surewhy.errors import InputError, listing, unknown
from surewhy.files.model_files import ModelFile, read_model
from surewhy.files.paths import existing_file, gist, reading
from surewhy.formatting import counted
from surewhy.models.adapters import adapt
from surewhy.models.evaluator import Evaluator
from surewhy.models.model import Model
from surewhy.recourse.constraints import Constraints
from surewhy.results.explanations import Explanations
from surewhy.results.recourse import Counterfactuals

_TASKS = {"text": "text-classification", "image": "image-classification"}
_TRIAL_ROWS = 2


@dataclass(frozen=True)
class Configuration:
    constraints: Constraints = field(default_factory=Constraints)
    wording: dict[str, str] = field(default_factory=dict)
    groups: dict[str, list[str]] = field(default_factory=dict)

    def fixing(self, columns: Sequence[str]) -> Constraints:
        """The constraints, with these columns or groups immutable too."""
        members = [member for name in columns for member in self.groups.get(name, [name])]
        return replace(
            self.constraints, immutable=list(dict.fromkeys([*self.constraints.immutable, *members]))
        )


def read_configuration(path: Path | None) -> Configuration:
    if path is None:
        return Configuration()
    with reading(path, "TOML"):
        tables = tomllib.loads(existing_file(path).read_text(encoding="utf-8-sig"))
    names = [one.name for one in fields(Configuration)]
    if not tables:
        raise InputError(f"{path} sets nothing. Fill it in, or leave out --config.")
    if set(tables) <= {one.name for one in fields(Constraints)}:
        tables = {"constraints": tables}  # a file of nothing else needs no heading
    try:
        for name, table in tables.items():
            if name not in names:
                raise unknown("heading", name, names)
            if not isinstance(table, dict):
                raise InputError(f"{name} must be a heading, written [{name}].")
        for feature, text in tables.get("wording", {}).items():
            if not isinstance(text, str):
                raise InputError(f"The wording of {feature!r} must be a text in quotes, not {text!r}.")
        for group, columns in tables.get("groups", {}).items():
            if not isinstance(columns, list):
                raise InputError(
                    f"The group {group!r} must be a list of columns in brackets, not {columns!r}."
                )
        tables["constraints"] = _constraints(tables.get("constraints", {}))
        return Configuration(**tables)
    except (InputError, TypeError) as error:
        raise InputError(f"{path}: {error}") from error


def _constraints(table: dict[str, Any]) -> Constraints:
    """TOML has no None, so inf and -inf leave an end of a range to the data."""
    given = Constraints.from_mapping(table)
    ranges: Any = {
        name: tuple(None if end in (inf, -inf) else end for end in ends)
        for name, ends in given.ranges.items()
    }
    return replace(given, ranges=ranges)


class Invocation:
    source: Source

    @classmethod
    def load(cls, options: Options) -> "Invocation":
        """With DATA in memory. A command that streams it builds a plain one and calls `try_model`."""
        run = cls(options)
        run.source = read_source(options, run.kind, run.expected)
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
        file = read_model(
            options["model"],
            allow_pickle=options["allow_pickle"],
            trusted=options["trust"],
            task=_TASKS.get(self.kind),
        )
        self.expected, self.model = file.expected, _callable(file, options, self.kind == "table")

    def try_model(self, inputs: Any, path: Path) -> None:
        """Fail early, and in plain words, if the model cannot take these inputs; and learn its outputs."""
        if self.kind == "table" and self.expected.columns is None and not self.options["columns"]:
            note(f"Note: the model knows no column names, and gets {listing(inputs)} in that order.")
        trial = Evaluator(self.model)
        try:
            self.trial_outputs = trial(inputs[:_TRIAL_ROWS].copy())
        except InputError:
            raise
        except Exception as error:
            hint = ""
            if self.kind == "table":
                kinds = listing([f"{name}: {dtype}" for name, dtype in inputs.dtypes.items()])
                hint = f" It got the columns {kinds}. --columns, --ignore, --type and --as-array change that."
            raise InputError(f"The model failed on {path} ({gist(error)}).{hint}") from error
        self._classes = trial.model.classes or []

    @property
    def target(self) -> Any:
        """The labels that --target spells. It is known once the model has been tried."""
        by_text = {str(label): label for label in self._classes}
        targets = [by_text[text] if text in by_text else _number_or(text) for text in self.options["target"]]
        return targets if len(targets) > 1 else next(iter(targets), None)

    def masker(self, background: Any) -> Masker:
        if self.kind == "table":
            return sw.Table(background, self.configuration.groups or None)
        if self.kind == "text":
            return sw.Text(self.options["units"])
        return sw.Image(n_segments=self.options["segments"])

    @cached_property
    def explainer(self) -> sw.Explainer:
        return sw.Explainer(self.model, self.masker(self.source.background), eager=False)

    def explain_keywords(self) -> dict[str, Any]:
        same = ("method", "link", "within", "top", "budget", "confidence", "progress")
        return {name: self.options[name] for name in same} | {
            "target": self.target,
            "rng": self.options["seed"],
            "n_jobs": self.options["jobs"],
        }

    def recourse_keywords(self) -> dict[str, Any]:
        span = self.options["at_least"], self.options["at_most"]
        if len(self.options["target"]) + (span != (None, None)) > 1:
            raise InputError("Plans aim at one goal. Give one --target, or else --at-least and --at-most.")
        fixed = [*self.options["immutable"], *self.options.get("sensitive", ())]
        return {
            "target": self.target if span == (None, None) else span,
            "threshold": self.options["threshold"],
            "constraints": self.configuration.fixing(fixed),
            "rng": self.options["seed"],
        }

    def has_goal(self) -> bool:
        """Whether it is plain what a plan should reach."""
        outputs, options = self.trial_outputs, self.options
        if any(options[name] is not None for name in ("threshold", "at_least", "at_most")):
            return True
        if outputs.shape[1] == 1:
            return self.model.scale != "prediction" and bool(0 <= outputs.min() <= outputs.max() <= 1)
        n_targets = len(options["target"])
        return self.model.scale != "prediction" and (
            n_targets == 1 or (outputs.shape[1], n_targets) == (2, 0)
        )

    def explain(self) -> Explanations:
        source = self.source
        note(f"Explaining {counted(len(source.numbers), 'row' if self.kind == 'table' else self.kind)}...")
        result = self.explainer.explain(source.inputs, **self.explain_keywords())
        return replace(result, labels=tuple(source.labels))

    def counterfactuals(self) -> Counterfactuals:
        self.require_table("Recourse")
        source, own = self.source, {name: self.options[name] for name in ("count", "margin", "progress")}
        if not self.has_goal():
            raise InputError(
                "Say what a plan should reach: a class (--target) or a range (--at-least, --at-most)."
            )
        note(f"Searching for plans for {counted(len(source.numbers), 'row')}...")
        result = self.explainer.counterfactuals(
            source.inputs, **self.recourse_keywords(), **own, n_jobs=self.options["jobs"]
        )
        return replace(result, labels=tuple(source.labels))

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
    unnamed = hasattr(file.model, "n_features_in_") and not (model.columns or file.expected.columns)
    if takes_tables and (options["as_array"] or unnamed):
        return replace(model, function=partial(_on_array, model.function))
    return model


def _on_array(function: Callable[[Any], Any], frame: Any) -> Any:
    return function(np.array(frame))


def _number_or(text: str) -> int | str:
    with suppress(ValueError):
        return int(text)
    return text
