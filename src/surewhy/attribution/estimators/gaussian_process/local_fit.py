"""What LIME needs beyond the odd part: the even part's small share of the slopes, and the fit's quality."""

from dataclasses import replace

import numpy as np

from surewhy.arrays import Floats
from surewhy.attribution.estimators.estimator import Estimate
from surewhy.attribution.estimators.gaussian_process.game_model import GameModel
from surewhy.attribution.estimators.gaussian_process.tuning import invert
from surewhy.attribution.estimators.gaussian_process.weightings import Weighting
from surewhy.results.surrogates import Surrogate

_MASKS = 1024


def with_even_part(
    estimate: Estimate, model: GameModel, signs: Floats, outputs: Floats, weighting: Weighting, seed: int
) -> Estimate:
    """`estimate` is the odd part's, and `outputs` is (2, n), for each row of `signs` and its complement."""
    assert weighting.chance is not None
    kernel, even = model.kernel, outputs.mean(axis=0)
    inverse = invert(kernel.even_among(signs))[0]
    weights = inverse @ (even - even.mean())
    misfit = np.mean((weights / inverse.diagonal())[1:] ** 2)
    values = estimate.values + weights @ kernel.curved_values(signs, weighting.levels, np.array([-0.5, 0.5]))
    # That share is the level y times a sum of d pairwise terms, each known to about misfit / n.
    n, d = signs.shape
    variance = estimate.standard_error**2 + 2 * weighting.levels[1] ** 2 * d * misfit / n

    masks = np.random.default_rng(seed).random((_MASKS, d)) < weighting.chance
    near = 2.0 * masks - 1
    heights = model.predict(near) + kernel.hyperbolic(near, signs)[1] @ weights + weights.sum() + even.mean()
    rest = heights - masks @ values
    fit = surrogate(values, weighting.chance, rest.mean(), rest.var() + misfit + model.misfit, outputs[0, 0])
    return replace(estimate, values=values, standard_error=np.sqrt(variance), surrogate=fit)


def surrogate(values: Floats, chance: float, intercept: float, misfit: float, prediction: float) -> Surrogate:
    explained = chance * (1 - chance) * float(values @ values)
    variance, local_prediction = explained + max(misfit, 0), float(intercept + values.sum())
    return Surrogate(
        intercept=float(intercept),
        score=float(explained / variance) if variance > 1e-24 * prediction**2 else 1.0,
        local_prediction=local_prediction,
        miss=local_prediction - float(prediction),
        output_spread=float(np.sqrt(variance)),
    )
