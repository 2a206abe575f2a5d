"""The log-probability that a causal or encoder-decoder transformers model gives each token of an answer."""

from collections.abc import Sequence
from copy import deepcopy
from inspect import signature
from itertools import groupby
from typing import Any

import numpy as np
import torch

from surewhy.arrays import Floats
from surewhy.errors import InputError
from surewhy.models.torch_modules import evaluating

_BATCH_TOKENS = 2048


class AnswerScorer:
    """A causal model reads `prefix` once, and reuses its keys and values for each prompt that starts so."""

    def __init__(self, network: Any, tokenizer: Any, answer: list[int], prefix: Sequence[int] = ()) -> None:
        self.network, self.answer = network, answer
        self._decoder_start = _decoder_start(network, tokenizer) if network.config.is_encoder_decoder else []
        self._cache_name = _cache_argument(network)
        self._cache: Any = self._read(list(prefix)) if prefix and self._cache_name else None
        self._prefix = [] if self._cache is None else list(prefix)

    def __call__(self, prompts: list[list[int]]) -> Floats:
        """(prompts, tokens of the answer)."""
        longest, count = max(map(len, prompts)), len(self.answer)
        needed = max(longest, count) if self._decoder_start else longest + count
        if needed > (window := getattr(self.network.config, "max_position_embeddings", None) or np.inf):
            raise InputError(
                f"A prompt and the answer take {needed:,} tokens, but the model reads {window:,}. "
                "Shorten the prompt."
            )
        shared, scores = len(self._prefix), np.empty((len(prompts), count))
        shapes = [(len(one), shared * (one[: min(shared, len(one) - 1)] == self._prefix)) for one in prompts]
        # Prompts of one length need no padding, whose side and positions differ from model to model.
        with evaluating(self.network):
            order = sorted(range(len(prompts)), key=shapes.__getitem__)
            for (length, n_cached), members in groupby(order, key=shapes.__getitem__):
                rows, step = list(members), max(_BATCH_TOKENS // (length + count), 1)
                for part in (rows[i : i + step] for i in range(0, len(rows), step)):
                    logits = self._logits([prompts[i] for i in part], n_cached)[:, -count:]
                    chosen = self._tensor([self.answer] * len(part))[:, :, None]
                    scores[part] = logits.float().log_softmax(2).gather(2, chosen)[:, :, 0].cpu().numpy()
        return scores

    def _logits(self, prompts: list[list[int]], n_cached: int) -> torch.Tensor:
        if self._decoder_start:
            written = self._tensor([self._decoder_start + self.answer[:-1]] * len(prompts))
            return self.network(input_ids=self._tensor(prompts), decoder_input_ids=written).logits
        inputs = self._tensor([prompt + self.answer[:-1] for prompt in prompts])
        options: dict[str, Any] = {"attention_mask": torch.ones_like(inputs), "use_cache": n_cached > 0}
        if n_cached:
            options[self._cache_name] = cache = deepcopy(self._cache)  # the model appends to it
            cache.reorder_cache(torch.zeros(len(prompts), dtype=torch.long))  # one copy for each prompt
        return self.network(input_ids=inputs[:, n_cached:], **options, **self._last(len(self.answer))).logits

    def _read(self, prefix: list[int]) -> Any:
        with evaluating(self.network):
            outputs = self.network(input_ids=self._tensor([prefix]), use_cache=True, **self._last(1))
        cache = outputs[self._cache_name]
        return None if isinstance(cache, tuple) else cache  # as some models gave it before transformers 5

    def _last(self, count: int) -> dict[str, int]:
        """The option that spares the model the logits of all earlier tokens, where it has one."""
        return (
            {"logits_to_keep": count}
            if "logits_to_keep" in signature(self.network.forward).parameters
            else {}
        )

    def _tensor(self, tokens: list[list[int]]) -> torch.Tensor:
        return torch.tensor(tokens, device=self.network.device)


def _cache_argument(network: Any) -> str:
    """Its name, which transformers has changed; or "" if a prefix cannot be reused.

    An encoder reads both ways, and not every recurrent layer can go on by many tokens at once.
    """
    layers = set(getattr(network.config, "layer_types", None) or ())
    is_recurrent = getattr(network, "_is_stateful", False) or layers - {"full_attention", "sliding_attention"}
    if is_recurrent or network.config.is_encoder_decoder:
        return ""
    return next(
        (name for name in ("cache", "past_key_values") if name in signature(network.forward).parameters), ""
    )


def _decoder_start(network: Any, tokenizer: Any) -> list[int]:
    """The tokens that come before every answer: BART's <s>, or a multilingual model's language, is second."""
    settings = network.generation_config
    first = next(
        token
        for token in (settings.decoder_start_token_id, settings.bos_token_id, tokenizer.pad_token_id)
        if token is not None
    )
    if settings.forced_bos_token_id is not None:
        return [first, settings.forced_bos_token_id]
    # A model that was trained to write its start token does so unforced.
    opening = tokenizer("a")["input_ids"][0]
    return [first, opening] if opening == settings.bos_token_id != first else [first]
