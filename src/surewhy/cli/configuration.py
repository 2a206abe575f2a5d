"""The TOML file of constraints, reason wordings and groups."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from math import inf
from pathlib import Path
from typing import Any

from surewhy.errors import InputError, unknown
from surewhy.files.paths import existing_file, reading
from surewhy.recourse.constraints import Constraints


@dataclass(frozen=True)
class Configuration:
    constraints: Constraints = field(default_factory=Constraints)
    wording: dict[str, str] = field(default_factory=dict)
    groups: dict[str, list[str]] = field(default_factory=dict)

    def fixing(self, columns: Sequence[str]) -> Constraints:
        """The constraints, with these columns or groups immutable too."""
        members = [member for name in columns for member in self.groups.get(name, [name])]
        return replace(
            self.constraints, immutable=list(dict.fromkeys([*self.constraints.immutable, *members]))
        )


def read_configuration(path: Path | None) -> Configuration:
    if path is None:
        return Configuration()
    with reading(path, "TOML"):
        tables = tomllib.loads(existing_file(path).read_text(encoding="utf-8-sig"))
    names = [one.name for one in fields(Configuration)]
    if not tables:
        raise InputError(f"{path} sets nothing. Fill it in, or leave out --config.")
    if set(tables) <= {one.name for one in fields(Constraints)}:
        tables = {"constraints": tables}  # a file of nothing else needs no heading
    try:
        for name, table in tables.items():
            if name not in names:
                raise unknown("heading", name, names)
            if not isinstance(table, dict):
                raise InputError(f"{name} must be a heading, written [{name}].")
        for feature, text in tables.get("wording", {}).items():
            if not isinstance(text, str):
                raise InputError(f"The wording of {feature!r} must be a text in quotes, not {text!r}.")
        for group, columns in tables.get("groups", {}).items():
            if not isinstance(columns, list):
                raise InputError(
                    f"The group {group!r} must be a list of columns in brackets, not {columns!r}."
                )
        tables["constraints"] = _constraints(tables.get("constraints", {}))
        return Configuration(**tables)
    except (InputError, TypeError) as error:
        raise InputError(f"{path}: {error}") from error


def _constraints(table: dict[str, Any]) -> Constraints:
    """TOML has no None, so inf and -inf leave an end of a range to the data."""
    given = Constraints.from_mapping(table)
    ranges: Any = {
        name: tuple(None if end in (inf, -inf) else end for end in ends)
        for name, ends in given.ranges.items()
    }
    return replace(given, ranges=ranges)
