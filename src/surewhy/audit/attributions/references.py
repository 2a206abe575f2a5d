"""The model's own Shapley values, against each kind of background that an honest vendor may have used."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.attribution.maskers.table import BoundTable, Donors
from surewhy.audit.attributions.sums import Scale
from surewhy.audit.walks import Walks, background_rows
from surewhy.tables.encoding import EncodedTable

_SHARED_DONORS, _OWN_DONORS, _CENTRAL_WALKS = 32, 4, 8
_CENTRES: dict[str, Callable[[Floats], float]] = {"median": np.median, "mean": np.mean}
WALKS_PER_ROW = _SHARED_DONORS + _OWN_DONORS + len(_CENTRES) * _CENTRAL_WALKS


@dataclass(frozen=True)
class Truth:
    """The Shapley values of some rows against the whole background, on any scale."""

    shared: Walks  # every row has the same background rows, so rows are compared without their luck
    own: Walks  # every row has others, so that the mean over rows is close to the whole background's

    def on(self, scale: Scale) -> tuple[Floats, Floats]:
        """The values, and (rows, background rows, features) contributions."""
        by_donor = self.shared.contributions(scale)
        level = self.own.contributions(scale).mean(axis=(0, 1))
        return by_donor.mean(axis=1) - by_donor.mean(axis=(0, 1)) + level, by_donor


@dataclass(frozen=True)
class Walker:
    score: Callable[[Floats], Floats]  # one output of the model, for rows of codes
    bound: BoundTable
    outputs: Floats  # the same output, for the inputs and then the background
    rng: np.random.Generator

    def against_background(self, rows: Ints) -> Truth:
        own, lent = np.split(self.outputs, [len(self.bound)])

        def walk(quantiles: Floats) -> Walks:
            donors = background_rows(self.bound, np.arange(len(lent)), quantiles)
            return Walks.take(self.score, self.bound, rows, donors, (lent, own), self.rng)

        shared = np.tile(self.rng.random(_SHARED_DONORS), (len(rows), 1))
        return Truth(walk(shared), walk(self.rng.random((len(rows), _OWN_DONORS))))

    def against_centres(self, rows: Ints) -> dict[str, Walks]:
        """Against the background's median row, and against its mean row."""
        schema, donors, walks = self.bound.schema, self.bound.donors, {}
        always_first = np.zeros((len(rows), _CENTRAL_WALKS), dtype=np.intp)
        for name, centre in _CENTRES.items():
            row = central_row(donors, centre)[None]
            bound = BoundTable(schema, Donors(EncodedTable(schema, row), donors.groups), self.bound.rows)
            ends = self.score(row), self.outputs[: len(bound)]
            walks[name] = Walks.take(self.score, bound, rows, always_first, ends, self.rng)
        return walks


def on_each_background(
    truth: Truth, centres: dict[str, Walks], scale: Scale
) -> Iterator[tuple[str | None, tuple[Floats, Floats]]]:
    """The central row's name, or None for the whole background; the values, and the samples behind them."""
    yield None, truth.on(scale)
    for name, walks in centres.items():
        samples = walks.contributions(scale)
        yield name, (samples.mean(axis=1), samples)


def central_row(donors: Donors, centre: Callable[[Floats], float] = np.median) -> Floats:
    """Each number is the real value nearest the centre, and each category or group the commonest one."""
    columns, sources = donors.table.schema.columns, []
    for members, codes in zip(donors.members, donors.feature_codes(donors.codes).T, strict=True):
        present = codes[np.isfinite(codes)]
        if len(members) == 1 and columns[members[0]].kind != "category" and len(present):
            sources.append(np.nanargmin(np.abs(codes - centre(present))))
        else:
            _, firsts, counts = np.unique(codes, return_index=True, return_counts=True)
            sources.append(firsts[counts.argmax()])
    return donors.codes[np.array(sources)[donors.of_column], np.arange(len(columns))]
