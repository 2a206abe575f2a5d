"""Choose how to call each kind of model."""

import inspect
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from surewhy.arguments import check_count
from surewhy.models.answers import Answer
from surewhy.models.boosters import from_booster
from surewhy.models.estimators import from_estimator
from surewhy.models.model import Model, ancestry
from surewhy.models.onnx_sessions import from_session
from surewhy.models.probabilities import Probabilities
from surewhy.models.remote.endpoint import is_url
from surewhy.models.remote.remote import Remote
from surewhy.models.statsmodels_results import from_statsmodels

_PLAIN = (type(None), bool, int, float, str, dict, type, np.ndarray)


def adapt(model: Any, batch_size: int | None = None) -> Model:
    """Wrap an estimator, a torch module, a transformers pipeline or a function. A `Model` stays as it is."""
    if isinstance(model, type):
        raise TypeError(f"model is the class {model.__name__}. Pass a fitted instance of it.")
    if not isinstance(model, Model):
        adapted = (
            _from_network(model)
            or from_booster(model)
            or from_session(model)
            or from_statsmodels(model)
            or from_estimator(model)
            or _from_function(model)
        )
        model = replace(adapted, libraries=frozenset(_libraries(model)), given=model)
    return model if batch_size is None else replace(model, batch_size=check_count("batch_size", batch_size))


def _from_network(model: Any) -> Model | None:
    if isinstance(model, Probabilities):
        return model.applied_to(adapt(model.model))
    if isinstance(model, Remote):
        return model.applied_to(adapt(model.model))
    if isinstance(model, Answer):
        return model.adapted()
    ancestors = ancestry(model)
    if ("torch", "ExportedProgram") in ancestors:
        return _from_network(model.module())
    if ancestors & {("transformers", "Pipeline"), ("transformers", "PreTrainedModel")}:
        from surewhy.models.pipelines import from_pipeline, from_pretrained

        adapted = from_pretrained(model) if ("torch", "Module") in ancestors else from_pipeline(model)
        revision = getattr((adapted.module or model.model).config, "_commit_hash", None)
        return replace(adapted, source={"model revision": revision} if revision else {})
    if ("torch", "Module") in ancestors:
        from surewhy.models.torch_exports import from_exported, is_exported
        from surewhy.models.torch_modules import from_module

        return from_exported(model) if is_exported(model) else from_module(model)
    return None


def _from_function(model: Any) -> Model:
    if is_url(model):
        raise TypeError("model is a URL. Give surewhy.Remote(url).")
    if not callable(model):
        raise TypeError(
            f"model must be a fitted estimator or a function of a batch, not {type(model).__name__}."
        )
    return Model(function=model, name=getattr(model, "__name__", type(model).__name__))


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
        parts = [getattr(model, "__self__", None), *getattr(model, "__dict__", {}).values()]
    return found.union(*(_libraries(part, depth - 1) for part in parts if depth and type(part) not in _PLAIN))
