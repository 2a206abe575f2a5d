"""The words in which reasons are given, and the features that each reason covers."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from surewhy.arguments import name_of
from surewhy.arrays import Ints
from surewhy.errors import InputError, listing, unknown
from surewhy.results.storage import stored

_KEYS = ("text", "features", "missing")


@stored
@dataclass(frozen=True)
class ReasonCode:
    features: tuple[Any, ...]  # names, or whole numbers until `with_feature_names` has read them
    text: str
    code: str | None = None
    missing: str | None = None  # said in place of `text` where the strongest of the features is missing


GivenCodes: TypeAlias = Mapping[Any, Any] | str | os.PathLike[str] | tuple[ReasonCode, ...] | None


def read_codes(given: GivenCodes, argument: str = "codes") -> tuple[ReasonCode, ...]:
    """From a mapping or a TOML file. Each entry takes one of three forms:

    - a feature, and its text. Features with the same text are one reason.
    - a text, and a list of its features.
    - a code, and a mapping with `text`, `features` and perhaps `missing`. Without `features`, the key is one.
    """
    if isinstance(given, tuple) and all(isinstance(one, ReasonCode) for one in given):
        return given
    if isinstance(given, str | os.PathLike):
        argument = str(given)
        try:
            tables = tomllib.loads(Path(given).read_text("utf-8-sig"))
        except ValueError as error:
            raise InputError(f"Cannot read {given} as TOML ({error}).") from error
        if not (given := tables.get("codes", tables)):  # letters would go out in the columns' own names
            raise InputError(f"{argument} holds no reason codes. Check the file, or leave it out.")
    if not isinstance(given, Mapping | None):
        raise TypeError(f"{argument} must be a mapping or the path of a TOML file, not {given!r}.")
    by_text: dict[str, ReasonCode] = {}
    owners: dict[Any, str] = {}
    for key, entry in (given or {}).items():
        new = _entry(f"{argument}[{key!r}]", key, entry)
        old = by_text.get(new.text, ReasonCode((), new.text, new.code))
        if old.code != new.code:
            raise InputError(f"{argument}: {old.code!r} and {new.code!r} have the same text. Join them.")
        by_text[new.text] = ReasonCode(
            old.features + new.features, new.text, new.code, old.missing or new.missing
        )
        for feature in new.features:
            if owners.setdefault(feature, new.text) != new.text:
                raise InputError(
                    f"{argument}: the feature {feature!r} is under both {owners[feature]!r} "
                    f"and {new.text!r}. Keep it under one."
                )
    return tuple(by_text.values())


def _entry(argument: str, key: Any, entry: Any) -> ReasonCode:
    if isinstance(entry, str):
        entry = {"text": entry}
    elif isinstance(entry, list | tuple):
        return ReasonCode(_features(entry), str(key))
    elif not isinstance(entry, Mapping):
        raise TypeError(f"{argument} must be a text, a list of features or a mapping, not {entry!r}.")
    if wrong := [name for name in entry if name not in _KEYS]:
        raise unknown(argument, wrong[0], _KEYS)
    text, features, missing = entry.get("text"), entry.get("features", [key]), entry.get("missing")
    if not (isinstance(text, str) and text.strip() and isinstance(missing, str | None)):
        raise InputError(f"{argument} needs words for text, and for missing if that is given: {entry!r}.")
    features = features if isinstance(features, list | tuple) else [features]
    return ReasonCode(_features(features), text, str(key) if "features" in entry else None, missing)


def _features(given: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(int(one) if isinstance(one, Integral) else str(one) for one in given)


def with_feature_names(codes: Sequence[ReasonCode], names: Sequence[str]) -> tuple[ReasonCode, ...]:
    """Whole numbers replaced by the names that they stand for."""
    return tuple(
        replace(code, features=tuple(name_of(one, names) for one in code.features)) for code in codes
    )


def code_of_each(codes: Sequence[ReasonCode], names: Sequence[str]) -> list[ReasonCode | None]:
    """Per feature."""
    reason_of, used = assign_codes(codes, names)
    return [used[reason] for reason in reason_of.tolist()]


def assign_codes(codes: Sequence[ReasonCode], names: Sequence[str]) -> tuple[Ints, list[ReasonCode | None]]:
    """Each feature's reason, and each reason's code. Their order breaks ties: as listed, then by name."""
    place = {feature: i for i, code in reversed(list(enumerate(codes))) for feature in code.features}
    keys = [(place[name], "", 0) if name in place else (len(codes), name, j) for j, name in enumerate(names)]
    numbers = {key: number for number, key in enumerate(sorted(set(keys)))}
    used = [codes[i] if i < len(codes) else None for i, _, _ in numbers]
    return np.array([numbers[key] for key in keys], dtype=np.intp), used


def check_all_worded(codes: Sequence[ReasonCode], names: Sequence[str]) -> None:
    worded = {feature for code in codes for feature in code.features}
    if unworded := [name for name in names if name not in worded]:
        raise InputError(f"strict: the codes have no wording for {listing(unworded)}. Add one for each.")


def with_wording(codes: GivenCodes, wording: Mapping[str, Any] | None) -> tuple[ReasonCode, ...]:
    """A dictionary, and then the wording of features that it lacks."""
    coded = read_codes(codes)
    taken = {str(feature) for code in coded for feature in code.features}
    return coded + read_codes(
        {name: text for name, text in (wording or {}).items() if str(name) not in taken}, "wording"
    )
