"""Columns that count as one feature."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from surewhy.errors import InputError
from surewhy.tables.schema import Schema

Groups: TypeAlias = Mapping[str, Iterable[Any]]


def resolve_groups(schema: Schema, groups: Groups | None) -> dict[str, list[int]]:
    """Every feature's name and columns, in table order. A column in no group is a feature by itself."""
    if groups is not None and not isinstance(groups, Mapping):
        raise TypeError(
            f"groups must map each group's name to its columns, not be a {type(groups).__name__}."
        )
    owner: dict[int, str] = {}
    for name, members in (groups or {}).items():
        members = [members] if isinstance(members, str | int) else list(members)
        if not members:
            raise InputError(f"groups[{name!r}] is empty. List its columns.")
        for member in members:
            column = schema.index(member, f"groups[{name!r}]")
            if owner.setdefault(column, str(name)) != str(name):
                raise InputError(
                    f"Column {schema.names[column]!r} is in the groups {owner[column]!r} and {name!r}. "
                    "Keep it in one."
                )
    group_names = set(owner.values())
    features: dict[str, list[int]] = {}
    for column, name in enumerate(schema.names):
        if column not in owner and name in group_names:
            raise InputError(f"The group {name!r} has the name of a column outside it. Rename the group.")
        features.setdefault(owner.get(column, name), []).append(column)
    return features
