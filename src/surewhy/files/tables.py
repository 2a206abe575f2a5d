"""Read several table files as one model's input: the same columns, in the same order and dtypes."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from surewhy.errors import InputError, listing
from surewhy.files.column_types import decimal_marks, is_whole, settle
from surewhy.files.conversion import Converter
from surewhy.files.expectations import ColumnType, Expected
from surewhy.files.grids import DelimitedText, read_sheet
from surewhy.files.names import by_name, model_columns
from surewhy.files.options import FileFormat, TableOptions
from surewhy.files.parquet_tables import ParquetTable, type_of
from surewhy.files.paths import existing_file
from surewhy.files.spellings import GAPS
from surewhy.files.table_files import ParquetFile, TableFile, TextFile
from surewhy.files.text_tables import TextTable

_DELIMITED, _SHEETS, _PARQUET = (".csv", ".tsv", ".tab", ".txt"), (".xlsx", ".xlsm"), (".parquet", ".pq")
_NAMED_TYPES = {
    "number": ColumnType("number"),
    "text": ColumnType("text"),
    "date": ColumnType("date"),
    "category": ColumnType("text", categorical=True),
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
    files: list[TableFile] = []
    for number, source in enumerate(sources):
        kind = ParquetFile if isinstance(source, ParquetTable) else TextFile
        files.append(kind(source, columns, remedy, None if number else options.id_column))
        with options.reading_file(number):
            files[-1].survey(options.missing)
    known = _known_types(columns, files, options, expected)
    _prepare_converters(
        {n: file for n, file in enumerate(files) if isinstance(file, TextFile)}, known, options
    )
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
    columns: list[str], files: list[TableFile], options: TableOptions, expected: Expected
) -> list[ColumnType | None]:
    """Per column: the user's word, or else the model's, or else a Parquet file's."""
    named = by_name(columns, options.types)
    typed = next((file.dtypes for file in reversed(files) if isinstance(file, ParquetFile)), None)
    known = [
        _NAMED_TYPES.get(named.get(name, ""))
        or expected.types.get(name, expected.types.get(j))
        or (None if typed is None else type_of(typed[j]))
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


def _prepare_converters(
    numbered: dict[int, TextFile], known: list[ColumnType | None], options: TableOptions
) -> None:
    if not (files := list(numbered.values())):
        return
    by_column = list(zip(*(file.tallies for file in files), strict=True))
    types = [settle(own[0].column, own, one, options) for own, one in zip(by_column, known, strict=True)]
    gaps = [any(tally.spot(GAPS) for tally in tallies) for tallies in by_column]
    numbers = [j for j, one in enumerate(types) if one.kind == "number"]
    for number, file in numbered.items():
        file.converters = [
            Converter(*each, options.date_format) for each in zip(file.tallies, types, gaps, strict=True)
        ]
        with options.reading_file(number) as form:
            marks = decimal_marks([file.tallies[j] for j in numbers], form.decimal, file.usual_mark)
        for j, mark in zip(numbers, marks, strict=True):
            file.converters[j].mark = mark
    for j in numbers:
        converters = [file.converters[j] for file in files]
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
            stored = file.dtypes[file.columns.index(name)] if isinstance(file, ParquetFile) else None
            if not (isinstance(stored, pd.CategoricalDtype) and stored.categories.equals(dtype.categories)):
                file.categories[name] = dtype
