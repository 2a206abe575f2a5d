"""Write a text with some of its parts deleted or replaced."""

import numpy as np

from surewhy.arrays import Bools
from surewhy.attribution.maskers.text_units import kinds, split
from surewhy.results.layouts import TextLayout


class Template:
    """A text as pieces, each with the white space before it. A piece is a part, or text that always stays.

    A deletion leaves no doubled space and loses no line break, and two words never become one.
    """

    def __init__(self, layout: TextLayout, replacement: str | None) -> None:
        text, self.n_parts = layout.text, len(layout.spans)
        self._text, self._deletes = text, replacement is None
        spans, is_part, (first, last) = [], [], layout.read
        position = first
        for start, end in [*layout.spans.tolist(), (last, last)]:
            between = text[position:start]
            if fixed := between.strip():
                spans.append((start - len(between.lstrip()), start - len(between.lstrip()) + len(fixed)))
                is_part.append(False)
            spans.append((start, end))
            is_part.append(True)
            position = end
        starts, ends = np.array(spans).T
        spaces = [text[end:start] for end, start in zip([first, *ends], starts, strict=False)]
        self._suffix, self._spaces = spaces[-1], np.array(spaces[:-1], dtype=object)
        self._parts = np.flatnonzero(is_part[:-1])
        # Where several spaces meet, the last of those with the most line breaks is kept.
        ranks = np.array([bool(space) + space.count("\n") for space in self._spaces], dtype=np.int64)
        self._space_ranks = ranks * len(ranks) + np.arange(len(ranks))

        # Each piece as it stands, then the replacement.
        contents = [*(text[start:end] for start, end in spans[:-1]), replacement or " "]
        self._contents = np.array(contents, dtype=object)
        self._opens_word = np.array([kinds(one[0]) in "wd" for one in contents])
        self._leaves_word_open = np.array([kinds(one[-1]) in "wdmj'" for one in contents])
        word_starts = [start for start, _ in split(text, "words")]
        self._first_word = np.searchsorted(word_starts, starts[:-1], side="right")
        self._last_word = np.searchsorted(word_starts, ends[:-1] - 1, side="right")

    def filled(self, keep: Bools) -> str:
        if keep.all():
            return self._text
        n_pieces = len(self._spaces)
        stays = np.ones(n_pieces, dtype=bool)
        stays[self._parts] = keep
        places = np.flatnonzero(stays) if self._deletes else np.arange(n_pieces)
        if not len(places):
            return ""
        shown = np.where(stays[places], places, n_pieces)
        best = np.maximum.reduceat(self._space_ranks[: places[-1] + 1], np.append(0, places[:-1] + 1))
        spaces = self._spaces[best % n_pieces]
        spaces[0] = self._spaces[0]
        # Letters that touch stay together only if they come from one word, as its characters or tokens do.
        left, right = places[:-1], places[1:]
        glued = (
            (best[1:] < n_pieces)
            & self._leaves_word_open[shown[:-1]]
            & self._opens_word[shown[1:]]
            & (self._last_word[left] != self._first_word[right])
            & ~(stays[left] & stays[left + 1])
        )
        spaces[1:][glued] = " "
        return "".join(np.column_stack([spaces, self._contents[shown]]).ravel().tolist()) + self._suffix
