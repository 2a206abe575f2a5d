"""Hand a frame's columns to a library that reads them by position, or that has changed their names."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from surewhy.errors import InputError, listing


def real_names(names: Iterable[Any]) -> list[str] | None:
    """None for the names that boosting libraries make up for an array's columns."""
    listed = [str(name) for name in names]
    made_up = all(name in (f"Column_{j}", str(j)) for j, name in enumerate(listed))
    return None if made_up else listed


def matching_labels(frame: Any, names: Sequence[str], stored_name: Callable[[str], str]) -> list[Any]:
    """The frame's label for each of the model's `names`. `stored_name` is how the library spells a label."""
    labels = list(frame.columns)
    if len(labels) == len(names) and real_names(labels) is None and not set(map(str, labels)) >= set(names):
        return labels  # an array in all but type
    by_name = {stored_name(str(label)): label for label in labels} | {str(label): label for label in labels}
    if absent := [name for name in names if name not in by_name]:
        raise InputError(
            f"The model was fitted on the column {listing(absent)}, and the table has {listing(labels)}. "
            "Give the columns the model's names."
        )
    return [by_name[name] for name in names]
