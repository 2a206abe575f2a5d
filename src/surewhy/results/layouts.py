"""Where the features of a text, an image or an array lie, so that views need nothing but the result."""

from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from surewhy.arrays import Ints
from surewhy.results.storage import stored


@stored
@dataclass(frozen=True, eq=False)
class TextLayout:
    text: str  # the two texts of a pair have a line break between them
    # (features, 2): feature j is text[start:end]. After screening, the last one is the rest, which has none.
    spans: Ints
    read: tuple[int, int]  # the span that fits the model's window; the rest has no features
    second: int | None = None  # where the second text of a pair starts
    cut_between: int = 0  # characters within `read` that the window cuts from the texts of a pair

    @classmethod
    def of_pair(cls, first: Self, second: Self) -> Self:
        start = len(first.text) + 1
        spans, read = np.vstack([first.spans, second.spans + start]), (first.read[0], second.read[1] + start)
        cut = len(first.text) - first.read[1] + second.read[0]
        return cls(f"{first.text}\n{second.text}", spans, read, start, cut)

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(self.text[start:end] for start, end in self.spans.tolist())

    @property
    def unread(self) -> int:
        """The number of characters that the model never sees."""
        return len(self.text) - (self.read[1] - self.read[0]) + self.cut_between


@stored
@dataclass(frozen=True, eq=False)
class ImageLayout:
    """Both arrays are upright, whatever the orientation in which the pixels were stored."""

    picture: Ints  # (height, width, 3) bytes; a large image is shrunk
    segments: Ints  # each pixel's feature, at full size


@stored
@dataclass(frozen=True, eq=False)
class ArrayLayout:
    groups: Ints  # each element's feature, so that `values[groups]` has the shape of the input


@stored
@dataclass(frozen=True, eq=False)
class SparseLayout:
    columns: Ints  # each feature's column in a wide sparse matrix, but for the last, which is all the others


Layout: TypeAlias = TextLayout | ImageLayout | ArrayLayout | SparseLayout
