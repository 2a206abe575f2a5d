"""Classifiers that answer several questions at once: labels that are each on or off, or several classes."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from surewhy.arrays import Floats
from surewhy.errors import InputError
from surewhy.models.model import Model, ancestry

Classes = list[list[Any]]  # by output


def classes_by_output(estimator: Any) -> Classes | None:
    """None unless the estimator itself is a classifier of several outputs."""
    kinds = {name for _, name in ancestry(estimator)}
    if kinds & {"Pipeline", "BaseSearchCV", "FrozenEstimator"}:  # these repeat the `classes_` of another
        return None
    if (labels := getattr(estimator, "classes_", None)) is None or not len(labels):
        return None
    if np.ndim(labels[0]):
        in_order = np.argsort(estimator.order_) if "ClassifierChain" in kinds else range(len(labels))
        return [np.asarray(labels[j]).tolist() for j in in_order]
    return [[0, 1]] * _count_labels(estimator, kinds) or None


def _count_labels(estimator: Any, kinds: set[str]) -> int:
    """For a multi-label classifier whose `classes_` looks like any other's. Otherwise 0."""
    if "XGBClassifier" in kinds:
        learner = json.loads(estimator.get_booster().save_config())["learner"]
        return count if (count := int(learner["learner_model_param"]["num_target"])) > 1 else 0
    if "CatBoost" in kinds:
        loss = estimator.get_all_params().get("loss_function", "")
        return len(estimator.classes_) * loss.startswith(("MultiLogloss", "MultiCrossEntropy"))
    binarizer = getattr(estimator, "label_binarizer_", getattr(estimator, "_label_binarizer", None))
    return len(estimator.classes_) * (getattr(binarizer, "y_type_", "") == "multilabel-indicator")


def from_multi_output(model: Model, layers: list[Any], classes: Classes) -> Model:
    """`model` calls one of the methods of `layers[0]`, which passes the call down through the others."""
    multi_label = all(set(own) <= {0, 1} for own in classes)
    kinds = {name for layer in layers for _, name in ancestry(layer)}
    # A chain scores only each output's second class, and a stack may score either class of a label.
    if ("ClassifierChain" in kinds and not multi_label) or "StackingClassifier" in kinds:
        model = replace(model, function=layers[0].predict, scale="prediction")
    if model.scale == "prediction":
        model = replace(
            model, function=partial(_indicators, model.function, classes), scale="label indicator"
        )
    if multi_label:
        labels = range(len(classes))
        return replace(
            model,
            function=partial(_label_scores, model.function, classes),
            classes=list(labels),
            multi_label=True,
            columns_by_output=tuple(range(j, j + 1) for j in labels),
            output_names=[f"label {j}" for j in labels],
        )
    pairs = [(j, label) for j, own in enumerate(classes) for label in own]
    return replace(
        model,
        function=partial(_class_scores, model.function, len(pairs)),
        classes=[f"{j}={label}" for j, label in pairs],
        columns_by_output=tuple(range(*ends) for ends in pairwise(accumulate(map(len, classes), initial=0))),
    )


def _indicators(predict: Callable[[Any], Any], classes: Classes, batch: Any) -> list[Floats]:
    """The predicted labels in the form that `predict_proba` has."""
    labels = _dense(predict(batch)).reshape(-1, len(classes))
    return [(labels[:, [j]] == np.array(own)) * 1.0 for j, own in enumerate(classes)]


def _label_scores(function: Callable[[Any], Any], classes: Classes, batch: Any) -> Any:
    if not isinstance(scores := function(batch), list):
        return _dense(scores)
    # A label that was always off, or always on, has one class only.
    return np.column_stack([part @ np.array(own, float) for part, own in zip(scores, classes, strict=True)])


def _class_scores(function: Callable[[Any], Any], width: int, batch: Any) -> Any:
    scores = function(batch)
    if (joined := np.hstack(scores) if isinstance(scores, list) else scores).shape[1] != width:
        raise InputError(
            f"The model's outputs have {width} classes in all, but it gives {joined.shape[1]} scores. "
            "Pass model.predict as the model."
        )
    return joined


def _dense(answer: Any) -> Any:
    return answer.toarray() if hasattr(answer, "toarray") else np.asarray(answer)
