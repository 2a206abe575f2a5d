"""Models explained against one baseline, reduced to arrays so that a call costs almost nothing.

`python -m benchmarks.baseline.build_games` makes them. The estimator's parts and constants were chosen on
those named "design". The "heldout", "fresh" and "further" ones also calibrate its intervals, and nothing was
fitted on the "final" ones.
"""

from math import comb

import numpy as np
from scipy.special import softmax

from benchmarks.datasets import CACHE

FOLDER = CACHE / "games"


def all_masks(d):
    return (np.arange(2**d)[:, None] >> np.arange(d)) & 1 == 1


class Game:
    """A function of (n, d) masks that counts its inputs, with its Shapley values in `truth`."""

    def __init__(self, name, **arrays):
        self.name, self.arrays, self.calls = name, arrays, 0
        self.truth = arrays["truth"] if "truth" in arrays else self._solve()
        self.d = len(self.truth)

    def __call__(self, masks):
        masks, a = np.asarray(masks, dtype=np.float64), self.arrays
        self.calls += len(masks)
        if "table" in a:
            return a["table"][masks.astype(int) @ (1 << np.arange(masks.shape[1]))].astype(float)
        if "leaves" in a:
            return (masks @ a["needs"].T == (a["needs"] > 0).sum(axis=1)) @ a["leaves"]
        hidden = np.maximum(masks @ a["w0"] + a["b0"], 0)
        logits = np.maximum(hidden @ a["w1"] + a["b1"], 0) @ a["w2"] + a["b2"]
        return softmax(logits, axis=1)[:, a["column"]]

    @property
    def budgets(self):
        return (128, 512, 1024) if self.d <= 32 else (4 * self.d, 8 * self.d, 16 * self.d)

    @property
    def family(self):
        if "leaves" in self.arrays or "w0" in self.arrays:
            return "trees, networks"
        return "formulas" if "_formula_" in self.name else "text, images"

    def limit(self, method):
        return self.truth if method == "shapley" else self.lime_limit()

    def lime_limit(self):
        """Each feature's mean effect under LIME's default kernel."""
        a, chance = self.arrays, 1 / (1 + np.exp(-0.5 / (0.75**2 * self.d)))
        if "lime" in a:
            return a["lime"]
        if "leaves" in a:
            chances = np.select([a["needs"] > 0, a["needs"] < 0], [chance, 1 - chance], 1)
            return (a["leaves"] * chances.prod(axis=1)) @ (a["needs"] / chances)
        if "table" not in a:
            return _lime_by_long_run(self, chance)
        masks = all_masks(self.d)
        weights = np.where(masks, chance, 1 - chance).prod(axis=1) * a["table"]
        return np.array([weights @ (column - chance) for column in masks.T]) / (chance * (1 - chance))

    def save(self):
        FOLDER.mkdir(parents=True, exist_ok=True)
        np.savez(FOLDER / self.name, truth=self.truth, lime=self.lime_limit(), **self.arrays)

    def _solve(self):
        if "table" in self.arrays:
            return _by_enumeration(self.arrays["table"].astype(float))
        if "leaves" in self.arrays:
            return _of_leaves(self.arrays["needs"], self.arrays["leaves"])
        return _by_long_run(self, len(self.arrays["w0"]))


def load_games(prefix=""):
    return [Game(path.stem, **np.load(path)) for path in sorted(FOLDER.glob(f"{prefix}*.npz"))]


def _by_enumeration(table):
    d = len(table).bit_length() - 1
    codes = np.arange(len(table))
    weights = np.array([1 / (d * comb(d - 1, size)) for size in range(d)])
    values = []
    for j in range(d):
        without = codes[codes >> j & 1 == 0]
        values.append(weights[np.bitwise_count(without)] @ (table[without | 1 << j] - table[without]))
    return np.array(values)


def _of_leaves(needs, leaves):
    """A leaf is reached when its +1 features are kept and its -1 features are absent."""
    values = np.zeros(needs.shape[1])
    for need, leaf in zip(needs, leaves, strict=True):
        kept, absent = (need > 0).sum(), (need < 0).sum()
        share = leaf / comb(kept + absent, kept)
        values += share * ((need > 0) / max(kept, 1) - (need < 0) / max(absent, 1))
    return values


def _by_long_run(game, d, pairs=400_000):
    """Paired Kernel SHAP with 250 or more times the largest budget."""
    rng, sizes = np.random.default_rng(0), np.arange(1, d)
    gram, moment = np.zeros((d, d)), np.zeros(d)
    for _ in range(pairs // 5000):
        size = rng.choice(sizes, 5000)
        masks = rng.permuted(np.arange(d) < size[:, None], axis=1)
        weighted = (masks - 0.5).T / (size * (d - size))
        gram += weighted @ (masks - 0.5)
        moment += weighted @ (game(masks) - game(~masks)) / 2
    total = game(np.ones((1, d))) - game(np.zeros((1, d)))
    system = np.block([[gram, np.ones((d, 1))], [np.ones((1, d)), np.zeros((1, 1))]])
    return np.linalg.solve(system, np.append(moment, total))[:d]


def _lime_by_long_run(game, chance, calls=2_000_000):
    rng, gram, moment = np.random.default_rng(0), 0, 0
    for _ in range(calls // 10_000):
        masks = rng.random((10_000, game.d)) < chance
        design = np.column_stack([masks - chance, np.ones(len(masks))])
        gram, moment = gram + design.T @ design, moment + game(masks) @ design
    return np.linalg.solve(gram, moment)[:-1]
