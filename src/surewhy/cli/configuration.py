"""The TOML file of the decision, constraints, reason codes, groups and features' directions."""

import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from math import inf
from pathlib import Path
from typing import Any

from surewhy.decision import Decision
from surewhy.errors import InputError, unknown
from surewhy.files.paths import existing_file, reading
from surewhy.recourse.constraints import Constraints
from surewhy.results.reason_codes import read_codes

DECISION_OPTIONS = tuple(one.name for one in fields(Decision))


@dataclass(frozen=True)
class Configuration:
    decision: dict[str, Any] = field(default_factory=dict)  # its label is matched to the model's later
    codes: dict[str, Any] = field(default_factory=dict)
    constraints: Constraints = field(default_factory=Constraints)
    wording: dict[str, str] = field(default_factory=dict)
    groups: dict[str, list[str]] = field(default_factory=dict)
    monotone: dict[str, Any] = field(default_factory=dict)  # as `audit.monotone` takes its directions

    def constrained(self, mutable: Sequence[str], fixed: Sequence[str]) -> Constraints:
        """The constraints, with these columns or groups added to the mutable and to the immutable ones."""

        def columns(names: Sequence[str]) -> list[str]:
            return list(dict.fromkeys(member for name in names for member in self.groups.get(name, [name])))

        immutable = columns([*self.constraints.immutable, *fixed])
        listed = columns([*(self.constraints.mutable or ()), *mutable])
        return replace(self.constraints, immutable=immutable, mutable=listed or None)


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
        read_codes(tables.get("codes"), "[codes]")
        for name in (name for name in tables.get("decision", {}) if name not in DECISION_OPTIONS):
            raise unknown("[decision]", name, DECISION_OPTIONS)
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


def read_decision(
    options: Mapping[str, Any], configuration: Configuration, classes: Sequence[Any]
) -> Decision | None:
    """That of the options, or else of the TOML file. A lone --cutoff replaces only the file's own."""
    given = {name: options[name] for name in DECISION_OPTIONS if options[name] is not None}
    given = given if set(given) - {"cutoff"} else configuration.decision | given
    labels = {name: read_label(given[name], classes) for name in ("favourable", "adverse") if name in given}
    return Decision(**given | labels) if given else None


def read_label(spelt: Any, classes: Sequence[Any]) -> Any:
    """A class as the model has it. A model that returns labels may not have shown this one yet."""
    text = str(spelt)
    by_text = {"true": True, "false": False, "True": True, "False": False} | {
        str(label): label for label in classes
    }
    with suppress(ValueError):
        return by_text[text] if text in by_text else int(text)
    return spelt
