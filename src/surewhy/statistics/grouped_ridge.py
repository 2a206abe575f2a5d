"""Many small ridge regressions at once, one per run of consecutive observations."""

from collections.abc import Callable, Iterator

import numpy as np

from surewhy.arrays import Floats, Ints

_BLOCK = 2**14


def grouped_ridge(
    sizes: Ints, design: Callable[[Ints, Ints], Floats], weights: Floats, outputs: Floats, penalties: Floats
) -> tuple[Floats, Floats]:
    """Each group's intercept (groups, targets) and every observation's leave-one-out residual.

    `design(groups, observations)` gives the (terms, groups, length) covariates of a padded block.
    `penalties` are in observations of average weight; the intercept has none.
    """
    intercepts, residuals = np.zeros((len(sizes), outputs.shape[1])), np.empty_like(outputs)
    starts, prior = np.cumsum(sizes) - sizes, np.diag(np.append(1e-9, penalties))
    for groups in _similar_groups(sizes):
        steps = np.arange(sizes[groups[0]])
        real = steps < sizes[groups, None]
        index = starts[groups, None] + steps * real
        weight = weights[index] * real
        weight *= (sizes[groups] / weight.sum(axis=1))[:, None]
        x = np.ones((len(groups), len(prior), len(steps)))
        if len(penalties):
            x[:, 1:] = design(groups, index).swapaxes(0, 1)
        weighted, y = x * weight[:, None], outputs[index]
        solver = np.linalg.inv(weighted @ x.swapaxes(1, 2) + prior) @ weighted
        coefficients = solver @ y
        unexplained = 1 - np.einsum("gpn,gpn->gn", solver, x)
        errors = (y - x.swapaxes(1, 2) @ coefficients) / np.maximum(unexplained, 1e-3)[..., None]
        intercepts[groups] = coefficients[:, 0]
        residuals[index[real]] = errors[real]
    lone = starts[sizes == 1]
    residuals[lone] = outputs[lone]  # with nothing left to fit, the prediction is zero
    return intercepts, residuals


def _similar_groups(sizes: Ints) -> Iterator[Ints]:
    """The non-empty groups in blocks that waste little on padding, largest first."""
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    while len(order):
        longest = sizes[order[0]]
        padding = np.cumsum(longest - sizes[order[: max(_BLOCK // longest, 1)]])
        count = np.count_nonzero(padding < _BLOCK // 8)
        yield order[:count]
        order = order[count:]
