"""How often 95% intervals from 100 perturbations cover the converged value."""

import numpy as np

import surewhy as sw
from benchmarks.datasets import CACHE
from experiments.reliability import cases

PAPER = {
    "ImageNet": (94.8, 89.9),
    "MNIST": (97.2, 90.1),
    "COMPAS": (95.5, 87.9),
    "German credit": (96.9, 89.6),
}
METHODS = {"lime": sw.BayesLime, "shapley": sw.BayesShap}  # by their limit
BUDGET = 103  # up to three inputs go on the prediction, its repeat and the baseline


def coverage(case, truth, method, seeds):
    """One share per input, over the features whose value is not zero by construction."""
    runs = [case.explain(method=method, budget=BUDGET, rng=seed) for seed in range(seeds)]
    return [
        np.mean([((run[i].low <= true) & (true <= run[i].high))[np.abs(true) > 1e-12] for run in runs])
        for i, true in enumerate(truth)
    ]


def converged(name, case, limit):
    """A run 100 times as long, by an estimator with the same limit and less error for its time."""
    path = CACHE / f"converged {name} {limit}.npz"
    if not path.exists():
        method = sw.Lime(focused=False) if limit == "lime" else "bayesshap" if name == "MNIST" else "shapley"
        np.savez(path, *(row.values for row in case.explain(method=method, budget=10_000, rng=10**6)))
    return list(np.load(path).values())


def studies(name, limit):
    """Each case with its truth and its number of seeds."""
    if name == "ImageNet":
        return [
            (case, [g.lime_limit() if limit == "lime" else g.truth], 40) for g, case in cases.photographs()
        ]
    case = cases.digits(20) if name == "MNIST" else cases.table(name.split()[0].lower(), 40)
    return [(case, converged(name, case, limit), 10)]


def main():
    print("| Data | Method | Paper | Default interval | The paper's interval |\n|---|---|---|---|---|")
    for name, published in PAPER.items():
        for (limit, method), theirs in zip(METHODS.items(), published, strict=True):
            cells, studied = [], studies(name, limit)
            for interval in ("corrected", "posterior"):
                shares = 100 * np.concatenate(
                    [coverage(c, t, method(interval=interval), n) for c, t, n in studied]
                )
                cells.append(f"{shares.mean():.1f} ± {1.96 * shares.std(ddof=1) / np.sqrt(len(shares)):.1f}")
            print(f"| {name} | {method.__name__} | {theirs} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
