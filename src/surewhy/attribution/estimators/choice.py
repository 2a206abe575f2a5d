"""The method that an argument stands for."""

from surewhy.attribution.estimators.bayes import BayesLime, BayesShap
from surewhy.attribution.estimators.estimator import Method
from surewhy.attribution.estimators.lime import Lime
from surewhy.attribution.estimators.screen import Screen
from surewhy.attribution.estimators.shapley import Shapley
from surewhy.errors import unknown

METHODS: dict[str, type[Method]] = {
    method.name: method for method in (Shapley, Lime, BayesLime, BayesShap, Screen)
}


def choose_method(method: object) -> Method:
    if isinstance(method, Method) and not isinstance(method, type):
        return method
    if not isinstance(method, str):
        raise TypeError(f"method must be a name or an object such as Lime(), not {method!r}.")
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    return METHODS[method]()
