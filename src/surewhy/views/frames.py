"""Summaries of many rows as pandas frames."""

from typing import Any

from surewhy.results.overview import ExplainedRows, Overview, WordOverview
from surewhy.results.record import Frame, frame


def importance_frame(results: ExplainedRows) -> Frame:
    overview = Overview.of(results, by_word=True)
    columns: dict[str, Any] = dict(zip(("importance", "low", "high"), overview.importance(), strict=True))
    if isinstance(overview, WordOverview):
        columns |= zip(("n_texts", "mean_where_present"), overview.where_present(), strict=True)
    return frame({"feature": overview.names} | columns).iloc[overview.order()].reset_index(drop=True)
