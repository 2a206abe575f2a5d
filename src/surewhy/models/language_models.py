"""A language model as a function from conversations to the log-probability of each sentence of an answer.

An input is a dict of "messages" and of "sentences", which join to the answer.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import takewhile
from os import PathLike, fspath
from typing import Any

import numpy as np

from surewhy.arrays import Floats
from surewhy.errors import InputError, require, warn
from surewhy.models.adapters import adapt
from surewhy.models.chat import Message, has_template, plain_prompt, text_before_answer, with_answer
from surewhy.models.model import Model, ancestry
from surewhy.models.remote.endpoint import is_url
from surewhy.models.remote.openai import chat_request, completion_request
from surewhy.models.remote.remote import Remote


def sentence_scorer(model: Any, tokenizer: Any, model_name: str | None, ends: list[dict[str, Any]]) -> Model:
    """`ends` are the inputs with every passage and with none."""
    if isinstance(model, tuple) and len(model) == 2 and tokenizer is None:
        model, tokenizer = model
    if isinstance(tokenizer, str | PathLike):
        tokenizer = load_tokenizer(fspath(tokenizer))
    model = Remote(model) if is_url(model) else model
    if isinstance(model, str | PathLike):
        model = load_network(fspath(model))
    if isinstance(model, Remote) and getattr(model.model, "protocol", None) == "openai":
        adapted = _from_server(model, tokenizer, model_name)
    elif model_name is not None:
        raise InputError("model_name picks one of a server's models, and language_model is no server's URL.")
    elif _is_from_transformers(model):
        adapted = _from_network(model, tokenizer, ends)
    elif callable(model) and not _is_from_transformers(getattr(model, "model", None)):
        adapted = adapt(model)
    else:
        raise TypeError(
            "language_model must be a transformers model, pipeline, name or folder, the URL of an "
            f"OpenAI-compatible server, a Remote of that URL, or a function, not {model!r:.60}."
        )
    names = [f"sentence {number}" for number in range(len(ends[0]["sentences"]))]
    function = partial(_one_for_each_sentence, adapted.function)
    return replace(adapted, function=function, scale="log-probability", is_regressor=True, output_names=names)


def load_network(name: str, allow_pickle: bool = False) -> Any:
    """From a folder or the Hugging Face hub. No code of the model's author is run."""
    transformers = require("transformers", "transformers")
    options = {"trust_remote_code": False}
    is_seq2seq = transformers.AutoConfig.from_pretrained(name, **options).is_encoder_decoder
    kind = transformers.AutoModelForSeq2SeqLM if is_seq2seq else transformers.AutoModelForCausalLM
    return kind.from_pretrained(name, **options, **({} if allow_pickle else {"use_safetensors": True}))


def load_tokenizer(name: str) -> Any:
    return require("transformers", "transformers").AutoTokenizer.from_pretrained(
        name, trust_remote_code=False
    )


def _is_from_transformers(model: Any) -> bool:
    return bool(
        ancestry(model) & {("transformers", "Pipeline"), ("transformers", "PreTrainedModel")}
    ) or hasattr(
        model,
        "generation_config",  # a wrapper, such as PEFT's
    )


def _one_for_each_sentence(function: Callable[[Any], Any], inputs: list[dict[str, Any]]) -> Any:
    shape, scores = (len(inputs), len(inputs[0]["sentences"])), function(inputs)
    if np.shape(scores) not in (shape, shape[: 2 - (shape[1] == 1)]):
        raise InputError(
            f"language_model returned shape {np.shape(scores)}. It must give one log-probability for each "
            f"input and each sentence: shape {shape}."
        )
    return scores


def _from_server(remote: Remote, tokenizer: Any, model_name: str | None) -> Model:
    path = remote.model.endpoint.name.rstrip("/")
    as_chat = path.endswith("/chat/completions") or (tokenizer is None and not path.endswith("/completions"))
    if not as_chat and tokenizer is None:
        warn(
            "Without tokenizer, the messages go to /completions as plain text, with no chat template. For a "
            "chat model, give its tokenizer or the server's /chat/completions."
        )

    def request(messages: list[Message], sentences: list[str]) -> dict[str, Any]:
        if as_chat:
            return chat_request(with_answer(messages, "".join(sentences)), sentences, model_name)
        prompt = text_before_answer(messages, tokenizer)
        if tokenizer is not None and tokenizer("a")["input_ids"][0] == tokenizer.bos_token_id:
            prompt = prompt.removeprefix(tokenizer.bos_token)  # the server adds it
        return completion_request(prompt + "".join(sentences), sentences, model_name)

    served = adapt(remote)
    name = served.name if model_name is None else f"{model_name} at {served.name}"
    return replace(
        served, function=lambda inputs: served.function([request(**one) for one in inputs]), name=name
    )


def _from_network(model: Any, tokenizer: Any, ends: list[dict[str, Any]]) -> Model:
    from surewhy.models.torch_language_models import AnswerScorer
    from surewhy.models.torch_modules import evaluating

    is_pipeline = hasattr(model, "tokenizer")
    network = model.model if is_pipeline else model
    if not network.can_generate():
        raise TypeError(f"language_model is a {type(network).__name__}, which writes no text.")
    name = network.config.name_or_path
    if tokenizer is None and not (is_pipeline or name):
        raise TypeError("language_model has no name by which to find its tokenizer. Give tokenizer too.")
    if tokenizer is None:
        tokenizer = model.tokenizer if is_pipeline else load_tokenizer(name)
    if not tokenizer.is_fast:
        raise InputError(
            f"tokenizer is a {type(tokenizer).__name__}, which gives no offsets. Load a fast one."
        )
    is_seq2seq, sentences = network.config.is_encoder_decoder, ends[0]["sentences"]

    # The answer is tokenized as it follows the prompt, whose last space may belong to its first token.
    before = "" if is_seq2seq else text_before_answer(ends[1]["messages"], tokenizer)
    with evaluating(network):  # a call changes the tokenizer's truncation, so threads take turns
        whole = tokenizer(
            before + "".join(sentences), add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
    token_ends = np.array([end for _, end in whole["offset_mapping"]], dtype=int) - len(before)
    answer, token_ends = np.array(whole["input_ids"])[token_ends > 0].tolist(), token_ends[token_ends > 0]
    if not answer:
        raise InputError("answer holds nothing that the tokenizer knows.")
    sentence_of = np.cumsum(list(map(len, sentences))).searchsorted(token_ends)

    def tokens(one: dict[str, Any]) -> list[int]:
        if is_seq2seq:
            return tokenizer(plain_prompt(one["messages"]), verbose=False)["input_ids"]
        text = text_before_answer(one["messages"], tokenizer) + "".join(sentences)
        ids = tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"][: -len(answer)]
        # A chat template writes any start token itself.
        adds_start = not has_template(tokenizer) and tokenizer("a")["input_ids"][0] == tokenizer.bos_token_id
        return [tokenizer.bos_token_id] * adds_start + ids

    def function(inputs: list[dict[str, Any]]) -> Floats:
        with evaluating(network):
            return scorer(list(map(tokens, inputs))) @ (sentence_of[:, None] == np.arange(len(sentences)))

    with evaluating(network):
        both = list(zip(*map(tokens, ends), strict=False))
    # The last token that they share may merge with the first of some other passage.
    shared = [token for token, _ in takewhile(lambda pair: pair[0] == pair[1], both)][:-1]
    scorer = AnswerScorer(network, tokenizer, answer, shared)
    return Model(function, name or type(network).__name__, libraries=frozenset({"torch", "transformers"}))
