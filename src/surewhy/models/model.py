"""What is known of a model: how to call it, what its outputs mean, and which of them a target names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from surewhy.arrays import AnyArray, Floats, Ints
from surewhy.decision import Decision
from surewhy.errors import InputError, unknown

_FEW = 20


@dataclass(frozen=True, eq=False)
class Model:
    """Build it with `adapt`, and call it through an `Evaluator`."""

    function: Callable[[Any], Any]
    name: str
    scale: str = "output"  # what the numbers are: "probability", "decision score", "prediction", ...
    classes: list[Any] | None = None  # one label per output column, where the model has them
    columns: list[str] | None = None  # the input columns it was fitted on, where it knows them
    batch_size: int | None = None
    returns_labels: bool = False
    n_outputs: int | None = None  # known once it has been called
    predict: Callable[[Any], Any] | None = None  # a classifier's own labels, where `function` gives scores
    is_regressor: bool = False  # it says so itself
    adds_up_on: str | None = None  # the link on whose scale its parts add, where its kind tells that
    libraries: frozenset[str] = frozenset()  # the top-level modules that it is made of
    source: Mapping[str, str] = field(default_factory=dict)  # where it came from, for a report to say
    module: Any = None  # the torch module behind `function`, for searches that follow its gradient
    activation: str | None = None  # what turns the module's logits into probabilities
    device: Any = None  # the module's, so that its inputs can be built there
    upload: Callable[[Any], Any] | None = None  # an array as the tensor that a torch module would get
    reads: Callable[[str], tuple[int, int]] | None = None  # the span of a text that fits its window


def as_numpy(returned: Any) -> AnyArray:
    """Always a copy, since a model may hand back a buffer that it reuses."""
    if not hasattr(returned, "detach"):
        return np.asarray(returned).copy()
    # Widened first, as NumPy has no bfloat16.
    numbers = returned.detach().cpu().double().numpy()
    return numbers.copy() if numbers.ctypes.data == returned.data_ptr() else numbers


def target_columns(model: Model, target: Any, outputs: Floats) -> Ints:
    """The output columns to use for each row, as (rows, targets).

    `target` is a class label, a column index, a list of them, or a `Decision`.
    Labels come before indices. The
    default is the second of two classes, every output of a regressor, or each row's predicted class.
    """
    rows, width = outputs.shape
    if isinstance(target, Decision):
        columns = [decided_column(model, target, width)]
    elif target is not None:
        wanted = list(target) if isinstance(target, list | tuple | range | np.ndarray) else [target]
        columns = [_column(model, one, width) for one in wanted]
        if not columns or len(set(columns)) < len(columns):
            raise InputError(f"target must list one or more different outputs, not {target!r}.")
    elif model.scale == "prediction":
        columns = list(range(width))
    elif width <= 2:
        columns = [width - 1]
    else:
        return outputs.argmax(axis=1)[:, None]
    return np.tile(columns, (rows, 1))


def decided_column(model: Model, decision: Decision, width: int) -> int:
    """The output that a decision reads. A label is never taken for the index of a named class."""
    if decision.is_range:
        if width > 2 or (width == 2 and model.scale == "prediction"):
            raise InputError(
                f"decision is a range, but the model has {width} outputs. Wrap it to return one."
            )
        return width - 1
    classes = model.classes or list(range(width))
    if model.classes is None and width == 1:
        if not isinstance(decision.label, Integral | float):
            raise InputError(
                f"decision names the class {decision.label!r}, but the model returns one number and names no "
                "class. If that is a probability, name its class as 1; otherwise give at_least or at_most."
            )
        return 0
    if decision.label not in classes:
        raise unknown("decision", decision.label, classes)
    return classes.index(decision.label)


def likeliest_class(model: Model, outputs: Floats, column: int) -> Any:
    """The class that one input's scores point to, or None if they are not those of classes."""
    if model.scale == "prediction" or (len(outputs) == 1 and model.classes is None):
        return None
    if model.scale == "probability" and not is_distribution(outputs[None]):  # labels that do not compete
        label = target_label(model, column)
        return label if outputs[column] >= 0.5 else f"not {label}"
    return target_label(model, int(outputs.argmax()))


def few_classes(model: Model) -> tuple[Any, ...]:
    """The classes, for every row's result to hold: none if there are many, or the outputs are no classes."""
    width = model.n_outputs or len(model.classes or ())
    return tuple(model.classes or range(width)) if 1 < width <= _FEW and model.scale != "prediction" else ()


def is_distribution(outputs: Floats) -> bool:
    return bool(outputs.min() >= 0 and np.allclose(outputs.sum(axis=1), 1, atol=1e-3))


def target_label(model: Model, column: int) -> Any:
    """The class that an output column stands for, or else its index."""
    return int(column) if model.classes is None else model.classes[column]


def _column(model: Model, target: Any, width: int) -> int:
    if model.classes is not None and target in model.classes:
        return model.classes.index(target)
    if isinstance(target, Integral) and 0 <= int(target) < width:
        return int(target)
    if model.classes is None and width == 1:
        raise InputError(f"target={target!r}, but the model returns one number per input. Leave target out.")
    raise unknown("target", target, model.classes or range(width))
