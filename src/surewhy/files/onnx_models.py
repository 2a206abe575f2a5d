"""ONNX models of tables: one input for the whole matrix, or one per column."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from surewhy.errors import InputError, require
from surewhy.files.column_types import ColumnType
from surewhy.files.expectations import Expected
from surewhy.models.model import Model

_DTYPES = {"float": np.float32, "double": np.float64, "string": object}


def read_onnx(path: Path) -> tuple[Model, Expected]:
    graph = _Graph(path.resolve())
    inputs, outputs = graph.session.get_inputs(), graph.session.get_outputs()
    if any(len(one.shape) > 2 for one in inputs):
        raise InputError(
            f"{path} takes inputs of shape {inputs[0].shape}, and the file does not say how to prepare them. "
            "Write a Python function that does, and give file.py:name."
        )
    # The converters name a classifier's outputs "label" and "probabilities", and a regressor's "variable".
    scores = next((one for one in outputs if "label" not in one.name), outputs[0])
    graph.output, labelled = scores.name, scores.type.startswith("seq(map")
    scale = "prediction" if scores.name == "variable" else "output"
    scale = "probability" if "probabilit" in scores.name else scale
    one_at_a_time = inputs[0].shape[:1] == [1]
    model = Model(
        graph, path.name, scale, graph.classes if labelled else None, batch_size=1 if one_at_a_time else None
    )
    if len(inputs) == 1:
        width = inputs[0].shape[-1] if len(inputs[0].shape) == 2 else 1
        return model, Expected(n_columns=width if isinstance(width, int) else None)
    types: dict[str | int, ColumnType] = {
        one.name: ColumnType("text" if "string" in one.type else "number") for one in inputs
    }
    return model, Expected([one.name for one in inputs], len(inputs), types)


class _Graph:
    def __init__(self, path: Path) -> None:
        self.path, self.output = path, ""
        self.classes: list[Any] = []  # known from the first answer on

    @cached_property
    def session(self) -> Any:
        runtime = require("onnxruntime", "models")
        options = runtime.SessionOptions()
        options.log_severity_level = 4  # its errors reach the caller as exceptions
        return runtime.InferenceSession(str(self.path), options, providers=["CPUExecutionProvider"])

    def __getstate__(self) -> dict[str, Any]:
        """A session cannot be sent to a worker, which opens its own."""
        return {name: value for name, value in vars(self).items() if name != "session"}

    def __call__(self, rows: Any) -> Any:
        inputs = self.session.get_inputs()
        feed = {one.name: _tensor(one, rows if len(inputs) == 1 else rows[one.name]) for one in inputs}
        (outputs,) = self.session.run([self.output], feed)
        if not isinstance(outputs, list):
            return outputs
        self.classes[:] = outputs[0]
        return [list(row.values()) for row in outputs]


def _tensor(described: Any, values: Any) -> Any:
    kind = described.type.removeprefix("tensor(").removesuffix(")")
    array = np.asarray(values.fillna("") if kind == "string" else values)
    shape = (len(array), -1) if len(described.shape) == 2 else (len(array),)
    if kind.startswith(("int", "uint")) and not (array % 1 == 0).all():
        raise InputError(f"The ONNX input {described.name!r} takes whole numbers, with none missing.")
    return np.ascontiguousarray(array, dtype=_DTYPES.get(kind, kind)).reshape(shape)
