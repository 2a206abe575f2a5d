"""DATA as the library's inputs: a table, texts or images."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np

from surewhy.cli.terminal import note
from surewhy.errors import InputError, listing
from surewhy.files.documents import (
    IMAGE_SUFFIXES,
    TEXT_SUFFIXES,
    files_in,
    load_image,
    read_images,
    read_texts,
)
from surewhy.files.expectations import Expected
from surewhy.files.tables.options import FileFormat, TableOptions, naming_options
from surewhy.files.tables.reader import TableFile, open_tables, open_whole
from surewhy.results.lines import Lines

Options: TypeAlias = Mapping[str, Any]
InputKind: TypeAlias = Literal["table", "text", "image"]


@dataclass(frozen=True)
class Source:
    inputs: Any  # the chosen rows
    numbers: Sequence[int]  # their places in DATA, from 0
    ids: Sequence[Any] | None
    everything: Any = None  # tables: all of DATA
    background: Any = None
    groups: Mapping[str, Any] = field(
        default_factory=dict
    )  # of all of DATA: --sensitive columns that are no inputs

    @property
    def labels(self) -> list[str]:
        return [f"Row {n}" for n in self.numbers] if self.ids is None else list(map(str, self.ids))

    def named(self, columns: Lines) -> Lines:
        """The same table, with each row's number in DATA."""
        return {**columns, "row": np.asarray(self.numbers)[np.asarray(columns["row"], np.intp)]}


def kind_of(options: Options) -> InputKind:
    data: Path = options["data"]
    if not data.exists():
        raise InputError(f"{data} does not exist. Check the path.")
    if options.get("pair_column") and options["text_column"] in (None, options["pair_column"]):
        raise InputError("--pair-column needs --text-column, naming another column of the table.")
    if data.is_dir():
        images, texts = files_in(data, IMAGE_SUFFIXES), files_in(data, TEXT_SUFFIXES)
        if not (images or texts):
            raise InputError(f"The folder {data} holds no images and no .txt or .md files.")
        return "image" if len(images) >= len(texts) else "text"
    if data.suffix.lower() in IMAGE_SUFFIXES:
        return "image"
    delimited = options["background"] or options["delimiter"]
    lines = data.suffix.lower() in TEXT_SUFFIXES and not delimited
    return "text" if lines or options.get("text_column") else "table"


def table_options(options: Options) -> TableOptions:
    formats: dict[str, Any] = {
        name: FileFormat(**{one.name: options[prefix + one.name] for one in fields(FileFormat)})
        for name, prefix in (("data", ""), ("background", "background_"))
    }
    return TableOptions(**{one.name: options[one.name] for one in fields(TableOptions)} | formats)


def open_table_files(options: Options, expected: Expected) -> list[TableFile]:
    """DATA, then the background if that is another file. Neither is in memory yet."""
    data, background = options["data"], options["background"]
    # One workbook may hold both, on different sheets.
    same = background is None or (background == data and options["background_sheet"] is None)
    chosen, weights = table_options(options), options["weights"]
    if weights is not None:
        if weights in (expected.columns or chosen.columns):
            raise InputError(f"--weights names {weights!r}, which is one of the model's columns.")
        read_weights(options)  # so that a wrong name is told as that of --weights
        chosen = replace(chosen, ignore=[*chosen.ignore, weights])
    return open_tables([data] if same else [data, background], chosen, expected)


def read_weights(options: Options) -> Any:
    """The numbers in the column that --weights names. A row without one is left out."""
    name, path, own = options["weights"], options["background"] or options["data"], table_options(options)
    layout = own.background if options["background"] else own.data
    try:
        chosen = TableOptions(data=layout, missing=own.missing, columns=[name], types={name: "number"})
        return open_tables([path], chosen)[0].read()[name].dropna().to_numpy(float)
    except InputError as error:
        raise InputError(str(error).replace("--type names", "--weights names")) from error


def read_source(options: Options, kind: InputKind, expected: Expected) -> Source:
    if kind == "table":
        return _table(options, open_table_files(options, expected))
    if options["background"] is not None or options["weights"] is not None:
        raise InputError("--background and --weights are for tables. Leave them out for texts and images.")
    if columns := [name for name in (options.get("text_column"), options.get("pair_column")) if name]:
        chosen = replace(table_options(options), columns=columns, types=dict.fromkeys(columns, "text"))
        source = _table(options, open_tables([options["data"]], chosen))
        texts = [source.inputs[name].fillna("").tolist() for name in columns]
        return Source(
            texts[0] if len(texts) == 1 else list(zip(*texts, strict=True)), source.numbers, source.ids
        )
    named: Mapping[str, Any] = (
        read_texts(options["data"], options["encoding"]) if kind == "text" else read_images(options["data"])
    )
    names, numbers = list(named), chosen_rows(options.get("rows"), len(named))
    ids = [names[n] for n in numbers]
    return Source([named[name] if kind == "text" else load_image(named[name]) for name in ids], numbers, ids)


def _table(options: Options, files: list[TableFile]) -> Source:
    numbers = chosen_rows(options.get("rows"), files[0].n_rows)
    frames = [file.read() for file in files]
    note_remarks(files)
    if len(frames) == 2:
        _note_new_categories(files[0].path, *frames)
    rows = frames[0] if options.get("rows") is None else frames[0].iloc[list(numbers)]
    ids = rows.index.tolist() if options["id_column"] else None
    groups = {
        name: files[0].labels(name).set_axis(frames[0].index) for name in spare_sensitive(options, files[0])
    }
    return Source(rows, numbers, ids, frames[0], frames[-1], groups)


def spare_sensitive(options: Options, file: TableFile) -> list[str]:
    """The --sensitive columns that DATA has and the model does not take."""
    found = {name: file.source.header.find(name) for name in options.get("sensitive", ())}
    taken = {file.source.header.find(name) for name in file.columns}
    return [name for name, j in found.items() if j is not None and j not in taken]


def read_claimed(options: Options) -> Any:
    """A vendor's table, with all its columns."""
    form = FileFormat(**{one.name: options[f"claimed_{one.name}"] for one in fields(FileFormat)})
    with naming_options("--claimed-"):
        file = open_whole(options["claimed"], form, options["missing"])
        table = file.read()
    note_remarks([file])
    return table


def note_remarks(files: list[TableFile]) -> None:
    for file in files:
        for remark in file.remarks():
            note(f"Note: {remark}")


def _note_new_categories(path: Path, data: Any, background: Any) -> None:
    """A misspelt category is still text, and many models take it without complaint."""
    for name in data.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz"]):
        known = set(background[name].dropna())
        new = [value for value in data[name].dropna().unique() if value not in known]
        if new and len(known) <= max(len(background) // 2, 50):  # not names or free text
            note(f"Note: {path}: column {name!r} holds {listing(new, 3)}, which the background lacks.")


def chosen_rows(text: str | None, n_rows: int) -> Sequence[int]:
    if text is None:
        return range(n_rows)
    chosen: dict[int, None] = {}
    for part in text.split(","):
        match = re.fullmatch(r"(\d+)(?:-(\d+))?", part.strip())
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (1, 0)
        if first > last:
            raise InputError(f"--rows: {part!r} is not a row or a range of rows. Write them as in 0-49,107.")
        if first >= n_rows:
            raise InputError(f"--rows: there is no row {first}. The rows are 0 to {n_rows - 1}.")
        chosen |= dict.fromkeys(range(first, min(last + 1, n_rows)))
    return list(chosen)
