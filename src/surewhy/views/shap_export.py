"""Explanations in the form that shap's own plots take."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from surewhy.arrays import AnyArray, Floats
from surewhy.errors import require
from surewhy.formatting import value_text
from surewhy.results.explanation import Explanation
from surewhy.results.layouts import TextLayout
from surewhy.tables.columns import on_number_line

_FIELDS = {"values": "values", "lower_bounds": "low", "upper_bounds": "high", "error_std": "standard_error"}


def shap_row(row: Explanation) -> Any:
    fields = {name: part if name == "feature_names" else part[0] for name, part in _fields([row]).items()}
    return require("shap", "shap").Explanation(**fields)


def shap_rows(rows: Sequence[Explanation]) -> Any:
    return require("shap", "shap").Explanation(**_fields(rows))


def _fields(rows: Sequence[Explanation]) -> dict[str, Any]:
    shared = len({row.feature_names for row in rows}) == 1
    fields = {ours: _stacked([getattr(row, field) for row in rows]) for ours, field in _FIELDS.items()}
    fields["base_values"] = np.array([row.base_value for row in rows])
    names = list(rows[0].feature_names) if shared else [list(row.feature_names) for row in rows]
    if isinstance(rows[0].layout, TextLayout):
        return fields | {"feature_names": names, "data": tuple(_pieces(row) for row in rows)}
    if rows[0].layout is not None or not shared:
        return fields | {"feature_names": names}
    columns = list(zip(*(row.feature_values for row in rows), strict=True))
    fields["data"] = np.column_stack([_numbers(cells) for cells in columns])
    if not all(isinstance(cell, int | float | None) for cells in columns for cell in cells):
        shown = [[c if isinstance(c, int | float) else value_text(c) for c in r.feature_values] for r in rows]
        fields["display_data"] = np.array(shown, dtype=object)
    return fields | {"feature_names": names}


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
    cuts = [0, *layout.spans[1:, 0].tolist(), len(layout.text)]
    return np.array([layout.text[cuts[j] : cuts[j + 1]] for j in range(len(layout.spans))], dtype=object)
