"""The peers' Shapley estimators on a game. They need Python 3.12, shap, shapiq and lightgbm."""

import json
import sys
import warnings

import numpy as np

from benchmarks.datasets import CACHE

ERRORS = CACHE / "baseline_peer_errors.json"
SEEDS = 6


def kernel(game, budget, seed):
    import shap

    np.random.seed(seed)  # noqa: NPY002 - shap draws from the global state
    explainer = shap.KernelExplainer(game, np.zeros((1, game.d)))
    return explainer.shap_values(np.ones(game.d), nsamples=budget - 2, l1_reg=False, silent=True)


def _shapiq(name, **options):
    def estimate(game, budget, seed):
        from shapiq import approximator

        found = getattr(approximator, name)(game.d, random_state=seed, **options).approximate(budget, game)
        return np.array([found[(j,)] for j in range(game.d)])

    return estimate


PEERS = {
    "shap Kernel": kernel,
    "LeverageSHAP": _shapiq("LeverageSHAP"),
    "OddSHAP": _shapiq("OddSHAP"),
    "RegressionMSR": _shapiq("RegressionMSR", index="SV", proxy_model="lightgbm"),
}


def relative_error(values, truth):
    return float(np.sum((values - truth) ** 2) / np.sum(truth**2))


def best_peer_error(game, budget):
    """The least of the peers' mean errors. Those not in the cache are measured."""
    known = json.loads(ERRORS.read_text()) if ERRORS.exists() else {}
    if (key := f"{game.name} {budget}") not in known:
        known[key] = {name: _mean_error(peer, game, budget) for name, peer in PEERS.items()}
        ERRORS.write_text(json.dumps(known))
        print(key, known[key], file=sys.stderr)
    return min(known[key].values())


def _mean_error(peer, game, budget):
    with warnings.catch_warnings(action="ignore"):
        return np.mean([relative_error(peer(game, budget, seed), game.truth) for seed in range(SEEDS)])
