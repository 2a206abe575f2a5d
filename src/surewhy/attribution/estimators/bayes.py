"""BayesLIME and BayesSHAP (Slack, Hilgard, Singh and Lakkaraju, 2021)."""

from dataclasses import dataclass
from typing import ClassVar

from surewhy.attribution.estimators.estimator import Estimator, Problem
from surewhy.attribution.estimators.lime import LimeOptions
from surewhy.attribution.estimators.linear_surrogate.neighbourhoods import ShapleyNeighbourhood
from surewhy.attribution.estimators.linear_surrogate.posterior import BayesianFit, BayesOptions


@dataclass(frozen=True, kw_only=True)
class BayesLime(LimeOptions, BayesOptions):
    """The posterior mean of LIME's coefficients. It takes `Lime`'s options and converges to its values.

    docs/theory/linear-surrogates.md gives the model and derives the interval.

    Args:
        prior_precision: Coefficients have the prior Normal(0, error variance / prior_precision).
        prior_dof, prior_variance: The error variance's scaled inverse chi-squared prior.
        interval: "posterior" gives the paper's credible interval. It assumes equal error variance and
            covers too seldom where that fails, so the default, "corrected", does not.
        focused: Favour perturbations with a large posterior predictive variance, as the paper does, and
            weight them back so that the limit stays the same.
        temperature: Of that choice's softmax, relative to the mean variance. Lower is greedier.

    >>> import numpy as np, surewhy as sw
    >>> rows = np.random.default_rng(0).random((200, 3))
    >>> e = sw.explain(lambda x: x[:, 0], rows[0], rows, method="bayeslime", budget=500)
    >>> e[0].posterior.draw(1000).shape
    (1000, 3)
    """

    name: ClassVar[str] = "bayeslime"
    additive: ClassVar[bool] = False

    def __post_init__(self) -> None:
        LimeOptions.__post_init__(self)
        BayesOptions.__post_init__(self)

    def start(self, problem: Problem) -> Estimator:
        return BayesianFit(problem, self.neighbourhood(problem, controlled=False), self)


@dataclass(frozen=True, kw_only=True)
class BayesShap(BayesOptions):
    """The posterior mean of the Shapley regression, given that the values sum to prediction minus base value.

    It takes `BayesLime`'s prior, interval and focusing options, and converges to the values of `Shapley`,
    which needs far fewer model calls. See docs/theory/linear-surrogates.md.
    """

    name: ClassVar[str] = "bayesshap"
    additive: ClassVar[bool] = True

    def start(self, problem: Problem) -> Estimator:
        return BayesianFit(problem, ShapleyNeighbourhood(problem), self)
