"""The error, and the coverage and width of 95% intervals, at each game's three budgets.

python -m benchmarks.baseline.accuracy [GROUP] [seeds] [--lime] [--default-stop] [--rivals]

--rivals adds the gain on each game's best peer or, for LIME, on plain regression.
"""

import argparse

import numpy as np
import pandas as pd

import surewhy as sw
from benchmarks.baseline.games import load_games
from benchmarks.baseline.peers import best_peer_error, relative_error


def runs(game, method, budget, seeds, first_seed=2000):
    """Above 32 features there are half as many, since each says more and costs more."""
    for seed in range(first_seed, first_seed + (seeds if game.d <= 32 else (seeds + 1) // 2)):
        before = game.calls
        yield sw.explain(game, np.ones(game.d), sw.Array(0), method=method, budget=budget, rng=seed)[0]
        assert budget is None or game.calls - before <= budget


def measure(game, method, budget, seeds):
    """The mean error, coverage over the non-zero values, and width over 1.96 true RMS errors."""
    truth, rows = game.limit(getattr(method, "name", method)), list(runs(game, method, budget, seeds))
    counted = np.abs(truth) > 1e-12
    errors = np.array([row.values - truth for row in rows])[:, counted]
    halves = np.array([row.half_width for row in rows])[:, counted]
    return {
        "exact": all(row.status == "exact" for row in rows),
        "error": np.mean([relative_error(row.values, truth) for row in rows]),
        "coverage": np.mean(np.abs(errors) <= halves + 1e-12),
        "width": np.sqrt(np.mean(halves**2) / np.mean(errors**2)) / 1.96,
    }


def geometric_mean(values):
    return np.exp(np.log(values).mean())


def main(arguments):
    method, lines = "lime" if arguments.lime else "shapley", []
    for game in load_games(arguments.games):
        budgets = dict(zip(("1 small", "2 middle", "3 large"), game.budgets, strict=True))
        for size, budget in ({"default": None} if arguments.default_stop else budgets).items():
            line = measure(game, method, budget, arguments.seeds) | {"gain": np.nan}
            if line.pop("exact"):
                continue
            if arguments.rivals and arguments.lime:
                rival = measure(game, sw.Lime(focused=False), budget, arguments.seeds)["error"]
                line["gain"] = rival / line["error"]
            elif arguments.rivals and budget < game.budgets[2]:
                line["gain"] = best_peer_error(game, budget) / line["error"]
            lines.append({"game": game.name, "family": game.family, "budget": size} | line)
    lines = pd.DataFrame(lines)
    by_game = lines.pivot(index="game", columns="budget", values=["error", "coverage"])
    by_game["coverage", "pooled"] = by_game["coverage"].mean(axis=1)
    print(by_game.to_string(float_format="{:.3g}".format))
    summary = lines.groupby(["family", "budget"]).agg(
        games=("game", "count"),
        error=("error", geometric_mean),
        coverage=("coverage", "mean"),
        least=("coverage", "min"),
        width=("width", geometric_mean),
        gain=("gain", geometric_mean),
        least_gain=("gain", "min"),
    )
    print(summary.dropna(axis=1, how="all").to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="?", default="heldout")
    parser.add_argument("seeds", nargs="?", type=int, default=8)
    for flag in ("--lime", "--default-stop", "--rivals"):
        parser.add_argument(flag, action="store_true")
    main(parser.parse_args())
