"""Read the folder that a batch job wrote."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from surewhy.batching.manifest import read_manifest
from surewhy.batching.shard import REASONS, is_finished, results_path, shard_numbers, table_path
from surewhy.decision import Decision
from surewhy.errors import InputError, require
from surewhy.formatting import counted
from surewhy.results import storage
from surewhy.results.explanations import Explanations
from surewhy.results.overview import Overview
from surewhy.results.reasons import Reasons


class Shards:
    """A finished job's output. Iterating gives one `Explanations` per shard, without the failed rows.

    Their `labels` are the rows' ids, or else their numbers in the data. `surewhy.report` and the plots over
    many rows take it as it is, and hold one shard at a time.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self.manifest = read_manifest(self.folder)
        self.n_rows: int = self.manifest["n_rows"]
        self._numbers = shard_numbers(self.n_rows, self.manifest["settings"]["shard_rows"])
        if absent := sum(not is_finished(self.folder, number) for number in self._numbers):
            raise InputError(
                f"{folder} lacks {absent} of its {len(self._numbers)} shards. Run the job again to finish it."
            )

    def __iter__(self) -> Iterator[Explanations]:
        return (explanations for explanations, _ in self.parts())

    def parts(self) -> Iterator[tuple[Explanations, Reasons | None]]:
        """Each shard's explanations, with its `Reasons` if the job had a decision."""
        loaded = (storage.load(results_path(self.folder, number)) for number in self._numbers)
        return (part if isinstance(part, tuple) else (part, None) for part in loaded if part is not None)

    @property
    def decision(self) -> Decision | None:
        given = self.manifest["settings"].get("decision")
        return Decision(**given) if given else None

    def reasons(self) -> pd.DataFrame:
        """One line per row, as `Reasons.to_frame` gives it. The folder `_reasons` reads as the same table."""
        if not self.manifest["settings"].get("letters"):
            raise InputError(
                f"The job in {self.folder} had no decision. Its reasons are marked in to_frame()."
            )
        return require("pyarrow", "tables").concat_tables(self._tables(REASONS)).to_pandas()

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
        for table in self._tables(columns=["row", "status"]):
            counts.update(table.to_pandas().drop_duplicates("row")["status"])
        return dict(counts)

    def importance(self) -> pd.DataFrame:
        """A frame of each feature's mean absolute attribution and its interval, largest first."""
        overview = Overview.of(self)
        columns = dict(zip(("importance", "low", "high"), overview.importance(), strict=True))
        frame = pd.DataFrame({"feature": overview.names} | columns)
        return frame.iloc[overview.order()].reset_index(drop=True)

    def __repr__(self) -> str:
        rows, shards = counted(self.n_rows, "row"), counted(len(self._numbers), "shard")
        return f"Shards({str(self.folder)!r}): {rows} in {shards}"

    def _tables(self, part: str = "", **options: Any) -> Iterator[Any]:
        arrow, parquet = require("pyarrow", "tables"), require("pyarrow.parquet", "tables")
        for path in (table_path(self.folder / part, number) for number in self._numbers):
            try:
                yield parquet.read_table(path, page_checksum_verification=True, partitioning=None, **options)
            except (arrow.ArrowException, OSError) as error:
                raise InputError(f"{path} is damaged ({error}). Delete it and run the job again.") from error
