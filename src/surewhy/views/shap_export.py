"""Explanations in the form that shap's own plots take."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from surewhy.arrays import AnyArray, Floats
from surewhy.errors import require
from surewhy.formatting import value_text
from surewhy.results.exact_rows import ExactRows
from surewhy.results.explanation import Explanation
from surewhy.results.explanations import Explanations
from surewhy.results.layouts import TextLayout
from surewhy.tables.columns import on_number_line

_FIELDS = {"values": "values", "lower_bounds": "low", "upper_bounds": "high", "error_std": "standard_error"}


def shap_row(row: Explanation) -> Any:
    fields = {name: part if name == "feature_names" else part[0] for name, part in _fields([row]).items()}
    return require("shap", "shap").Explanation(**fields)


def shap_rows(result: Explanations) -> Any:
    labels = list(result.labels) or None
    if not isinstance(rows := result.by_row, ExactRows):
        return require("shap", "shap").Explanation(**_fields(list(result)), instance_names=labels)
    fields = {ours: getattr(result, field) for ours, field in _FIELDS.items()}
    fields["base_values"] = np.array([kind.base_value for kind in rows.kinds])[rows.kind_of[:, 0]]
    data = _data([rows.inputs.by_feature(j) for j in range(len(rows.inputs.names))])
    return require("shap", "shap").Explanation(
        **fields, **data, feature_names=list(rows.inputs.names), instance_names=labels
    )


def _fields(rows: Sequence[Explanation]) -> dict[str, Any]:
    shared = len({row.feature_names for row in rows}) == 1
    fields = {ours: _stacked([getattr(row, field) for row in rows]) for ours, field in _FIELDS.items()}
    fields["base_values"] = np.array([row.base_value for row in rows])
    names = list(rows[0].feature_names) if shared else [list(row.feature_names) for row in rows]
    if isinstance(rows[0].layout, TextLayout):
        return fields | {"feature_names": names, "data": tuple(_pieces(row) for row in rows)}
    if rows[0].layout is not None or not shared:
        return fields | {"feature_names": names}
    return (
        fields
        | {"feature_names": names}
        | _data(list(zip(*(row.feature_values for row in rows), strict=True)))
    )


def _data(columns: Sequence[Sequence[Any]]) -> dict[str, AnyArray]:
    plain = [all(issubclass(kind, int | float | None) for kind in set(map(type, cells))) for cells in columns]
    data = np.column_stack(
        [
            np.array(cells, float) if is_plain else _numbers(cells)
            for cells, is_plain in zip(columns, plain, strict=True)
        ]
    )
    if all(plain):
        return {"data": data}
    shown = [[c if isinstance(c, int | float) else value_text(c) for c in cells] for cells in columns]
    return {"data": data, "display_data": np.array(shown, dtype=object).T}


def _stacked(parts: list[Floats]) -> AnyArray:
    return np.array(parts, dtype=None if len(set(map(len, parts))) == 1 else object)


def _numbers(cells: Sequence[Any]) -> Floats:
    """shap colours and places dots by number, so a category gets the rank of its text."""
    numbers = on_number_line(cells)
    if all(cells[i] is None for i in np.flatnonzero(np.isnan(numbers)).tolist()):
        return numbers
    return np.unique([value_text(cell) for cell in cells], return_inverse=True)[1].astype(np.float64)


def _pieces(row: Explanation) -> AnyArray:
    """The parts with the gaps after them, which shap joins to show the text."""
    layout = row.layout
    assert isinstance(layout, TextLayout)
    if len(layout.spans) < len(row.values):  # screened, so the parts do not make up the text
        return np.array([f"{name} " for name in row.feature_names], dtype=object)
    cuts = [0, *layout.spans[1:, 0].tolist(), len(layout.text)]
    return np.array([layout.text[cuts[j] : cuts[j + 1]] for j in range(len(layout.spans))], dtype=object)
