"""Figures drawn from results alone. Each takes an optional `ax` and returns the axes it drew on."""

from surewhy.views.plots.attributions import bar, convergence, densities, waterfall
from surewhy.views.plots.audits import evidence
from surewhy.views.plots.interactions import interactions
from surewhy.views.plots.overlays import image, text
from surewhy.views.plots.plans import changes
from surewhy.views.plots.populations import beeswarm, dependence, groups, importance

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
    "interactions",
    "text",
    "waterfall",
]
