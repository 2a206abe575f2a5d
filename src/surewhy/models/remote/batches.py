"""Take any batch apart: some of its inputs, its cells as plain values, and a digest of each input."""

from collections.abc import Iterator, Sequence
from hashlib import blake2b
from typing import Any

import numpy as np
from scipy.sparse import issparse

from surewhy.models.model import as_numpy
from surewhy.tables.containers import container_of


def take(batch: Any, places: Sequence[int]) -> Any:
    """A copy of some inputs, in the same container."""
    if isinstance(batch, list | tuple):
        return [batch[i] for i in places]
    if hasattr(batch, "iloc"):
        numbered = np.array_equal(batch.index, range(len(batch)))
        return batch.take(places).reset_index(drop=True) if numbered else batch.take(places)
    return (batch.tocsr() if issparse(batch) else batch)[list(places)]


def is_frame(batch: Any) -> bool:
    return hasattr(batch, "columns")


def cells_by_column(frame: Any) -> list[list[Any]]:
    container = container_of(frame)
    assert container is not None
    return [container.values(container.series(frame, name)) for name in container.names(frame)]


def digests(batch: Any, prefix: bytes) -> list[bytes]:
    """One per input, of `prefix` and of all that a model could see of the input but its place."""
    form = [type(batch).__name__]
    if is_frame(batch):
        # A model may read a Categorical's codes, and those depend on all of its levels.
        levels = [list(getattr(dtype, "categories", ())) for dtype in batch.dtypes]
        form.append(ascii([list(batch.columns), list(map(str, batch.dtypes)), levels]))
    start = blake2b(prefix + ascii(form).encode()).digest()
    return [blake2b(content, digest_size=16, key=start).digest() for content in _contents(batch)]


def _contents(batch: Any) -> Iterator[bytes]:
    if is_frame(batch):
        return (ascii(row).encode() for row in zip(*cells_by_column(batch), strict=True))
    if issparse(batch):
        rows = batch.tocsr()
        spans = map(slice, rows.indptr[:-1], rows.indptr[1:])
        return (_content([rows.shape[1], rows.indices[span].astype(int), rows.data[span]]) for span in spans)
    return map(_content, batch)


def _content(item: Any) -> bytes:
    if isinstance(item, list | tuple | dict):
        parts = map(_content, item.items() if isinstance(item, dict) else item)
        return b"[" + b"".join(blake2b(part).digest() for part in parts)
    if isinstance(item, str) or not (hasattr(item, "__array_interface__") or hasattr(item, "detach")):
        return ascii(item).encode()
    array = as_numpy(item)
    if array.dtype.hasobject:
        return ascii(array.tolist()).encode()
    form = getattr(item, "dtype", None), getattr(item, "mode", None) if hasattr(item, "palette") else None
    return ascii((form, array.dtype.str, array.shape)).encode() + array.tobytes()
