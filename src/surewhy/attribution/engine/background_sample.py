"""Use a random sample of a large background, and add the error of that to the intervals.

A Shapley value is the mean over background rows of its value against each row. So a sample of n of N rows
adds the variance (1 - n / N) * S^2 / n, with S^2 the variance between rows. The estimator's own samples give
S^2, or a little more, since each also carries the noise of its coalition.
"""

from dataclasses import replace
from typing import Protocol, runtime_checkable

import numpy as np

from surewhy.arrays import Floats
from surewhy.attribution.estimators.estimator import Estimate, Method
from surewhy.attribution.estimators.interactions import ShapleyInteractions
from surewhy.attribution.estimators.shapley import Shapley
from surewhy.attribution.maskers.table import Donors
from surewhy.models.model import Model
from surewhy.statistics.intervals import correlation_of
from surewhy.tables.encoding import EncodedTable

# Sampling stops once its own error is this share of the background's. The total is then within 12% of its
# least, and each further step towards that would multiply the calls.
_ENOUGH = 0.5


@runtime_checkable
class RowwiseEstimator(Protocol):
    def variance_between_rows(self) -> Floats:
        """(targets, features): how the value against one background row varies over the rows."""


def sample_size(model: Model, method: Method, n_rows: int) -> int | None:
    """None where every row is scored."""
    most = model.max_background
    return (
        most
        if most is not None and n_rows > most and isinstance(method, Shapley | ShapleyInteractions)
        else None
    )


def sample_of(donors: Donors, size: int, seed: int) -> Donors:
    """Weighted rows are drawn with replacement, in proportion to their weights."""
    rng, n = np.random.default_rng([seed, size]), len(donors.codes)
    if donors.weights is None:
        rows, left_out = rng.choice(n, size, replace=False), 1 - size / n
    else:
        rows, left_out = rng.choice(n, size, p=donors.weights / donors.weights.sum()), 1.0
    table = EncodedTable(donors.table.schema, donors.codes[np.sort(rows)])
    return Donors(table, donors.groups, left_out=left_out)


def background_errors(estimator: object, donors: Donors) -> Floats:
    """(targets, features): the standard error that the choice of rows gives."""
    assert isinstance(estimator, RowwiseEstimator)
    return np.sqrt(donors.left_out * estimator.variance_between_rows() / max(len(donors.codes) - 1, 1))


def with_error(estimate: Estimate, error: Floats, spent: int) -> Estimate:
    """With a further error that is independent of the estimate's own, and that no sampling shrinks."""
    own, total = estimate.standard_error, np.hypot(estimate.standard_error, error)

    def shrinkage(more: Floats) -> Floats:
        left = (1 + more[:, None] / spent) ** -0.5 if estimate.shrinkage is None else estimate.shrinkage(more)
        return np.hypot(own * np.nan_to_num(left), error) / np.maximum(total, 1e-300)

    def correlation() -> Floats:
        matrix = np.eye(len(own)) if estimate.correlation is None else estimate.correlation()
        return correlation_of(matrix * np.outer(own, own) + np.diag(error**2))

    return replace(estimate, standard_error=total, shrinkage=shrinkage, correlation=correlation)


def inputs_worth_spending(totals: Floats, errors: Floats, spent: int) -> int:
    """How many more can still narrow the widest interval much. Both are (targets, features)."""
    own, enough = (totals**2 - errors**2).max(axis=1), (_ENOUGH * errors.max(axis=1)) ** 2
    return int(spent * np.clip(np.max(own / np.maximum(enough, 1e-300)) - 1, 0, 1e6))
