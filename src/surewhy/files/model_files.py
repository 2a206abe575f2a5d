"""Load a model. Nothing but a Python file runs code unless the caller allows it by name."""

import runpy
import shlex
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from surewhy.arrays import Floats
from surewhy.errors import InputError, listing, require
from surewhy.files.expectations import ColumnType, Expected, expected_by
from surewhy.files.mlflow_folders import is_mlflow_folder, read_mlflow_folder
from surewhy.files.paths import existing_file, reading
from surewhy.models.adapters import adapt
from surewhy.models.evaluator import Evaluator, model_failed
from surewhy.models.language_models import load_network
from surewhy.models.model import Model
from surewhy.models.onnx_sessions import from_onnx, stored_name

_PICKLES = (".pkl", ".pickle", ".joblib", ".sav")


@dataclass(frozen=True)
class ModelFile:
    model: Any  # anything that `surewhy.explain` takes
    expected: Expected


def read_model(
    source: str, *, allow_pickle: bool = False, trusted: Sequence[str] = (), task: str | None = None
) -> ModelFile:
    """The model in a file or an MLflow folder, or named as "file.py:name".

    `trusted` lists the types that a skops file may hold beyond skops's own list. With a transformers
    `task`, `source` may also be a folder or a name on the Hugging Face hub.
    """
    path = local_path(source)
    suffix = path.suffix.lower()
    if is_mlflow_folder(path):
        return model_file(*read_mlflow_folder(path, allow_pickle))
    if task is not None and suffix not in (".py", *_SUFFIXES) and not path.is_file():
        return ModelFile(_from_hub(source, task, allow_pickle), Expected())
    existing_file(path)
    if suffix == ".py":
        model = _from_python(path, source.rpartition(".py")[2].removeprefix(":"))
        return model_file(model, expected_by(model))
    if suffix in _PLAIN_DATA:
        kind, read = _PLAIN_DATA[suffix]
        with reading(path, kind):
            return model_file(*read(path))
    if suffix not in _SUFFIXES:
        raise InputError(
            f"Cannot tell what kind of model {path} is. Its name must end in {', '.join(_SUFFIXES)}; "
            "or write a Python file that loads it, and give file.py:name."
        )
    model = _from_skops(path, trusted) if suffix == ".skops" else _from_pickle(path, allow_pickle)
    return model_file(model, expected_by(model))


def model_file(model: Any, expected: Expected) -> ModelFile:
    return ModelFile(model, replace(expected, try_rows=partial(_try_rows, model)))


def _try_rows(model: Any, rows: pd.DataFrame) -> Floats | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # the run itself repeats any that matter
            return Evaluator(adapt(model))(rows)
    except Exception as error:
        if not model_failed(error):
            raise
        return None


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


def read_language_model(source: str, allow_pickle: bool) -> Any:
    """For `cite`: a folder, a name on the Hugging Face hub, or "file.py:name"."""
    if local_path(source).suffix.lower() == ".py":
        return read_model(source).model
    require("transformers", "transformers").utils.logging.disable_progress_bar()
    with reading(source, "a Hugging Face language model"):
        return load_network(source, allow_pickle)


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
    return _from_booster(require("lightgbm", "models").Booster(model_str=text), path)


def _from_xgboost(path: Path) -> tuple[Model, Expected]:
    return _from_booster(require("xgboost", "models").Booster(model_file=path), path)


def _from_booster(booster: Any, path: Path) -> tuple[Model, Expected]:
    return replace(adapt(booster), name=path.name), expected_by(booster)


def _from_catboost(path: Path) -> tuple[Any, Expected]:
    catboost = require("catboost", "catboost")
    classifies = len(catboost.CatBoost().load_model(str(path)).classes_) > 0
    estimator = catboost.CatBoostClassifier if classifies else catboost.CatBoostRegressor
    model = estimator().load_model(str(path))
    return model, expected_by(model)


def _from_onnx(path: Path) -> tuple[Model, Expected]:
    model, session = from_onnx(str(path.resolve()), path.name)
    if any(one.width is None for one in session.inputs):
        return model, Expected()
    types = [
        # To the graph an empty text is a missing value, and to the reader so is an empty cell.
        ColumnType("text", tuple(filter(None, levels))) if one.kind == "string" else ColumnType("number")
        for one in session.inputs
        for levels in one.levels
    ]
    return model, Expected(session.columns, len(types), dict(enumerate(types)), stored_name=stored_name)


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
