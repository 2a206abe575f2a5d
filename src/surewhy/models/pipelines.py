"""Classifiers from the transformers library."""

from dataclasses import replace
from functools import partial
from inspect import signature
from typing import Any

import numpy as np

from surewhy.arrays import Floats
from surewhy.errors import InputError
from surewhy.models.model import Model, ancestry
from surewhy.models.probabilities import Probabilities
from surewhy.models.tokens import special_tokens
from surewhy.models.torch_modules import evaluating, from_module

_BATCH = 32
_UNLIMITED = 10**9  # a tokenizer without a window reports a huge one
_UNCUT = (False, "do_not_truncate")


def from_pretrained(network: Any, activation: str | None = None) -> Model:
    """A bare model, which takes tensors. Its class and its configuration say what its outputs are."""
    model = from_module(network)
    if not any("Classification" in name for _, name in ancestry(network)):
        return model
    activation = activation or _usual_activation(network.config)
    if activation != "none":
        model = Probabilities(network, activation=activation).applied_to(model)
    return _described(model, network.config, activation)


def from_pipeline(pipeline: Any) -> Model:
    kinds, config = {name for _, name in ancestry(pipeline)}, pipeline.model.config
    name = config.name_or_path or type(pipeline.model).__name__
    activation = setting(pipeline, "function_to_apply") or _usual_activation(config)
    if "TextClassificationPipeline" in kinds:
        window = _window(pipeline)
        options = {"top_k": None} | ({"truncation": True, "max_length": window} if window else {})
        reads = partial(_texts_read, pipeline, window) if window else None
        function = partial(_score_texts, pipeline, options, _labels(config))
        model = Model(function, name, reads=reads, special_tokens=special_tokens(pipeline.tokenizer))
        return _described(model, config, activation)
    if "ZeroShotClassificationPipeline" in kinds and (labels := setting(pipeline, "candidate_labels")):
        return _from_zero_shot(pipeline, name, list(labels))
    if "ImageClassificationPipeline" in kinds:
        return _described(Model(partial(_score_images, pipeline, activation), name), config, activation)
    if "TextGenerationPipeline" in kinds:
        raise InputError("model generates text. Say which answer to explain: Answer(pipeline, ' Paris').")
    raise InputError(
        f"model is a {type(pipeline).__name__}. Pipelines for text classification, image classification and "
        "zero-shot classification (built with candidate_labels) are understood. Wrap any other in a function "
        "that returns one score per input."
    )


def _from_zero_shot(pipeline: Any, name: str, labels: list[str]) -> Model:
    """It pairs the text with a hypothesis for each label, and cuts the text until the pair fits."""
    tokenizer, reads = pipeline.tokenizer, None
    if tokenizer.model_max_length < _UNLIMITED:
        usual = signature(pipeline.preprocess).parameters["hypothesis_template"].default
        hypotheses = [(setting(pipeline, "hypothesis_template") or usual).format(label) for label in labels]
        with evaluating(pipeline.model):
            shortest = min(map(len, tokenizer(hypotheses, add_special_tokens=False)["input_ids"]))
        room = tokenizer.model_max_length - tokenizer.num_special_tokens_to_add(pair=True) - shortest
        reads = partial(_premise_read, pipeline, room) if room > 0 else None
    function = partial(_score_texts, pipeline, {}, labels)
    multi_label = bool(setting(pipeline, "multi_label")) or len(labels) == 1
    model = Model(function, name, "probability", labels, reads=reads, multi_label=multi_label)
    return replace(model, special_tokens=special_tokens(tokenizer))


def _premise_read(pipeline: Any, room: int, *texts: str) -> list[tuple[int, int]]:
    if len(texts) > 1:
        raise InputError(
            "inputs holds pairs, but a zero-shot pipeline writes the second text itself. Pass strings."
        )
    return [part_read(pipeline, room, texts[0])]


def _described(model: Model, config: Any, activation: str) -> Model:
    labels = _labels(config)
    if config.problem_type == "regression" and activation == "none":
        names = [f"{label!r}, number {j}" for j, label in enumerate(labels)] if len(labels) > 1 else None
        return replace(model, scale="raw output", classes=labels, is_regressor=True, output_names=names)
    return replace(
        model,
        scale="raw output" if activation == "none" else "probability",
        classes=labels,
        multi_label=activation == "sigmoid"
        or (activation == "none" and config.problem_type == "multi_label_classification"),
    )


def _labels(config: Any) -> list[str]:
    return [config.id2label[column] for column in range(config.num_labels)]


def _usual_activation(config: Any) -> str:
    """What a pipeline applies to the logits unless it is told otherwise."""
    if config.problem_type == "regression":
        return "none"
    separate = config.problem_type == "multi_label_classification" or config.num_labels == 1
    return "sigmoid" if separate else "softmax"


def setting(pipeline: Any, name: str) -> Any:
    """An option that the pipeline was built with. There is no public way to read one."""
    value = (pipeline._preprocess_params | pipeline._postprocess_params).get(name)
    return getattr(value, "value", value)


def _window(pipeline: Any) -> int | None:
    truncation = setting(pipeline, "truncation")
    # Beside padding, or with truncation turned off, a tokenizer does not cut at max_length.
    cuts = not setting(pipeline, "padding") if truncation is None else truncation not in _UNCUT
    asked = (cuts and setting(pipeline, "max_length")) or pipeline.tokenizer.model_max_length
    limits = (asked, getattr(pipeline.model.config, "max_position_embeddings", None))
    return min((limit for limit in limits if limit and 0 < limit < _UNLIMITED), default=None)


def _texts_read(pipeline: Any, window: int, *texts: str) -> list[tuple[int, int]]:
    tokenizer, is_pair = pipeline.tokenizer, len(texts) > 1
    if setting(pipeline, "add_special_tokens") is not False:
        window -= tokenizer.num_special_tokens_to_add(pair=is_pair)
    rooms = [window] * len(texts)
    if is_pair:
        with evaluating(pipeline.model):  # a call changes the tokenizer's truncation, so threads take turns
            encoded = tokenizer(*texts, add_special_tokens=False, truncation=True, max_length=window)
        if len(encoded["input_ids"]) == window:  # the tokenizer decides how the two share the window
            if not tokenizer.is_fast:
                raise InputError(f"A pair fills all {window} tokens that the model reads. Shorten it.")
            rooms = [encoded.sequence_ids().count(place) for place in range(2)]
    return [part_read(pipeline, room, text) for room, text in zip(rooms, texts, strict=True)]


def part_read(pipeline: Any, room: int, text: str, keeps_end: bool = False) -> tuple[int, int]:
    """The span of the `room` tokens of a text that the pipeline keeps."""
    tokenizer = pipeline.tokenizer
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
    keeps_end = keeps_end or tokenizer.truncation_side == "left"
    return (offsets[-room][0], len(text)) if keeps_end else (0, offsets[room - 1][1])


def _score_texts(pipeline: Any, options: dict[str, Any], labels: list[str], texts: Any) -> Floats:
    inputs = list(map(_as_pipeline_input, texts))
    order = np.argsort([len(str(one)) for one in inputs])  # similar lengths waste less on padding
    pads = pipeline.tokenizer.pad_token is not None and pipeline.model.config.pad_token_id is not None
    size = (pipeline._batch_size or _BATCH) if pads else 1
    with evaluating(pipeline.model):
        answers = pipeline([inputs[i] for i in order], batch_size=size, **options)
    return np.array([_by_label(answer, labels) for answer in answers])[np.argsort(order)]


def _as_pipeline_input(one: Any) -> str | dict[str, str]:
    """The zero-shot pipeline refuses an empty text, and a tokenizer takes one for the lack of a pair."""
    if isinstance(one, str):
        return one or " "
    pair: Any = (one.get("text"), one.get("text_pair")) if isinstance(one, dict) else one
    if np.shape(pair) != (2,) or not all(isinstance(text, str) for text in pair):
        raise InputError(f"model classifies text, but an input is {type(one).__name__}. Pass strings.")
    return {"text": pair[0] or " ", "text_pair": pair[1] or " "}


def _by_label(answer: Any, labels: list[str]) -> list[float]:
    if isinstance(answer, dict):
        scores = dict(zip(answer["labels"], answer["scores"], strict=True))
    else:
        scores = {one["label"]: one["score"] for one in answer}
    return [scores[label] for label in labels]


def _score_images(pipeline: Any, activation: str, images: Any) -> Any:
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
    return from_pretrained(pipeline.model, activation).function(pixels)
