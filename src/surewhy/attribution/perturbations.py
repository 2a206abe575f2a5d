"""A batch of perturbations of one input."""

import zlib
from dataclasses import dataclass

import numpy as np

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
        parts = [np.packbits(self.keep)]
        parts += [np.atleast_2d(p.T).sum(axis=0) for p in (self.donors, self.shifts) if p is not None]
        return zlib.crc32(b"".join(part.tobytes() for part in parts))
