"""The native boosters of gradient boosting libraries, which have no scikit-learn interface.

A booster keeps no class labels. Its objective says whether it classifies, and the classes are 0, 1, ...
"""

import json
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from surewhy.models.model import Model, ancestry
from surewhy.models.named_columns import matching_labels, real_names

# What each objective makes of the outputs. All the others predict the target itself.
_LIGHTGBM_SCALES = dict.fromkeys(["binary", "cross_entropy", "multiclass", "multiclassova"], "probability")
_XGBOOST_SCALES = {
    "binary:logistic": "probability",
    "multi:softprob": "probability",
    "multi:softmax": "probability",
    "binary:logitraw": "decision score",
    "binary:hinge": "label indicator",
}


def from_booster(model: Any) -> Model | None:
    """None unless `model` is a booster, or the `predict` of one."""
    if is_method := getattr(model, "__name__", None) == "predict":
        model = getattr(model, "__self__", None)
    # Told by name, so that no library is imported for other models.
    ancestors = ancestry(model)
    if ("lightgbm", "Booster") in ancestors:
        return _from_lightgbm(model)
    if ("xgboost", "Booster") in ancestors:
        return _from_xgboost(model, every_round=is_method)
    # CatBoost's own classifier and regressor descend from this class, and are estimators.
    if ("catboost", "CatBoost") in ancestors and type(model).__name__ == "CatBoost" and not is_method:
        return _from_catboost(model)
    return None


def _from_lightgbm(booster: Any) -> Model:
    """`Booster.predict` stops at the best iteration, and recodes Categorical columns by their levels."""
    text = booster.model_to_string(num_iteration=1)
    objective = text.partition("\nobjective=")[2].partition("\n")[0].split(" ")[0]
    # A model with an objective of the user's own records none, and gives raw scores.
    scale = _LIGHTGBM_SCALES.get(objective, "prediction") if objective not in ("", "custom") else "output"
    names = real_names(booster.feature_name())
    function = partial(_lightgbm_outputs, booster, names)
    return _booster_model(function, scale, booster.num_model_per_iteration(), names)


def _lightgbm_outputs(booster: Any, names: list[str] | None, rows: Any) -> Any:
    return booster.predict(in_fitted_order(rows, names))


def _from_xgboost(booster: Any, every_round: bool) -> Model:
    """XGBoost's estimators stop at the best round of an early stop. `Booster.predict` uses every round."""
    learner = json.loads(booster.save_config())["learner"]
    objective, sizes = learner["objective"]["name"], learner["learner_model_param"]
    best, linear = booster.attr("best_iteration"), learner["gradient_booster"]["name"] == "gblinear"
    rounds = 0 if best is None or linear or every_round else int(best) + 1
    names, scale = real_names(booster.feature_names or []), _XGBOOST_SCALES.get(objective, "prediction")
    function = _XGBoostOutputs(booster, names, rounds, linear, objective == "multi:softmax")
    multi_label = int(sizes.get("num_target", 1)) > 1
    width = int(sizes["num_target" if multi_label else "num_class"])
    used = {"boosting rounds": f"the best {rounds} of {booster.num_boosted_rounds()}"} if rounds else {}
    return replace(
        _booster_model(function, scale, width, names),
        source=used,
        multi_label=multi_label and scale != "prediction",
    )


@dataclass(frozen=True, eq=False)
class _XGBoostOutputs:
    booster: Any
    names: list[str] | None
    rounds: int  # 0 for all of them
    linear: bool
    gives_labels: bool

    def __call__(self, rows: Any) -> Any:
        from scipy.special import softmax
        from xgboost import DMatrix

        rows = in_fitted_order(rows, self.names)
        options = {"iteration_range": (0, self.rounds), "validate_features": False}
        if self.linear:  # it cannot predict in place
            outputs = self.booster.predict(DMatrix(rows), output_margin=self.gives_labels, **options)
        else:
            kind = "margin" if self.gives_labels else "value"
            outputs = self.booster.inplace_predict(rows, predict_type=kind, **options)
        return softmax(outputs, axis=1) if self.gives_labels else outputs


def _from_catboost(booster: Any) -> Model:
    """The bare `CatBoost` class, whose `predict` gives raw scores. It does keep its labels."""
    classes, names = np.asarray(booster.classes_).tolist(), real_names(booster.feature_names_)
    if not classes:
        return Model(booster.predict, "CatBoost", "prediction", columns=names, is_regressor=True)
    probabilities, labels = (partial(booster.predict, prediction_type=t) for t in ("Probability", "Class"))
    return Model(probabilities, "CatBoost", "probability", classes, names, predict=labels, adds_up_on="logit")


def _booster_model(function: Any, scale: str, width: int, names: list[str] | None) -> Model:
    classifies = scale not in ("prediction", "output")
    if scale == "label indicator" and width <= 1:
        return Model(function, "Booster", "prediction", [0, 1], names, returns_labels=True)
    return Model(
        function,
        "Booster",
        scale,
        classes=list(range(max(width, 2))) if classifies else None,
        columns=names,
        is_regressor=scale == "prediction",
        adds_up_on="logit" if scale == "probability" else None,
    )


def in_fitted_order(rows: Any, names: list[str] | None) -> Any:
    if names is None or not hasattr(rows, "columns"):
        return rows
    labels = matching_labels(rows, names, lambda label: label.replace(" ", "_"))  # as LightGBM stores them
    return rows if labels == list(rows.columns) else rows[labels]
