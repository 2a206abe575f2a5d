"""Estimators with scikit-learn's interface, and what the columns of their answers stand for."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from surewhy.arrays import Floats
from surewhy.models.model import Model, ancestry
from surewhy.models.multi_output import classes_by_output, from_multi_output

_SCALES = {"predict_proba": "probability", "decision_function": "decision score", "predict": "prediction"}
_ADDITIVE_LINKS = {
    "identity": "Forest|DecisionTree|Bagging|Neighbors|Voting|XGBRF",
    "logit": "Boost|LGBM|XGB|Logistic|LinearClassifier|MLP|BaseNB",
}
_WRAPPED = ("best_estimator_", "estimator_", "final_estimator_")  # by a search, a cut-off, a stack, ...


def from_estimator(model: Any) -> Model | None:
    # A bound method such as `forest.predict_proba` still tells us the classes.
    estimator, methods = model, list(_SCALES)
    if getattr(model, "__name__", None) in _SCALES and hasattr(model, "__self__"):
        estimator, methods = model.__self__, [model.__name__]
    if not (methods := [name for name in methods if hasattr(estimator, name)]):
        return None
    method, layers = methods[0], _layers(estimator)
    names = getattr(estimator, "feature_names_in_", None)
    adapted = Model(
        function=getattr(estimator, method),
        name=type(estimator).__name__,
        scale=_SCALES[method],
        columns=None if names is None else [str(name) for name in names],
        adds_up_on=next(filter(None, map(_additive_link, layers)), None),
    )
    if by_output := next(filter(None, map(classes_by_output, layers)), None):
        return from_multi_output(adapted, layers, by_output)
    classes = _classes(estimator, layers[-1])
    if method == "decision_function" and classes and len(classes) > 2 and _scores_pairs(layers[-1]):
        if estimator is not model:  # the user asked for these very scores
            pairs = [f"{a!r} against {b!r}, pair {j}" for j, (a, b) in enumerate(combinations(classes, 2))]
            return replace(adapted, is_regressor=True, output_names=pairs)
        adapted = replace(adapted, function=partial(_votes, adapted.function, len(classes)))
    return replace(
        adapted,
        classes=classes,
        returns_labels=method == "predict" and classes is not None,
        predict=None if method == "predict" else getattr(estimator, "predict", None),
        is_regressor=method == "predict" and classes is None and hasattr(estimator, "get_params"),
    )


def _layers(estimator: Any) -> list[Any]:
    """The estimator, and then each one that answers for the one before."""
    held = getattr(estimator, "__dict__", {})
    if hasattr(estimator, "steps"):
        inner = estimator.steps[-1][1]
    elif ("sklearn", "FrozenEstimator") in ancestry(estimator):
        inner = estimator.estimator
    elif ("sklearn", "BaseEnsemble") in ancestry(estimator):  # its `estimator_` is only a template
        inner = None
    else:
        inner = next((held[name] for name in _WRAPPED if held.get(name) is not None), None)
    return [estimator, *(() if inner is None else _layers(inner))]


def _classes(estimator: Any, innermost: Any) -> list[Any] | None:
    """Those of a classifier, or the ids that a model of clusters or outliers gives."""
    labels, kinds = getattr(estimator, "classes_", None), {name for _, name in ancestry(innermost)}
    if labels is not None and len(labels):  # some regressors have an empty one
        return np.asarray(labels).tolist()
    if "BaseMixture" in kinds:
        return list(range(innermost.n_components))
    if "ClusterMixin" in kinds:
        centres = getattr(innermost, "cluster_centers_", ())
        ids = getattr(innermost, "subcluster_labels_", getattr(innermost, "labels_", ()))
        return list(range(len(centres))) or np.unique(ids).tolist() or None
    # An outlier detector gives -1 to an outlier.
    return [-1, 1] if "OutlierMixin" in kinds else None


def _scores_pairs(classifier: Any) -> bool:
    return getattr(classifier, "decision_function_shape", None) == "ovo"


def _votes(pairwise: Callable[[Any], Any], n_classes: int, batch: Any) -> Floats:
    """One score per class, as with decision_function_shape="ovr": wins, plus under a third for margins."""
    scores, (first, second) = pairwise(batch), np.triu_indices(n_classes, 1)
    firsts, seconds = np.eye(n_classes)[first], np.eye(n_classes)[second]
    margins = scores @ (firsts - seconds)
    return (scores >= 0) @ firsts + (scores < 0) @ seconds + margins / (3 * (np.abs(margins) + 1))


def _additive_link(estimator: Any) -> str | None:
    """Boosting and linear models sum log-odds, and forests average probabilities."""
    names = " ".join(name for _, name in ancestry(estimator))
    return next((link for link, kinds in _ADDITIVE_LINKS.items() if re.search(kinds, names)), None)
