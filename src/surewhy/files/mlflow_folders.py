"""Load a folder that MLflow's `save_model` or `log_model` wrote."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from surewhy.errors import InputError, require
from surewhy.files.expectations import ColumnType, Expected, expected_by
from surewhy.files.paths import reading
from surewhy.models.model import Model

_NUMBERS = {"double": "float64", "float": "float32", "long": "int64", "integer": "int32"}
_TYPES = dict.fromkeys(_NUMBERS, ColumnType("number")) | {
    "string": ColumnType("text"),
    "boolean": ColumnType("boolean"),
    "datetime": ColumnType("date"),
}


def is_mlflow_folder(path: Path) -> bool:
    return (path / "MLmodel").is_file()


def read_mlflow_folder(path: Path, allow_pickle: bool) -> tuple[Any, Expected]:
    """A scikit-learn estimator is taken out of its wrapper, which hides its classes and probabilities."""
    if not allow_pickle:  # even without a pickle, MLmodel names a module to import
        raise InputError(
            f"{path} is an MLflow model, and loading one runs whatever code its author chose. Serve it apart "
            "and give its URL instead, or add --allow-pickle if you trust the author."
        )
    pyfunc = require("mlflow.pyfunc", "mlflow")
    with reading(path, "an MLflow model"):
        loaded = pyfunc.load_model(str(path.resolve()))  # a relative name could be read as a URI
        flavours, schema = loaded.metadata.flavors, loaded.metadata.get_input_schema()
        method = flavours["python_function"].get("predict_fn", "predict")
        if "sklearn" in flavours and method in ("predict", "predict_proba"):
            return (estimator := loaded.get_raw_model()), expected_by(estimator)
    named = schema is not None and schema.has_input_names() and not schema.is_tensor_spec()
    kinds = {one.name: getattr(one.type, "name", "") for one in schema.inputs} if named else {}
    columns = list(kinds) or None
    dtypes = {name: _NUMBERS[kind] for name, kind in kinds.items() if kind in _NUMBERS}
    types: dict[str | int, ColumnType] = {
        name: _TYPES[kind] for name, kind in kinds.items() if kind in _TYPES
    }
    model = Model(
        _Predictor(loaded, dtypes), path.resolve().name, columns=columns, libraries=frozenset(["mlflow"])
    )
    return model, Expected(columns, len(kinds) or None, types)


@dataclass(frozen=True, eq=False)
class _Predictor:
    """Gives numbers the types in the signature, as MLflow's server does. `predict` refuses others."""

    loaded: Any
    dtypes: dict[str, str]

    def __call__(self, batch: Any) -> Any:
        for name, dtype in self.dtypes.items() if hasattr(batch, "iloc") else ():
            if np.dtype(dtype).kind == "f" or ((batch[name] % 1 == 0) & (batch[name].abs() < 2**31)).all():
                batch[name] = batch[name].astype(dtype)
        return self.loaded.predict(batch)
