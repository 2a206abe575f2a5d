"""Where the words, sentences, characters, tokens and special tokens of a text lie."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import pairwise
from typing import Any, TypeAlias

from surewhy.errors import InputError

Span: TypeAlias = tuple[int, int]

# The patterns match a string of one letter per character, from `kinds`. The re module cannot say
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

# A full stop that ends no sentence: after a title, or after the number that opens an item of a list.
_NEVER_LAST = re.compile(
    r"(?:(?<![\w.'\u2019-])(?i:mr|mrs|dr|prof|rev|hon|messrs|mme|mlle|capt|lt|sgt|vs|cf|viz|e\.g|i\.e|approx)"
    r"|\b(?:Ms|Mt|Gen|Gov|Sen|Rep|Col|Sra?)|^\d{1,2})\.$"
)
_BEFORE_NUMBER = re.compile(
    r"\b(?i:nos?|nr|figs?|eq|art|sec|ch|vol|pp?|ca|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\.$"
)
# Initials and abbreviations that may also end a sentence. They do so before a word that usually opens one.
_SELDOM_LAST = re.compile(
    r"(?<![\w'\u2019\u00b0-])(?:[A-HJ-Z]|(?:[A-Za-z]{1,2}\.)+[A-Za-z]|St|Jr|(?i:inc|ltd|corp|co|dept|ave|al|ft))\.$"
)
_OPENER = re.compile(
    r"\W*(?:The|This|That|These|Those|There|Then|They|Their|He|His|She|Her|It|Its|We|Our|You|Your|My|I|An?|In|On"
    r"|At|As|If|And|But|So|For|After|When|What|Who|Why|How|However|Mrs?|Ms|Dr)\b(?!\.(?<=\b\w\.))"
)
_LONGEST_ABBREVIATION = 12

# The control tokens of common chat templates and encoders, for models that cannot name their own. The role
# that follows the start of a turn is part of the template too.
_USUAL_SPECIAL = (
    r"(?:<\|im_start\|>|<start_of_turn>)\w+(?=\n)|<\|start_header_id\|>\w+<\|end_header_id\|>"
    r"|<[|\uff5c][^\s<>]{1,40}[|\uff5c]>|</?s>|<</?SYS>>|\[/?INST\]|\[(?:CLS|SEP|PAD|MASK)\]"
    r"|<(?:bos|eos|pad|mask|start_of_turn|end_of_turn|extra_id_\d+)>"
)


def split(text: str, unit: str) -> list[Span]:
    spans = [found.span() for found in re.finditer(PATTERNS[unit], kinds(text))]
    return _rejoined(text, spans) if unit == "sentences" else spans


def _rejoined(text: str, spans: list[Span]) -> list[Span]:
    """Undo the breaks that an abbreviation's full stop made."""
    sentences = spans[:1]
    for (_, stop), (start, end) in pairwise(spans):
        first = sentences[-1][0]
        ending, following = text[max(first, stop - _LONGEST_ABBREVIATION) : stop], text[start:end]
        goes_on = (
            _NEVER_LAST.search(ending)
            or (_BEFORE_NUMBER.search(ending) and following[0].isdigit())
            or (_SELDOM_LAST.search(ending) and not _OPENER.match(following))
            or (ending.endswith(" etc.") and following[0].islower())
        )
        if goes_on and "\n" not in text[stop:start]:
            sentences[-1] = first, end
        else:
            sentences.append((start, end))
    return sentences


def outside_special_tokens(
    text: str, special: Iterable[str], spans_of: Callable[[str], list[Span]]
) -> list[Span]:
    """Split each stretch of text between special tokens by itself. `special` adds to the usual ones."""
    own = sorted((token for token in special if token.strip() and token in text), key=len, reverse=True)
    tokens = re.finditer("|".join([_USUAL_SPECIAL, *map(re.escape, own)]), text)
    cuts = [0, *(cut for token in tokens for cut in token.span()), len(text)]
    return [
        (first + start, first + end)
        for first, last in zip(cuts[::2], cuts[1::2], strict=True)
        for start, end in spans_of(text[first:last])
    ]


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


def kinds(text: str) -> str:
    """One letter per character, which says what part it can play."""
    return "".join(map(_kind, text))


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
