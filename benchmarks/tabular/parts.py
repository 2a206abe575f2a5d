"""The parts of the table estimators, and how to switch each off or change its constant."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import numpy as np

from surewhy.attribution.estimators.linear_surrogate import neighbourhoods
from surewhy.attribution.estimators.table_sampling import background_shapley, cells, survey, survey_fit
from surewhy.statistics import least_squares


def _penalties(terms, factor=1e9):
    penalties = cells.PENALTIES.copy()
    penalties[terms] *= factor
    return [(survey_fit, "PENALTIES", penalties)]


def _rows(gap, extremeness, misfit):
    def row_sizes(problem):
        known, gaps = cells.Covariates.of(problem), np.abs(problem.base_outputs - problem.prediction)[:, 0]
        parts = [cells.relative(part) for part in (np.ones(len(gaps)), gaps, known.extremeness, known.misfit)]
        return np.average(parts, axis=0, weights=[1, gap, extremeness, misfit])

    return [(module, "row_sizes", row_sizes) for module in (cells, neighbourhoods)]


SURROGATES = {
    "largest residual": [(least_squares, "_LARGEST", 0)],
    "margin": [(least_squares, "_MARGIN", 1)],
}
PARTS = {
    "shapley": {
        "value covariate": _penalties([0]),
        "cosines": _penalties(slice(1, -2)),
        "output covariates": _penalties([-2, -1]),
        "penalties x 4": _penalties(slice(None), 4),
        "penalties / 4": _penalties(slice(None), 1 / 4),
        "distance weights": [(cells, "_distances", lambda _, differs: differs.astype(np.float32))],
        "gap weights": _rows(0, 1, 1),
        "extremeness weights": _rows(1, 0, 1),
        "misfit weights": _rows(1, 1, 0),
        "all row weights": _rows(0, 0, 0),
        "Neyman allocation": [(survey, "_LEAST_SHARE", 1e6)],
        "even floor": [(survey, "_LEAST_SHARE", 0.01)],
        "within-cell share": [(survey_fit, "_PRIOR_REPEATS", 1e9)],
        "ties allowance": [(survey_fit, "_UNSEEN", 1e-9)],
        "largest term": [(survey_fit, "_LARGEST", 0)],
        "opening / 2": [(background_shapley, "_OPENING_OBSERVATIONS", 12)],
        "row regression": [(background_shapley, "_SHARE_FOR_REGRESSION", 2)],
    },
    "lime": {
        "rare sides": [(neighbourhoods, "_RARE", 0)],
        "far values": [(neighbourhoods, "_FAR", 1e9)],
        "control variates": [(neighbourhoods, "_MOST_CONTROLLED", 0)],
        "control penalty": [(neighbourhoods, "_CONTROL_PENALTY", 0)],
        **SURROGATES,
    },
    "bayesshap": {"row weights": _rows(0, 0, 0), **SURROGATES},
}


@contextmanager
def without(method, part):
    """None leaves every part on."""
    with ExitStack() as stack:
        for change in PARTS[method][part] if part else []:
            stack.enter_context(patch.object(*change))
        yield
