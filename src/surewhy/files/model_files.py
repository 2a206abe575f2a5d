"""Load a model. Nothing but a Python file runs code unless the caller allows it by name."""

import json
import runpy
import shlex
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from surewhy.errors import InputError, listing, require
from surewhy.files.expectations import (
    ColumnType,
    Expected,
    expected_by,
    lightgbm_types,
    real_names,
    xgboost_types,
)
from surewhy.files.paths import existing_file, reading
from surewhy.models.model import Model

_PICKLES = (".pkl", ".pickle", ".joblib", ".sav")
_ONNX_DTYPES = {"float": np.float32, "double": np.float64, "string": object}


@dataclass(frozen=True)
class ModelFile:
    model: Any  # anything that `surewhy.explain` takes
    expected: Expected


def read_model(
    source: str, *, allow_pickle: bool = False, trusted: Sequence[str] = (), task: str | None = None
) -> ModelFile:
    """The model in a file, or named as "file.py:name".

    `trusted` lists the types that a skops file may hold beyond skops's own list. With a transformers
    `task`, `source` may also be a folder or a name on the Hugging Face hub.
    """
    path = local_path(source)
    suffix = path.suffix.lower()
    if task is not None and suffix not in (".py", *_SUFFIXES) and not path.is_file():
        return ModelFile(_from_hub(source, task, allow_pickle), Expected())
    existing_file(path)
    if suffix == ".py":
        model = _from_python(path, source.rpartition(".py")[2].removeprefix(":"))
        return ModelFile(model, expected_by(model))
    if suffix in _PLAIN_DATA:
        kind, read = _PLAIN_DATA[suffix]
        with reading(path, kind):
            return ModelFile(*read(path))
    if suffix not in _SUFFIXES:
        raise InputError(
            f"Cannot tell what kind of model {path} is. Its name must end in {', '.join(_SUFFIXES)}; "
            "or write a Python file that loads it, and give file.py:name."
        )
    model = _from_skops(path, trusted) if suffix == ".skops" else _from_pickle(path, allow_pickle)
    return ModelFile(model, expected_by(model))


def local_path(source: str) -> Path:
    """The file or folder that `source` names, if it names one."""
    script = source.rpartition(":")[0]
    return Path(script if script.endswith(".py") else source)


def _from_python(path: Path, name: str) -> Any:
    sys.path.insert(0, str(path.resolve().parent))  # as for a script, its neighbours can be imported
    with reading(path, "Python"):
        try:
            # Under a name that no worker process can import, its functions travel to them whole.
            names = runpy.run_path(str(path), run_name="surewhy_model_file")
        except SystemExit as error:  # its exit code must not pass for an audit's verdict
            raise InputError(
                f'{path} exits when it is run. Put that part under if __name__ == "__main__".'
            ) from error
    if name not in names:
        own = [key for key, one in names.items() if callable(one) or hasattr(one, "predict")]
        fault = f"{path} defines no {name!r}" if name else f"Say which name in {path} is the model"
        raise InputError(f"{fault}. Write {path}:NAME, where NAME is one of {listing(own[::-1])}.")
    return names[name]


def _from_skops(path: Path, trusted: Sequence[str]) -> Any:
    skops = require("skops.io", "models")
    with reading(path, "a skops model"):
        if unknown := [name for name in skops.get_untrusted_types(file=path) if name not in trusted]:
            flags = " ".join(f"--trust {shlex.quote(name)}" for name in unknown)
            raise InputError(
                f"{path} holds types that skops does not trust by default, and loading them could run code. "
                f"If you have checked each one, add: {flags}"
            )
        return skops.load(path, trusted=list(trusted))


def _from_pickle(path: Path, allowed: bool) -> Any:
    if not allowed:
        raise InputError(
            f"{path} is a pickle, and loading one runs whatever code its author chose. Ask for a skops or "
            "ONNX file instead, or add --allow-pickle if you trust the author."
        )
    import joblib

    with reading(path, "a pickled model"):
        return joblib.load(path)


def _from_hub(name: str, task: str, allow_pickle: bool) -> Any:
    transformers = require("transformers", "transformers")
    transformers.utils.logging.disable_progress_bar()
    with reading(name, f"a Hugging Face model for {task}"):
        weights = {} if allow_pickle else {"use_safetensors": True}
        return transformers.pipeline(task, model=name, trust_remote_code=False, model_kwargs=weights)


def _from_lightgbm(path: Path) -> tuple[Model, Expected]:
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
    return _booster_model(booster.predict, path, n_classes, names), expected


def _from_xgboost(path: Path) -> tuple[Model, Expected]:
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
    return _booster_model(predict, path, n_classes, names), expected


def _xgboost_outputs(booster: Any, rounds: int, gives_labels: bool, rows: Any) -> Any:
    kind = "margin" if gives_labels else "value"
    outputs = booster.inplace_predict(
        rows, iteration_range=(0, rounds), predict_type=kind, validate_features=False
    )
    return softmax(outputs, axis=1) if gives_labels else outputs


def _from_catboost(path: Path) -> tuple[Any, Expected]:
    catboost = require("catboost", "catboost")
    classifies = len(catboost.CatBoost().load_model(str(path)).classes_) > 0
    estimator = catboost.CatBoostClassifier if classifies else catboost.CatBoostRegressor
    model = estimator().load_model(str(path))
    return model, expected_by(model)


def _booster_model(predict: Callable[..., Any], path: Path, n_classes: int, names: list[str] | None) -> Model:
    """These files keep no class labels, so the classes are 0, 1, ..."""
    scale = "probability" if n_classes else "prediction"
    return Model(predict, path.name, scale, list(range(n_classes)) or None, names)


def _from_onnx(path: Path) -> tuple[Model, Expected]:
    graph = _OnnxGraph(path.resolve())
    inputs, outputs = graph.session.get_inputs(), graph.session.get_outputs()
    if any(len(one.shape) > 2 for one in inputs):
        raise InputError(
            f"{path} takes inputs of shape {inputs[0].shape}, and the file does not say how to prepare them. "
            "Write a Python function that does, and give file.py:name."
        )
    # The converters name a classifier's outputs "label" and "probabilities", and a regressor's "variable".
    scores = next((one for one in outputs if "label" not in one.name), outputs[0])
    graph.output, labelled = scores.name, scores.type.startswith("seq(map")
    scale = "prediction" if scores.name == "variable" else "output"
    scale = "probability" if "probabilit" in scores.name else scale
    one_at_a_time = inputs[0].shape[:1] == [1]
    classes = graph.classes if labelled else None
    model = Model(graph, path.name, scale, classes, batch_size=1 if one_at_a_time else None)
    if len(inputs) == 1:
        width = inputs[0].shape[-1] if len(inputs[0].shape) == 2 else 1
        return model, Expected(n_columns=width if isinstance(width, int) else None)
    types: dict[str | int, ColumnType] = {
        one.name: ColumnType("text" if "string" in one.type else "number") for one in inputs
    }
    return model, Expected([one.name for one in inputs], len(inputs), types)


class _OnnxGraph:
    def __init__(self, path: Path) -> None:
        self.path, self.output = path, ""
        self.classes: list[Any] = []  # known from the first answer on

    @cached_property
    def session(self) -> Any:
        runtime = require("onnxruntime", "models")
        options = runtime.SessionOptions()
        options.log_severity_level = 4  # its errors reach the caller as exceptions
        return runtime.InferenceSession(str(self.path), options, providers=["CPUExecutionProvider"])

    def __getstate__(self) -> dict[str, Any]:
        """A session cannot be sent to a worker, which opens its own."""
        return {name: value for name, value in vars(self).items() if name != "session"}

    def __call__(self, rows: pd.DataFrame) -> Any:
        inputs = self.session.get_inputs()
        feed = {one.name: _onnx_tensor(one, rows if len(inputs) == 1 else rows[one.name]) for one in inputs}
        (outputs,) = self.session.run([self.output], feed)
        if not isinstance(outputs, list):
            return outputs
        self.classes[:] = outputs[0]
        return [list(row.values()) for row in outputs]


def _onnx_tensor(described: Any, values: pd.DataFrame | pd.Series) -> np.ndarray:
    kind = described.type.removeprefix("tensor(").removesuffix(")")
    array = np.asarray(values.fillna("") if kind == "string" else values)
    shape = (len(array), -1) if len(described.shape) == 2 else (len(array),)
    if kind.startswith(("int", "uint")) and not (array % 1 == 0).all():
        raise InputError(f"The ONNX input {described.name!r} takes whole numbers, with none missing.")
    return np.ascontiguousarray(array, dtype=_ONNX_DTYPES.get(kind, kind)).reshape(shape)


# Formats that hold weights or trees, and no Python code.
_PLAIN_DATA: dict[str, tuple[str, Callable[[Path], tuple[Any, Expected]]]] = {
    ".onnx": ("an ONNX model", _from_onnx),
    ".txt": ("a LightGBM model", _from_lightgbm),
    ".lgb": ("a LightGBM model", _from_lightgbm),
    ".json": ("an XGBoost model", _from_xgboost),
    ".ubj": ("an XGBoost model", _from_xgboost),
    ".cbm": ("a CatBoost model", _from_catboost),
}
_SUFFIXES = (".skops", *_PLAIN_DATA, *_PICKLES)
