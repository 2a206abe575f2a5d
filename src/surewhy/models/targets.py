"""Decide which of a model's outputs is meant."""

from numbers import Integral
from typing import Any

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.errors import InputError, unknown
from surewhy.models.model import Model


def target_columns(model: Model, target: Any, outputs: Floats) -> Ints:
    """The output columns to use for each row, as (rows, targets).

    `target` is a class label, a column index or a list of them. Labels come before indices. The
    default is the second of two classes, every output of a regressor, or each row's predicted class.
    """
    rows, width = outputs.shape
    if target is not None:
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
