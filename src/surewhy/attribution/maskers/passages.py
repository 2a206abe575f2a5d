"""Passages within chat messages: an absent one is deleted, and all else in the messages stays."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from surewhy.arguments import check_limit
from surewhy.arrays import Floats
from surewhy.attribution.maskers.masker import Instance
from surewhy.attribution.maskers.text_template import Template
from surewhy.attribution.maskers.text_units import Span, split
from surewhy.attribution.perturbations import Perturbations
from surewhy.errors import InputError, warn
from surewhy.models.chat import Message
from surewhy.results.layouts import TextLayout

PLACEHOLDER = "{sources}"
_MOST_PASSAGES = 5_000
_TELLING_LETTERS = 24  # a run of so many in a message is no coincidence


class BoundPassages:
    """One conversation. Each model input is a dict of its masked "messages" and the answer's "sentences"."""

    background, key = None, 0

    def __init__(self, messages: list[Message], sources: Any, sentences: Sequence[str]) -> None:
        self.names, self.passages, block, spans = _read_sources(sources)
        self._messages, places = _placed(messages, self.passages, block, spans)
        self._sentences, self._templates = list(sentences), {}
        for number in {number for number, _ in places}:
            within = sorted((span, j) for j, (other, span) in enumerate(places) if other == number)
            text = self._messages[number]["content"]
            layout = TextLayout(text, np.array([span for span, _ in within]), (0, len(text)))
            self._templates[number] = Template(layout, None), [j for _, j in within]
        self.input_bytes = 8 * len(str(self._messages))

    def __len__(self) -> int:
        return 1

    def instance(self, row: int) -> Instance:
        key = zlib.crc32(ascii([self._messages, self.passages, self._sentences]).encode())
        return Instance(self.names, self.passages, key, hints=shared_words(self.passages, self._sentences))

    def render(self, parts: Sequence[tuple[int, Perturbations]]) -> list[dict[str, Any]]:
        inputs = []
        for keep in (keep for _, part in parts for keep in part.keep):
            messages = [dict(one) for one in self._messages]
            for number, (template, members) in self._templates.items():
                messages[number]["content"] = template.filled(keep[members])
            inputs.append({"messages": messages, "sentences": list(self._sentences)})
        return inputs

    def conditions(self, row: int, bounds: tuple[Floats, Floats] | None) -> tuple[str, ...]:
        return tuple(f"[{j}] {name}" for j, name in enumerate(self.names))


def shared_words(passages: Sequence[str], sentences: Sequence[str]) -> Floats:
    """(sentences, passages): odds that average 1. Half is even, for sources that share no word.

    The other half follows the words in common, each weighed by its inverse document frequency.
    """
    held, said = (
        [{text[start:end].casefold() for start, end in split(text, "words")} for text in texts]
        for texts in (passages, sentences)
    )
    rarity = {word: np.log(len(held) / n) for word, n in Counter(chain.from_iterable(held)).items()}
    overlaps = np.array([[math.fsum(rarity[word] for word in one & other) for other in held] for one in said])
    weights = overlaps**2 + 1e-9
    return (1 + weights / weights.mean(axis=1, keepdims=True)) / 2


def _read_sources(sources: Any) -> tuple[tuple[str, ...], tuple[str, ...], str, list[Span]]:
    """The passages' names and texts; and all of them as one text, with their spans in it."""
    if isinstance(sources, str):
        block, spans = sources, split(sources, "sentences")
        passages = [block[start:end] for start, end in spans]
    elif hasattr(sources, "__len__") and not (
        isinstance(sources, bytes | set) or hasattr(sources, "columns")
    ):
        passages = list(sources.values() if isinstance(sources, Mapping) else sources)
        for j, one in enumerate(passages):
            if not isinstance(one, str):
                raise TypeError(f"Passage {j} of sources is {one!r:.60}, not a string. Give its text.")
            if not one.strip():
                raise InputError(f"Passage {j} of sources is blank. Leave it out.")
        passages = [str(one).strip() for one in passages]
        block, ends = "\n\n".join(passages), np.cumsum([len(one) + 2 for one in passages]) - 2
        spans = [(end - len(one), end) for one, end in zip(passages, ends.tolist(), strict=True)]
    else:
        raise TypeError(
            f"sources must be a list or dict of passages, or one text, not {type(sources).__name__}."
        )
    if not passages:
        raise InputError("sources is empty. Give at least one passage.")
    check_limit(len(passages), _MOST_PASSAGES, "sources has {} passages", "Give longer and fewer ones.")
    return (
        tuple(map(str, sources if isinstance(sources, Mapping) else passages)),
        tuple(passages),
        block,
        spans,
    )


def _placed(
    messages: list[Message], passages: Sequence[str], block: str, spans: list[Span]
) -> tuple[list[Message], list[tuple[int, Span]]]:
    """The messages with the passages in them, and each passage's message and span."""
    texts = [one["content"] if isinstance(one.get("content"), str) else "" for one in messages]
    if (n_places := sum(text.count(PLACEHOLDER) for text in texts)) > 1:
        raise InputError(f"messages holds {PLACEHOLDER} {n_places} times. Leave one, where the passages go.")
    if n_places:
        number = next(number for number, text in enumerate(texts) if PLACEHOLDER in text)
        before, _, after = texts[number].partition(PLACEHOLDER)
    elif _quotes_some(texts, passages):
        return messages, _located(texts, passages)
    elif users := [number for number, one in enumerate(messages) if one["role"] == "user" and texts[number]]:
        number, before, after = users[-1], "", "\n\n" + texts[users[-1]]
    else:
        raise InputError(
            f"messages has no question to put the passages before. Mark a place with {PLACEHOLDER}."
        )
    filled = [
        one | {"content": before + block + after} if n == number else one for n, one in enumerate(messages)
    ]
    return filled, [(number, (len(before) + start, len(before) + end)) for start, end in spans]


def _quotes_some(texts: list[str], passages: Sequence[str]) -> bool:
    """Even in an altered form, since a second copy beside one that stays would seem to have no effect.

    A question may well begin as one passage does, or hold a very short one.
    """
    letters, *own = (re.sub(r"\\n|\W", "", text) for text in (" ".join(texts), *passages))
    begun = [one for one in own if one and one[:_TELLING_LETTERS] in letters]
    is_whole = any(len(one) >= _TELLING_LETTERS and one[-_TELLING_LETTERS:] in letters for one in begun)
    n_exact = sum(any(one in text for text in texts) for one in passages)
    return is_whole or 2 * len(begun) > len(passages) + 1 or 2 * n_exact >= len(passages)


def _located(texts: list[str], passages: Sequence[str]) -> list[tuple[int, Span]]:
    """White space may differ. Long passages choose first, as a short one may recur within them."""
    patterns = [re.compile(r"\s+".join(map(re.escape, one.split()))) for one in passages]
    found = [
        [(n, match.span()) for n, text in enumerate(texts) for match in one.finditer(text)]
        for one in patterns
    ]
    held = Counter(number for places in found for number in {number for number, _ in places})
    taken, chosen = [np.zeros(len(text), bool) for text in texts], {}

    def free(j: int) -> list[tuple[int, Span]]:
        return [(number, span) for number, span in found[j] if not taken[number][slice(*span)].any()]

    for j in sorted(range(len(passages)), key=lambda j: -len(passages[j])):
        if not free(j):
            raise InputError(
                f"messages holds passages already, but no copy of passage {j}, {passages[j]!r:.80}. "
                f"Give sources just as they stand in the messages, or write {PLACEHOLDER} in their place."
            )
        number, span = chosen[j] = max(free(j), key=lambda place: held[place[0]])
        taken[number][slice(*span)] = True
    if repeated := [j for j in range(len(passages)) if free(j)]:
        warn(
            f"Passage {repeated[0]} stands in messages more often than in sources. Its other copies stay, "
            "and may hide its effect. To delete them too, list it once for each."
        )
    return [chosen[j] for j in range(len(passages))]
