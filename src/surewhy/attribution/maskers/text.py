"""Text: split into words, sentences or tokens, of which an absent one is deleted or replaced."""

import zlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import pairwise
from operator import index
from typing import Any

import numpy as np

from surewhy.arguments import check_choice, check_limit
from surewhy.arrays import Floats
from surewhy.attribution.maskers.masker import Instance
from surewhy.attribution.maskers.text_template import Template
from surewhy.attribution.maskers.text_units import PATTERNS, Span, outside_special_tokens, split, token_spans
from surewhy.attribution.perturbations import Perturbations
from surewhy.caching import Cache
from surewhy.errors import InputError, warn
from surewhy.models.model import Model
from surewhy.models.tokens import special_tokens
from surewhy.results.layouts import TextLayout

_MOST_PARTS = 5_000
# A model's memory grows with the tokens of a batch, by far more than the characters take.
_BYTES_PER_CHARACTER = 1024
_KEPT_TEMPLATES = 256
_PAIR_KEYS = ("text", "text_pair")  # as transformers pipelines name them


@dataclass(frozen=True, eq=False)
class Text:
    """Split texts into parts, and delete the absent ones or put `replacement` in their place.

    `units` is "words", "sentences", "characters", a transformers tokenizer, (start, end) spans for one
    text, a list of those with one per text, or a function from a text to its spans. Text outside the spans
    always stays. Among "words", punctuation, each emoji and each character of an unspaced script count too.
    Special tokens such as [SEP] or <|im_start|> always stay, unless your own spans hold them.

    An input may also be a pair of texts: (first, second), or a dict of "text" and "text_pair".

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
        inputs = [inputs] if isinstance(inputs, str) or _is_pair_dict(inputs) else inputs
        texts = _texts(inputs)
        pieces = [
            [
                _layout(text, spans_of(text), read)
                for text, read in zip(
                    one, model.reads(*one) if model.reads else [None] * len(one), strict=True
                )
            ]
            for one, spans_of in zip(texts, self._splitters(texts, model), strict=True)
        ]
        bound = BoundText(pieces, self.replacement or None, inputs)
        if model.is_remote:  # it splits a batch itself, and sends the parts at once
            bound.input_bytes //= 64
        if cut := [row for row, layout in enumerate(bound.layouts) if layout.unread]:
            warn(
                f"{len(cut)} of {len(texts)} texts are longer than the model's window, which cuts "
                f"{bound.layouts[cut[0]].unread:,} characters from text {cut[0]}. Only what the model reads "
                "is explained; see layout.read."
            )
        return bound

    def _splitters(self, texts: list[tuple[str, ...]], model: Model) -> list[Callable[[str], list[Span]]]:
        """For each input, a function from its text to its spans."""
        units, special = self.units, model.special_tokens
        if isinstance(units, str) or hasattr(units, "is_fast"):
            plain = partial(split, unit=units)
            if not isinstance(units, str):
                plain, special = partial(token_spans, tokenizer=units), special + special_tokens(units)
            return [partial(outside_special_tokens, special=special, spans_of=plain)] * len(texts)
        if callable(units):
            return [lambda text: _checked(units(text), text)] * len(texts)
        if not hasattr(units, "__len__"):
            raise TypeError(f"units must be a name, a tokenizer, spans or a function, not {units!r}.")
        if len(texts[0]) > 1:
            raise InputError("units lists spans, but the inputs are pairs. Give a function of one text.")
        by_text = [units] if len(units) and np.ndim(units[0]) == 1 and len(units[0]) else units
        if len(by_text) != len(texts):
            raise InputError(
                f"units has spans for {len(by_text)} texts, not {len(texts)}. Give a list for each."
            )
        return [partial(_checked, spans) for spans in by_text]


class BoundText:
    """`pieces` holds, for each input, the layout of its text or of both texts of its pair."""

    background = None

    def __init__(self, pieces: list[list[TextLayout]], replacement: str | None, container: Any) -> None:
        self._pieces, self._replacement, self._container = pieces, replacement, container
        self._first = next(iter(container))
        self.layouts = [one[0] if len(one) == 1 else TextLayout.of_pair(*one) for one in pieces]
        remedy = 'Explain its sentences, with Text("sentences"), or a shorter passage.'
        check_limit(max(len(one.spans) for one in self.layouts), _MOST_PARTS, "A text has {} parts", remedy)
        longest = max(len(one.text) - one.unread for one in self.layouts)
        self.input_bytes = _BYTES_PER_CHARACTER * max(longest, 1)
        self.key = zlib.crc32(ascii(replacement).encode())
        self._templates = Cache[list[Template]](_KEPT_TEMPLATES)

    def __len__(self) -> int:
        return len(self.layouts)

    def instance(self, row: int) -> Instance:
        layout = self.layouts[row]
        return Instance(
            layout.parts,
            layout.parts,
            zlib.crc32(layout.spans.tobytes(), zlib.crc32(ascii(layout.text).encode())),
            None,
            layout,
        )

    def render(self, parts: Sequence[tuple[int, Perturbations]]) -> Any:
        texts: list[Any] = []
        for row, part in parts:
            first, *others = self._templates.get(row, partial(self._new_templates, row))
            for keep in part.keep:
                text = first.filled(keep[: first.n_parts])
                texts.append(self._pair(text, others[0].filled(keep[first.n_parts :])) if others else text)
        given = self._container
        if isinstance(given, np.ndarray):
            return np.array(texts, dtype=str if given.dtype.kind == "U" else given.dtype)
        if hasattr(given, "to_frame"):  # a pandas or polars series
            return type(given)(name=given.name, **{"data" if hasattr(given, "iloc") else "values": texts})
        return texts

    def _new_templates(self, row: int) -> list[Template]:
        return [Template(layout, self._replacement) for layout in self._pieces[row]]

    def _pair(self, *texts: str) -> Any:
        if isinstance(self._first, Mapping):
            return dict(zip(_PAIR_KEYS, texts, strict=True))
        return list(texts) if isinstance(self._first, list) else texts

    def conditions(self, row: int, bounds: tuple[Floats, Floats] | None) -> tuple[str, ...]:
        layout = self.layouts[row]
        parts = layout.parts
        counts = Counter(parts)
        return tuple(
            part if counts[part] == 1 else f"{part} (at {start})"
            for part, start in zip(parts, layout.spans[:, 0], strict=True)
        )


def _layout(text: str, spans: list[Span], read: Span | None) -> TextLayout:
    first, last = read or (0, len(text))
    kept = [(max(start, first), min(end, last)) for start, end in spans if start < last and end > first]
    return TextLayout(text, np.array(kept, dtype=np.int64).reshape(-1, 2), (first, last))


def is_text(inputs: Any) -> bool:
    if isinstance(inputs, list | tuple) or getattr(inputs, "ndim", len(getattr(inputs, "shape", ()))) == 1:
        return _texts_in(next(iter(inputs), None)) is not None
    return isinstance(inputs, str) or _is_pair_dict(inputs)


def _is_pair_dict(one: Any) -> bool:
    return isinstance(one, Mapping) and set(one) == set(_PAIR_KEYS)


def _texts_in(one: Any) -> tuple[str, ...] | None:
    """The text of one input, or both of a pair."""
    if isinstance(one, str):
        return (str(one),)
    one = [one[key] for key in _PAIR_KEYS] if _is_pair_dict(one) else one
    is_pair = (isinstance(one, list | tuple) and len(one) == 2) or getattr(one, "shape", None) == (2,)
    return tuple(map(str, one)) if is_pair and all(isinstance(text, str) for text in one) else None


def _texts(inputs: Any) -> list[tuple[str, ...]]:
    if not hasattr(inputs, "__len__") or hasattr(inputs, "columns") or isinstance(inputs, dict | bytes):
        raise TypeError(
            f"Text takes a string, or a list or column of strings or of pairs, not {type(inputs).__name__}."
        )
    if not len(inputs):
        raise InputError("inputs holds no text. Pass at least one string.")
    texts: list[tuple[str, ...]] = []
    for row, one in enumerate(inputs):
        if (found := _texts_in(one)) is None:
            raise TypeError(
                f"Row {row} of inputs is {one!r:.60}, not a string or a pair of them. Drop it or fill it in."
            )
        if texts and len(found) != len(texts[0]):
            raise InputError(
                f"inputs mixes single texts and pairs, as in rows 0 and {row}. Explain them apart."
            )
        texts.append(found)
    return texts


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
