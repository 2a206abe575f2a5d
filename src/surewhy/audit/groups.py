"""Groups of people, such as sexes, whose column the model need not take."""

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from surewhy.arrays import Ints
from surewhy.attribution.maskers.table import Table
from surewhy.errors import InputError
from surewhy.formatting import as_written
from surewhy.models.model import Model
from surewhy.tables.columns import is_missing
from surewhy.tables.containers import Arrays, container_of
from surewhy.tables.encoding import encode

_MOST_GROUPS = 50
_MOST_UNBANDED = 12  # different numbers that are taken as labels
_BANDS = 4


class UnusableGroups(InputError):
    """There are too many groups, or too few rows in them."""


def model_inputs(model: Model, rows: Any, background: Any = None) -> tuple[Any, Any]:
    """Both tables without the columns that the model does not take.

    It takes those that it was fitted on, or else those of the background. A table that lacks one of them is
    left as it is, for the usual error to name the column. `background` may be any masker.
    """
    table = background.background if isinstance(background, Table) else background
    wanted = {_spelling(name) for name in model.columns or column_labels(table)}

    def trimmed(frame: Any) -> Any:
        labels = column_labels(frame)
        kept = [label for label in labels if _spelling(label) in wanted]
        return frame[kept] if 0 < len(wanted) == len(kept) < len(labels) else frame

    if isinstance(background, Table):
        return trimmed(rows), replace(background, background=trimmed(table))
    return trimmed(rows), trimmed(table)


def column_labels(table: Any) -> list[Any]:
    """Empty for anything but a frame."""
    container = container_of(table)
    return [] if container is None or isinstance(container, Arrays) else container.names(table)


def _spelling(label: Any) -> str:
    return str(label).replace(" ", "_")  # as LightGBM stores names


@dataclass(frozen=True)
class Grouping:
    name: str  # of the column, or "group"
    labels: list[Any]  # one per row; None is missing
    columns: tuple[str, ...] = ()  # the names of the columns that the labels came from

    @classmethod
    def read(cls, given: Any, rows: Any, n_rows: int, argument: str) -> "Grouping":
        """From a column of `rows`, from one label per row, or from several columns, which are crossed."""
        if given is None:
            raise TypeError(f"{argument} must be a column's name or one label per row, not None.")
        if isinstance(given, str | Integral):
            schema, codes, _ = encode(rows, argument="inputs")
            column = schema.columns[j := schema.index(given, argument)]
            return cls(column.name, [column.value(code) for code in codes[:, j]], (column.name,))
        if isinstance(given, list | tuple) and 0 < len(given) != n_rows and column_labels(rows):
            given = rows[list(given)] if all(one in column_labels(rows) for one in given) else given
        if names := column_labels(given):
            parts = [cls.read(given[name], rows, n_rows, argument).banded() for name in names]
            crossed = zip(*(part.labels for part in parts), strict=True)
            columns = tuple(map(str, names))
            return cls(" and ".join(columns), [" / ".join(map(as_written, one)) for one in crossed], columns)
        labels = np.asarray(_in_order_of(rows, given, argument), dtype=object)
        if labels.shape != (n_rows,):
            raise InputError(
                f"{argument} has shape {labels.shape}. Give a column's name, or {n_rows} labels, one per row."
            )
        plain = (label.item() if isinstance(label, np.generic) else label for label in labels)
        name = str(getattr(given, "name", None) or "")
        return cls(
            name or "group", [None if is_missing(label) else label for label in plain], (name,) * bool(name)
        )

    def banded(self) -> "Grouping":
        """Many different numbers, such as ages, as their quarters."""
        present = [label for label in self.labels if label is not None]
        if len(set(present)) <= _MOST_UNBANDED or not all(isinstance(label, Real) for label in present):
            return self
        edges = np.unique(np.quantile(present, np.arange(1, _BANDS) / _BANDS, method="lower"))
        numbers, bands = np.array(present), edges.searchsorted(present)
        texts = {}
        for band in np.unique(bands).tolist():
            ends = np.sort(numbers[bands == band])[[0, -1]].tolist()
            texts[band] = " to ".join(dict.fromkeys(map(as_written, ends)))
        in_turn = iter(bands.tolist())
        return replace(self, labels=[None if one is None else texts[next(in_turn)] for one in self.labels])

    def among(self, rows: Ints) -> "Grouping":
        return replace(self, labels=[self.labels[i] for i in rows])

    def factorised(self, argument: str) -> tuple[list[Any], Ints]:
        """The different labels, and each row's place among them."""
        names = sorted(set(self.labels), key=str)
        if len(names) > _MOST_GROUPS:
            raise UnusableGroups(
                f"{argument} has {len(names)} different values, and at most {_MOST_GROUPS} can be compared. "
                "Put them in bands first, such as age >= 40."
            )
        places = {name: place for place, name in enumerate(names)}
        return names, np.array([places[label] for label in self.labels])


def _in_order_of(rows: Any, labels: Any, argument: str) -> Any:
    """A pandas series is matched to a pandas frame by index, unless it only counts its own entries."""
    if not (hasattr(rows, "iloc") and hasattr(labels, "iloc")) or labels.index.equals(rows.index):
        return labels
    if len(labels) == len(rows) and np.array_equal(labels.index, range(len(labels))):
        if np.array_equal(np.sort(rows.index.astype(str)), np.sort(labels.index.astype(str))):
            return labels.loc[rows.index]  # the same rows, shuffled
        return labels
    if labels.index.is_unique and rows.index.isin(labels.index).all():
        return labels.loc[rows.index]
    if len(labels) == len(rows) and np.array_equal(rows.index, range(len(rows))):
        return labels
    raise InputError(
        f"{argument} has another index than the rows. Give both the same one, or pass {argument}.to_numpy() "
        "to match them by position."
    )
