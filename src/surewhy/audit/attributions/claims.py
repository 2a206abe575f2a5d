"""A vendor's attributions or reason codes, matched to the rows by id and to the features by name."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from surewhy.arguments import name_key
from surewhy.arrays import Floats, Ints
from surewhy.attribution.maskers.table import BoundTable
from surewhy.audit.attributions.reading import read_attributions
from surewhy.audit.groups import column_labels
from surewhy.errors import InputError, listing
from surewhy.results.explanations import Explanations
from surewhy.results.reason_codes import ReasonCode
from surewhy.results.reasons import Reasons
from surewhy.results.record import Frame, frame
from surewhy.results.rows import RowIds, id_text
from surewhy.tables.columns import is_missing

# Each is matched against a `name_key`.
_AFFIXES = re.compile(
    r"^(shap|attribution|contribution|phi)(values?)?|(shap|attribution|contribution)(values?)?$"
)
_REASON = re.compile(r"(feature|code|reasoncode|reason)(\d+)")
_BASE = re.compile(r"(shap)?(base(values?|line)?|bias|expectedvalue|intercept)")
_POSITION = re.compile(r"id|row|index|unnamed:0")
_OTHER = re.compile(
    r"(model|predicted)?(prediction|score|output|probability|proba|decision|label|target|sum|total)"
)
_NO_REASON = re.compile(r"[-\u2013\u2014.0]*|n/?a|none|null")  # against a `_key`
_VALUE = re.compile(r"attribution|contribution|shap(values?)?")


@dataclass(frozen=True)
class Claims:
    rows: Ints  # the inputs that the lines are about
    matched_by: str
    n_unmatched: int  # lines that are about no input
    ids: Mapping[int, Any]  # what the file calls each of those inputs, if it has a column of ids
    values: Floats | None = None  # (rows, features); NaN where the file is blank
    base: Floats | float = 0.0
    reasons: Sequence[Sequence[int | None]] | None = None  # per row and place, a feature of that reason


def read_claims(
    claimed: Any, inputs: Any, ids: RowIds, bound: BoundTable, codes: Sequence[ReasonCode], column: int
) -> Claims:
    """`column` is the output to take from attributions that hold several."""
    table, features = _as_frame(claimed, bound, column), _FeatureNames(bound)
    if repeated := [name for name, count in Counter(table.columns).items() if count > 1]:
        raise InputError(f"claimed has more than one column named {repeated[0]!r}. Rename or drop one.")
    if len(table) != len(bound) and not RowIds.of(table, len(table)).values:
        # Spreadsheets often end a file with lines of empty cells.
        table = table.iloc[: np.flatnonzero(table.notna().any(axis=1)).max(initial=-1) + 1]
    table = _widened(table, features, [*ids.names, *column_labels(inputs)])
    owners = features.of_columns(table)
    numbered = _reason_columns(table, bool(codes), owners)
    spare = [name for name in table if name not in owners or numbered]
    id_column, lines, rows, matched_by = _match(table, spare, inputs, ids, len(bound), features)
    matched = table.iloc[lines]
    names = dict(zip(rows.tolist(), matched[id_column], strict=True)) if id_column in table else {}
    found = rows, matched_by, len(table) - len(lines), names
    if numbered:
        return Claims(*found, reasons=_reasons(matched[numbered], features, codes))

    spare = [name for name in spare if name != id_column and features.find(name) is None]
    known = (_BASE, _OTHER, _POSITION)
    strangers = [
        name
        for name in spare
        if table[name].dtype.kind == "f"
        and table[name].notna().any()
        and not any(one.fullmatch(name_key(str(name))) for one in known)
    ]
    if strangers or not owners:
        raise InputError(
            f"claimed has the column {listing(strangers or spare)}, and the model's features are "
            f"{listing(bound.donors.names)}. Rename or drop it. Reasons go in reason_1, reason_2 and so on."
        )
    values = np.full((len(rows), len(bound.donors)), np.nan)
    for name, j in owners.items():
        numbers = _numbers(matched, name)
        values[:, j] = np.where(np.isnan(values[:, j]), numbers, values[:, j] + np.nan_to_num(numbers))
    base = next((_numbers(matched, name) for name in spare if _BASE.fullmatch(name_key(str(name)))), 0.0)
    return Claims(*found, values=values, base=base if np.isfinite(base).all() else 0.0)


def _as_frame(claimed: Any, bound: BoundTable, column: int) -> Frame:
    if isinstance(claimed, Reasons):
        return claimed.to_frame()
    if isinstance(claimed, Explanations):
        table = frame(claimed.values, columns=claimed.feature_names)
        return table.assign(id=list(claimed.ids)) if claimed.ids and "id" not in table else table
    if labels := column_labels(claimed):
        return (
            claimed if hasattr(claimed, "iloc") else frame({name: claimed[name].to_list() for name in labels})
        )
    if isinstance(claimed, Mapping):
        return frame(claimed)
    if isinstance(claimed, str | bytes) or hasattr(claimed, "__fspath__"):
        raise TypeError(f"claimed is the path {claimed!r}. Read the file first, as with pandas.read_csv.")
    if isinstance(claimed, list | tuple) and all(isinstance(row, list | tuple) for row in claimed):
        if all(cell is None or isinstance(cell, str) for row in claimed for cell in row):
            return frame([{f"reason_{n}": cell for n, cell in enumerate(row, 1)} for row in claimed])
    elif isinstance(claimed, list) and all(
        np.shape(one) == (len(bound), len(bound.donors)) for one in claimed
    ):
        claimed = np.stack(claimed, axis=2)  # one matrix per class, as older shap gave
    names = bound.donors.names
    try:
        return frame(read_attributions(claimed, [names] * len(bound), [column] * len(bound)), columns=names)
    except (InputError, TypeError) as error:
        raise type(error)(re.sub(r"^attributions", "claimed", str(error))) from None


class _FeatureNames:
    """Finds the feature behind a name that is respelt, is of a group's column, or is of a one-hot level."""

    def __init__(self, bound: BoundTable) -> None:
        columns, owners = bound.schema.columns, bound.donors.of_column.tolist()
        self.names = bound.donors.names
        self._exact = {one.name: j for one, j in zip(columns, owners, strict=True)}
        self._exact |= {name: j for j, name in enumerate(self.names)}
        levels = {
            name_key(f"{one.name}{'nan' if level is None else level}"): j
            for one, j in zip(columns, owners, strict=True)
            for level in one.levels
        }
        self._by_key = levels | {name_key(name): j for name, j in self._exact.items()}

    def find(self, label: Any) -> int | None:
        name = str(label).strip()
        if name in self._exact:
            return self._exact[name]
        # scikit-learn's pipelines put a step's name in front.
        return self._by_key.get(name_key(name), self._by_key.get(name_key(name.partition("__")[2])))

    def of_columns(self, table: Frame) -> dict[Any, int]:
        """Beside columns such as shap_income, a plain income holds the applicant's own value."""
        plain = {name: j for name in table if (j := self.find(name)) is not None}
        keys = {name: name_key(str(name)) for name in table if name not in plain}
        marked = {name: self._by_key.get(_AFFIXES.sub("", key)) for name, key in keys.items()}
        if not plain and table.columns.tolist() == list(range(len(self.names))):
            return dict(enumerate(table.columns))
        return {name: j for name, j in marked.items() if j is not None} or plain


def _widened(table: Frame, features: _FeatureNames, id_names: Sequence[Any]) -> Frame:
    """A table with one line per row and feature, as `surewhy explain` writes, with one line per row."""
    by_key = {name_key(str(name)): name for name in table if features.find(name) is None}
    value = next((name for key, name in by_key.items() if _VALUE.fullmatch(key)), None)
    if value is None or "feature" not in by_key:
        return table
    keys = [*(name_key(str(name)) for name in id_names), "id", "row"]
    row = next((by_key[key] for key in keys if key in by_key), None)
    if row is None or table.duplicated([row, by_key["feature"]]).any():
        raise InputError(
            "claimed has one line per feature, so it needs an id column, and each feature once for each id. "
            "If it explains several outputs, keep one."
        )
    wide = table.assign(**{str(value): _numbers(table, value)}).pivot(
        index=row, columns=by_key["feature"], values=value
    )
    return wide.loc[table[row].unique()].reset_index()


def _reason_columns(table: Frame, has_codes: bool, owners: dict[Any, int]) -> list[Any]:
    """Those of one family, such as reason_1 to reason_4, in order."""
    families: dict[str, dict[int, Any]] = {}
    for name in table:
        match = _REASON.fullmatch(name_key(str(name)))
        if match and name not in owners and not (match[1] == "feature" and table[name].dtype.kind == "f"):
            families.setdefault(match[1], {})[int(match[2])] = name
    order = (
        ["code", "reasoncode", "reason", "feature"]
        if has_codes
        else ["feature", "reason", "reasoncode", "code"]
    )
    # A reason that has no code leaves its code blank, so the fullest family is taken.
    candidates = (families[family] for family in order if family in families)
    chosen = max(candidates, key=lambda one: table[list(one.values())].count().sum(), default={})
    return [chosen[place] for place in sorted(chosen)]


def _reasons(table: Frame, features: _FeatureNames, codes: Sequence[ReasonCode]) -> list[list[int | None]]:
    worded = {
        _key(text): next((j for name in code.features if (j := features.find(name)) is not None), None)
        for code in codes
        for text in (code.text, code.missing, code.code)
        if text is not None
    }

    def feature_of(cell: Any) -> int | None:
        if is_missing(cell) or not str(cell).strip():
            return None
        found = (
            worded.get(_key(cell)),
            features.find(cell),
            features.find(re.split(" = | is missing", str(cell))[0]),
        )
        if all(one is None for one in found) and not _NO_REASON.fullmatch(_key(cell)):
            raise InputError(
                f"claimed gives the reason {cell!r}, which is no feature of the model and no code for one. "
                "Give the dictionary of codes as codes (--codes)."
            )
        return next((one for one in found if one is not None), None)

    cells = table.to_numpy(dtype=object).tolist()
    known = {
        cell: feature_of(cell) for cell in {cell for line in cells for cell in line if not is_missing(cell)}
    }
    return [[None if is_missing(cell) else known[cell] for cell in line] for line in cells]


def _numbers(table: Frame, name: Any) -> Floats:
    import pandas as pd  # slow to import

    cells = table[name]
    numbers = pd.to_numeric(cells, errors="coerce").to_numpy(dtype=np.float64, na_value=np.nan)
    if (wrong := ~np.isfinite(numbers) & cells.notna().to_numpy()).any():
        cell = cells[wrong].tolist()[0]
        hint = " Read the file with decimal=','." * bool(re.fullmatch(r"-?\d+,\d+", str(cell)))
        raise InputError(f"claimed holds {cell!r} under {name!r}. Give a number or a blank.{hint}")
    return numbers


def _match(
    table: Frame, spare: list[Any], inputs: Any, ids: RowIds, n_rows: int, features: _FeatureNames
) -> tuple[Any, Ints, Ints, str]:
    """The id column, the lines that are about an input, those inputs, and how they were matched."""
    own = list(map(_key, ids.values or range(n_rows)))
    in_inputs = {name_key(str(name)): name for name in column_labels(inputs) if features.find(name) is None}
    named = {name_key(name) for name in ids.names}
    # An unnamed index of whole numbers may only count the rows, and overlap another's by chance.
    are_true_ids = bool(ids.names) or not all(isinstance(one, int) for one in ids.values)
    offered = {name: table[name] for name in spare}
    # An index that only counts a table's lines names them if the rows were picked from such a table.
    if index := RowIds.of(table, len(table)).values or range(
        len(table) * (len(table) > n_rows and bool(ids.values))
    ):
        offered = {**offered, table.index.name or "index": index}

    candidates = []
    for name, cells in offered.items():
        key, theirs = name_key(str(name)), list(map(_key, cells))
        shared = key in in_inputs and len(set(map(_key, inputs[in_inputs[key]]))) == n_rows
        ours = list(map(_key, inputs[in_inputs[key]])) if shared else own
        is_id = shared or key in named or key.endswith("id") or _POSITION.fullmatch(key)
        if not (is_id or (are_true_ids and len(set(theirs) & set(ours)) > len(set(theirs)) / 2)):
            continue
        counts_lines = sorted(theirs) == sorted(map(str, range(len(table)))) and set(theirs) != set(ours)
        counts_lines &= key in ("index", "unnamed:0") or (key == "row" and are_true_ids)
        nested = set(theirs) <= set(ours) or (bool(ids.values) and set(ours) <= set(theirs))
        if not (counts_lines and len(table) == n_rows) and (shared or are_true_ids or nested):
            candidates.append((shared or key in named, len(set(theirs) & set(ours)), name, theirs, ours))
    if not candidates:
        if len(table) != n_rows:
            raise InputError(
                f"claimed has {len(table):,} lines for {n_rows:,} rows, and no ids that match theirs. Give "
                "both an id: as their index, as ids=, or on the command line with --id."
            )
        return None, np.arange(n_rows), np.arange(n_rows), "position"

    _, n_shared, name, theirs, ours = max(candidates, key=lambda one: one[:2])
    if not n_shared:
        raise InputError(
            f"No id under {name!r} in claimed, such as {listing(theirs[:2])}, is among the rows', such "
            f"as {listing(ours[:2])}. Give both the same ids."
        )
    for argument, keys in (("claimed", theirs), ("inputs", ours)):
        if repeated := [key for key, count in Counter(keys).items() if count > 1]:
            raise InputError(f"{argument} has the id {repeated[0]!r} more than once. Keep one line for each.")
    line_of = {key: line for line, key in enumerate(theirs)}
    rows = np.array([row for row, key in enumerate(ours) if key in line_of])
    return name, np.array([line_of[ours[row]] for row in rows]), rows, repr(name)


def _key(cell: Any) -> str:
    """An id or a code as text. Spreadsheets drop leading zeros, and turn whole numbers into floats."""
    text = id_text(cell).strip().casefold()
    return re.sub(r"^0*(\d+)(\.0)?$", r"\1", text)
