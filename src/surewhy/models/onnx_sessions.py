"""An ONNX model: feed it a table's columns, and work out what its outputs are.

The names of the outputs prove nothing: converters call a margin "probabilities". So the graph is read, and
the model is run once on made-up rows to see how its scores relate to its labels.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from surewhy.arrays import AnyArray
from surewhy.errors import InputError, require
from surewhy.models.model import Model, ancestry, is_distribution
from surewhy.models.named_columns import matching_labels
from surewhy.models.onnx_graphs import OnnxGraph

_DTYPES = {"float": np.float32, "double": np.float64, "string": object}
_LABEL_TYPES = ("tensor(int", "tensor(uint", "tensor(string", "tensor(bool")
_SCORE_TYPES = ("tensor(float", "tensor(double", "seq(map")


def stored_name(name: str) -> str:
    """A column's name as scikit-learn's converter gives it to an input."""
    return re.sub(r"^(?=[0-9])", "_", re.sub(r"[^\w+]", "_", name))


@dataclass(frozen=True)
class OnnxInput:
    name: str
    kind: str  # "float", "string", "int64", ...
    shape: tuple[Any, ...]
    levels: tuple[Sequence[str], ...]  # of each of its columns, where they are texts

    @property
    def width(self) -> int | None:
        width = self.shape[1] if len(self.shape) == 2 else 1
        return width if isinstance(width, int) else None

    def tensor(self, values: Any) -> AnyArray:
        array = np.asarray(values).reshape(len(values), -1)
        import pandas as pd  # slow to import

        missing = pd.isna(array)
        if self.kind == "string":
            array = np.where(missing, [_missing_text(one) for one in self.levels] or "", array.astype(object))
        elif array.dtype == object:  # NumPy cannot turn pandas.NA into a number
            array = np.where(missing, np.nan, array)
        if self.kind not in _DTYPES and "float" not in self.kind and (missing.any() or (array % 1).any()):
            raise InputError(f"The ONNX input {self.name!r} takes whole numbers, with none missing.")
        array = np.ascontiguousarray(array, dtype=_DTYPES.get(self.kind, self.kind))
        return array if len(self.shape) == 2 else array.reshape(len(array))


def _missing_text(levels: Sequence[str]) -> str:
    """ONNX has no missing text. The converter writes NaN as "nan", and None, which sorts last, as "None"."""
    if "nan" in levels:
        return "nan"
    return "None" if "" not in levels and list(levels[-1:]) == ["None"] else ""


class OnnxSession:
    """`source` is a path, or the bytes of a model. A worker process opens a session of its own from it."""

    def __init__(self, source: str | bytes, inputs: Sequence[OnnxInput] = ()) -> None:
        self.source, self.inputs = source, inputs

    @cached_property
    def runtime(self) -> Any:
        runtime = require("onnxruntime", "models")
        options = runtime.SessionOptions()
        options.log_severity_level = 4  # its errors reach the caller as exceptions
        return runtime.InferenceSession(self.source, options, providers=["CPUExecutionProvider"])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "runtime"}

    @property
    def columns(self) -> list[str] | None:
        """None where the inputs take the table's columns by position."""
        named = len(self.inputs) > 1 and all(one.width == 1 for one in self.inputs)
        return [one.name for one in self.inputs] if named else None

    def run(self, outputs: Sequence[str], rows: Any) -> list[Any]:
        if len(self.inputs) == 1:
            parts = [rows]
        elif self.columns and hasattr(rows, "columns"):
            parts = [rows[label] for label in matching_labels(rows, self.columns, stored_name)]
        else:
            parts = np.hsplit(np.asarray(rows), np.cumsum([one.width or 1 for one in self.inputs[:-1]]))
        feed = {one.name: one.tensor(part) for one, part in zip(self.inputs, parts, strict=True)}
        return self.runtime.run(list(outputs), feed)


@dataclass(frozen=True, eq=False)
class _Outputs:
    """One output, or several that hold a class each, as a matrix."""

    session: OnnxSession
    names: Sequence[str]
    keys: Sequence[Any] | None = None  # of an output that is a dict per row

    def __call__(self, rows: Any) -> AnyArray:
        return self.matrix(self.session.run(self.names, rows))

    def matrix(self, answers: list[Any]) -> AnyArray:
        if isinstance(answers[0], list):
            answers = [[[row[key] for key in self.keys or row] for row in answers[0]]]
        return np.column_stack(answers)


@dataclass(frozen=True, eq=False)
class _TwoScores:
    """onnxruntime gives a support vector machine's margin to the class that loses. The labels show that."""

    scores: _Outputs
    label: str
    second_class: Any

    def __call__(self, rows: Any) -> AnyArray:
        *answers, labels = self.scores.session.run([*self.scores.names, self.label], rows)
        scores = self.scores.matrix(answers)
        is_margin = scores.shape[1] == 2 and np.array_equal(scores[:, 0], -scores[:, 1])
        of_winners = np.where(np.ravel(labels) == self.second_class, scores[:, -1], scores[:, 0])
        return -scores if is_margin and of_winners.sum() < 0 else scores


def from_session(model: Any) -> Model | None:
    """None unless `model` is an `onnxruntime.InferenceSession`."""
    if ("onnxruntime", "InferenceSession") not in ancestry(model):
        return None
    # A session has no public way to its graph.
    return from_onnx(model._model_bytes or str(model._model_path), "InferenceSession")[0]


def from_onnx(source: str | bytes, name: str) -> tuple[Model, OnnxSession]:
    session = OnnxSession(source)
    described, graph = session.runtime.get_inputs(), OnnxGraph(source)
    session.inputs = [_input(one, graph, name) for one in described]
    model = _interpreted(session, graph, name)
    one_at_a_time = session.inputs[0].shape[:1] == (1,)
    return replace(model, columns=session.columns, batch_size=1 if one_at_a_time else None), session


def _input(described: Any, graph: OnnxGraph, name: str) -> OnnxInput:
    if len(described.shape) > 2 or not described.type.startswith("tensor("):
        raise InputError(
            f"{name} takes a {described.type} of shape {described.shape}, and does not say how to prepare "
            "it. Write a Python function that does, and give that as the model (file.py:name)."
        )
    one = OnnxInput(described.name, described.type[len("tensor(") : -1], tuple(described.shape), ())
    return replace(one, levels=tuple(graph.levels.get((one.name, j), ()) for j in range(one.width or 0)))


def _interpreted(session: OnnxSession, graph: OnnxGraph, name: str) -> Model:
    outputs = session.runtime.get_outputs()
    # The converter can add a list of the classes, which is no row's label.
    label = next(
        (o.name for o in outputs if o.type.startswith(_LABEL_TYPES) and o.name != "class_labels"), ""
    )
    numeric = [one.name for one in outputs if one.type.startswith(_SCORE_TYPES)]
    labels, classes = _Outputs(session, [label]), graph.classes(label)
    if not (label or numeric) or any(one.type.startswith(("seq(seq", "seq(tensor")) for one in outputs):
        raise InputError(
            f"{name} gives a {outputs[-1].type}, as a model of several targets does. Write a Python function "
            "that returns the scores for one, and give that as the model (file.py:name)."
        )
    by_label = Model(labels, name, "prediction", classes, returns_labels=True)
    if not numeric or graph.scores_pairs(numeric[0]):
        return by_label
    if not label and graph.regresses(numeric[0]) and not graph.squashes(numeric[0]):
        return Model(_Outputs(session, numeric[:1]), name, "prediction", is_regressor=True)

    keyed = any(one.name == numeric[0] and one.type.startswith("seq") for one in outputs)
    keys = graph.classes(numeric[0]) if keyed else None
    classes = keys or classes
    one_each = not keyed and classes is not None and len(numeric) == len(classes)
    scores = _Outputs(session, numeric if one_each else numeric[:1], keys)
    answers = _on_made_up_rows(session, graph, [*scores.names, *filter(None, [label])])
    seen = scores.matrix(answers[: len(scores.names)]) if answers else np.empty((0, 0))
    width = seen.shape[1]
    probable = graph.squashes(numeric[0]) or (width > 1 and is_distribution(seen))
    scale = "probability" if probable else "decision score" if label and answers else "output"
    if label and answers:
        given = labels.matrix(answers[-1:])
        if given.shape[1] > 1:  # labels that do not compete
            scale = "probability" if 0 <= seen.min() <= seen.max() <= 1 else scale
            return Model(scores, name, scale, list(range(width)), multi_label=True)
        if classes is None and width > 1:
            if given[:, 0].tolist() != seen.argmax(axis=1).tolist():
                return by_label  # a cluster's number, beside distances
            classes = list(range(width))
    if not (label and classes):  # a network, or an outlier detector
        numbered = list(range(max(width, 2))) if probable and answers else None
        return Model(scores, name, scale, classes or numbered)
    function = _TwoScores(scores, label, classes[1]) if len(classes) == 2 and not probable else scores
    return Model(function, name, scale, classes, predict=labels)


def _on_made_up_rows(session: OnnxSession, graph: OnnxGraph, outputs: list[str]) -> list[Any]:
    """The outputs for a few rows. There are none if the graph does not say how many columns it takes."""
    if any(one.width is None or not one.shape for one in session.inputs):
        return []
    lenient = graph.without_category_checks()
    runtime = (session if lenient is None else OnnxSession(lenient)).runtime
    n_rows = session.inputs[0].shape[0] if isinstance(session.inputs[0].shape[0], int) else 3
    feed = {}
    for one in session.inputs:
        # Small and positive, so that they may be logged, divided by or used as an index.
        numbers = 1 + np.add.outer(np.arange(n_rows), np.arange(one.width or 1)) % 3 / 2 * (
            one.kind in _DTYPES
        )
        feed[one.name] = one.tensor(numbers.astype(str) if one.kind == "string" else numbers)
    return runtime.run(outputs, feed)
