"""How often screening finds every planted part, on games whose parts are known.

python -m benchmarks.citing.simulated [RUNS] [FIRST_SEED]
"""

import sys
import time

import numpy as np
from scipy.special import expit

import surewhy as sw

N_PARTS = 120
# How many parts are planted, and the output from them.
GAMES = {
    "one": (1, lambda x: x[:, 0]),
    "both of two": (2, lambda x: x.prod(axis=1)),
    "either of two": (2, lambda x: x.max(axis=1)),
    "sum of two": (2, lambda x: x @ [1, -0.5]),
    "all of three": (3, lambda x: x.prod(axis=1)),
    "any of three": (3, lambda x: x.max(axis=1)),
    "sum of three": (3, lambda x: x @ [1, 0.6, -0.4]),
}
BUDGETS = {1: 24, 2: 48, 3: 80}


def finds_all(name, nuisance, seed):
    """Every other part adds a little, so that together they have the deviation `nuisance`."""
    (k, game), rng = GAMES[name], np.random.default_rng(seed)
    planted, weights = rng.choice(N_PARTS, k, replace=False), rng.normal(size=N_PARTS) * 2 / np.sqrt(N_PARTS)

    def model(x):
        return game(x[:, planted]) + nuisance * (x @ weights) + 0.5

    (row,) = sw.explain(
        model, np.ones(N_PARTS), sw.Array(0), method="screen", top=k, budget=BUDGETS[k], rng=seed
    )
    return set(row.screening.found) == set(planted)


def long_text(nuisance, seed):
    """Three of 2,000 words matter, two only together. Returns whether those lead, and the calls."""
    rng = np.random.default_rng(seed)
    words = [f"w{j}" + "." * (rng.random() < 1 / 18) for j in range(2_000)]
    weights = {word.rstrip("."): nuisance * rng.normal() * 2 / np.sqrt(len(words)) for word in words}
    first, second, alone = planted = rng.choice(list(weights), 3, replace=False)

    def score(text):
        kept = set(text.replace(".", " ").split())
        return expit(3 * ({first, second} <= kept) - 2 * (alone in kept) + 2 * sum(map(weights.get, kept)))

    (row,) = sw.explain(lambda texts: list(map(score, texts)), " ".join(words), method="screen", rng=seed)
    largest = np.argsort(-np.abs(row.values[:-1]))[:3]
    return {row.feature_names[j] for j in largest} == set(planted), row.n_evaluations


if __name__ == "__main__":
    runs, first = (*map(int, sys.argv[1:]), *(50, 1000)[len(sys.argv) - 1 :])
    for name, (k, _) in GAMES.items():
        found = [sum(finds_all(name, size, first + i) for i in range(runs)) for size in (0, 0.1)]
        print(f"| {name} | {BUDGETS[k]} | {found[0]} of {runs} | {found[1]} of {runs} |", flush=True)
    print(f"{time.process_time() / (2 * runs * len(GAMES)):.2f} s of CPU per run")
    for size in (0, 0.1):
        found, calls = np.array([long_text(size, first + i) for i in range(runs // 2)]).T
        print(
            f"2,000 words, nuisance {size}: {found.sum()} of {len(found)},",
            f"median {np.median(calls)} calls, most {calls.max()}",
        )
