"""Save and load results as a zip of JSON and one block of array bytes. Loading runs no code from the file."""

import dataclasses
import datetime as dt
import json
import math
import os
import zipfile
import zlib
from collections.abc import Callable, Mapping
from decimal import Decimal
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages
from typing import Any, BinaryIO, TypeVar

import numpy as np

import surewhy.results
from surewhy.atomic_writes import replacing
from surewhy.errors import InputError

FORMAT_VERSION = 2  # version 1 lacks some records, and fields that have defaults
_MOST_COMPRESSED = 2**20  # bytes of arrays

_Record = TypeVar("_Record")
_RECORDS: dict[str, type] = {}
# datetime comes before date, which it extends.
_SCALARS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "datetime": (dt.datetime, lambda value: value.isoformat(), dt.datetime.fromisoformat),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "seconds": (dt.timedelta, lambda value: value.total_seconds(), lambda s: dt.timedelta(seconds=s)),
    "decimal": (Decimal, str, Decimal),
    "float": (float, str, float),
}


def stored(record: type[_Record]) -> type[_Record]:
    """Let a dataclass in this package be saved. Its name and its fields' names become part of the format."""
    _RECORDS[record.__name__] = record
    return record


def save(result: object, path: str | os.PathLike[str]) -> None:
    with replacing(path) as scratch, scratch.open("wb") as file:
        write(result, file)


def write(result: object, file: BinaryIO) -> None:
    arrays = bytearray()
    document = {"format": "surewhy", "version": FORMAT_VERSION, "result": _pack(result, arrays)}
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("result.json", json.dumps(document, allow_nan=False))
        # Compressing many rows of floats would take longer than working them out, and save little.
        archive.writestr("arrays.bin", arrays, zipfile.ZIP_STORED if len(arrays) > _MOST_COMPRESSED else None)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a result that was written by its `save` method."""
    for module in walk_packages(surewhy.results.__path__, "surewhy.results."):
        import_module(module.name)  # registers its records
    with Path(path).open("rb") as file:  # outside the try, so that a missing file keeps its usual error
        try:
            with zipfile.ZipFile(file) as archive:
                document = json.loads(archive.read("result.json"))
                if document["version"] <= FORMAT_VERSION:
                    return _unpack(document["result"], archive.read("arrays.bin"))
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
            raise InputError(f"{path} is damaged or is not a saved surewhy result ({error}).") from error
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"{path} does not hold a valid surewhy result ({error!r}).") from error
    raise InputError(
        f"{path} has format version {document['version']}, and this surewhy reads up to {FORMAT_VERSION}. "
        "Upgrade surewhy to open it."
    )


def _pack(value: Any, arrays: bytearray) -> Any:
    if type(value) in (str, int, bool):
        return value
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, np.ndarray):
        start = len(arrays)
        arrays += value.tobytes()
        return {"array": [_numeric(value.dtype).str, value.shape, start]}
    if isinstance(value, tuple | list):
        if set(map(type, value)) <= {str, int}:
            return value
        return [_pack(item, arrays) for item in value]
    if isinstance(value, Mapping):
        return {"mapping": [_pack(pair, arrays) for pair in value.items()]}
    if dataclasses.is_dataclass(value) and _RECORDS.get(type(value).__name__) is type(value):
        # A field that takes no part in comparison is a live convenience, such as a user's frame.
        fields = {
            f.name: _pack(getattr(value, f.name), arrays) for f in dataclasses.fields(value) if f.compare
        }
        return {"record": [type(value).__name__, fields]}
    for tag, (kind, to_json, _) in _SCALARS.items():
        if isinstance(value, kind):
            return {tag: to_json(value)}
    return str(value)  # a category level of some other type is kept as its text


def _unpack(packed: Any, arrays: bytes) -> Any:
    if isinstance(packed, list):
        return tuple(_unpack(item, arrays) for item in packed)
    if not isinstance(packed, dict):
        return packed
    ((tag, content),) = packed.items()
    if tag == "array":
        dtype, shape, start = content
        return np.frombuffer(arrays, _numeric(np.dtype(dtype)), math.prod(shape), start).reshape(shape).copy()
    if tag == "mapping":
        return dict(_unpack(content, arrays))
    if tag == "record":
        name, fields = content
        return _RECORDS[name](**{field: _unpack(value, arrays) for field, value in fields.items()})
    return _SCALARS[tag][2](content)


def _numeric(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.kind not in "biuf":
        raise TypeError(f"only numeric arrays are stored, not {dtype}")
    return dtype
