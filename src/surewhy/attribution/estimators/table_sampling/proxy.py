"""Control variates: guesses at each observation that cost no model calls, and whose means are known exactly.

A poor guess saves nothing and biases nothing. See docs/theory/table-shapley.md.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import expit, logit

from surewhy.arrays import Bools, Floats, Ints
from surewhy.attribution.estimators.estimator import Problem
from surewhy.attribution.perturbations import Perturbations
from surewhy.statistics.threads import one_thread

_FITTED_CELLS = 2**18  # which bounds the time of a fit that need only be rough
_RIDGE = 10.0  # times the penalties of a survey, as correlated columns make the fit unsteady
_COALITIONS = 8  # that stand for all of a row's; their own noise is an eighth of what they remove
_SCORED = 2  # further coalitions that a model's reading scores for each observation
_STRATA = 8  # of the background by its score; they leave about 1 / 64 of the variance of a smooth slope


class AdditiveFit:
    """The background's outputs as a sum of one effect per feature. Probabilities add up in log-odds."""

    @one_thread()
    def __init__(self, outputs: Floats, d: int, basis: Callable[[slice], Floats]) -> None:
        """`basis(rows)` gives (terms, features, rows) functions of the cells, scaled by their priors."""
        margins, n = np.minimum(outputs, 1 - outputs), len(outputs)
        self.is_logit = bool(margins.min() >= 0 and margins.any())
        self._margin = max(margins.min(where=margins > 0, initial=0.5), 1e-9) / 2  # in place of 0 and 1
        self._centre, self.spread = outputs.mean(), float(outputs.std()) or 1.0
        self.scores = self.score(outputs)

        some, step = slice(None, None, -(-d * n // _FITTED_CELLS)), max(_FITTED_CELLS // d, 1)
        design, target = basis(some).reshape(-1, len(outputs[some])).T.astype(np.float64), self.scores[some]
        slopes = _ridge(design - design.mean(axis=0), target - target.mean())
        slopes = slopes.reshape(-1, d, 1).astype(np.float32)
        self.effects = np.hstack(
            [(basis(slice(i, i + step)) * slopes).sum(axis=0) for i in range(0, n, step)]
        )
        misses = self.scores - self.effects.sum(axis=0)
        self.misfit = np.abs(misses - np.median(misses))

    def score(self, outputs: Floats) -> Floats:
        if self.is_logit:
            return logit(np.clip(outputs, self._margin, 1 - self._margin))
        return (outputs - self._centre) / self.spread


class Proxy:
    """The additive fit as a stand-in for the model, between one input and each background row."""

    def __init__(self, fit: AdditiveFit, problem: Problem) -> None:
        background, self._fit, self._rng = problem.background, fit, problem.rng
        assert background is not None and problem.row is not None
        # The input takes the effects of the background's next values, so that null cells have no step.
        places = np.minimum(background.members(problem.row, problem.row)[0], len(background) - 1)[:, None]
        self.own = np.take_along_axis(fit.effects, np.take_along_axis(background.order, places, 1), 1)
        gaps = fit.score(problem.prediction[0]) - fit.scores
        self._gaps = np.where(np.abs(gaps) > 1e-6, gaps, 1e-6)
        self.secants = np.ones(len(gaps), np.float32)  # of the link, from each row to the input
        if fit.is_logit:
            self.secants[:] = (expit(fit.scores + self._gaps) - expit(fit.scores)) / self._gaps
        self.totals = np.zeros((1 + fit.is_logit, len(places)))
        for block in blocks(*fit.effects.shape):
            self.totals[0, block] = (self.own[block] - fit.effects[block]) @ self.secants

    def guesses(self, rows: Ints, masks: Bools, obs: tuple[Ints, Ints]) -> list[Floats]:
        """For clusters with these rows and masks. `obs` holds each observation's cluster and feature.

        The first is the cell's likely value. The second, for probabilities, is how far the observation's
        coalition puts it off that. Their means add up to `totals` over a feature's cells.
        """
        steps, cluster = (self.own - self._fit.effects[:, rows]).T.astype(np.float64), obs[0]
        likely = steps[obs] * self.secants[rows[cluster]]
        if not self._fit.is_logit:
            return [likely]
        # The steps are stretched to lead exactly from the row's output to the input's.
        gaps, sizes = self._gaps[rows], np.abs(steps)
        steps += sizes * ((gaps - steps.sum(axis=1)) / sizes.sum(axis=1).clip(1e-9))[:, None]
        middle, half = (self._fit.scores[rows] + gaps / 2)[cluster], steps[obs] / 2

        def contribution(kept: Bools) -> Floats:
            others = ((steps * kept).sum(axis=1) - gaps / 2)[cluster] + np.where(kept[obs], -half, half)
            sides = np.array([middle + others, middle - others])
            return np.asarray(expit(sides + half) - expit(sides - half)).mean(axis=0)

        # A coalition goes with its complement, so chances up to a half cover all.
        chances = (np.arange(_COALITIONS)[:, None, None] + self._rng.random((len(rows), 1))) / _COALITIONS / 2
        usual = sum(contribution(self._rng.random(masks.shape, np.float32) < chance) for chance in chances)
        return [likely, contribution(masks) - usual / _COALITIONS]


class KnownGame:
    """The model's own additive score, as a stand-in for an output that is a function of it."""

    def __init__(self, problem: Problem) -> None:
        assert problem.control is not None
        self._control = control = problem.control
        self._rng = problem.rng
        scores = control.background_scores[:, 0]
        strata = problem.cached("strata", partial(_strata, scores))
        gaps, outputs = control.score[0] - scores, problem.prediction[0] - problem.base_outputs[:, 0]
        squares = np.bincount(strata, control.weights * gaps**2)
        slopes = np.bincount(strata, outputs * gaps) / np.where(squares > 0, squares, np.inf)
        self._slopes, values = slopes[strata] * control.weights, control.values(strata)
        self._link = problem.cached("link", partial(_link, scores, problem, control.weights))
        self.totals = np.zeros((0 if values is None else 1 + (self._link is not None), problem.n_features))
        if values is not None:  # otherwise they are too dear
            self.totals[0] = slopes @ values[:, :, 0] * len(strata)

    def guesses(self, rows: Ints, masks: Bools, obs: tuple[Ints, Ints]) -> list[Floats]:
        """As `Proxy.guesses`. The first is the score's contribution, stretched by its stratum's slope.

        The second is how far the observation's coalition puts the output's contribution off that of others.
        """
        drawn = [random_coalitions(masks.shape, self._rng) for _ in range(_SCORED * (self._link is not None))]
        kept, cluster = np.array([masks, *drawn]), obs[0]
        flipped = kept[:, cluster] ^ (obs[1][:, None] == np.arange(masks.shape[1]))
        keep, signs = np.hstack([kept, flipped]), np.where(kept[:, *obs], -0.5, 0.5)
        donors = np.tile(np.append(rows, rows[cluster]), 2 * len(kept))
        scores = self._scores(Perturbations(np.vstack([*keep, *~keep]), donors)).reshape(2, len(kept), -1)

        def contributions(outputs: Floats) -> Floats:
            odd = outputs[0] - outputs[1]
            return signs * (odd[:, len(rows) :] - odd[:, cluster])

        guesses = [contributions(scores)[0] * self._slopes[rows[cluster]]]
        if self._link is not None:
            linked = contributions(np.interp(scores, *self._link)) * self._control.weights[rows[cluster]]
            guesses.append(linked[0] - linked.mean(axis=0))
        return guesses

    def _scores(self, perturbations: Perturbations) -> Floats:
        step = max(2**20 // len(self._control.cells), 1)
        parts = (perturbations[i : i + step] for i in range(0, len(perturbations) or 1, step))
        return np.concatenate([self._control.outputs(part)[:, 0] for part in parts])


def random_coalitions(shape: tuple[int, ...], rng: np.random.Generator) -> Bools:
    """Keeping each feature with one uniform probability gives coalitions their Shapley weights."""
    return rng.random(shape, np.float32) < rng.random((shape[0], 1), np.float32)


def _link(scores: Floats, problem: Problem, weights: Floats) -> tuple[Floats, Floats] | None:
    """The background's scores and outputs, if those rise in steps. `Proxy` follows a smooth link for less."""
    order = np.argsort(scores)
    order = order[weights[order] > 0]
    stretched = problem.base_outputs[order, 0]  # from the input's output, by each row's weight
    outputs = stretched + (stretched - problem.prediction[0]) * (1 / weights[order] - 1)
    rises, rounding = np.diff(outputs)[np.diff(scores[order]) > 0], 1e-9 * np.ptp(outputs)
    has_steps = (rises >= -rounding).all() and 2 * np.count_nonzero(rises > rounding) < len(rises)
    return (scores[order], outputs) if has_steps else None


def blocks(features: int, rows: int) -> list[slice]:
    """Of features whose cells stay in the processor's cache."""
    step = max(2**16 // rows, 1)
    return [slice(start, start + step) for start in range(0, features, step)]


def _ridge(design: Floats, target: Floats) -> Floats:
    """Solved over the rows or over the columns, whichever are fewer."""
    identity = np.eye(min(design.shape)) * _RIDGE
    if len(design) == len(identity):
        return np.asarray(design.T @ np.linalg.solve(design @ design.T + identity, target))
    return np.asarray(np.linalg.solve(design.T @ design + identity, design.T @ target))


def _strata(scores: Floats) -> Ints:
    edges = np.quantile(scores, np.arange(1, _STRATA) / _STRATA)
    return np.unique(edges.searchsorted(scores), return_inverse=True)[1]
