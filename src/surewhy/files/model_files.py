"""Load a model. Nothing but a Python file runs code unless the caller allows it by name."""

import runpy
import shlex
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from surewhy.errors import InputError, listing, require
from surewhy.files.boosters import read_catboost, read_lightgbm, read_xgboost
from surewhy.files.expectations import Expected, expected_by
from surewhy.files.onnx_models import read_onnx
from surewhy.files.paths import existing_file, reading

_PICKLES = (".pkl", ".pickle", ".joblib", ".sav")
_PLAIN_DATA: dict[str, tuple[str, Callable[[Path], tuple[Any, Expected]]]] = {
    ".onnx": ("an ONNX model", read_onnx),
    ".txt": ("a LightGBM model", read_lightgbm),
    ".lgb": ("a LightGBM model", read_lightgbm),
    ".json": ("an XGBoost model", read_xgboost),
    ".ubj": ("an XGBoost model", read_xgboost),
    ".cbm": ("a CatBoost model", read_catboost),
}
_SUFFIXES = (".skops", *_PLAIN_DATA, *_PICKLES)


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
