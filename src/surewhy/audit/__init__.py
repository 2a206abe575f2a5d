"""Checks on whether an explanation, or a piece of recourse advice, can be trusted."""

from surewhy.lazy import lazy_names

_HOMES = {
    "scaffolding": "hidden_effects",
    "real_rows": "real_rows_view",
    "background": "background_fairness",
    "stability": "steadiness",
    "faithfulness": "deletion_curves",
    "recourse": "recourse_costs",
}
__all__ = list(_HOMES)
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
