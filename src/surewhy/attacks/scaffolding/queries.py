"""What a scaffold's detector learns from: real inputs, and perturbed ones like an explainer's queries.

The paper's two attacks imitate the queries. Against one of surewhy's maskers, they are recorded instead.
"""

from typing import Any, Protocol, TypeAlias

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer

from surewhy.api.explain import explain
from surewhy.arrays import Bools, Floats, Ints
from surewhy.attribution.estimators.estimator import Method
from surewhy.attribution.maskers.choice import choose_masker
from surewhy.attribution.maskers.masker import Masker
from surewhy.attribution.maskers.table import Table
from surewhy.errors import InputError
from surewhy.models.adapters import adapt
from surewhy.statistics.centres import among, cluster_centres, snapped
from surewhy.tables.encoding import encode
from surewhy.tables.schema import Schema

_Encoded: TypeAlias = tuple[Schema, Floats]

_NOISE = 0.3  # in standard deviations; a detector that sees this much also sees LIME's 1.0
_CENTRES = 10
_MOST_EXPLAINED = 300
_SIGNAL_SAMPLES = 128  # per signal: evenly spaced values
_QUANTILES = np.linspace(0, 1, 17)


class Queries(Protocol):
    """One explainer's queries on one kind of input."""

    watched: Bools | slice  # the feature columns that the detector sees

    def read(self, inputs: Any) -> Any:
        """A batch in the form that the other methods take."""

    def render(self, read: Any, indices: Ints) -> Any:
        """Some of the inputs, as a batch for a model."""

    def features(self, read: Any) -> Floats:
        """The inputs as the detector sees them."""

    def perturb(self, read: Any, indices: Ints, count: int, rng: np.random.Generator) -> Floats:
        """The features of about `count` queries around some of the inputs."""


class _TableQueries:
    """Reads any batch against one small reference, so that a category keeps its code from call to call."""

    watched: Bools | slice = slice(None)

    def __init__(self, data: Any) -> None:
        self.schema, self.codes, _ = encode(data, argument="data")
        self.unordered: Bools = np.array([column.kind == "category" for column in self.schema.columns])
        firsts = [np.unique(self.codes[:, j], return_index=True)[1] for j in np.flatnonzero(self.unordered)]
        self.reference = self.schema.decode(self.codes[np.unique(np.concatenate([[0], *firsts]))])

    def read(self, inputs: Any) -> _Encoded:
        schema, _, codes = encode(self.reference, inputs, argument="data", fitted_on=())
        return schema, codes

    def render(self, read: _Encoded, indices: Ints) -> Any:
        return read[0].decode(read[1][indices])

    def features(self, read: _Encoded) -> Floats:
        return read[1]


class LimeQueries(_TableQueries):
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

    def perturb(self, read: _Encoded, indices: Ints, count: int, rng: np.random.Generator) -> Floats:
        rows = read[1][np.resize(indices, count)]
        return rows + _NOISE * self.spread * rng.standard_normal(rows.shape)


class KernelShapQueries(_TableQueries):
    """The paper's attack on Kernel SHAP: real rows with most columns taken from its background."""

    def __init__(self, data: Any, background: Any, rng: np.random.Generator) -> None:
        super().__init__(data)
        if background is None:
            centres = snapped(cluster_centres(self.codes, self.unordered, _CENTRES, rng), self.codes)
            background = self.schema.decode(centres)
        self.background = background

    def perturb(self, read: _Encoded, indices: Ints, count: int, rng: np.random.Generator) -> Floats:
        rows, centres = read[1][rng.choice(indices, count)], self.read(self.background)[1]
        width = rows.shape[1]
        hit = np.zeros(rows.shape, dtype=bool)
        np.put_along_axis(hit, rng.integers(width, size=rows.shape), True, axis=1)
        return np.where(hit, centres[rng.integers(len(centres), size=rows.shape), np.arange(width)], rows)


def masker_queries(data: Any, against: Masker, method: str | Method) -> Queries:
    masker = choose_masker(against, data)
    return (
        TableMaskerQueries(data, masker, method)
        if isinstance(masker, Table)
        else MaskerQueries(masker, method)
    )


class TableMaskerQueries(_TableQueries):
    """The queries of surewhy's own table masker, less those that equal a background row."""

    def __init__(self, data: Any, masker: Table, method: str | Method) -> None:
        super().__init__(data)
        self.masker, self.method = masker, method

    def perturb(self, read: _Encoded, indices: Ints, count: int, rng: np.random.Generator) -> Floats:
        recorded = _record(self, read, indices, count, rng)
        return recorded[~among(recorded, self.read(self.masker.background)[1])]


class MaskerQueries:
    """Texts are judged by their words and word pairs; images and arrays by their values and steps."""

    watched: Bools | slice = slice(None)

    def __init__(self, masker: Masker, method: str | Method) -> None:
        self.masker, self.method = masker, method

    def read(self, inputs: Any) -> Any:
        if isinstance(inputs, str):
            return [inputs]
        return inputs if hasattr(inputs, "shape") and len(inputs.shape) > 1 else list(inputs)

    def render(self, read: Any, indices: Ints) -> Any:
        return [read[i] for i in indices] if isinstance(read, list) else read[indices]

    def features(self, read: Any) -> Floats:
        if isinstance(read[0], str):
            words = HashingVectorizer(n_features=512, ngram_range=(1, 2), token_pattern=r"\w+|\S", norm=None)
            return np.column_stack([words.transform(read).toarray(), [len(text) for text in read]])
        return np.array([_signal_features(np.asarray(one, dtype=np.float64)) for one in read])

    def perturb(self, read: Any, indices: Ints, count: int, rng: np.random.Generator) -> Floats:
        return _record(self, read, indices, count, rng)


def _signal_features(signal: Floats) -> Floats:
    along = int(np.argmax(signal.shape))
    values, steps = signal.ravel(), np.abs(np.diff(signal, axis=along, prepend=0))
    samples = values[np.linspace(0, len(values) - 1, _SIGNAL_SAMPLES).astype(int)]
    return np.r_[
        samples, np.quantile(values, _QUANTILES), np.quantile(steps, _QUANTILES), np.mean(steps == 0)
    ]


def _record(
    queries: TableMaskerQueries | MaskerQueries,
    read: Any,
    indices: Ints,
    count: int,
    rng: np.random.Generator,
) -> Floats:
    """About `count` of the queries made in explaining some of the inputs, as detector features."""
    inputs = queries.render(read, rng.permutation(indices)[: min(_MOST_EXPLAINED, count // 20 + 1)])
    bound = queries.masker.bind(inputs, adapt(len))
    widest = max(len(bound.instance(row).names) for row in range(len(bound)))
    budget = max(10 * widest + 100, count // len(bound))
    share, kept = count / (budget * len(bound)), []

    def recorder(batch: Any) -> Floats:
        if len(chosen := np.flatnonzero(rng.random(len(batch)) < share)):
            kept.append(queries.features(queries.read(queries.render(queries.read(batch), chosen))))
        return np.zeros(len(batch))

    explain(recorder, inputs, queries.masker, method=queries.method, budget=budget, rng=rng, progress=False)
    return np.concatenate(kept)
