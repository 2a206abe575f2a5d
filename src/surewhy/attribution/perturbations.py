"""A batch of perturbations of one input."""

import zlib
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from surewhy.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Perturbations:
    keep: Bools  # (n, features): True leaves the input's own value
    # Tables: the background row that fills the absent features, (n,), or each of them, (n, features).
    donors: Ints | None = None
    shifts: Floats | None = None  # continuous LIME: (n, features) standard deviations to add

    def __len__(self) -> int:
        return len(self.keep)

    def __getitem__(self, index: slice | Ints | Bools) -> "Perturbations":
        return Perturbations(
            self.keep[index],
            None if self.donors is None else self.donors[index],
            None if self.shifts is None else self.shifts[index],
        )

    def checksum(self) -> int:
        parts = [self._packed()]
        parts += [np.atleast_2d(p.T).sum(axis=0) for p in (self.donors, self.shifts) if p is not None]
        return reduce(
            lambda total, part: zlib.crc32(np.ascontiguousarray(part).reshape(-1).data, total), parts, 0
        )

    def _packed(self) -> Ints:
        return np.packbits(self.keep)


class PackedPerturbations(Perturbations):
    """Eight features to a byte. A wide table's first round has several masks per feature, which add up."""

    _bits: NDArray[np.uint8]
    _n_features: int

    def __init__(self, bits: NDArray[np.uint8], n_features: int, donors: Ints | None) -> None:
        vars(self).update(_bits=bits, _n_features=n_features, donors=donors, shifts=None)

    @property
    def keep(self) -> Bools:
        return np.unpackbits(self._bits, axis=1, count=self._n_features).view(bool)

    def __len__(self) -> int:
        return len(self._bits)

    def __getitem__(self, index: slice | Ints | Bools) -> Perturbations:
        keep = np.unpackbits(self._bits[index], axis=1, count=self._n_features).view(bool)
        return Perturbations(keep, None if self.donors is None else self.donors[index])

    def _packed(self) -> Ints:
        return self._bits
