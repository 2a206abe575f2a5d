"""Find the spans of a text's words, sentences, characters or tokens."""

import re
import unicodedata
from functools import lru_cache
from typing import Any, TypeAlias

from surewhy.errors import InputError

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
