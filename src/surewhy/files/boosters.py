"""The boosting libraries' own model files, which hold trees and no code."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from scipy.special import softmax

from surewhy.errors import InputError, require
from surewhy.files.expectations import Expected, expected_by, lightgbm_types, real_names, xgboost_types
from surewhy.models.model import Model


def read_lightgbm(path: Path) -> tuple[Model, Expected]:
    text = path.read_text(encoding="utf-8")
    # LightGBM ends the whole process on a file that is cut short.
    if not text.startswith("tree") or "end of parameters" not in text:
        raise InputError(f"{path} is not a whole LightGBM model. Write it again with save_model.")
    booster = require("lightgbm", "models").Booster(model_str=text)
    names, width = real_names(booster.feature_name()), booster.num_feature()
    objective = text.partition("\nobjective=")[2].partition("\n")[0].split(" ")[0]
    classifies = objective in ("binary", "cross_entropy", "multiclass", "multiclassova")
    n_classes = max(booster.num_model_per_iteration(), 2) if classifies else 0
    expected = Expected(
        names, width, lightgbm_types(booster, names or range(width)), booster.pandas_categorical or ()
    )
    return _model(booster.predict, path, n_classes, names), expected


def read_xgboost(path: Path) -> tuple[Model, Expected]:
    booster = require("xgboost", "models").Booster(model_file=path)
    learner = json.loads(booster.save_config())["learner"]
    objective = learner["objective"]["name"]
    classifies = objective == "binary:logistic" or objective.startswith("multi:")
    single = int(learner["learner_model_param"].get("num_target", 1)) == 1
    n_classes = max(int(learner["learner_model_param"]["num_class"]), 2) if classifies and single else 0
    # As in XGBoost itself, only a model saved by its scikit-learn classes stops at the best iteration.
    best = booster.attr("best_iteration") if booster.attr("scikit_learn") else None
    predict = partial(_xgboost_outputs, booster, int(best or -1) + 1, objective == "multi:softmax")
    names, width = real_names(booster.feature_names or []), booster.num_features()
    expected = Expected(names, width, xgboost_types(booster, names or range(width)))
    return _model(predict, path, n_classes, names), expected


def _xgboost_outputs(booster: Any, rounds: int, gives_labels: bool, rows: Any) -> Any:
    kind = "margin" if gives_labels else "value"
    outputs = booster.inplace_predict(
        rows, iteration_range=(0, rounds), predict_type=kind, validate_features=False
    )
    return softmax(outputs, axis=1) if gives_labels else outputs


def read_catboost(path: Path) -> tuple[Any, Expected]:
    catboost = require("catboost", "catboost")
    classifies = len(catboost.CatBoost().load_model(str(path)).classes_) > 0
    model = (catboost.CatBoostClassifier if classifies else catboost.CatBoostRegressor)().load_model(
        str(path)
    )
    return model, expected_by(model)


def _model(predict: Any, path: Path, n_classes: int, names: list[str] | None) -> Model:
    """These files keep no class labels, so the classes are 0, 1, ..."""
    scale = "probability" if n_classes else "prediction"
    return Model(predict, path.name, scale, list(range(n_classes)) or None, names)
