"""Text: split into words, sentences or tokens, of which an absent one is deleted or replaced."""

import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from itertools import pairwise
from operator import index
from typing import Any, TypeAlias

import numpy as np

from surewhy.arguments import check_choice, check_limit
from surewhy.arrays import Floats
from surewhy.attribution.maskers.masker import Instance
from surewhy.attribution.perturbations import Perturbations
from surewhy.errors import InputError, warn
from surewhy.models.model import Model
from surewhy.results.layouts import TextLayout

# A model's memory grows with the tokens of a batch, by far more than the characters take.
_MOST_PARTS = 5_000
_BYTES_PER_CHARACTER = 1024

Span: TypeAlias = tuple[int, int]

# The patterns match a string of one letter per character, from `_kind`. The re module cannot say
# "combining mark", and splitting at one would break most Indic words.
_CHARACTER = r"rr|[^ \n](?:m|je?)*"
PATTERNS = {
    "words": r"(?:[wd][mj]*)+(?:(?:'|(?<=d)[.,](?=d))(?:[wd][mj]*)+)*|[p.,'!q]+m*|" + _CHARACTER,
    "sentences": r"[^ \n][^\n]*?(?:![!q]*|\.[.q]*(?= )|(?= *(?:\n|$)))",
    "characters": _CHARACTER,
}
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "HALFWIDTH KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
_KINDS = (
    dict.fromkeys("'\u2019-_", "'")  # joins a word
    | dict.fromkeys(".?!\u0964\u061f", ".")  # ends a sentence before a space
    | dict.fromkeys("\u3002\uff01\uff1f", "!")  # ends a sentence anywhere
    | dict.fromkeys('"\u201d)]\u300d\u00bb', "q")  # closes a quotation
    | dict.fromkeys("\u200c\u200d", "j")
    | {",": ",", "\n": "\n"}
)


@dataclass(frozen=True, eq=False)
class Text:
    """Split texts into parts, and delete the absent ones or put `replacement` in their place.

    `units` is "words", "sentences", "characters", a transformers tokenizer, (start, end) spans for one
    text, a list of those with one per text, or a function from a text to its spans. Text outside the spans
    always stays. Among "words", punctuation, each emoji and each character of an unspaced script count too.

    >>> import surewhy as sw
    >>> e = sw.explain(lambda texts: ["not bad" in text for text in texts], "not bad at all", sw.Text())
    >>> e[0].feature_names, e[0].values.round(9).tolist()
    (('not', 'bad', 'at', 'all'), [0.5, 0.5, 0.0, 0.0])
    """

    units: Any = "words"
    _: KW_ONLY
    replacement: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.units, str):
            check_choice("units", self.units, PATTERNS)
        if not isinstance(self.replacement, str | None):
            raise TypeError(f"replacement must be a string, or None to delete, not {self.replacement!r}.")

    def bind(self, inputs: Any, model: Model) -> "BoundText":
        texts = _texts(inputs)
        layouts = []
        for text, spans in zip(texts, self._spans(texts), strict=True):
            first, last = model.reads(text) if model.reads else (0, len(text))
            kept = [
                (max(start, first), min(end, last)) for start, end in spans if start < last and end > first
            ]
            layouts.append(TextLayout(text, np.array(kept, dtype=np.int64).reshape(-1, 2), (first, last)))
        if cut := [row for row, layout in enumerate(layouts) if layout.unread]:
            warn(
                f"{len(cut)} of {len(texts)} texts are longer than the model's window, which cuts "
                f"{layouts[cut[0]].unread:,} characters from text {cut[0]}. Only what the model reads "
                "is explained; see layout.read."
            )
        return BoundText(layouts, self.replacement or None, inputs)

    def _spans(self, texts: list[str]) -> list[list[Span]]:
        units = self.units
        if isinstance(units, str):
            return [split(text, units) for text in texts]
        if hasattr(units, "is_fast"):
            return [token_spans(text, units) for text in texts]
        if callable(units):
            return [_checked(units(text), text) for text in texts]
        if not hasattr(units, "__len__"):
            raise TypeError(f"units must be a name, a tokenizer, spans or a function, not {units!r}.")
        by_text = [units] if len(units) and np.ndim(units[0]) == 1 and len(units[0]) else units
        if len(by_text) != len(texts):
            raise InputError(
                f"units has spans for {len(by_text)} texts, not {len(texts)}. Give a list for each."
            )
        return [_checked(spans, text) for spans, text in zip(by_text, texts, strict=True)]


class BoundText:
    background = None

    def __init__(self, layouts: list[TextLayout], replacement: str | None, container: Any) -> None:
        self._layouts, self._replacement, self._container = layouts, replacement, container
        remedy = 'Explain its sentences, with Text("sentences"), or a shorter passage.'
        check_limit(max(len(layout.spans) for layout in layouts), _MOST_PARTS, "A text has {} parts", remedy)
        longest = max(layout.read[1] - layout.read[0] for layout in layouts)
        self.input_bytes = _BYTES_PER_CHARACTER * max(longest, 1)
        self.key = zlib.crc32(ascii(replacement).encode())

    def __len__(self) -> int:
        return len(self._layouts)

    def instance(self, row: int) -> Instance:
        layout, parts = self._layouts[row], self._parts(row)
        return Instance(
            parts,
            parts,
            zlib.crc32(layout.spans.tobytes(), zlib.crc32(ascii(layout.text).encode())),
            None,
            layout,
        )

    def render(self, parts: Sequence[tuple[int, Perturbations]]) -> Any:
        texts = []
        for row, part in parts:
            template = _Template(self._layouts[row], self._replacement)
            texts += [template.filled(keep) for keep in part.keep.tolist()]
        given = self._container
        if isinstance(given, np.ndarray):
            return np.array(texts, dtype=str if given.dtype.kind == "U" else given.dtype)
        if hasattr(given, "to_frame"):  # a pandas or polars series
            return type(given)(name=given.name, **{"data" if hasattr(given, "iloc") else "values": texts})
        return texts

    def conditions(self, row: int, bounds: tuple[Floats, Floats] | None) -> tuple[str, ...]:
        parts, starts = self._parts(row), self._layouts[row].spans[:, 0]
        counts = Counter(parts)
        return tuple(
            p if counts[p] == 1 else f"{p} (at {start})" for p, start in zip(parts, starts, strict=True)
        )

    def _parts(self, row: int) -> tuple[str, ...]:
        layout = self._layouts[row]
        return tuple(layout.text[start:end] for start, end in layout.spans.tolist())


class _Template:
    """A text as pieces, each with the white space before it, so that deletions leave no doubled spaces."""

    def __init__(self, layout: TextLayout, replacement: str | None) -> None:
        self._text, self._replacement = layout.text, replacement
        self._pieces: list[tuple[str, str, int]] = []  # space, content, feature; -1 always stays
        position, last = layout.read
        for feature, (start, end) in enumerate([*layout.spans.tolist(), (last, last)]):
            between = layout.text[position:start]
            if fixed := between.strip():
                space, _, between = between.partition(fixed)
                self._pieces.append((space, fixed, -1))
            self._pieces.append((between, layout.text[start:end], feature))
            position = end
        self._suffix = self._pieces.pop()[0]

    def filled(self, keep: list[bool]) -> str:
        if all(keep):
            return self._text
        written: list[str] = []
        pending = ""
        for space, content, feature in self._pieces:
            if space and (not pending or space.count("\n") >= pending.count("\n")):
                pending = space
            if feature >= 0 and not keep[feature]:
                if self._replacement is None:
                    continue
                content = self._replacement
            written += pending if written else self._pieces[0][0], content
            pending = ""
        return "".join(written) + self._suffix if written else ""


def is_text(inputs: Any) -> bool:
    if isinstance(inputs, list | tuple) or getattr(inputs, "ndim", len(getattr(inputs, "shape", ()))) == 1:
        return isinstance(next(iter(inputs), None), str)
    return isinstance(inputs, str)


def _texts(inputs: Any) -> list[str]:
    if isinstance(inputs, str):
        return [inputs]
    if not hasattr(inputs, "__len__") or hasattr(inputs, "columns") or isinstance(inputs, dict | bytes):
        raise TypeError(f"Text takes a string, or a list or column of them, not {type(inputs).__name__}.")
    if not len(inputs):
        raise InputError("inputs holds no text. Pass at least one string.")
    for row, text in enumerate(inputs):
        if not isinstance(text, str):
            raise TypeError(f"Row {row} of inputs is {text!r:.60}, not a string. Drop it or fill it in.")
    return [str(text) for text in inputs]


def _checked(spans: Any, text: str) -> list[Span]:
    try:
        pairs = [(index(start), index(end)) for start, end in spans]
    except (TypeError, ValueError):
        raise TypeError(f"units must give (start, end) pairs of whole numbers, not {spans!r:.80}.") from None
    for (_, previous), (start, end) in pairwise([(0, 0), *pairs]):
        if not previous <= start < end <= len(text):
            raise InputError(
                f"units has the span {(start, end)} in a text of {len(text)} characters. Spans must lie "
                "within the text, in order, without overlap and not empty."
            )
    return pairs


def split(text: str, unit: str) -> list[Span]:
    return [found.span() for found in re.finditer(PATTERNS[unit], "".join(map(_kind, text)))]


def token_spans(text: str, tokenizer: Any) -> list[Span]:
    """Tokens that share a character, such as the bytes of one emoji, become one span."""
    if not tokenizer.is_fast:
        raise InputError(
            f"units is a {type(tokenizer).__name__}, which gives no offsets. Load a fast tokenizer."
        )
    encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    spans: list[Span] = []
    for start, end in encoded["offset_mapping"]:
        start = end - len(text[start:end].lstrip())
        if spans and start < spans[-1][1]:
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        elif start < end:
            spans.append((start, end))
    return spans


@lru_cache(maxsize=2**14)
def _kind(character: str) -> str:
    """w: letter, d: digit, m: mark, j: joiner, r: half of a flag, p: punctuation, e: stands alone."""
    category, code = unicodedata.category(character), ord(character)
    if character in _KINDS:
        return _KINDS[character]
    if character.isspace():
        return " "
    # Skin tones and flag tags attach to the character before them, as marks do.
    if category[0] == "M" or 0x1F3FB <= code <= 0x1F3FF or 0xE0020 <= code <= 0xE007F:
        return "m"
    if 0x1F1E6 <= code <= 0x1F1FF:
        return "r"
    if category[0] == "L":
        return "e" if unicodedata.name(character, "").startswith(_UNSPACED) else "w"
    return {"N": "d", "P": "p"}.get(category[0], "e")
