"""Ask an OpenAI-compatible server for the log-probabilities of a prompt that ends with an answer.

The completions API echoes them. The chat API has no such option, so vLLM's `prompt_logprobs` is used there.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from surewhy.errors import InputError

# With the marks by which tokenizers spell a space or a line break.
_SPACE = re.compile(r"[\s\u0120\u010a\u2581]")
_FRAGMENT = re.compile(r"\ufffd+|^bytes:.*|^<0x[0-9A-F]{2}>$")  # how servers show some of a character's bytes
_ONE_TOKEN = {
    "max_tokens": 1,
    "temperature": 1,
}  # not every server takes 0, and some scale by the temperature


def completion_request(prompt: str, sentences: list[str], model: str | None) -> dict[str, Any]:
    return _request({"prompt": prompt, "echo": True, "logprobs": 1}, sentences, model)


def chat_request(messages: list[dict[str, Any]], sentences: list[str], model: str | None) -> dict[str, Any]:
    unclosed = {"add_generation_prompt": False, "continue_final_message": True}
    return _request({"messages": messages, "prompt_logprobs": 0, **unclosed}, sentences, model)


def _request(body: dict[str, Any], sentences: list[str], model: str | None) -> dict[str, Any]:
    return {"body": body | _ONE_TOKEN | ({} if model is None else {"model": model}), "sentences": sentences}


def path_for(request: Any) -> str:
    """Below the server's base URL."""
    if not (isinstance(request, dict) and "body" in request):
        raise InputError("The URL is a language model's, which scores answers. Use it with surewhy.cite.")
    return "/chat/completions" if "messages" in request["body"] else "/completions"


def sentence_scores(request: dict[str, Any], reply: Any) -> list[float]:
    if "messages" in request["body"]:
        # Each entry maps token ids to their details, and the prompt's own token comes first.
        own = [next(iter(entry.values())) for entry in reply.get("prompt_logprobs") or () if entry]
        tokens = [(one["decoded_token"], one["logprob"]) for one in own]
    else:
        echoed = reply["choices"][0].get("logprobs") or {}
        tokens = list(zip(echoed.get("tokens", ()), echoed.get("token_logprobs", ()), strict=True))
        if (n_written := (reply.get("usage") or {}).get("completion_tokens")) is None:
            n_written = sum(
                start >= len(request["body"]["prompt"]) for start in echoed.get("text_offset", ())
            )
        tokens = tokens[: len(tokens) - n_written]
    if not tokens:
        raise InputError(
            "It holds no log-probabilities of the prompt. The server must support echo with logprobs at "
            "/completions, which needs tokenizer, or prompt_logprobs at /chat/completions."
        )
    return _by_sentence(reversed(tokens), request["sentences"])


def _by_sentence(backwards: Iterable[tuple[str, float]], sentences: Sequence[str]) -> list[float]:
    """Spell the answer from its end, since servers' offsets count special tokens and stray bytes differently.

    Fragments stand for one or more characters beyond ASCII, and the text before them shows for how many. An
    empty token holds the first bytes of a character that a later token shows whole.
    """
    bare = [_SPACE.sub("", one) for one in sentences]
    answer, ends, scores = "".join(bare), np.cumsum(list(map(len, bare))), [0.0] * len(bare)
    left, in_fragments = len(answer), False  # characters still to spell
    for token, score in backwards:
        if not left and (token or answer[0].isascii()):
            return scores
        place = left + (not token and not in_fragments)
        for n, text in enumerate(reversed(_FRAGMENT.split(_SPACE.sub("", token)))):
            in_fragments = in_fragments or (n > 0 and left > 0)
            if text and in_fragments:
                left, in_fragments = _end_before_fragments(text, answer[:left]), False
                place = place if n else left
            if not (answer.endswith(text, 0, left) or text.endswith(answer[:left])):
                raise _not_spelt()
            left = max(left - len(text), 0)
        if place:  # or else fragments began the answer, and this token is the prompt's
            scores[ends[:-1].searchsorted(place)] += score
    if left:
        raise _not_spelt()
    return scores


def _end_before_fragments(text: str, answer: str) -> int:
    """The last end of `text` with only characters beyond ASCII after it, or else where those start."""
    for end in range(len(answer) - 1, 0, -1):
        if answer.endswith(text, 0, end) or answer[end - 1].isascii():
            return end
    return 0


def _not_spelt() -> InputError:
    return InputError(
        "Its tokens do not end with the answer. The server may have cut a prompt that is too long."
    )
