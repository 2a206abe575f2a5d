"""Find the trees or coefficients behind pipelines, searches and calibrators."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from surewhy.models.boosters import in_fitted_order
from surewhy.models.model import Model
from surewhy.models.reading.boosters import read_catboost, read_lightgbm, read_xgboost
from surewhy.models.reading.scikit_learn import read_estimator
from surewhy.models.reading.structure import Linear, Structure, Trees
from surewhy.models.statsmodels_results import design_of

_METHODS = ("predict", "predict_proba", "decision_function")
# Where each of scikit-learn's wrappers keeps the estimator that answers for it.
_HOLDERS = {
    "FrozenEstimator": "estimator",
    "FixedThresholdClassifier": "estimator_",
    "TunedThresholdClassifierCV": "estimator_",
    "TransformedTargetRegressor": "regressor_",
}
_BY_COLUMN = re.compile(
    r"\w+Scaler|\w+Encoder|SimpleImputer|MissingIndicator|KBinsDiscretizer|Binarizer|VarianceThreshold"
    r"|(Power|Quantile|Spline)Transformer|Select[A-Z]\w+|RFE(CV)?|SequentialFeatureSelector"
)


def read_structure(model: Model) -> Structure | None:
    """None for a model whose code is not all its libraries' own: a subclass may have a rule of its own."""
    try:
        return _read_given(model)
    except Exception:  # another kind or version may be laid out in any way, and can still be sampled
        return None


def _read_given(model: Model) -> Structure | None:
    given = model.given.func if isinstance(model.given, partial) else model.given
    method = getattr(given, "__name__", None)
    estimator = getattr(given, "__self__", None) if method in _METHODS else given
    if _library(estimator) == "xgboost" and type(estimator).__name__ == "Booster":
        structure = read_xgboost(estimator, np.nan, every_round=method == "predict")
    else:
        structure = _read(estimator)
    if structure is None:
        return None
    if _library(estimator) in ("lightgbm", "xgboost", "catboost"):
        structure = replace(structure, matrix=partial(_by_name, structure.matrix, model.columns))
    return replace(structure, last=_last_step(model, estimator, structure.steps))


def _last_step(model: Model, estimator: Any, steps: tuple[Any, ...]) -> Model | None:
    """A pipeline answers by passing the transformed batch to the same method of its last step."""
    if not steps:
        return model
    *own, last = [step for _, step in getattr(estimator, "steps", [(None, None)])]
    if getattr(model.function, "__self__", None) is not estimator or not any(steps[-1] is one for one in own):
        return None
    return replace(
        model, function=getattr(last, model.function.__name__), predict=model.predict and last.predict
    )


def _library(estimator: Any) -> str | None:
    is_patched = any(name in getattr(estimator, "__dict__", ()) for name in _METHODS)
    return None if is_patched else type(estimator).__module__.partition(".")[0]


def _read(estimator: Any) -> Structure | None:
    library, name = _library(estimator), type(estimator).__name__
    if library == "lightgbm":
        return read_lightgbm(getattr(estimator, "booster_", estimator))
    if library == "xgboost":
        return read_xgboost(estimator.get_booster(), estimator.missing, every_round=False)
    if library == "catboost":
        return read_catboost(estimator)
    if library == "statsmodels":
        coefficients = np.asarray(estimator.params, np.float64)
        return (
            Structure(Linear(coefficients[:, None]), design_of(estimator)) if coefficients.ndim == 1 else None
        )
    if library in ("sklearn", "imblearn") and name == "Pipeline":
        *steps, last = (step for _, step in estimator.steps)
        inner, used = _read(last), [one for one in steps if hasattr(one, "transform")]  # no resampler
        return inner and replace(inner, steps=(*used, *inner.steps))
    if library != "sklearn":
        return None
    if name == "CalibratedClassifierCV":
        return _mean_of([_read(fold.estimator) for fold in estimator.calibrated_classifiers_])
    if holder := "best_estimator_" if name.endswith("SearchCV") else _HOLDERS.get(name):
        return _read(getattr(estimator, holder))
    return read_estimator(estimator)


def _mean_of(folds: list[Structure | None]) -> Structure | None:
    """A calibrator's folds are no sum, but the mean of their scores follows its answer closely."""
    first, trees = folds[0], []
    if len(folds) == 1 or first is None:
        return first
    for fold in folds:
        if fold is None or fold.steps or not isinstance(fold.parts, Trees):
            return None
        trees += [replace(tree, values=tree.values / len(folds)) for tree in fold.parts.trees]
    assert isinstance(first.parts, Trees)
    return replace(first, parts=replace(first.parts, trees=trees))


def _by_name(matrix: Callable[[Any], Any], names: list[str] | None, batch: Any) -> Any:
    return matrix(in_fitted_order(batch, names))


def works_by_column(step: Any) -> bool:
    """Whether its class alone shows that each output comes from one input column."""
    name = type(step).__name__
    if step is None or isinstance(step, str):  # "drop" and "passthrough"
        return True
    if _library(step) != "sklearn":
        return False
    if name == "FunctionTransformer":
        return step.func is None or isinstance(step.func, np.ufunc)
    if holder := {
        "Pipeline": "steps",
        "ColumnTransformer": "transformers_",
        "FeatureUnion": "transformer_list",
    }.get(name):
        return all(works_by_column(entry[1]) for entry in getattr(step, holder))
    return bool(_BY_COLUMN.fullmatch(name))
