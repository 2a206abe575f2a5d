"""Graphs from `torch.export`, whose mode, dtype and sizes were fixed when they were traced."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch

from surewhy.errors import InputError
from surewhy.models.model import Model
from surewhy.models.torch_modules import from_module, scores_of


def is_exported(module: torch.nn.Module) -> bool:
    return isinstance(module, torch.fx.GraphModule) and hasattr(module, "range_constraints")


def from_exported(module: Any) -> Model:
    if len(inputs := _inputs(module)) != 1:
        raise InputError(
            f"model was exported with {len(inputs)} inputs. Wrap it in a function of one array or table."
        )
    if trained := next(filter(_in_training_mode, module.graph.nodes), None):
        raise InputError(
            f"model was exported in training mode, which is built into its {trained.name} step. "
            "Call eval() on the module and export it again."
        )
    example = inputs[0].meta["val"]
    least, most = _batch_sizes(module, example.shape[0])
    model = from_module(module, partial(_in_allowed_sizes, module, least, most), example.dtype)
    return replace(model, name="exported module")


def _inputs(module: Any) -> list[Any]:
    return [node for node in module.graph.nodes if node.op == "placeholder"]


def _in_training_mode(node: Any) -> bool:
    """Whether the step drops units at random or takes statistics from the batch."""
    names = [argument.name for argument in getattr(getattr(node.target, "_schema", None), "arguments", ())]
    given = dict(zip(names, node.args, strict=False)) | dict(node.kwargs)
    training = given.get("train") is True or given.get("training") is True
    return training and given.get("p", given.get("dropout")) != 0


def _batch_sizes(module: Any, size: Any) -> tuple[int, int | None]:
    if isinstance(size, int):
        return size, size
    allowed = dict(module.range_constraints).get(size.node.expr)
    if allowed is None:
        return 1, None
    return int(allowed.lower), int(allowed.upper) if allowed.upper.is_Integer else None


def _in_allowed_sizes(module: Any, least: int, most: int | None, batch: Any) -> torch.Tensor:
    """A part that is too small is filled up with copies of its last input."""
    parts = []
    for part in batch.split(most or len(batch)):
        filled = torch.cat([part, part[-1:].expand(max(least - len(part), 0), *part.shape[1:])])
        parts.append(scores_of(module(filled))[: len(part)])
    return torch.cat(parts)
