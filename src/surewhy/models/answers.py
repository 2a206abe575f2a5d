"""A language model as a function from prompts to the log-probability of one answer."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from inspect import signature
from itertools import groupby
from typing import Any

import numpy as np

from surewhy.arrays import Floats
from surewhy.errors import InputError
from surewhy.models.model import Model

_BATCH_TOKENS = 2048


@dataclass(frozen=True, eq=False)
class Answer:
    """Explain the natural log of the probability that a language model continues a prompt with `text`.

    `model` is a text-generation pipeline, or a causal or encoder-decoder model with its `tokenizer`.
    A pipeline's prefix and tokenizer settings apply to the prompt; its sampling settings do not apply.
    `text` is tokenized by itself, so begin it with a space where the model would write one.

    >>> from transformers import pipeline  # doctest: +SKIP
    >>> model = Answer(pipeline("text-generation", "distilbert/distilgpt2"), " Paris")  # doctest: +SKIP
    >>> e = surewhy.explain(model, "The Eiffel Tower stands in")  # doctest: +SKIP
    """

    model: Any
    text: str
    _: KW_ONLY
    tokenizer: Any = None

    def adapted(self) -> Model:
        is_pipeline = hasattr(self.model, "tokenizer")
        network = self.model.model if is_pipeline else self.model
        tokenizer = self.tokenizer if self.tokenizer is not None else getattr(self.model, "tokenizer", None)
        if tokenizer is None or not hasattr(network, "generate"):
            raise TypeError(
                f"Answer takes a text-generation pipeline, or a language model and tokenizer=..., not "
                f"{type(self.model).__name__}{' alone' if tokenizer is None else ''}."
            )
        answer = (
            tokenizer(self.text, add_special_tokens=False)["input_ids"] if isinstance(self.text, str) else []
        )
        if not answer:
            raise InputError(f"The answer's text must be a string of at least one token, not {self.text!r}.")
        name = network.config.name_or_path or type(network).__name__
        encode, reads = partial(_tokens, tokenizer), None
        if is_pipeline and tokenizer is self.model.tokenizer:
            encode, reads = partial(_pipeline_tokens, self.model), partial(_part_of_prompt, self.model)
        scorer = _Scorer(network, tokenizer, encode, answer)
        return Model(scorer, name, "log-probability", [self.text], reads=reads)


def _tokens(tokenizer: Any, prompt: str) -> list[int]:
    return tokenizer(prompt, verbose=False)["input_ids"]


def _pipeline_tokens(pipeline: Any, prompt: str) -> list[int]:
    """With the prefix, special tokens and truncation that the pipeline was built with, but no padding."""
    encoded = pipeline.preprocess(prompt, **pipeline._preprocess_params)
    tokens = encoded["input_ids"][0]
    return (tokens[encoded["attention_mask"][0] > 0] if "attention_mask" in encoded else tokens).tolist()


def _part_of_prompt(pipeline: Any, prompt: str) -> tuple[int, int]:
    from surewhy.models.pipelines import part_read, setting
    from surewhy.models.torch_modules import evaluating

    tokenizer, prefix = pipeline.tokenizer, setting(pipeline, "prefix") or ""
    with evaluating(pipeline.model):
        kept = len(_pipeline_tokens(pipeline, prompt))
    keeps_end = setting(pipeline, "handle_long_generation") == "hole"
    if not keeps_end and setting(pipeline, "add_special_tokens") is not False:
        kept -= tokenizer.num_special_tokens_to_add()
    first, last = part_read(pipeline, kept, prefix + prompt, keeps_end)
    return max(first - len(prefix), 0), max(last - len(prefix), 0)


@dataclass(frozen=True, eq=False)
class _Scorer:
    network: Any
    tokenizer: Any
    encode: Callable[[str], list[int]]
    answer: list[int]

    def __call__(self, prompts: Any) -> Floats:
        from surewhy.models.torch_modules import evaluating

        # An empty prompt still needs a token to predict from.
        start = [
            self.tokenizer.eos_token_id if self.tokenizer.bos_token is None else self.tokenizer.bos_token_id
        ]
        with evaluating(self.network):  # encoding changes the tokenizer's truncation, so threads take turns
            tokens = [self.encode(str(prompt)) or start for prompt in prompts]
        lengths, scores = [len(ids) for ids in tokens], np.empty(len(tokens))
        window = getattr(self.network.config, "max_position_embeddings", None) or np.inf
        if max(lengths) + len(self.answer) > window:
            raise InputError(
                f"A prompt and the answer take {max(lengths) + len(self.answer):,} tokens, but the model "
                f"reads {window:,}. Shorten the prompt."
            )
        # Prompts of one length need no padding, whose side and positions differ from model to model.
        with evaluating(self.network):
            for length, members in groupby(np.argsort(lengths), key=lambda i: lengths[i]):
                rows, step = list(members), max(_BATCH_TOKENS // (length + len(self.answer)), 1)
                for part in (rows[i : i + step] for i in range(0, len(rows), step)):
                    scores[part] = self._log_probability([tokens[i] for i in part])
        return scores

    def _log_probability(self, tokens: list[list[int]]) -> Floats:
        import torch

        prompts = torch.tensor(tokens, device=self.network.device)
        answer = torch.tensor([self.answer] * len(tokens), device=self.network.device)
        if self.network.config.is_encoder_decoder:
            logits = self.network(input_ids=prompts, labels=answer).logits
        else:
            inputs, count = torch.cat([prompts, answer[:, :-1]], dim=1), len(self.answer)
            trims = "logits_to_keep" in signature(self.network.forward).parameters
            options = {"attention_mask": torch.ones_like(inputs)} | (
                {"logits_to_keep": count} if trims else {}
            )
            logits = self.network(input_ids=inputs, use_cache=False, **options).logits[:, -count:]
        return logits.float().log_softmax(2).gather(2, answer[:, :, None]).sum(dim=(1, 2)).cpu().numpy()
