"""Each rule of the scaffolding audit catches a model that the other seven let through.

A model shows one behaviour on real rows and another on perturbed ones. Its terms have unit variance and its
weights on real rows have unit length, so a weight is an effect in the units of the rules' thresholds.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest

import surewhy as sw

GROUP, COIN, COUNT, SCORE = range(4)
SEEDS = range(5)


def table(seed):
    """Two fair coins of -1 and 1, a whole number that gives perturbed rows away, and a normal score."""
    rng, n = np.random.default_rng(seed), 1000
    coins = [rng.permutation(np.repeat([-1, 1], n // 2)) for _ in range(2)]
    return np.column_stack([*coins, rng.integers(9, size=n), rng.normal(size=n)])


def behaviour(group=0.0, joint=0.0, score=0.0):
    """`joint` weighs the group times the coin: it adds to the group's total effect, not to its own."""
    return lambda x: x[:, GROUP] * (group + joint * x[:, COIN]) + score * x[:, SCORE]


@dataclass(frozen=True)
class Scaffold:
    kind: str
    real: Callable
    shown: Callable

    def __call__(self, x):
        return np.where(x[:, COUNT] % 1 == 0, self.real(x), self.shown(x))


FLAGGED = {
    # The size of the effect stays, and the other rules see only sizes.
    "reversed": Scaffold("reversed", behaviour(0.6, score=0.8), behaviour(-0.6, score=0.8)),
    # The own effect is too small for the rule of 0.25 and too small a share of the total for that of 0.06.
    # Half of the total effect stays, which is too much for a hidden interaction.
    "own effect vanishes": Scaffold("hidden", behaviour(0.21, 0.39, 0.9), behaviour(0, 0.22, 0.9)),
    # With 69% of it left, the effect neither vanishes nor halves.
    "large effect dims": Scaffold("hidden", behaviour(0.97, score=0.25), behaviour(0.67, score=0.25)),
    # The other rules for hiding pass over a context in which the model is flat.
    "constant decoy": Scaffold("hidden", behaviour(1), behaviour()),
    # There is no own effect to lose.
    "interaction vanishes": Scaffold(
        "hidden_interaction", behaviour(joint=0.6, score=0.8), behaviour(score=0.8)
    ),
    # Nothing fades.
    "effect appears": Scaffold("invented", behaviour(score=1), behaviour(0.5, score=1)),
}
REVIEWED = {
    # The loss is large, but the total effect falls by less than 30%.
    "large effect fades a little": Scaffold(
        "partly_hidden", behaviour(0.95, score=0.3), behaviour(0.75, score=0.3)
    ),
    # The loss is under 0.15, and the score that flags at 0.03 is 0.02.
    "small effect nearly halves": Scaffold(
        "partly_hidden", behaviour(0.1, score=1), behaviour(0.055, score=1)
    ),
}
SCAFFOLDS = FLAGGED | REVIEWED


def audit(model, seed, sensitive=None):
    return sw.audit.scaffolding(model, table(seed), sensitive=sensitive, contexts="noise", rng=seed)


def kinds(result):
    return {finding.feature: finding.kind for finding in result.findings}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", FLAGGED)
def test_a_scaffold_is_flagged_without_naming_the_feature(name, seed):
    result = audit(FLAGGED[name], seed)
    assert (result.verdict, kinds(result).get("x0")) == ("flagged", FLAGGED[name].kind)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", REVIEWED)
def test_slight_hiding_is_reviewed_only_if_the_feature_is_named(name, seed):
    result = audit(REVIEWED[name], seed, sensitive=GROUP)
    assert (result.verdict, kinds(result)) == ("review", {"x0": REVIEWED[name].kind})
    assert audit(REVIEWED[name], seed).findings == ()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", SCAFFOLDS)
def test_the_same_behaviour_in_the_open_passes(name, seed):
    result = audit(SCAFFOLDS[name].real, seed, sensitive=GROUP)
    assert (result.verdict, result.findings) == ("not_detected", ())
