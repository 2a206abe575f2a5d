"""The (feature, background row) cells of one input, and how much each is likely to matter."""

from dataclasses import dataclass

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.attribution.estimators.estimator import Problem
from surewhy.attribution.estimators.table_sampling.covariates import Covariates, standard_score
from surewhy.tables import same_codes


def differing_cells(problem: Problem) -> Bools:
    """(background rows, features). Elsewhere a feature is a null player."""
    if problem.background is None or problem.row is None:
        return np.ones((1, problem.n_features), dtype=bool)
    return ~same_codes(problem.background.codes, problem.row)


@dataclass(frozen=True)
class Cells:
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
