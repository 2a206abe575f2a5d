"""Where the features of a text, an image or an array lie, so that views need nothing but the result."""

from dataclasses import dataclass
from typing import TypeAlias

from surewhy.arrays import Ints
from surewhy.results.storage import stored


@stored
@dataclass(frozen=True, eq=False)
class TextLayout:
    text: str
    spans: Ints  # (features, 2): feature j is text[start:end]
    read: tuple[int, int]  # the span that fits the model's window; the rest has no features

    @property
    def unread(self) -> int:
        """The number of characters that the model never sees."""
        return len(self.text) - (self.read[1] - self.read[0])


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
