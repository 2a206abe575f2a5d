"""The parts of the table estimators, and how to switch each off or change its constant."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import numpy as np

from surewhy.attribution.engine import stopping
from surewhy.attribution.estimators.linear_surrogate import fit, neighbourhoods
from surewhy.attribution.estimators.table_sampling import background_shapley, cells, proxy, survey, survey_fit
from surewhy.attribution.estimators.table_sampling.proxy import Proxy
from surewhy.statistics import least_squares


def _penalties(terms, factor=1e9):
    penalties = cells.PENALTIES.copy()
    penalties[terms] *= factor
    return [(survey_fit, "PENALTIES", penalties)]


def _rows(gap, extremeness, misfit):
    def row_sizes(problem):
        known, gaps = cells.Covariates.of(problem), np.abs(problem.base_outputs - problem.prediction)[:, 0]
        misses = cells.additive_fit(problem).misfit
        parts = [cells.relative(part) for part in (np.ones(len(gaps)), gaps, known.extremeness, misses)]
        return np.average(parts, axis=0, weights=[1, gap, extremeness, misfit])

    return [(module, "row_sizes", row_sizes) for module in (cells, neighbourhoods)]


def _guesses(*kept):
    start, guesses = Proxy.__init__, Proxy.guesses

    def started(self, *arguments):
        start(self, *arguments)
        self.totals[0] *= kept[0]

    def some(self, *arguments):
        return [one * keep for one, keep in zip(guesses(self, *arguments), kept, strict=False)]

    return [(Proxy, "__init__", started), (Proxy, "guesses", some)]


SURROGATES = {
    "largest residual": [(least_squares, "_LARGEST", 0)],
    "unseen residual": [(fit, "_UNSEEN", 0)],
    "margin": [(least_squares, "_MARGIN", 1)],
}
PARTS = {
    "shapley": {
        "value covariate": _penalties([0]),
        "cosines": _penalties(slice(1, -2)),
        "output covariates": _penalties([-2, -1]),
        "cosines and outputs": _penalties(slice(1, None)),
        "penalties x 4": _penalties(slice(None), 4),
        "penalties / 4": _penalties(slice(None), 1 / 4),
        "distance weights": [(cells, "_distances", lambda _, differs, fit, block: 2.0 * differs[block])],
        "gap weights": _rows(0, 1, 1),
        "extremeness weights": _rows(1, 0, 1),
        "misfit weights": _rows(1, 1, 0),
        "all row weights": _rows(0, 0, 0),
        "likely values": _guesses(0, 1),
        "likely coalitions": _guesses(1, 0),
        "scored coalitions": [(proxy, "_link", lambda *given: None)],
        "both guesses": _guesses(0, 0),
        "guesses, cosines, outputs": _guesses(0, 0) + _penalties(slice(1, None)),
        "guess penalty x 10": [(survey_fit, "_GUESS_PENALTY", 2)],
        "aiming": [(survey.Survey, "aim", lambda self, doubts: None)],
        "aim within reach": [(stopping.Assessment, "doubts_within", lambda self, left: self.doubts)],
        "caution": [(survey, "_CAUTION", 1), (survey, "_MOST_GROWTH", 1e9)],
        "aimed floor": [(survey, "_LEAST_AIMED_SHARE", 0)],
        "interaction allowance": [(survey_fit, "_INTERACTIONS", 0)],
        "Neyman allocation": [(survey, "_LEAST_SHARE", 1e6)],
        "even floor": [(survey, "_LEAST_SHARE", 0.01)],
        "within-cell share": [(survey_fit, "_PRIOR_REPEATS", 1e9)],
        "ties allowance": [(survey_fit, "_UNSEEN", 1e-9)],
        "largest term": [(survey_fit, "_LARGEST", 0)],
        "narrow opening": [(background_shapley, "_NARROW_OPENING", 0)],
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
