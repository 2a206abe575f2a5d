"""What an ONNX graph records beyond its inputs and outputs: its class labels, and the texts that it knows."""

from collections import defaultdict
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from surewhy.errors import require

InputColumn: TypeAlias = tuple[str, int]  # an input's name, and a position in it

_COPYING = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
_PICKING = ("Gather", "ArrayFeatureExtractor")
_TEXT_LISTS = {
    "OneHotEncoder": "cats_strings",
    "LabelEncoder": "keys_strings",
    "CategoryMapper": "cats_strings",
}


class OnnxGraph:
    """`source` is a path, or the bytes of a model."""

    def __init__(self, source: str | bytes) -> None:
        self._onnx = require("onnx", "models")
        load = self._onnx.load_model_from_string if isinstance(source, bytes) else self._onnx.load_model
        self._model = load(source)
        self._nodes = self._model.graph.node
        self._producers = {name: node for node in self._nodes for name in node.output}
        self._constants = {tensor.name: tensor for tensor in self._model.graph.initializer}

    def classes(self, output: str) -> list[Any] | None:
        """The labels that this output is chosen from, or keyed by, in the order of the scores."""
        node = self._origin(output, _COPYING)
        if node is None:
            return None
        if node.op_type in _PICKING:
            return self._constant(node.input[0])
        listed = (self._attribute(node, f"classlabels_{kind}") for kind in ("strings", "int64s", "ints"))
        return next(filter(None, listed), None)

    def squashes(self, output: str) -> bool:
        """Whether the last step turns scores into probabilities."""
        node = self._origin(output, (*_COPYING, *_PICKING, "ZipMap", "Normalizer"))
        return node is not None and (
            node.op_type in ("Sigmoid", "Softmax")
            or self._attribute(node, "post_transform") in (b"LOGISTIC", b"SOFTMAX")
        )

    def regresses(self, output: str) -> bool:
        node = self._origin(output, _COPYING)
        # scikit-learn's converter names every regressor's output so.
        return output == "variable" or (node is not None and node.op_type.endswith("Regressor"))

    def scores_pairs(self, output: str) -> bool:
        """Whether it is a support vector machine's score for each pair of three or more classes."""
        node = self._origin(output, (*_COPYING, "ZipMap"))
        return (
            node is not None
            and len(self._attribute(node, "vectors_per_class") or ()) > 2
            and not self._attribute(node, "prob_a")
        )

    @cached_property
    def levels(self) -> dict[InputColumn, list[str]]:
        """The texts that each column is looked up among, found by following it to its encoders."""
        held: dict[str, list[InputColumn | None]] = {}  # for each tensor of texts, what its columns are
        for one in self._model.graph.input:
            if (tensor := one.type.tensor_type).elem_type == self._onnx.TensorProto.STRING:
                width = tensor.shape.dim[1].dim_value if len(tensor.shape.dim) == 2 else 1
                held[one.name] = [(one.name, j) for j in range(width or 1)]
        levels = defaultdict[InputColumn, list[str]](list)
        for node in self._nodes:  # ONNX lists a node after those that feed it
            if node.op_type == "Concat" and all(name in held for name in node.input):
                held[node.output[0]] = [column for name in node.input for column in held[name]]
            # Where is an imputer: its last input is the column, and the one before it the filling.
            elif not node.input or not (columns := held.get(node.input[-(node.op_type == "Where")])):
                continue
            elif node.op_type in (*_COPYING, "Where"):
                held[node.output[0]] = columns
            elif node.op_type in _PICKING and (picked := self._constant(node.input[1])) is not None:
                held[node.output[0]] = [columns[j] if j < len(columns) else None for j in picked]
            elif node.op_type in _TEXT_LISTS:
                for column in filter(None, columns):
                    levels[column] += self._attribute(node, _TEXT_LISTS[node.op_type]) or []
        return {column: list(dict.fromkeys(texts)) for column, texts in levels.items()}

    def without_category_checks(self) -> bytes | None:
        """A copy that takes made-up rows, or None if the graph itself does: no encoder refuses a stranger."""
        copy = type(self._model)()
        encoders = (node for node in self._nodes if node.op_type == "OneHotEncoder")
        if all(self._attribute(node, "zeros") != 0 for node in encoders):
            return None
        copy.CopyFrom(self._model)
        for attribute in (one for node in copy.graph.node for one in node.attribute if one.name == "zeros"):
            attribute.i = 1
        return copy.SerializeToString()

    def _origin(self, output: str, passing: tuple[str, ...]) -> Any:
        """The last node before this output that does more than pass its first input on."""
        node = self._producers.get(output)
        while node is not None and node.op_type in passing:
            node = self._producers.get(node.input[0])
        return node

    def _attribute(self, node: Any, name: str) -> Any:
        found = (self._onnx.helper.get_attribute_value(one) for one in node.attribute if one.name == name)
        value = next(found, None)
        return (
            [v.decode() if isinstance(v, bytes) else v for v in value] if isinstance(value, list) else value
        )

    def _constant(self, name: str) -> list[Any] | None:
        if name not in self._constants:
            return None
        return np.ravel(self._onnx.numpy_helper.to_array(self._constants[name])).tolist()
