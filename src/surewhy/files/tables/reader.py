"""Read several table files as one model's input: the same columns, in the same order and dtypes."""

import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from surewhy.arrays import Floats
from surewhy.errors import InputError, listing
from surewhy.files.expectations import STRANGER, ColumnType, Expected
from surewhy.files.paths import existing_file
from surewhy.files.tables.column_names import UNNAMED, model_columns, respelt
from surewhy.files.tables.level_lists import place_level_lists
from surewhy.files.tables.options import FileFormat, TableOptions
from surewhy.files.tables.parquet_tables import PARQUET_SUFFIXES, ParquetTable
from surewhy.files.tables.parsing import ColumnParser
from surewhy.files.tables.text_tables import CSV_SUFFIXES, WORKBOOK_SUFFIXES, TextTable
from surewhy.files.tables.type_inference import ColumnProfile, infer_decimal_marks, infer_type, stripped
from surewhy.tables.columns import is_missing

_BLOCK_CELLS, _SAMPLED_ROWS, _TRIED_ROWS = 400_000, 1_000, 50
_NAMED_TYPES = {"number": ColumnType("number"), "text": ColumnType("text"), "date": ColumnType("date")}


class TableFile:
    """A table that has been checked from end to end. Build it with `open_tables`.

    Its frames are indexed by the id column where there is one, and otherwise by row number from 0.
    """

    def __init__(
        self,
        source: ParquetTable | TextTable,
        positions: dict[str, int],
        id_column: str | None,
        missing: Sequence[str],
    ) -> None:
        self.path, self.columns, self.n_rows = source.path, list(positions), 0
        self.source, self._positions, self._missing = source, positions, missing
        self._id = [] if id_column is None else source.header.positions([id_column], " that --id names.")
        self._used = {*positions.values(), *self._id}
        self._block_rows = max(_BLOCK_CELLS // len(source.header.names), 1)
        # A column is either taken in the dtype that the file stores, or parsed from its cells' text.
        self._dtypes = source.dtypes(self._used) if isinstance(source, ParquetTable) else {}
        self.stored = {name: self._dtypes[j] for name, j in positions.items() if j in self._dtypes}
        self.profiles: dict[str, ColumnProfile] = {}
        self.parsers: dict[str, ColumnParser] = {}
        self.categories: dict[str, pd.CategoricalDtype] = {}

    def stored_type(self, name: str) -> ColumnType | None:
        if isinstance(self.source, ParquetTable) and self._positions[name] in self.source.text_columns:
            return ColumnType("text")
        return ColumnType.of_dtype(self.stored.get(name))

    def profile(self, names: Sequence[str]) -> None:
        """Read the file through, to count its rows and see how the cells of these columns are written."""
        self.profiles = {name: ColumnProfile(self.path, name, self.source.padded) for name in names}
        for block in self.source.blocks({self._positions[name] for name in names}, self._block_rows):
            self.n_rows += len(block)
            for name, profile in self.profiles.items():
                profile.add(self._as_text(block, name))

    def chunks(self, rows: int | None = None) -> Iterator[pd.DataFrame]:
        """Frames of at most `rows` rows, all with the same dtypes. Only one is in memory at a time."""
        start = 0
        for block in self.source.blocks(self._used, rows or self._block_rows):
            frame = self._frame(block)
            frame.index = pd.RangeIndex(start, start + len(frame))
            for j in self._id:
                ids = self._as_stored(block, j) if self._dtypes else stripped(block[j]).tolist()
                frame.index = pd.Index(ids, name=self.source.header.names[j])
            start += len(frame)
            yield frame

    def read(self) -> pd.DataFrame:
        return pd.concat(self.chunks())

    def labels(self, name: str) -> pd.Series:
        """A column that the model does not get, as texts, or as numbers if every cell is one."""
        (j,) = self.source.header.positions([name], ".")
        cells = [
            _cell_text(cell).strip()
            for block in self.source.blocks([j], self._block_rows)
            for cell in block[j]
        ]
        texts = pd.Series(
            [None if cell in ("", *self._missing) else cell for cell in cells], dtype=object, name=name
        )
        numbers = pd.to_numeric(texts.str.replace(",", "."), errors="coerce")
        return numbers if numbers.count() == texts.count() else texts

    def remarks(self) -> list[str]:
        """What was decided on the user's behalf. It is complete once the table has been read."""
        names = enumerate(self.source.header.names)
        spare = [name for j, name in names if j not in self._used and not name.startswith(UNNAMED)]
        left_out = [f"{self.path}: the model does not get {listing(spare)}."] if spare else []
        of_columns = [remark for parser in self.parsers.values() for remark in parser.remarks()]
        return left_out + self.source.remarks() + of_columns

    def first_cells(self) -> dict[str, set[str]]:
        """The distinct cells at the top of each column."""
        block = next(self.source.blocks(self._used, min(self._block_rows, _SAMPLED_ROWS)))
        return {name: set(stripped(self._as_text(block, name))) for name in self.columns}

    def first_rows(self, count: int) -> pd.DataFrame:
        return self._frame(next(self.source.blocks(self._used, count)))

    def empty_row(self) -> pd.DataFrame:
        """For a text table that has one."""
        return self._frame(pd.DataFrame("", [0], list(self._used), object))

    def _frame(self, block: pd.DataFrame) -> pd.DataFrame:
        frame = pd.DataFrame({name: self._values(block, name) for name in self.columns}, copy=False)
        for name, dtype in self.categories.items():
            frame[name] = frame[name].astype(object).astype(dtype)
        return frame

    def _values(self, block: pd.DataFrame, name: str) -> pd.Series | np.ndarray:
        if name in self.parsers:
            return self.parsers[name](self._as_text(block, name))
        return self._as_stored(block, self._positions[name])

    def _as_text(self, block: pd.DataFrame, name: str) -> pd.Series:
        cells = block[self._positions[name]]
        if self.stored:
            cells = pd.Series(map(_cell_text, cells.tolist()), cells.index, object)
        return cells.mask(stripped(cells).isin(self._missing), "") if self._missing else cells

    def _as_stored(self, block: pd.DataFrame, j: int) -> pd.Series:
        column, dtype = block[j].reset_index(drop=True), self._dtypes[j]
        # Categorical dtypes that differ only in level order compare equal, so astype would skip them.
        return column.cat.set_categories(dtype.categories) if dtype == "category" else column.astype(dtype)


def _cell_text(value: object) -> str:
    """As a text file would hold it. Whole numbers are stored as floats where some are missing."""
    return "" if is_missing(value) else str(value).removesuffix(".0" if isinstance(value, float) else "")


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
    existing = list(map(existing_file, paths))
    files = _typed_files(existing, options, expected, keep_empty_rows=True)
    gappy = next((file for file in files if file.source.has_empty_rows), None)
    # Such a line is a row of missing values, as pandas writes one, or else a gap that was left for the eye.
    if expected.try_rows is None:
        return files
    if gappy and expected.try_rows(gappy.empty_row()) is None:
        files = _typed_files(existing, options, expected, keep_empty_rows=False)
    for file in files:
        _settle_spaces(file, expected.try_rows)
    return files


def open_whole(path: Path, form: FileFormat, missing: Sequence[str]) -> TableFile:
    """A table whose every column is wanted, ids included."""
    names = _open_source(existing_file(path), form, (), keep_empty_rows=False).header.names
    return open_tables([path], TableOptions(data=form, columns=names, missing=missing))[0]


def _settle_spaces(file: TableFile, try_rows: Callable[[pd.DataFrame], Floats | None]) -> None:
    """A function lists no categories, but it scores a spelling that it does not know like any stranger."""
    texts = {name: one for name, one in file.parsers.items() if not (one.type.knows or one.type.categorical)}
    parsers = {name: one for name, one in texts.items() if one.spaced()}
    if not parsers:
        return

    def read_with(keep_spaces: bool | None) -> pd.DataFrame:
        for parser in parsers.values():
            parser.keep_spaces = keep_spaces
        return file.first_rows(_TRIED_ROWS)

    kept, bare, usual = read_with(True), read_with(False), read_with(None)
    names = list(parsers)
    spaced = (kept[names] != bare[names]) & kept[names].notna()
    if not spaced.to_numpy().any():
        return
    unknown = try_rows(usual.assign(**{name: usual[name].mask(spaced[name], STRANGER) for name in names}))

    def recognised(rows: pd.DataFrame) -> int:
        outputs = try_rows(rows)
        if outputs is None:
            return -1
        if unknown is None or unknown.shape != outputs.shape:
            return len(rows)
        return int((~np.isclose(outputs, unknown).all(axis=1)).sum())

    with_spaces, without = recognised(kept), recognised(bare)
    if with_spaces != without:
        for parser in parsers.values():
            parser.keep_spaces = with_spaces > without


def _typed_files(
    paths: list[Path], options: TableOptions, expected: Expected, keep_empty_rows: bool
) -> list[TableFile]:
    files = _open_files(paths, options, expected, keep_empty_rows)
    named = {respelt(name, files[0].columns): kind for name, kind in options.types.items()}
    known = _known_types(files, named, expected, options)
    for number, file in enumerate(files):
        parsed = [name for name in known if _needs_parsing(file, name, known[name], name in named, options)]
        with options.reading_file(number):
            file.profile(parsed)
    for name in known:
        if profiles := {file: file.profiles[name] for file in files if name in file.profiles}:
            every = list(profiles.values())
            inferred = infer_type(every, known[name], bool(options.date_format))
            for file, profile in profiles.items():
                file.parsers[name] = ColumnParser(profile, every, inferred, options.date_format)
    for number, file in enumerate(files):
        numeric = [parser.profile for parser in file.parsers.values() if parser.type.kind == "number"]
        with options.reading_file(number) as form:
            infer_decimal_marks(numeric, form.decimal, file.source.default_decimal)
    if categorical := {name: one.levels for name, one in known.items() if one and one.categorical}:
        _share_categories(files, categorical)
    return files


def _open_files(
    paths: list[Path], options: TableOptions, expected: Expected, keep_empty_rows: bool
) -> list[TableFile]:
    """Find each file's header, and the model's columns in it."""
    sources: list[ParquetTable | TextTable] = []
    for number, path in reversed(list(enumerate(paths))):
        # The last file comes first, since its names help to find the others' headers.
        wanted = expected.columns or options.columns or (sources[-1].header.names if sources else [])
        with options.reading_file(number) as form:
            has_ids = number == 0 and options.id_column is not None  # an applicant would have one
            sources.insert(0, _open_source(path, form, wanted, keep_empty_rows and not has_ids))

    def first_values(name: str) -> list[object]:
        (j,) = sources[-1].header.positions([name], ".")
        cells = next(sources[-1].blocks([j], _SAMPLED_ROWS))[j].tolist()
        return [cell for cell in cells if str(cell).strip()]

    with options.reading_file(len(sources) - 1):
        columns, remedy = model_columns([one.header for one in sources], options, expected, first_values)
    files = []
    for number, source in enumerate(sources):
        positions = dict(zip(columns, source.header.positions(columns, remedy), strict=True))
        files.append(TableFile(source, positions, None if number else options.id_column, options.missing))
    return files


def _open_source(
    path: Path, form: FileFormat, wanted: Sequence[str], keep_empty_rows: bool
) -> ParquetTable | TextTable:
    suffix, known = path.suffix.lower(), CSV_SUFFIXES + WORKBOOK_SUFFIXES + PARQUET_SUFFIXES
    if suffix not in known:
        raise InputError(
            f"Cannot tell what kind of table {path} is. Its name must end in {', '.join(known)}."
        )
    return (
        ParquetTable(path) if suffix in PARQUET_SUFFIXES else TextTable(path, form, wanted, keep_empty_rows)
    )


def _known_types(
    files: list[TableFile], named: dict[str, str], expected: Expected, options: TableOptions
) -> dict[str, ColumnType | None]:
    """For each column, the type that the user names, or else the model's, or else a Parquet file's."""
    typed = next((file for file in reversed(files) if file.stored), files[0])
    known: dict[str, ColumnType | None] = {}
    for j, name in enumerate(files[0].columns):
        fitted, stored = (expected.types.get(name, expected.types.get(j)), typed.stored_type(name))
        if named.get(name) == "category":
            known[name] = replace(stored or ColumnType("text"), categorical=True)
        elif name in named:
            known[name] = _NAMED_TYPES[named[name]]
        else:
            known[name] = (stored or fitted) if fitted is None or fitted.tentative else fitted
            if fitted and fitted.knows and stored == ColumnType("text"):
                known[name] = replace(fitted, tentative=False)
    if expected.level_lists:
        cells: dict[str, set[str]] = {name: set() for name in known}
        for number, file in enumerate(files):
            with options.reading_file(number):
                cells = {name: cells[name] | own for name, own in file.first_cells().items()}
        stored_so = {name: True for name in known if (one := typed.stored_type(name)) and one.categorical}
        stated = stored_so | {name: kind == "category" for name, kind in named.items()}
        for name, levels in place_level_lists(expected.level_lists, cells, stated).items():
            known[name] = ColumnType.of_levels(levels, True)
    return known


def _needs_parsing(
    file: TableFile, name: str, known: ColumnType | None, named: bool, options: TableOptions
) -> bool:
    """A stored dtype stands, unless an option changes it or codes have been stored as numbers."""
    if not file.stored:
        return True
    stored = getattr(file.stored_type(name), "kind", None)
    if options.missing and stored in ("number", "text"):
        return True
    if known is not None and known.knows is not None:  # its missing values must become texts
        return True
    if known is None or stored == known.kind:
        return False
    codes = known.kind == "text" and all(isinstance(level, str) for level in known.levels)
    return named or (codes and stored == "number")


def _share_categories(files: list[TableFile], levels: dict[str, tuple[Hashable, ...]]) -> None:
    """Give each Categorical column one list of levels: the model's, then any others."""
    seen: dict[str, set[Hashable]] = {name: set() for name in levels}
    for chunk in (chunk for file in files for chunk in file.chunks()):
        for name, values in seen.items():
            values.update(chunk[name].dropna().unique())
    for name, fitted in levels.items():
        dtype = pd.CategoricalDtype([*fitted, *sorted(seen[name].difference(fitted), key=str)])
        for file in files:
            stored = file.stored.get(name)
            if not (isinstance(stored, pd.CategoricalDtype) and stored.categories.equals(dtype.categories)):
                file.categories[name] = dtype
