"""The survey's population: one cell per feature and background row, and what is known of each for free."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.attribution.background import Background
from surewhy.attribution.estimators.estimator import Problem

_COSINES = 5
# Prior precision of each term of `_terms`, in observations: finer detail needs more evidence.
PENALTIES = np.array([0.3, 3, 5, 10, 16, 24, 4, 4, 10])


class Covariates:
    """Auxiliary variables: functions of a cell's value and its row's output, with known table totals."""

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
        self._totals = np.concatenate(
            [
                _terms(self.scores[block], self.cosine[block], self.output).sum(axis=2, dtype=np.float64).T
                for block in _blocks(len(self.scores), len(background))
            ]
        )

    @classmethod
    def of(cls, problem: Problem) -> "Covariates":
        assert problem.background is not None
        return problem.cached("covariates", partial(cls, problem.background, problem.base_outputs[:, 0]))

    def at(self, cells: Ints, rows: Ints) -> Floats:
        """(terms, *cells.shape). A cell's number is feature * background rows + row."""
        return _terms(self.scores.take(cells), self.cosine.take(cells), self.output.take(rows))

    def means(self, differs: Bools) -> Floats:
        """(features, terms): the mean over the rows where each feature differs from the input."""
        features, rows = differs.shape
        counts = np.count_nonzero(differs, axis=1)
        # The other rows share one value, and the terms are linear in the output.
        equal = np.arange(features) * rows + differs.argmin(axis=1)
        output_sums = self.output.sum(dtype=np.float64) - np.einsum("jb,b->j", differs, self.output)
        typical = _terms(
            self.scores.take(equal), self.cosine.take(equal), output_sums / np.maximum(rows - counts, 1)
        )
        return (self._totals - typical.T * (rows - counts)[:, None]) / np.maximum(counts, 1)[:, None]


def standard_score(codes: Floats, mean: Floats, deviation: Floats) -> Floats:
    """Missing counts as average, and outliers are pulled in."""
    return np.clip(np.nan_to_num((codes - mean) / np.where(deviation > 0, deviation, 1)), -8, 8)


def _terms(score: Floats, cosine: Floats, output: Floats) -> Floats:
    terms = np.empty((len(PENALTIES), *score.shape), np.float32)
    terms[0], terms[1], terms[2] = score, cosine, 2 * cosine * cosine - 1
    for k in range(3, _COSINES + 1):  # cos(k x) by Chebyshev's recurrence
        terms[k] = 2 * cosine * terms[k - 1] - terms[k - 2]
    terms[-3], terms[-2], terms[-1] = output, output * score, output * cosine
    return terms


def _standardise(values: Floats) -> Floats:
    return standard_score(values, values.mean(), values.std())


def _rank_cosine(order: Ints, ascending: Floats) -> Floats:
    cosine = np.empty(len(order), np.float32)
    ranks = (ascending.searchsorted(ascending, "left") + ascending.searchsorted(ascending, "right")) / 2
    cosine[order] = np.cos((np.pi / len(order) * ranks).astype(np.float32))
    return cosine


def _blocks(features: int, rows: int) -> list[slice]:
    step = max(2**17 // rows, 1)
    return [slice(start, start + step) for start in range(0, features, step)]


@dataclass(frozen=True)
class Cells:
    """One input's cells. They are sampled with probability proportional to `weights`."""

    weights: Floats  # (features, rows): a guess at each cell's noise, 0 where the feature is null
    sizes: Ints  # (features,): the cells that are not null
    covariates: Covariates | None
    covariate_means: Floats | None

    @classmethod
    def of(cls, problem: Problem, differs: Bools) -> "Cells":
        differs = np.ascontiguousarray(differs.T)
        sizes, background = np.count_nonzero(differs, axis=1), problem.background
        if background is None or problem.row is None or len(background) == 1:
            return cls(differs.astype(np.float32), sizes, None, None)
        covariates = Covariates.of(problem)
        # Contributions vary more the further the cell's value, and its row's output, lie from the input's.
        own = standard_score(problem.row, background.mean, background.deviation).astype(np.float32)
        weights = np.abs(covariates.scores - own[:, None])
        weights[~background.ordered | np.isnan(problem.row)] = 1
        weights *= differs
        weights *= (sizes / np.maximum(weights.sum(axis=1), 1e-9)).astype(np.float32)[:, None]
        np.minimum(weights, 5, out=weights)
        weights += 0.3
        weights *= np.sqrt(weights)
        gaps = np.abs(problem.base_outputs - problem.prediction).sum(axis=1)
        weights *= (0.5 + np.minimum(gaps / (gaps.mean() or 1), 8)).astype(np.float32)
        np.sqrt(weights, out=weights)
        weights *= differs
        return cls(weights, sizes, covariates, covariates.means(differs))
