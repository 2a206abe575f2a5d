"""What is known of a model: how to call it, what its outputs mean, and which of them a target names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np

from surewhy.arrays import AnyArray, Floats, Ints
from surewhy.decision import Decision
from surewhy.errors import InputError, unknown

_FEW = 20
_MOST_UNNAMED = 8  # outputs of a function that are all explained unasked
_EVIDENCE = 32  # rows that show whether outputs sum to one
_UNNAMED_SCALES = ("output", "raw output")


class Lineage:
    """What a `Model` shares with those derived from it: one object for each call of `adapt`."""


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
    given: Any = None  # the object that was adapted, whose trees or coefficients may be read
    # The span of a text, or of each text of a pair, that fits its window.
    reads: Callable[..., list[tuple[int, int]]] | None = None
    special_tokens: tuple[str, ...] = ()  # its tokenizer's, which are never features
    multi_label: bool = False  # each column is a yes or a no of its own
    # A classifier of several outputs: the columns of each one's classes, which compete only with each other.
    columns_by_output: tuple[range, ...] = ()
    output_names: list[str] | None = None  # what each column is of, where that is not simply its class
    is_remote: bool = False  # its calls are slow or paid for
    max_background: int | None = None  # the most rows of a background to score; None for all
    lineage: Lineage = field(default_factory=Lineage)

    @property
    def is_numeric(self) -> bool:
        """Whether its outputs are known to be quantities, and not the scores of classes."""
        return self.is_regressor or self.scale == "prediction"

    def having_seen(self, outputs: Floats) -> "Model":
        """Unnamed outputs that sum to one are the probabilities of classes."""
        unnamed = self.scale in _UNNAMED_SCALES and not self.is_regressor and outputs.shape[1] > 1
        return (
            replace(self, scale="probability") if unnamed and is_distribution(outputs[:_EVIDENCE]) else self
        )


def ancestry(thing: Any) -> set[tuple[str, str]]:
    """The library and name of each class that `thing` belongs to, so that no library need be imported."""
    return {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(thing).__mro__}


def as_numpy(returned: Any) -> AnyArray:
    """Always a copy, since a model may hand back a buffer that it reuses."""
    if not hasattr(returned, "detach"):
        return np.asarray(returned).copy()
    # Widened first, as NumPy has no bfloat16.
    numbers = returned.detach().cpu().double().numpy()
    return numbers.copy() if numbers.ctypes.data == returned.data_ptr() else numbers


def target_columns(model: Model, target: Any, outputs: Floats) -> Ints:
    """The output columns to use for each row, as (rows, targets).

    `target` is a class label, a column index, a list of them, or a `Decision`. Labels come before indices.
    """
    rows, width = outputs.shape
    if target is None:
        return _default_columns(model, outputs)
    if isinstance(target, Decision):
        return np.full((rows, 1), decided_column(model, target, width))
    wanted = list(target) if isinstance(target, list | tuple | range | np.ndarray) else [target]
    columns = [_column(model, one, outputs) for one in wanted]
    if not columns or len({one.tobytes() for one in columns}) < len(columns):
        raise InputError(f"target must list one or more different outputs, not {target!r}.")
    return np.column_stack(columns)


def _default_columns(model: Model, outputs: Floats) -> Ints:
    rows, width = outputs.shape
    every = np.tile(np.arange(width), (rows, 1))
    if model.is_numeric:
        return every
    if 0 < len(model.columns_by_output) <= _FEW:
        return np.column_stack([_usual_class(outputs, own) for own in model.columns_by_output])
    usual = _usual_class(outputs, range(width))[:, None]
    if model.classes is None and 2 < width <= _MOST_UNNAMED and model.having_seen(outputs).scale == "output":
        # A function's numbers may be logits or separate answers, so the one that logits call for comes first.
        return np.argsort(every != usual, axis=1, kind="stable")
    return usual


def _usual_class(outputs: Floats, columns: range) -> Ints:
    """Per row, the second of two columns, or else the largest."""
    if len(columns) <= 2:
        return np.full(len(outputs), columns[-1])
    return columns.start + outputs[:, columns].argmax(axis=1)


def decided_column(model: Model, decision: Decision, width: int) -> int:
    """The output that a decision reads. A label is never taken for the index of a named class."""
    if decision.is_range:
        if width > 2 or (width == 2 and (model.is_numeric or model.multi_label)):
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
    if model.is_numeric or (len(outputs) == 1 and model.classes is None):
        return None
    if model.multi_label or (
        model.scale == "probability" and not model.columns_by_output and not is_distribution(outputs[None])
    ):
        return _label_or_not(model, column, outputs[column])
    if model.columns_by_output:
        return tuple(target_label(model, own[outputs[own].argmax()]) for own in model.columns_by_output)
    return target_label(model, int(outputs.argmax()))


def outcome_among_classes(
    model: Model, column: int, score: float, likeliest: Any
) -> tuple[Any, tuple[Any, ...]]:
    """The outcome that one column bears on, and the classes that it is one of.

    `likeliest` is what `likeliest_class` gave for the input, and `score` the column's value.
    """
    if model.multi_label and likeliest is not None:
        return _label_or_not(model, column, score), (target_label(model, column),)
    for output, own in enumerate(model.columns_by_output):
        if column in own:
            return likeliest[output], tuple(target_label(model, one) for one in own)
    return likeliest, few_classes(model)


def label_cutoff(model: Model) -> float:
    """The score above which a multi-label model gives a label."""
    return 0.5 if model.scale in ("probability", "label indicator") else 0.0


def _label_or_not(model: Model, column: int, score: float) -> Any:
    label = target_label(model, column)
    return label if score > label_cutoff(model) else f"not {label}"


def output_in_words(model: Model, column: int, link: str = "identity") -> str:
    """One of several outputs is "of class" something or ends in its number, which is how views know it."""
    scale = "log-odds" if link == "logit" else model.scale
    if model.output_names:
        return f"{scale} of {model.output_names[column]}"
    if model.n_outputs == 1 and (model.is_regressor or not model.classes):
        return scale
    if model.classes or (model.scale == "probability" and not model.multi_label):
        return f"{scale} of class {target_label(model, column)!r}"
    return f"{scale} {column}"


def few_classes(model: Model) -> tuple[Any, ...]:
    """The classes, for every row's result to hold: none if there are many, or the outputs are no classes."""
    width = model.n_outputs or len(model.classes or ())
    return tuple(model.classes or range(width)) if 1 < width <= _FEW and not model.is_numeric else ()


def is_distribution(outputs: Floats) -> bool:
    return bool(outputs.min() >= 0 and np.abs(outputs.sum(axis=1) - 1).max() <= 1e-3)


def target_label(model: Model, column: int) -> Any:
    """The class that an output column stands for, or else its index."""
    return int(column) if model.classes is None else model.classes[column]


def _column(model: Model, target: Any, outputs: Floats) -> Ints:
    rows, width = outputs.shape
    if model.classes is not None and target in model.classes:
        return np.full(rows, model.classes.index(target))
    if isinstance(target, Integral) and 0 <= int(target) < (len(model.columns_by_output) or width):
        column = int(target)
        own = model.columns_by_output[column] if model.columns_by_output else range(column, column + 1)
        return _usual_class(outputs, own)
    if model.classes is None and width == 1:
        raise InputError(f"target={target!r}, but the model returns one number per input. Leave target out.")
    raise unknown("target", target, model.classes or range(width))
