"""Read several table files as one model's input: the same columns, in the same order and dtypes."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from surewhy.errors import InputError, listing
from surewhy.files.conversion import Converter
from surewhy.files.expectations import ColumnType, Expected
from surewhy.files.grids import DelimitedText, read_sheet
from surewhy.files.names import by_name, model_columns
from surewhy.files.options import FileFormat, TableOptions
from surewhy.files.parquet_tables import ParquetTable
from surewhy.files.paths import existing_file
from surewhy.files.settling import decimal_marks, is_whole, settle
from surewhy.files.spellings import GAPS
from surewhy.files.table_files import TableFile
from surewhy.files.text_tables import TextTable

_DELIMITED, _SHEETS, _PARQUET = (".csv", ".tsv", ".tab", ".txt"), (".xlsx", ".xlsm"), (".parquet", ".pq")
_NAMED_TYPES = {
    "number": ColumnType("number"),
    "text": ColumnType("text"),
    "date": ColumnType("date"),
}


def open_tables(
    paths: Sequence[str | os.PathLike[str]],
    options: TableOptions | None = None,
    expected: Expected | None = None,
) -> list[TableFile]:
    """CSV, TSV, xlsx or Parquet files: the rows to explain first, then any background.

    Each file is read through once in bounded memory, so that a column's type rests on all its cells in all
    the files. Whatever is ambiguous raises an `InputError` that names the cell and the option to use.
    """
    options, expected = options or TableOptions(), expected or Expected()
    sources: list[Any] = []
    for number, path in reversed(list(enumerate(map(existing_file, paths)))):
        # The last file comes first, since its names help to find the others' headers.
        wanted = expected.columns or options.columns or (sources[-1].header.names if sources else [])
        with options.reading_file(number) as form:
            sources.insert(0, _open(path, form, wanted))
    headers = [source.header for source in sources]
    with options.reading_file(len(sources) - 1):
        columns, remedy = model_columns(headers, options, expected, sources[-1].first_values)
    files = [
        TableFile(source, columns, remedy, None if number else options.id_column, options.missing)
        for number, source in enumerate(sources)
    ]
    named = by_name(columns, options.types)
    known = _known_types(columns, files, named, expected)
    for number, file in enumerate(files):
        converted = [
            j
            for j, name in enumerate(columns)
            if _needs_converting(file.dtypes[j], known[j], name in named, options)
        ]
        with options.reading_file(number):
            file.tally(converted)
    _prepare_converters(files, known, options)
    _share_categories(
        files, {name: one for name, one in zip(columns, known, strict=True) if one and one.categorical}
    )
    return files


def _open(path: Path, form: FileFormat, wanted: Sequence[str]) -> ParquetTable | TextTable:
    suffix = path.suffix.lower()
    if suffix in _PARQUET:
        return ParquetTable(path)
    if suffix in _SHEETS:
        return TextTable(path, read_sheet(path, form.sheet), form, wanted)
    if suffix in _DELIMITED:
        return TextTable(path, DelimitedText(path, form), form, wanted)
    known = ", ".join(_DELIMITED + _SHEETS + _PARQUET)
    raise InputError(f"Cannot tell what kind of table {path} is. Its name must end in {known}.")


def _known_types(
    columns: list[str], files: list[TableFile], named: dict[str, str], expected: Expected
) -> list[ColumnType | None]:
    dtypes = next((file.dtypes for file in reversed(files) if file.dtypes[0] is not None), files[0].dtypes)
    known = [
        _known_type(
            named.get(name), expected.types.get(name, expected.types.get(j)), ColumnType.of_dtype(dtypes[j])
        )
        for j, name in enumerate(columns)
    ]
    if expected.level_lists:
        places = [j for j, one in enumerate(known) if one and one.categorical]
        if len(places) != len(expected.level_lists):
            raise InputError(
                f"The model has Categorical columns with the levels {listing(expected.level_lists, 3)}, and "
                "does not record which they are. Name each with --type COLUMN=category."
            )
        for j, levels in zip(places, expected.level_lists, strict=True):
            known[j] = ColumnType.of_levels(levels, True)
    return known


def _known_type(named: str | None, fitted: ColumnType | None, stored: ColumnType | None) -> ColumnType | None:
    """The user's word, or else the model's, or else a Parquet file's."""
    if named == "category":
        return replace(stored or ColumnType("text"), categorical=True)
    if named is not None:
        return _NAMED_TYPES[named]
    return (stored or fitted) if fitted is None or fitted.tentative else fitted


def _needs_converting(
    dtype: Any | None, known: ColumnType | None, named: bool, options: TableOptions
) -> bool:
    """A stored dtype stands, unless an option changes it or codes have been stored as numbers."""
    if dtype is None:
        return True
    stored = ColumnType.of_dtype(dtype)
    if options.missing and stored is not None and stored.kind in ("number", "text"):
        return True
    if known is None or (stored is not None and stored.kind == known.kind):
        return False
    codes = known.kind == "text" and all(isinstance(level, str) for level in known.levels)
    return named or (codes and stored is not None and stored.kind == "number")


def _prepare_converters(
    files: list[TableFile], known: list[ColumnType | None], options: TableOptions
) -> None:
    for j, name in enumerate(files[0].columns):
        if tallies := {file: file.tallies[j] for file in files if j in file.tallies}:
            settled = settle(name, list(tallies.values()), known[j], options)
            gaps = any(tally.spot(GAPS) for tally in tallies.values())
            for file, tally in tallies.items():
                file.converters[j] = Converter(tally, settled, gaps, options.date_format)
    for number, file in enumerate(files):
        numeric = [one for one in file.converters.values() if one.type.kind == "number"]
        with options.reading_file(number) as form:
            marks = decimal_marks([one.tally for one in numeric], form.decimal, file.usual_mark)
        for converter, mark in zip(numeric, marks, strict=True):
            converter.mark = mark
    for j in range(len(known)):
        converters = [file.converters[j] for file in files if j in file.converters]
        whole = all(is_whole(one.tally, one.mark) for one in converters)
        for converter in converters:
            converter.whole = whole


def _share_categories(files: list[TableFile], types: dict[str, ColumnType]) -> None:
    """Give each Categorical column one list of levels: the model's, then any others."""
    if not types:
        return
    seen: dict[str, set[Any]] = {name: set() for name in types}
    for chunk in (chunk for file in files for chunk in file.chunks()):
        for name, values in seen.items():
            values.update(chunk[name].dropna().unique())
    for name, one in types.items():
        dtype = pd.CategoricalDtype([*one.levels, *sorted(seen[name].difference(one.levels), key=str)])
        for file in files:
            stored = file.dtypes[file.columns.index(name)]
            if not (isinstance(stored, pd.CategoricalDtype) and stored.categories.equals(dtype.categories)):
                file.categories[name] = dtype
