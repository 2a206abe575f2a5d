"""Summaries of many rows as pandas frames."""

from surewhy.results.overview import ExplainedRows, Overview
from surewhy.results.record import Frame, frame


def importance_frame(results: ExplainedRows) -> Frame:
    overview = Overview.of(results)
    columns = dict(zip(("importance", "low", "high"), overview.importance(), strict=True))
    return frame({"feature": overview.names} | columns).iloc[overview.order()].reset_index(drop=True)
