"""Error beside each game's best peer at equal calls, and the coverage and width of 95% intervals.

python -m benchmarks.baseline.accuracy [tune|test|trial|fresh] [seeds] [--no-peers] [--lime]
"""

import argparse

import numpy as np

import surewhy as sw
from benchmarks.baseline.games import load_games
from benchmarks.baseline.peers import peer_errors, relative_error


def measure(game, budget, seeds, method):
    """The mean error, coverage over the non-zero values, and width over 1.96 true RMS errors."""
    truth = game.truth if method == "shapley" else game.lime_limit()
    rows = []
    for seed in range(1000, 1000 + seeds):
        before = game.calls
        rows.append(sw.explain(game, np.ones(game.d), sw.Array(0), method=method, budget=budget, rng=seed)[0])
        assert game.calls - before <= budget
    counted = np.abs(truth) > 1e-12
    errors = np.array([row.values - truth for row in rows])[:, counted]
    halves = np.array([row.half_width for row in rows])[:, counted]
    error = np.mean([relative_error(row.values, truth) for row in rows])
    return error, np.mean(np.abs(errors) <= halves), np.sqrt(np.mean(halves**2) / np.mean(errors**2)) / 1.96


def rival_errors(game, budget, arguments):
    if arguments.lime:
        return {"regression": measure(game, budget, arguments.seeds, sw.Lime(focused=False))[0]}
    return {"-": np.nan} if arguments.no_peers else peer_errors([game])[f"{game.name} {budget}"]


def main(arguments):
    games = [game for game in load_games(arguments.games) if "table" in game.arrays or not arguments.lime]
    groups = {}
    for game in games:
        for size, budget in zip(("small", "large"), game.budgets, strict=True):
            seeds = max(arguments.seeds * 512 // max(budget, 512), 2)  # more features need fewer runs
            error, coverage, width = measure(game, budget, seeds, "lime" if arguments.lime else "shapley")
            rivals = rival_errors(game, budget, arguments)
            best = min(rivals, key=rivals.get)
            gain = rivals[best] / error
            for features in ("all", "over 32" if game.d > 32 else "up to 32"):
                groups.setdefault((features, size), []).append((gain, coverage, width))
            print(
                f"{game.name:28} {game.d:4} features {budget:5} calls: error {error:.5f}, {gain:5.2f}x below "
                f"{best:14} coverage {coverage:.3f}, width {width:.2f}",
                flush=True,
            )
    for (features, size), lines in sorted(groups.items()):
        gain, coverage, width = np.transpose(lines)
        print(
            f"{len(lines):2} games, {features:8}, {size} budget: gain {np.exp(np.log(gain).mean()):.2f} "
            f"(least {gain.min():.2f}), coverage {coverage.mean():.3f} (least {coverage.min():.3f}), "
            f"width {np.exp(np.log(width).mean()):.2f} (most {width.max():.2f})"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="?", default="test")
    parser.add_argument("seeds", nargs="?", type=int, default=12)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--lime", action="store_true", help="LIME, beside plain regression")
    main(parser.parse_args())
