"""Choose how to call each kind of model."""

import inspect
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from surewhy.arguments import check_count
from surewhy.models.answers import Answer
from surewhy.models.boosters import from_booster
from surewhy.models.model import Model
from surewhy.models.probabilities import Probabilities

_ESTIMATOR_SCALES = {
    "predict_proba": "probability",
    "decision_function": "decision score",
    "predict": "prediction",
}
_ADDITIVE_LINKS = {
    "identity": "Forest|DecisionTree|Bagging|Neighbors|Voting|XGBRF",
    "logit": "Boost|LGBM|XGB|Logistic|LinearClassifier|MLP|BaseNB",
}
_WRAPPED = ("best_estimator_", "estimator_")  # by a search, or by a classifier with its own cut-off
_PLAIN = (type(None), bool, int, float, str, dict, type, np.ndarray)


def adapt(model: Any, batch_size: int | None = None) -> Model:
    """Wrap an estimator, a torch module, a transformers pipeline or a function. A `Model` stays as it is."""
    if isinstance(model, type):
        raise TypeError(f"model is the class {model.__name__}. Pass a fitted instance of it.")
    if not isinstance(model, Model):
        adapted = (
            _from_network(model) or from_booster(model) or _from_estimator(model) or _from_function(model)
        )
        model = replace(adapted, libraries=frozenset(_libraries(model)))
    return model if batch_size is None else replace(model, batch_size=check_count("batch_size", batch_size))


def _from_network(model: Any) -> Model | None:
    if isinstance(model, Probabilities):
        return model.applied_to(adapt(model.model))
    if isinstance(model, Answer):
        return model.adapted()
    # Told by name, so that neither library is imported for other models.
    ancestors = {(kind.__module__.split(".")[0], kind.__name__) for kind in type(model).__mro__}
    if ancestors & {("transformers", "Pipeline"), ("transformers", "PreTrainedModel")}:
        from surewhy.models.pipelines import from_pipeline, from_pretrained

        adapted = from_pretrained(model) if ("torch", "Module") in ancestors else from_pipeline(model)
        revision = getattr((adapted.module or model.model).config, "_commit_hash", None)
        return replace(adapted, source={"model revision": revision} if revision else {})
    if ("torch", "Module") in ancestors:
        from surewhy.models.torch_modules import from_module

        return from_module(model)
    return None


def _from_estimator(model: Any) -> Model | None:
    # A bound method such as `forest.predict_proba` still tells us the classes.
    estimator, methods = model, list(_ESTIMATOR_SCALES)
    if getattr(model, "__name__", None) in _ESTIMATOR_SCALES and hasattr(model, "__self__"):
        estimator, methods = model.__self__, [model.__name__]
    method = next((name for name in methods if hasattr(estimator, name)), None)
    if method is None:
        return None
    labels = getattr(estimator, "classes_", None)
    # Some regressors have an empty `classes_`, and multi-output classifiers a list of them.
    classes = np.asarray(labels).tolist() if labels is not None and len(labels) else None
    names = getattr(estimator, "feature_names_in_", None)
    return Model(
        function=getattr(estimator, method),
        name=type(estimator).__name__,
        scale=_ESTIMATOR_SCALES[method],
        classes=classes,
        columns=None if names is None else [str(name) for name in names],
        returns_labels=method == "predict" and classes is not None,
        predict=None if method == "predict" else getattr(estimator, "predict", None),
        is_regressor=method == "predict" and classes is None and hasattr(estimator, "get_params"),
        adds_up_on=_additive_link(estimator),
    )


def _from_function(model: Any) -> Model:
    if not callable(model):
        raise TypeError(
            f"model must be a fitted estimator or a function of a batch, not {type(model).__name__}."
        )
    return Model(function=model, name=getattr(model, "__name__", type(model).__name__))


def _additive_link(estimator: Any) -> str | None:
    """Boosting and linear models sum log-odds, and forests average probabilities."""
    names = " ".join(kind.__name__ for kind in type(estimator).__mro__)
    if link := next((link for link, kinds in _ADDITIVE_LINKS.items() if re.search(kinds, names)), None):
        return link
    inner = (
        estimator.steps[-1][1] if hasattr(estimator, "steps") else None,
        *map(_attributes(estimator).get, _WRAPPED),
    )
    return next((_additive_link(one) for one in inner if one is not None), None)


def _libraries(model: Any, depth: int = 4) -> set[str]:
    """Those of the model and of the objects that it holds or names, a few steps deep."""
    if inspect.ismodule(model):
        return {model.__name__.partition(".")[0]}
    found = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    if inspect.isfunction(model):
        parts = list(map(model.__globals__.get, model.__code__.co_names))
        with suppress(ValueError):  # a variable that has no value yet
            parts += [cell.cell_contents for cell in model.__closure__ or ()]
    elif isinstance(model, list | tuple):
        parts = list(model[:8])
    else:
        parts = [getattr(model, "__self__", None), *_attributes(model).values()]
    return found.union(*(_libraries(part, depth - 1) for part in parts if depth and type(part) not in _PLAIN))


def _attributes(thing: Any) -> dict[str, Any]:
    return dict(getattr(thing, "__dict__", {}))
