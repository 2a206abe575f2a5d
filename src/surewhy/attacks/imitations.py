"""What a scaffold's detector learns from: real inputs, and imitations of an explainer's queries.

A recipe turns inputs into the detector's features (`read`), rebuilds some of them for a model (`render`),
and makes perturbed inputs, already as features (`imitate`).
"""

from typing import Any, Protocol

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.errors import InputError
from surewhy.statistics.centres import cluster_centres, snapped
from surewhy.tables import encode

_NOISE = 0.3  # in standard deviations; a detector that sees this much also sees LIME's 1.0
_CENTRES = 10


class Recipe(Protocol):
    watched: Any  # an index of the feature columns that the detector sees

    def read(self, inputs: Any) -> Any: ...

    def render(self, read: Any, indices: Ints) -> Any: ...

    def features(self, read: Any) -> Floats: ...

    def imitate(self, read: Any, indices: Ints, count: int, rng: np.random.Generator) -> Floats: ...


class TableRecipe:
    """Reads any batch against one small reference, so that a category keeps its code from call to call."""

    watched: Any = slice(None)

    def __init__(self, data: Any) -> None:
        self.schema, self.codes, _ = encode(data, argument="data")
        self.unordered: Bools = np.array([column.kind == "category" for column in self.schema.columns])
        firsts = [np.unique(self.codes[:, j], return_index=True)[1] for j in np.flatnonzero(self.unordered)]
        self.reference = self.schema.decode(self.codes[np.unique(np.concatenate([[0], *firsts]))])

    def read(self, inputs: Any) -> Any:
        schema, _, codes = encode(self.reference, inputs, argument="data", fitted_on=())
        return schema, codes

    def render(self, read: Any, indices: Ints) -> Any:
        return read[0].decode(read[1][indices])

    def features(self, read: Any) -> Floats:
        return read[1]


class NoiseRecipe(TableRecipe):
    """The paper's attack on LIME: real rows plus Gaussian noise, judged on the numeric columns alone."""

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        numbers = np.array([column.kind == "number" for column in self.schema.columns])
        self.watched = numbers & [len(np.unique(column[~np.isnan(column)])) > 2 for column in self.codes.T]
        if not self.watched.any():
            raise InputError(
                "against='lime' hides behind the noise in numeric columns, and data has none with more than "
                "two values. Use against=surewhy.Table(data), method='lime'."
            )
        self.spread = np.ma.masked_invalid(self.codes).std(axis=0).filled(0.0)

    def imitate(self, read: Any, indices: Ints, count: int, rng: np.random.Generator) -> Floats:
        rows = read[1][np.resize(indices, count)]
        return rows + _NOISE * self.spread * rng.standard_normal(rows.shape)


class CentresRecipe(TableRecipe):
    """The paper's attack on Kernel SHAP: real rows with most columns taken from its background."""

    def __init__(self, data: Any, background: Any, rng: np.random.Generator) -> None:
        super().__init__(data)
        if background is None:
            centres = snapped(cluster_centres(self.codes, self.unordered, _CENTRES, rng), self.codes)
            background = self.schema.decode(centres)
        self.background = background

    def imitate(self, read: Any, indices: Ints, count: int, rng: np.random.Generator) -> Floats:
        rows, centres = read[1][rng.choice(indices, count)], self.read(self.background)[1]
        width = rows.shape[1]
        hit = np.zeros(rows.shape, dtype=bool)
        np.put_along_axis(hit, rng.integers(width, size=rows.shape), True, axis=1)
        return np.where(hit, centres[rng.integers(len(centres), size=rows.shape), np.arange(width)], rows)
