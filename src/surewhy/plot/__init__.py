"""Figures drawn from results alone. Each takes an optional `ax` and returns the axes it drew on."""

from surewhy.lazy import lazy_names

_HOMES = {
    "bar": "attributions",
    "waterfall": "attributions",
    "densities": "uncertainty",
    "convergence": "uncertainty",
    "importance": "populations",
    "groups": "populations",
    "beeswarm": "scatters",
    "dependence": "scatters",
    "changes": "plans",
    "evidence": "audits",
    "image": "heat_map",
    "text": "highlights",
}
__all__ = list(_HOMES)
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
