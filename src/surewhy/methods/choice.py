"""The method that an argument stands for."""

from typing import Any

from surewhy.errors import unknown
from surewhy.methods.bayes import BayesLime, BayesShap
from surewhy.methods.estimator import Method
from surewhy.methods.lime import Lime
from surewhy.methods.shapley import Shapley

METHODS: dict[str, type[Method]] = {method.name: method for method in (Shapley, Lime, BayesLime, BayesShap)}


def choose_method(method: Any) -> Method:
    if isinstance(method, Method) and not isinstance(method, type):
        return method
    if not isinstance(method, str):
        raise TypeError(f"method must be a name or an object such as Lime(), not {method!r}.")
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    return METHODS[method]()
