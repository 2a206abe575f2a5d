"""The results of fitting a statsmodels model, from a formula or from arrays."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from surewhy.arrays import Floats
from surewhy.errors import InputError, listing
from surewhy.models.model import Model, ancestry

_NOT_BY_ROW = {"TimeSeriesModel", "NominalGEE", "OrdinalGEE"}
_LEVEL = re.compile(r"(.+)\[(.*)\]")


def from_statsmodels(model: Any) -> Model | None:
    results = getattr(model, "__self__", model) if getattr(model, "__name__", "") == "predict" else model
    if not any(library == "statsmodels" for library, _ in ancestry(results)):
        return None
    if not hasattr(results, "model"):
        raise TypeError(f"model is a statsmodels {type(results).__name__}. Pass what its fit() returns.")
    fitted = results.model
    name, kinds = type(fitted).__name__, {name for _, name in ancestry(fitted)}
    if kinds & _NOT_BY_ROW:
        raise InputError(
            f"model is a statsmodels {name}, whose predict does not give one answer for each row of a table. "
            "Wrap it in a function that does."
        )
    columns, inputs = _formula_inputs(fitted) if getattr(fitted, "formula", None) else _array_inputs(fitted)
    function = partial(_predict, results, inputs)
    if classes := _classes(fitted, kinds):
        return Model(function, name, "probability", classes, columns, adds_up_on="logit")
    return Model(function, name, "prediction", columns=columns, is_regressor=True)


def design_of(results: Any) -> Callable[[Any], Floats]:
    """From a batch to the matrix that the coefficients multiply. A formula's is not offered."""
    return _array_inputs(results.model)[1]


def _predict(results: Any, inputs: Callable[[Any], Any], batch: Any) -> Any:
    answer = results.predict(exog=inputs(batch))
    return np.asarray(getattr(answer, "predicted_values", answer))  # as a hazard regression holds them


def _formula_inputs(fitted: Any) -> tuple[list[str] | None, Callable[[Any], Any]]:
    terms, data = str(fitted.formula).rpartition("~")[2], getattr(fitted.data, "frame", None)
    names = [str(name) for name in (() if data is None else data)]
    return [
        name for name in names if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", terms)
    ] or None, _as_pandas


def _as_pandas(batch: Any) -> Any:
    import pandas as pd

    if not hasattr(batch, "columns"):
        raise InputError(
            "model was fitted from a formula, which reads columns by name. Pass data frames, not arrays."
        )
    return (
        batch
        if hasattr(batch, "iloc")
        else pd.DataFrame({name: batch[name].to_numpy() for name in batch.columns})
    )


def _array_inputs(fitted: Any) -> tuple[list[str] | None, Callable[[Any], Any]]:
    data = fitted.data
    design = np.asarray(data.exog).reshape(len(data.exog), -1)
    constant = next(iter(np.flatnonzero((design == 1).all(axis=0)).tolist()), None)
    names = list(data.orig_exog.columns) if hasattr(data.orig_exog, "columns") else None
    columns = names and [str(name) for j, name in enumerate(names) if j != constant]
    return columns, partial(_design, names, design.shape[1], constant)


def _design(names: list[Any] | None, width: int, constant: int | None, batch: Any) -> Floats:
    """statsmodels reads by position, and leaves it to the caller to add the constant."""
    if names and hasattr(batch, "columns"):
        given = set(batch.columns)
        if absent := [name for j, name in enumerate(names) if name not in given and j != constant]:
            raise InputError(f"model was fitted on the column {listing(absent)}, which the table lacks.")
        batch = batch[[name for name in names if name in given]]
    design = np.asarray(batch, dtype=np.float64)
    if constant is not None and design.shape[1] == width - 1:
        return np.insert(design, constant, 1.0, axis=1)
    if design.shape[1] != width:
        raise InputError(f"model was fitted on {width} columns, but the table has {design.shape[1]}.")
    return design


def _classes(fitted: Any, kinds: set[str]) -> list[Any] | None:
    if "OrderedModel" in kinds:
        return np.asarray(fitted.labels).tolist()
    if "MultinomialModel" in kinds:
        return [_label(text) for _, text in sorted(fitted._ynames_map.items())]
    if "BinaryModel" not in kinds and type(getattr(fitted, "family", None)).__name__ != "Binomial":
        return None
    # A formula turns a response of two levels into two columns, and the model is of the first one.
    responses = fitted.endog_names if isinstance(fitted.endog_names, list) else []
    levels = [found[2] for name in responses if (found := _LEVEL.fullmatch(str(name)))]
    return [_label(level) for level in reversed(levels)] if len(levels) == 2 else [0, 1]


def _label(text: Any) -> Any:
    """statsmodels keeps only the text of a class."""
    for kind in (int, float):
        with suppress(ValueError):
            if str(kind(text)) == text:
                return kind(text)
    return {"True": True, "False": False}.get(text, text)
