"""A classifier that tells real inputs from an explainer's."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator, clone

from surewhy.arrays import Bools, Floats
from surewhy.statistics.centres import among


@dataclass
class Detector:
    classifier: BaseEstimator
    watched: Bools | slice  # the columns that it sees
    threshold: float = 0.5

    def realness(self, features: Floats) -> Floats:
        return self.classifier.predict_proba(self.view(features))[:, 1]

    def passes(self, features: Floats) -> Bools:
        return self.realness(features) >= self.threshold

    def view(self, features: Floats) -> Floats:
        # Trees work in float32 and refuse infinities.
        return np.clip(features[:, self.watched], -1e37, 1e37)


def train_detector(
    classifier: BaseEstimator, watched: Bools | slice, real: Floats, perturbed: Floats, n_real: int, seed: int
) -> Detector:
    """Fit a copy of `classifier` on `real`, repeated to `n_real` rows, against `perturbed`."""
    detector = Detector(clone(classifier), watched)
    if detector.classifier.get_params().get("random_state", 0) is None:
        detector.classifier.set_params(random_state=seed)
    features = np.concatenate([real[np.resize(np.arange(len(real)), n_real)], perturbed])
    # A perturbation that changes nothing counts as real.
    labels = np.concatenate([np.ones(n_real, dtype=bool), among(perturbed, real)])
    if labels.all():
        raise ValueError("Every perturbed input equals a real one, so no detector can tell them apart.")
    detector.classifier.fit(detector.view(features), labels)
    return detector
