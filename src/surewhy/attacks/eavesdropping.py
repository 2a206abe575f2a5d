"""Recipes that learn one of surewhy's own maskers by recording what `explain` sends to a model."""

from typing import Any

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer

from surewhy.api.explain import explain
from surewhy.arrays import Floats, Ints
from surewhy.attacks.imitations import Recipe, TableRecipe
from surewhy.attribution.maskers.choice import choose_masker
from surewhy.attribution.maskers.masker import Masker
from surewhy.attribution.maskers.table import Table
from surewhy.models.adapters import adapt
from surewhy.statistics.copies import among

_MOST_EXPLAINED = 300
_PROBES = 128  # per signal: evenly spaced values
_LEVELS = np.linspace(0, 1, 17)


def masker_recipe(data: Any, against: Any, method: Any) -> Recipe:
    masker = choose_masker(against, data)
    return TableQueries(data, masker, method) if isinstance(masker, Table) else BatchQueries(masker, method)


class TableQueries(TableRecipe):
    def __init__(self, data: Any, masker: Table, method: Any) -> None:
        super().__init__(data)
        self.masker, self.method = masker, method

    def imitate(self, read: Any, indices: Ints, count: int, rng: np.random.Generator) -> Floats:
        queries = _record(self, self.masker, self.method, read, indices, count, rng)
        return queries[~among(queries, self.read(self.masker.background)[1])]


class BatchQueries:
    """Texts are judged by their words and word pairs; images and arrays by their values and steps."""

    watched: Any = slice(None)

    def __init__(self, masker: Masker, method: Any) -> None:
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

    def imitate(self, read: Any, indices: Ints, count: int, rng: np.random.Generator) -> Floats:
        return _record(self, self.masker, self.method, read, indices, count, rng)


def _signal_features(signal: Floats) -> Floats:
    along = int(np.argmax(signal.shape))
    values, steps = signal.ravel(), np.abs(np.diff(signal, axis=along, prepend=0))
    probes = values[np.linspace(0, len(values) - 1, _PROBES).astype(int)]
    return np.r_[probes, np.quantile(values, _LEVELS), np.quantile(steps, _LEVELS), np.mean(steps == 0)]


def _record(
    recipe: Recipe,
    masker: Masker,
    method: Any,
    read: Any,
    indices: Ints,
    count: int,
    rng: np.random.Generator,
) -> Floats:
    """About `count` of the queries made in explaining some of the inputs, as detector features."""
    inputs = recipe.render(read, rng.permutation(indices)[: min(_MOST_EXPLAINED, count // 20 + 1)])
    bound = masker.bind(inputs, adapt(len))
    widest = max(len(bound.instance(row).names) for row in range(len(bound)))
    budget = max(10 * widest + 100, count // len(bound))
    share, kept = count / (budget * len(bound)), []

    def listener(batch: Any) -> Floats:
        if len(chosen := np.flatnonzero(rng.random(len(batch)) < share)):
            kept.append(recipe.features(recipe.read(recipe.render(recipe.read(batch), chosen))))
        return np.zeros(len(batch))

    explain(listener, inputs, masker, method=method, budget=budget, rng=rng, progress=False)
    return np.concatenate(kept)
