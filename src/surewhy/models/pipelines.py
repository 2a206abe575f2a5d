"""Classifiers from the transformers library."""

from functools import partial
from typing import Any

import numpy as np

from surewhy.arrays import Floats
from surewhy.errors import InputError
from surewhy.models.model import Model
from surewhy.models.probabilities import Probabilities
from surewhy.models.torch_modules import evaluating, from_module

_BATCH = 32
_UNLIMITED = 10**9  # a tokenizer without a window reports a huge one


def from_pretrained(network: Any) -> Model:
    """A bare model, which takes tensors. Its class and its configuration say what its outputs are."""
    model, config = from_module(network), network.config
    if not any("Classification" in kind.__name__ for kind in type(network).__mro__) or _regresses(config):
        return model
    activation = "sigmoid" if config.problem_type == "multi_label_classification" else "softmax"
    return Probabilities(network, classes=_labels(config), activation=activation).applied_to(model)


def from_pipeline(pipeline: Any) -> Model:
    kinds, config = {kind.__name__ for kind in type(pipeline).__mro__}, pipeline.model.config
    name = config.name_or_path or type(pipeline.model).__name__
    if "TextClassificationPipeline" in kinds:
        window = _window(pipeline)
        options = {"top_k": None} | ({"truncation": True, "max_length": window} if window else {})
        raw = _regresses(config) or _setting(pipeline, "function_to_apply") == "none"
        return Model(
            function=partial(_score_texts, pipeline, options, _labels(config)),
            name=name,
            scale="raw output" if raw else "probability",
            classes=_labels(config),
            reads=partial(_part_read, pipeline, window) if window else None,
        )
    if "ZeroShotClassificationPipeline" in kinds and (labels := _setting(pipeline, "candidate_labels")):
        return Model(partial(_score_texts, pipeline, {}, labels), name, "probability", list(labels))
    if "ImageClassificationPipeline" in kinds:
        return Model(partial(_score_images, pipeline), name, "probability", _labels(config))
    if "TextGenerationPipeline" in kinds:
        raise InputError("model generates text. Say which answer to explain: Answer(pipeline, ' Paris').")
    raise InputError(
        f"model is a {type(pipeline).__name__}. Pipelines for text classification, image classification and "
        "zero-shot classification (built with candidate_labels) are understood. Wrap any other in a function "
        "that returns one score per input."
    )


def _labels(config: Any) -> list[str]:
    return [config.id2label[column] for column in range(config.num_labels)]


def _regresses(config: Any) -> bool:
    return bool(config.problem_type == "regression")


def _setting(pipeline: Any, name: str) -> Any:
    """An option that the pipeline was built with. There is no public way to read one."""
    value = (pipeline._preprocess_params | pipeline._postprocess_params).get(name)
    return getattr(value, "value", value)


def _window(pipeline: Any) -> int | None:
    positions = getattr(pipeline.model.config, "max_position_embeddings", None)
    limits = (_setting(pipeline, "max_length"), pipeline.tokenizer.model_max_length, positions)
    return min((limit for limit in limits if limit and 0 < limit < _UNLIMITED), default=None)


def _part_read(pipeline: Any, window: int, text: str) -> tuple[int, int]:
    tokenizer = pipeline.tokenizer
    room = window - tokenizer.num_special_tokens_to_add()
    with evaluating(pipeline.model):  # a call changes the tokenizer's truncation, so threads take turns
        encoded = tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=tokenizer.is_fast, verbose=False
        )
    if len(encoded["input_ids"]) <= room:
        return 0, len(text)
    if not tokenizer.is_fast:
        raise InputError(
            f"A text has {len(encoded['input_ids'])} tokens and the model reads {room}. Shorten it."
        )
    offsets = encoded["offset_mapping"]
    return (
        (offsets[-room][0], len(text)) if tokenizer.truncation_side == "left" else (0, offsets[room - 1][1])
    )


def _score_texts(pipeline: Any, options: dict[str, Any], labels: list[str], texts: Any) -> Floats:
    texts = list(texts)
    if not isinstance(texts[0], str):
        raise InputError(f"model classifies text, but an input is {type(texts[0]).__name__}. Pass strings.")
    order = np.argsort([len(text) for text in texts])  # similar lengths waste less on padding
    pads = pipeline.tokenizer.pad_token is not None and pipeline.model.config.pad_token_id is not None
    size = (pipeline._batch_size or _BATCH) if pads else 1
    with evaluating(pipeline.model):
        # The zero-shot pipeline refuses an empty text.
        answers = pipeline([texts[i] or " " for i in order], batch_size=size, **options)
    return np.array([_by_label(answer, labels) for answer in answers])[np.argsort(order)]


def _by_label(answer: Any, labels: list[str]) -> list[float]:
    if isinstance(answer, dict):
        scores = dict(zip(answer["labels"], answer["scores"], strict=True))
    else:
        scores = {one["label"]: one["score"] for one in answer}
    return [scores[label] for label in labels]


def _score_images(pipeline: Any, images: Any) -> Any:
    """By column, not by label: ImageNet has two classes called "crane", and the pipeline mixes them."""
    import torch
    from PIL import Image

    if not isinstance(images[0], Image.Image):
        if getattr(images[0], "dtype", None) != np.uint8:
            kind = getattr(images[0], "dtype", type(images[0]).__name__)
            raise InputError(
                f"model classifies images, but an input is {kind}. Pass PIL images or uint8 arrays with "
                "masker=Image(), or pass pipeline.model with prepared tensors."
            )
        images = [Image.fromarray(one) for one in images]
    pixels = torch.cat([pipeline.preprocess(one)["pixel_values"] for one in images])
    return from_pretrained(pipeline.model).function(pixels)
