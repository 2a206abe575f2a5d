"""The outputs of masks that the model has already been asked about."""

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.attribution.perturbations import Perturbations


class OutputCache:
    """For one input with a single baseline and a deterministic model."""

    def __init__(self, n_features: int, prediction: Floats, baseline: Floats) -> None:
        self._outputs: dict[bytes, Floats] = {}
        ends = Perturbations(np.array([[True], [False]]).repeat(n_features, axis=1))
        self.keep(ends, np.stack([prediction, baseline]))

    def unknown(self, perturbations: Perturbations) -> Ints:
        """One place for each mask that has no output yet."""
        places = {key: i for i, key in enumerate(_keys(perturbations)) if key not in self._outputs}
        return np.fromiter(places.values(), np.intp, len(places))

    def keep(self, perturbations: Perturbations, outputs: Floats) -> None:
        self._outputs.update(zip(_keys(perturbations), outputs, strict=True))

    def recall(self, perturbations: Perturbations) -> Floats:
        return np.array([self._outputs[key] for key in _keys(perturbations)])


def _keys(perturbations: Perturbations) -> list[bytes]:
    return [row.tobytes() for row in np.packbits(perturbations.keep, axis=1)]
