"""Results as the columns of a CSV, Parquet or JSON file."""

from collections.abc import Sequence
from typing import Any

from surewhy.cli.sources import Source
from surewhy.files.writers import Columns
from surewhy.results.recourse import Counterfactuals


def plan_columns(result: Counterfactuals) -> dict[str, list[Any]]:
    records = result.records()
    return {name: [record[name] for record in records] for name in records[0]}


def audit_columns(audits: Sequence[Any]) -> dict[str, list[Any]]:
    fields = ("verdict", "feature", "sentence", "seed")
    return {"audit": [type(audit).__name__ for audit in audits]} | {
        name: [getattr(audit, name, None) for audit in audits] for name in fields
    }


def with_rows(columns: Columns, source: Source) -> Columns:
    """The same table, with each row's number in DATA and its id."""
    places = columns["row"]
    named = {} if source.ids is None else {"id": [source.ids[i] for i in places]}
    rest = {name: cells for name, cells in columns.items() if name != "row"}
    return {"row": [source.numbers[i] for i in places]} | named | rest
