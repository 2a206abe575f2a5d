"""What a result records of the model and the software that made it."""

import platform
import sys
import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.models.model import Model
from surewhy.results.storage import stored
from surewhy.tables.schema import Schema
from surewhy.version import __version__

_ALWAYS_USED = ("numpy", "scipy")
_LIBRARIES = ("sklearn", "pandas", "polars", "lightgbm", "xgboost", "catboost", "torch", "transformers")
_LOADERS = ("skops", "onnxruntime", "joblib", "mlflow")
_MOST_ROWS, _MOST_CELLS = 2_000, 2**20


@stored
@dataclass(frozen=True, eq=False)
class Fingerprint:
    """A model's answers on some real rows, by which two results are known to be of one model or of two.

    A model's bytes would not do: they differ from one process to the next, and a function has none.
    """

    rows: Ints  # a hash of each row
    answers: Floats  # its last output, or a checksum of its label
    of_labels: bool
    source: Mapping[str, str]  # what is known of the model's and the data's files, and of the command

    @classmethod
    def of_rows(cls, model: Model, schema: Schema, codes: Floats, outputs: Floats) -> "Fingerprint":
        count = min(len(outputs), _MOST_ROWS, max(_MOST_CELLS // codes.shape[1], 1))
        rows, answers = schema.row_hashes(codes[:count]), answers_of(model, outputs[:count])
        return cls(rows, answers, model.returns_labels, model.source)

    def __add__(self, other: "Fingerprint") -> "Fingerprint":
        return replace(
            self, rows=np.append(self.rows, other.rows), answers=np.append(self.answers, other.answers)
        )

    def same_model(self, other: "Fingerprint", noise: float = 0.0) -> bool | None:
        """None if nothing tells. `noise` is the standard deviation of a random model's output."""
        _, ours, theirs = np.intersect1d(self.rows, other.rows, return_indices=True)
        gaps = np.abs(self.answers[ours] - other.answers[theirs])
        if self.of_labels == other.of_labels and np.isfinite(gaps).any() and not (self.of_labels and noise):
            rounding = 0 if self.of_labels else 1e-5 * np.nanmax(np.abs(self.answers))
            return bool(np.nanmax(gaps) <= rounding + 8 * noise)
        checksums = [one.source.get("model file", "").partition("SHA-256")[2] for one in (self, other)]
        return checksums[0] == checksums[1] if all(checksums) else None


def answers_of(model: Model, outputs: Floats) -> Floats:
    if not model.returns_labels:
        return outputs[:, -1]
    return np.array([float(zlib.crc32(ascii(label).encode())) for label in model.classes or ()])[
        outputs.argmax(axis=1)
    ]


def versions(model: Model | None = None, schema: Schema | None = None) -> dict[str, str]:
    """Those of surewhy, Python and the libraries that the model and its table are made of."""
    used: Collection[str] = {*(model.libraries if model else ()), schema.container.library if schema else ""}
    names = [*_ALWAYS_USED, *(name for name in _LIBRARIES + _LOADERS if name in used)]
    loaded = {name: getattr(sys.modules.get(name), "__version__", None) for name in names}
    found = {name: str(version) for name, version in loaded.items() if version}
    return {"surewhy": __version__, "python": platform.python_version(), **found}
