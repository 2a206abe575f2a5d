"""Refit the constants of the intervals to the true errors on known games, and drop each term in turn.

python -m benchmarks.baseline.calibrate [--again]

The runs are recorded once; --again records them afresh, as is needed after a change to the estimator.
"""

import argparse
import pickle
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from scipy import stats
from scipy.optimize import brentq, minimize

from benchmarks.baseline.accuracy import runs
from benchmarks.baseline.games import load_games
from benchmarks.datasets import CACHE
from surewhy.attribution.estimators.gaussian_process import calibration
from surewhy.attribution.estimators.gaussian_process.calibration import ErrorTerms

RECORDS = CACHE / "baseline_records.pickle"
COVERAGE = 0.97  # new model families cover a point or two less than those fitted, and games differ
NAMES = ("posterior", "jackknife", "pairs per feature", "tail")


def seeds_by_budget(game):
    """Larger budgets cost more, so they get fewer."""
    return 4, 2, int(game.family == "text, images" or game.name.startswith("heldout_formula"))


def games():
    groups = "design", "heldout", "fresh", "further"
    return [game for group in groups for game in load_games(group) if game.d <= 32]


def record(chosen):
    """Per run: the game, its family, the budget's place, the calls, the errors and their `ErrorTerms`."""
    records, seen = [], []

    def recording(*arguments):
        seen.append(ErrorTerms(*arguments))
        return seen[-1]

    with patch.object(calibration, "ErrorTerms", recording):
        for game in chosen:
            for method in ("shapley", "lime"):
                truth = game.limit(method)
                for place, budget in enumerate(game.budgets):
                    for row in runs(game, method, budget, seeds_by_budget(game)[place], first_seed=0):
                        if row.status == "exact" or not seen:  # a linear game has no such terms
                            continue
                        terms = seen.pop()
                        counted = np.abs(truth) > 1e-12
                        # The terms are in units of the outputs' range, which the standard error gives away.
                        variance = terms.variance(calibration.WEIGHTS, calibration.EXPONENTS)
                        errors = ((row.values - truth) * np.sqrt(variance) / row.standard_error)[counted]
                        own = {
                            name: getattr(terms, name)[..., counted]
                            for name in ("variances", "least", "other")
                        }
                        terms = replace(terms, **own)
                        records.append((f"{game.name} {method}", game.family, place, budget, errors, terms))
    return records


class Errors:
    """One entry per feature and run. Each game counts equally."""

    def __init__(self, records):
        games, families, places, budgets, errors, terms = zip(*records, strict=True)
        counts = list(map(len, errors))
        self.errors = np.abs(np.concatenate(errors))
        self.family, self.place, self.budget = (np.repeat(x, counts) for x in (families, places, budgets))
        self.names, self.game = np.unique(np.repeat(games, counts), return_inverse=True)
        self.weights = 1 / np.bincount(self.game)[self.game] / len(self.names)
        self.terms = ErrorTerms(
            np.hstack([one.variances for one in terms]),
            np.repeat([one.signs for one in terms], counts, axis=0),
            np.concatenate([one.least for one in terms]),
            np.concatenate([one.other for one in terms]),
        )

    def spread(self, constants):
        return np.sqrt(self.terms.variance(constants[:2], constants[2:]))

    def loss(self, half_widths):
        """The quantile loss of the log errors, which the true quantile makes least."""
        gaps = np.log((self.errors + 1e-300) / half_widths)
        return self.weights @ (0.05 * np.logaddexp(0, gaps / 0.05) / (1 - COVERAGE) + np.log(half_widths))

    def coverage(self, half_widths, among=slice(None)):
        return np.average((self.errors <= half_widths)[among], weights=self.weights[among])

    def fit(self, used):
        """The constants, with those not `used` at zero, and the degrees of freedom."""
        start = np.log([0.4, 0.1, 1, 0.5])
        constants = np.exp(minimize(lambda x: self.loss(2.5 * self.spread(used * np.exp(x))), start).x) * used
        ratios = self.errors / self.spread(constants)
        dof = stats.t.fit(np.append(ratios, -ratios), 5, floc=0)[0]

        def scaled(factor):
            return np.append(factor * constants[:2], constants[2:])

        def excess(factor):
            half_widths = stats.t.ppf(0.975, dof) * self.spread(scaled(factor))
            return self.coverage(half_widths, self.family == "text, images") - COVERAGE

        return scaled(brentq(excess, 0.1, 10, xtol=1e-3)), dof

    def report(self, label, constants, dof):
        half_widths = stats.t.ppf(0.975, dof) * self.spread(constants)
        ratios = self.terms.variances[1] / self.terms.variances[0]
        exposed = ratios > np.quantile(ratios, 0.9)  # the values on which the largest errors bear most
        by_game = np.bincount(self.game, self.errors <= half_widths) / np.bincount(self.game)
        print(
            f"{label}: weights {constants[:2].round(3)}, exponents {constants[2:].round(2)}, dof {dof:.1f}, "
            f"loss {self.loss(half_widths):.3f}, under 90%: {(by_game < 0.9).sum()} of {len(by_game)}, "
            f"least {by_game.min():.3f}, most exposed {self.coverage(half_widths, exposed):.3f}"
        )
        for family in np.unique(self.family):
            cells = [(self.family == family) & (self.place == place) for place in range(3)]
            print(
                f"    {family:16}",
                *(f"{self.coverage(half_widths, cell):.3f}" for cell in cells if cell.any()),
            )

    def extra_rate(self, constants):
        """How much faster than the square-root law the widths fall within a game, in the median."""
        logs = np.log([self.budget, self.spread(constants)])
        return -np.median([np.polyfit(*logs[:, self.game == i], 1)[0] for i in range(len(self.names))]) - 0.5


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--again", action="store_true")
    arguments = parser.parse_args()
    if arguments.again or not RECORDS.exists():
        RECORDS.write_bytes(pickle.dumps(record(games())))
    errors = Errors(pickle.loads(RECORDS.read_bytes()))
    constants, dof = errors.fit(np.ones(len(NAMES)))
    errors.report("all terms", constants, dof)
    print(f"extra rate {errors.extra_rate(constants):.2f}")
    for name, used in zip(NAMES, 1 - np.eye(len(NAMES)), strict=True):
        errors.report(f"without {name}", *errors.fit(used))
