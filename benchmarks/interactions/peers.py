"""shapiq's approximators of the same index. They need Python 3.12, shapiq, lightgbm and xgboost 3.1.

shapiq 1.8 misreads the trees of xgboost 3.5, which would make ProxySHAP look far worse than it is.
"""

import json
import warnings
from itertools import combinations

import numpy as np

from benchmarks.baseline.peers import relative_error
from benchmarks.datasets import CACHE

ERRORS = CACHE / "interaction_peer_errors.json"
PEERS = {
    "ProxySHAP": ("ProxySHAP", {}),
    "ProxySHAP, adjusted": ("ProxySHAP", {"adjustment": True}),
    "ProxySHAP, LightGBM": ("ProxySHAP", {"proxy_model": "lightgbm"}),
    "KernelSHAP-IQ": ("KernelSHAPIQ", {"pairing_trick": True}),
    "SVARM-IQ": ("SVARMIQ", {"pairing_trick": True}),
}


def peer_error(name, case, budget, background, seed):
    """A coalition costs one model input per background row."""
    from lightgbm import LGBMRegressor
    from shapiq import approximator

    def game(masks):
        inputs = np.where(masks[:, None], case.row, background).reshape(-1, len(case.row))
        return case.function(inputs).reshape(len(masks), -1).mean(axis=1)

    kind, options = PEERS[name]
    if "proxy_model" in options:
        options = {"proxy_model": LGBMRegressor(random_state=seed, verbose=-1)}
    peer = getattr(approximator, kind)(len(case.row), max_order=2, index="SII", random_state=seed, **options)
    with warnings.catch_warnings(action="ignore"):
        found = peer.approximate(budget // len(background), game)
    return relative_error(
        np.array([found[pair] for pair in combinations(range(len(case.row)), 2)]), case.pairs
    )


def peer_errors(case, budget):
    """Each peer's mean error. It may take a quarter of a background, if that does better."""
    known = json.loads(ERRORS.read_text()) if ERRORS.exists() else {}
    if (key := f"{case.name} {budget}") not in known:
        n, seeds = (
            len(case.background),
            1 if case.family == "tables" else 2,
        )  # SVARM-IQ is slow on wide tables

        def mean_error(name, size):
            backgrounds = (
                np.random.default_rng(seed).permutation(case.background)[:size] for seed in range(seeds)
            )
            return np.mean(
                [peer_error(name, case, budget, one, seed) for seed, one in enumerate(backgrounds)]
            )

        known[key] = {name: min(mean_error(name, size) for size in {n, max(n // 4, 1)}) for name in PEERS}
        ERRORS.write_text(json.dumps(known))
    return known[key]
