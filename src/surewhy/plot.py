"""Figures drawn from results alone. Each takes an optional `ax` and returns the axes it drew on."""

from surewhy.views.plots.attributions import bar, waterfall
from surewhy.views.plots.audits import evidence
from surewhy.views.plots.heat_map import image
from surewhy.views.plots.highlights import text
from surewhy.views.plots.plans import changes
from surewhy.views.plots.populations import groups, importance
from surewhy.views.plots.scatters import beeswarm, dependence
from surewhy.views.plots.uncertainty import convergence, densities

__all__ = [
    "bar",
    "beeswarm",
    "changes",
    "convergence",
    "densities",
    "dependence",
    "evidence",
    "groups",
    "image",
    "importance",
    "text",
    "waterfall",
]
