"""Read the folder that a batch job wrote."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from surewhy.batching.folder import JobFolder, damaged
from surewhy.decision import Decision
from surewhy.errors import InputError, require
from surewhy.files.writers import write_table
from surewhy.formatting import counted
from surewhy.results.explanations import Explanations
from surewhy.results.reasons import Reasons
from surewhy.results.record import view


class Shards:
    """A finished job's output. Iterating gives one `Explanations` per shard, without the failed rows.

    Their `labels` are the rows' ids, or else their numbers in the data. `surewhy.report` and the plots over
    many rows take it as it is, and hold one shard at a time.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self._files = JobFolder(self.folder)
        self.manifest, self._numbers = self._files.manifest, self._files.numbers
        self.n_rows: int = self.manifest["n_rows"]
        if absent := sum(not self._files.has(number) for number in self._numbers):
            raise InputError(
                f"{folder} lacks {absent} of its {len(self._numbers)} shards. Run the job again to finish it."
            )

    def __iter__(self) -> Iterator[Explanations]:
        return (explanations for explanations, _ in self.parts())

    def parts(self) -> Iterator[tuple[Explanations, Reasons | None]]:
        """Each shard's explanations, with its `Reasons` if the job had a decision."""
        for number in self._numbers:
            self._files.check(number)
            if (part := self._files.results(number)) is not None:
                yield part

    @property
    def decision(self) -> Decision | None:
        given = self.manifest["settings"].get("decision")
        return Decision(**given) if given else None

    def reasons(self) -> pd.DataFrame:
        """One line per row, as `Reasons.to_frame` gives it, with its `row` and any `error`."""
        return self._letters().to_pandas()

    def export_reasons(self, path: str | os.PathLike[str]) -> None:
        """Write that table as `Reasons.export` does."""
        write_table(self._letters().to_pydict(), path)

    def to_frame(self) -> pd.DataFrame:
        """Every line of every shard, in memory. Any Parquet reader can also read the folder as one table."""
        return require("pyarrow", "tables").concat_tables(self._tables()).to_pandas()

    def failures(self) -> pd.DataFrame:
        """A frame of the rows on which the model failed: `row`, `id` and `error`."""
        tables = self._tables(columns=["row", "id", "error"], filters=[("status", "=", "failed")])
        return require("pyarrow", "tables").concat_tables(tables).to_pandas()

    def statuses(self) -> dict[str, int]:
        """How many rows ended with each status, "failed" included."""
        counts: Counter[str] = Counter()
        for table in self._tables(columns=["row", "status"], read_dictionary=["status"]):
            firsts = np.flatnonzero(np.diff(table["row"].to_numpy(), prepend=-1))
            counts.update(table["status"].take(firsts).to_pylist())
        return dict(counts)

    def importance(self) -> pd.DataFrame:
        """A frame of each feature's mean absolute attribution and its interval, largest first."""
        return view("frames").importance_frame(self)

    def __repr__(self) -> str:
        rows, shards = counted(self.n_rows, "row"), counted(len(self._numbers), "shard")
        return f"Shards({str(self.folder)!r}): {rows} in {shards}"

    def _letters(self) -> Any:
        if not self.manifest["settings"].get("letters"):
            raise InputError(
                f"The job in {self.folder} had no decision. Its reasons are marked in to_frame()."
            )
        arrow, parquet = require("pyarrow", "tables"), require("pyarrow.parquet", "tables")
        return arrow.concat_tables(parquet.read_table(self._files.letters(n)) for n in self._numbers)

    def _tables(self, **options: Any) -> Iterator[Any]:
        arrow, parquet = require("pyarrow", "tables"), require("pyarrow.parquet", "tables")
        for number in self._numbers:
            self._files.check(number)
            path = self._files.table_path(number)
            try:
                yield parquet.read_table(path, page_checksum_verification=True, partitioning=None, **options)
            except (arrow.ArrowException, OSError) as error:
                raise damaged(path, error) from error
