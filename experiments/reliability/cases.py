"""The paper's four kinds of input, each with a model and a masker."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

import surewhy as sw
from benchmarks import datasets, networks
from benchmarks.baseline.games import load_games

FIGURES = datasets.ROOT / "docs" / "figures"


@dataclass
class Case:
    model: Any
    inputs: Any
    masker: Any

    def explain(self, **options):
        return sw.explain(self.model, self.inputs, self.masker, progress=False, **options)


def table(name, rows):
    """An 80/20 split, standardised, and a forest of 100 trees."""
    features, labels = datasets.TABLES[name]()
    train, test, known, _ = train_test_split(features.to_numpy(float), labels, test_size=0.2, random_state=0)
    train, test = ((part - train.mean(axis=0)) / (train.std(axis=0) + 1e-12) for part in (train, test))
    return Case(RandomForestClassifier(100, random_state=0).fit(train, known), test[:rows], train)


def digits(count):
    masker = sw.Image(n_segments=20, compactness=40, fill=0)
    return Case(sw.Probabilities(networks.digit_network()), networks.mnist()[0][-count:], masker)


def photographs():
    """ResNet-18 over every mask of each photograph, so the truth is exact."""
    return [
        (game, Case(game, np.ones(game.d), sw.Array(0))) for game in load_games() if "_image_" in game.name
    ]
