"""The survey's population: one cell per feature and background row, and what is known of each for free."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.attribution.background import Background
from surewhy.attribution.estimators.estimator import Problem
from surewhy.attribution.estimators.table_sampling.proxy import AdditiveFit, KnownGame, Proxy, blocks
from surewhy.statistics.threads import one_thread

# Prior precision of each term of `_terms`, in observations. A step's k-th cosine coefficient falls as 1 / k,
# hence the squares. `python -m benchmarks.tabular.ablation` varies the others.
PENALTIES = np.array([0.3, 1, 4, 9, 16, 25, 4, 4]) * 2


class Covariates:
    """Auxiliary variables: functions of a cell's value and its row's output, with known table totals."""

    @one_thread()
    def __init__(self, background: Background, outputs: Floats) -> None:
        self.output = _standardise(outputs).astype(np.float32)
        self.scores = np.empty(background.codes.shape[::-1], np.float32)  # (features, rows), standardised
        self.cosine = np.empty_like(self.scores)  # cos(pi * rank)
        for j, column in enumerate(background.codes.T):
            if background.ordered[j]:
                self.scores[j] = standard_score(column, background.mean[j], background.deviation[j])
                self.cosine[j] = _rank_cosine(background.order[j], background.sorted_codes[j])
            else:  # levels have no order, so they are placed by their rows' mean output
                level = np.unique(column, return_inverse=True)[1]
                place = (np.bincount(level, self.output) / (np.bincount(level) + 1))[level]
                order = np.argsort(place)
                self.scores[j], self.cosine[j] = _standardise(place), _rank_cosine(order, place[order])
        self.extremeness = np.zeros(len(background), np.float32)  # of each row's most unusual value
        for scores in self.scores:
            np.maximum(self.extremeness, relative(np.abs(scores)), out=self.extremeness)
        self._totals = np.concatenate(
            [
                _terms(self.scores[block], self.cosine[block], self.output).sum(axis=2, dtype=np.float64).T
                for block in blocks(len(self.scores), len(background))
            ]
        )

    @classmethod
    def of(cls, problem: Problem) -> "Covariates":
        assert problem.background is not None
        return problem.cached("covariates", partial(cls, problem.background, problem.base_outputs[:, 0]))

    def basis(self, rows: slice) -> Floats:
        """The terms that depend on a cell's value alone, each over the root of its penalty."""
        terms = _terms(self.scores[:, rows], self.cosine[:, rows], self.output[rows])
        return (terms * PENALTIES[:, None, None].astype(np.float32) ** -0.5)[:-2]

    def at(self, cells: Ints, rows: Ints) -> Floats:
        """(terms, *cells.shape). A cell's number is feature * background rows + row."""
        return _terms(self.scores.take(cells), self.cosine.take(cells), self.output.take(rows))

    def means(self, differs: Bools, counts: Ints) -> Floats:
        """(features, terms): the mean over the rows where each feature differs from the input."""
        features, rows = differs.shape
        # The other rows share one value, and the terms are linear in the output.
        equal = np.arange(features) * rows + differs.argmin(axis=1)
        output_sums = self.output.sum(dtype=np.float64) - np.einsum("jb,b->j", differs, self.output)
        typical = _terms(
            self.scores.take(equal), self.cosine.take(equal), output_sums / np.maximum(rows - counts, 1)
        )
        return (self._totals - typical.T * (rows - counts)[:, None]) / np.maximum(counts, 1)[:, None]


def standard_score(codes: Floats, mean: Floats, deviation: Floats) -> Floats:
    """Missing and infinite values count as average."""
    return np.where(np.isfinite(codes), codes - mean, 0) / np.where(deviation > 0, deviation, 1)


def relative(sizes: Floats) -> Floats:
    """As multiples of their mean. Sizes that are all zero are all average."""
    return sizes / sizes.mean() if sizes.any() else np.ones_like(sizes)


def additive_fit(problem: Problem) -> AdditiveFit:
    fit = partial(AdditiveFit, problem.base_outputs[:, 0], problem.n_features, Covariates.of(problem).basis)
    return problem.cached("additive fit", fit)


def row_sizes(problem: Problem) -> Floats:
    """How much each background row may matter, with mean 1.

    It is an even mixture of four guesses, one of them uniform, so no row is drawn less than a quarter as
    often as any of them asks. Nothing is capped, since a few rows can hold most of a mean.
    """
    gaps = np.abs(problem.base_outputs - problem.prediction).sum(axis=1)
    guesses = gaps, Covariates.of(problem).extremeness, additive_fit(problem).misfit
    return np.asarray(1 + sum(map(relative, guesses))) / 4


def _distances(problem: Problem, differs: Bools, proxy: Proxy, block: slice) -> Floats:
    """For a block of features, how far each cell lies from the input in value and in effect: 2 on average."""
    background, row = problem.background, problem.row
    assert background is not None and row is not None
    own = standard_score(row[block], background.mean[block], background.deviation[block]).astype(np.float32)
    distances = Covariates.of(problem).scores[block] - own[:, None]
    distances[~background.ordered[block] | np.isnan(row[block])] = 1
    steps = additive_fit(problem).effects[block] - proxy.own[block]
    distances *= differs[block]
    counts = _counts(differs[block]).astype(np.float32)
    for one in (distances, steps):
        one *= (counts / np.maximum(np.abs(one, out=one).sum(axis=1), 1e-9))[:, None]
    return np.add(distances, steps, out=distances)


def _terms(score: Floats, cosine: Floats, output: Floats) -> Floats:
    terms = np.empty((len(PENALTIES), *score.shape), np.float32)
    terms[0], terms[1], terms[2] = score, cosine, 2 * cosine * cosine - 1
    for k in range(3, len(terms) - 2):  # cos(k x) by Chebyshev's recurrence
        terms[k] = 2 * cosine * terms[k - 1] - terms[k - 2]
    terms[-2], terms[-1] = output, output * score
    return terms


def _standardise(values: Floats) -> Floats:
    return standard_score(values, values.mean(), values.std())


def _rank_cosine(order: Ints, ascending: Floats) -> Floats:
    cosine = np.empty(len(order), np.float32)
    ranks = (ascending.searchsorted(ascending, "left") + ascending.searchsorted(ascending, "right")) / 2
    cosine[order] = np.cos((np.pi / len(order) * ranks).astype(np.float32))
    return cosine


def _counts(differs: Bools) -> Ints:
    """Long lines are counted ten times as fast one by one."""
    return np.array(list(map(np.count_nonzero, differs)), np.intp)


@dataclass(frozen=True)
class Cells:
    """One input's cells. They are sampled with probability proportional to `weights`."""

    weights: Floats  # (features, rows): a guess at each cell's size, about 1 on average and 0 if null
    sizes: Ints  # (features,): the cells that are not null
    covariates: Covariates | None = None
    covariate_means: Floats | None = None
    stand_ins: tuple[KnownGame | Proxy, ...] = ()  # for the model, whose guesses are covariates too
    interaction: float = 0.0  # the squared size of one that a sample may well have missed

    @cached_property
    def lightest(self) -> Floats:
        parts = (self.weights[block] for block in blocks(*self.weights.shape))
        return np.concatenate([(part + (part == 0)).min(axis=1, initial=1) for part in parts])

    @classmethod
    @one_thread()
    def of(cls, problem: Problem, differs: Bools) -> "Cells":
        differs = np.ascontiguousarray(differs.T)
        sizes, background = _counts(differs), problem.background
        if background is None or problem.row is None or len(background) == 1:
            return cls(differs.astype(np.float32), sizes)
        covariates, fit = Covariates.of(problem), additive_fit(problem)
        proxy, known = Proxy(fit, problem), KnownGame(problem) if problem.control else None
        # By the cell's distance from the input, which suits additive effects, by its row, and evenly.
        by_distance, by_row = (
            (1 + relative(proxy.secants)) / 10,
            (row_sizes(problem) + 0.5).astype(np.float32) / 2.5,
        )
        weights = np.empty(differs.shape, np.float32)
        for block in blocks(*differs.shape):
            weights[block] = (_distances(problem, differs, proxy, block) * by_distance + by_row) * differs[
                block
            ]
        # The share of the misfit's mean square beyond that of an exponential tail. Probabilities have none.
        typical = float(fit.misfit.mean()) ** 2
        heavy = max(1 - 2 * typical / (np.mean(fit.misfit**2) or 1), 0) * (not fit.is_logit)
        stand_ins = (known, proxy) if known and len(known.totals) else (proxy,)
        interaction = heavy * typical * fit.spread**2
        return cls(weights, sizes, covariates, covariates.means(differs, sizes), stand_ins, interaction)
