"""Decide which of the files' columns the model gets, and under which names."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from pathlib import Path

from surewhy.arguments import name_key
from surewhy.errors import InputError, listing
from surewhy.files.expectations import Expected
from surewhy.files.tables.options import TableOptions

UNNAMED = "Unnamed: "  # and the position, as in pandas
_IDENTIFIER = re.compile(r"(.*[\W_])?(?i:id|uuid)|.*[a-z](Id|ID)|(?i:index|row)")


class Header:
    """A file's column names. An exact match comes before one by `name_key`."""

    def __init__(self, path: Path, names: Sequence[str]) -> None:
        self.path, self.names = path, list(names)
        self._alike = defaultdict(list)
        for j, name in enumerate(names):
            self._alike[name_key(name)].append(j)

    def find(self, name: str) -> int | None:
        alike = self._alike.get(name_key(name), [])
        matches = [j for j in alike if self.names[j] == name] or alike
        if len(matches) > 1:
            raise InputError(f"{self.path} has more than one column named {name!r}. Rename or drop one.")
        return matches[0] if matches else None

    def positions(self, names: Sequence[str], remedy: str) -> list[int]:
        found = [self.find(name) for name in names]
        # One column must not stand in for two whose names differ only by case.
        exact = {j for name, j in zip(names, found, strict=True) if j is not None and self.names[j] == name}
        absent = [
            name
            for name, j in zip(names, found, strict=True)
            if j is None or (j in exact and self.names[j] != name)
        ]
        if absent:
            spare = [name for j, name in enumerate(self.names) if j not in found]
            close = get_close_matches(absent[0], spare, n=1)
            hint = f" Is {close[0]!r} meant?" if close else f" It has {listing(self.names, 5)}."
            raise InputError(f"{self.path} lacks the column {listing(absent)}{remedy}{hint}")
        return [j for j in found if j is not None]


def model_columns(
    headers: Sequence[Header],
    options: TableOptions,
    expected: Expected,
    first_values: Callable[[str], list[object]],
) -> tuple[list[str], str]:
    """The model's columns, and how to end the message about a file that lacks one.

    They are those that the model or the user names, or else those of the last file without its identifiers.
    `first_values` gives the start of one of that file's columns.
    """
    for option, names in (("--ignore", options.ignore), ("--type", options.types)):
        for name in names:
            if all(header.find(name) is None for header in headers):
                headers[0].positions([name], f" that {option} names.")
    if expected.columns is not None:
        fitted = [_before_renaming(name, headers[-1], expected) for name in expected.columns]
        ignored = {headers[0].find(name) for name in options.ignore} - {None}
        if needed := [name for name in fitted if headers[0].find(name) in ignored]:
            raise InputError(f"--ignore names {listing(needed)}, which the model was fitted on and must get.")
        return fitted, " that the model was fitted on."
    last = headers[-1]
    if options.columns:
        names, remedy = list(options.columns), " that --columns names."
    else:
        left_out = {last.find(name) for name in [*options.ignore, *filter(None, [options.id_column])]}
        names = [name for j, name in enumerate(last.names) if j not in left_out]
        if len(names) != expected.n_columns:
            names = [name for name in names if not name.startswith(UNNAMED)]
        if len(names) != expected.n_columns:
            names = [name for name in names if not _identifies_rows(name, first_values)]
        remedy = f" that {last.path} has. If the model does not take it, name it with --ignore."
    if not names or len(names) != (expected.n_columns or len(names)):
        raise InputError(
            f"The model takes {expected.n_columns or 'some'} columns and knows no names for them, and "
            f"{last.path} offers {len(names)}: {listing(names)}. List the model's columns in order with "
            "--columns, or leave some out with --ignore."
        )
    return names, remedy


def _before_renaming(name: str, header: Header, expected: Expected) -> str:
    """The file's own name for a column that the model's converter renamed, such as "capital-gain"."""
    if expected.stored_name is None or header.find(name) is not None:
        return name
    originals = [one for one in header.names if name_key(expected.stored_name(one)) == name_key(name)]
    return originals[0] if len(originals) == 1 else name


def _identifies_rows(name: str, first_values: Callable[[str], list[object]]) -> bool:
    """It is named like an identifier and never repeats. A `store_id` that repeats may be a feature."""
    if not _IDENTIFIER.fullmatch(name):
        return False
    values = list(map(str, first_values(name)))
    return len(set(values)) == len(values) and not any(re.fullmatch(r"-?\d+[.,]\d+", one) for one in values)


def respelt(name: str, names: Sequence[str]) -> str:
    """`name` as it is spelt in `names`, if it is there."""
    return name if name in names else {name_key(one): one for one in names}.get(name_key(name), name)
