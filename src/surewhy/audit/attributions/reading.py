"""Read attributions that surewhy or another tool made."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from surewhy.arguments import name_of
from surewhy.arrays import Floats
from surewhy.attribution.maskers.regions import is_tensor, to_numpy
from surewhy.errors import InputError, listing
from surewhy.results.explanation import Explanation
from surewhy.results.explanations import Explanations
from surewhy.tables.containers import container_of


class _Labelled(NamedTuple):
    """A row of shap's. Its labels may be columns' names, words, or names that shap made up."""

    labels: tuple[str, ...]
    values: Any

    def in_order_of(self, names: tuple[str, ...]) -> Any:
        labels, known = self.labels, set(self.labels) & set(names)
        in_place = len(labels) == len(names) and all(
            a == b for a, b in zip(labels, names, strict=True) if a in known
        )
        if in_place or not known or len(labels) != len(self.values) or len(set(labels)) < len(labels):
            return self.values
        return dict(zip(labels, self.values, strict=True))


def read_attributions(
    attributions: Any, names: Sequence[tuple[str, ...]], columns: Sequence[int] | None = None
) -> list[Floats]:
    """One vector per input, in the order of that input's `names`.

    Accepts surewhy's results, shap's `Explanation`, lime's explanations, frames, mappings from names to
    values, arrays and tensors. Where they hold several outputs, `columns` says which one each input needs.
    """
    rows = split_rows(attributions)
    if len(rows) != len(names):
        raise InputError(
            f"attributions has {len(rows)} rows but inputs has {len(names)}. Give one per input."
        )
    return [
        _vector(row, own, None if columns is None else int(columns[i]))
        for i, (row, own) in enumerate(zip(rows, names, strict=True))
    ]


def split_rows(attributions: Any) -> list[Any]:
    if isinstance(attributions, Explanations):
        return list(attributions)
    if isinstance(attributions, Explanation | Mapping) or hasattr(attributions, "as_map"):
        return [attributions]
    if hasattr(attributions, "columns") and (container := container_of(attributions)):
        labels = container.names(attributions)
        return [dict(zip(labels, row, strict=True)) for row in attributions.to_numpy()]
    if hasattr(attributions, "base_values"):  # shap
        values = np.asarray(attributions.values)
        single = np.ndim(attributions.data) == 1 if attributions.data is not None else values.ndim == 1
        rows = [values] if single and values.dtype != object else list(values)
        labels = attributions.feature_names
        is_named = labels is not None and all(isinstance(label, str) for label in labels)
        return [_Labelled(tuple(map(str, labels)), row) for row in rows] if is_named else rows
    if hasattr(attributions, "iloc"):
        return [attributions.to_dict()]
    if is_tensor(attributions):
        attributions = to_numpy(attributions)
    if not isinstance(attributions, list | tuple | np.ndarray):
        raise TypeError(
            f"attributions must be an explanation, an array, a frame or a list of rows, not {attributions!r}."
        )
    return [attributions] if len(attributions) and np.isscalar(attributions[0]) else list(attributions)


def _vector(row: Any, names: tuple[str, ...], column: int | None) -> Floats:
    if isinstance(row, Explanation):
        row = (
            row.values
            if row.feature_names == names
            else dict(zip(row.feature_names, row.values, strict=True))
        )
    elif isinstance(row, _Labelled):
        row = row.in_order_of(names)
    elif hasattr(row, "as_map"):
        row = _from_lime(row, column)
    values = _by_name(row, names) if isinstance(row, Mapping) else np.asarray(row, dtype=np.float64)
    if values.ndim == 2 and len(values) == len(names):
        if column is None and values.shape[1] > 2:
            raise InputError(f"attributions has {values.shape[1]} outputs per feature. Pass those of one.")
        values = values[:, -1 if column is None or values.shape[1] == 1 else column]
    if values.shape != (len(names),):
        raise InputError(
            f"attributions has a row of shape {values.shape} for an input with {len(names)} features "
            f"({listing(names, 4)}). Give one number per feature; sum over each group or segment first."
        )
    if not np.isfinite(values).all():
        raise InputError(f"attributions is not finite for {names[np.isfinite(values).argmin()]!r}. Use 0.")
    return values


def _from_lime(explanation: Any, column: int | None) -> dict[int, float]:
    by_label = explanation.as_map()
    if explanation.mode == "regression":
        return dict(by_label[1])  # label 0 holds the same weights negated
    label = next(iter(by_label)) if column is None else column
    if label not in by_label:
        raise InputError(f"attributions explains the classes {listing(by_label)}, not {label}. Pass target.")
    return dict(by_label[label])


def _by_name(row: Mapping[Any, float], names: tuple[str, ...]) -> Floats:
    """A feature that is left out counts as zero, since many tools report only their top few."""
    places = {name: j for j, name in enumerate(names)}
    values = np.zeros((len(names), *np.shape(next(iter(row.values()), 0))))
    for key, value in row.items():
        if (place := places.get(name_of(key, names))) is None:
            raise InputError(f"attributions names {key!r}, which is not among {listing(names)}. Rename it.")
        values[place] = value
    return values
