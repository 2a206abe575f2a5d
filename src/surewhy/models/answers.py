"""A language model as a function from prompts to the log-probability of one answer."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

from surewhy.arrays import Floats
from surewhy.errors import InputError
from surewhy.models.model import Model
from surewhy.models.tokens import special_tokens, without_doubled_ends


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
        from surewhy.models.torch_language_models import AnswerScorer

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
        function = partial(_log_probability, AnswerScorer(network, tokenizer, answer), tokenizer, encode)
        special = special_tokens(tokenizer)
        return Model(function, name, "log-probability", [self.text], reads=reads, special_tokens=special)


def _tokens(tokenizer: Any, prompt: str) -> list[int]:
    return tokenizer(prompt, verbose=False)["input_ids"]


def _pipeline_tokens(pipeline: Any, prompt: str) -> list[int]:
    """With the prefix, special tokens and truncation that the pipeline was built with, but no padding."""
    encoded = pipeline.preprocess(prompt, **pipeline._preprocess_params)
    tokens = encoded["input_ids"][0]
    return (tokens[encoded["attention_mask"][0] > 0] if "attention_mask" in encoded else tokens).tolist()


def _part_of_prompt(pipeline: Any, prompt: str, *_: str) -> list[tuple[int, int]]:
    from surewhy.models.pipelines import part_read, setting
    from surewhy.models.torch_modules import evaluating

    tokenizer, prefix = pipeline.tokenizer, setting(pipeline, "prefix") or ""
    with evaluating(pipeline.model):
        kept = len(_pipeline_tokens(pipeline, prompt))
    keeps_end = setting(pipeline, "handle_long_generation") == "hole"
    if not keeps_end and setting(pipeline, "add_special_tokens") is not False:
        kept -= tokenizer.num_special_tokens_to_add()
    first, last = part_read(pipeline, kept, prefix + prompt, keeps_end)
    return [(max(first - len(prefix), 0), max(last - len(prefix), 0))]


def _log_probability(scorer: Any, tokenizer: Any, encode: Callable[[str], list[int]], prompts: Any) -> Floats:
    from surewhy.models.torch_modules import evaluating

    if not isinstance(first := next(iter(prompts)), str):
        raise InputError(f"Answer continues a prompt, but an input is {type(first).__name__}. Pass strings.")
    # An empty prompt still needs a token to predict from.
    start = [tokenizer.eos_token_id if tokenizer.bos_token is None else tokenizer.bos_token_id]
    with evaluating(scorer.network):  # encoding changes the tokenizer's truncation, so threads take turns
        tokens = [without_doubled_ends(tokenizer, one, encode(one)) or start for one in map(str, prompts)]
    return scorer(tokens).sum(axis=1)
