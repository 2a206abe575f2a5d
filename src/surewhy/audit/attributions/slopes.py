"""From row to row, does each feature's claimed attribution move as its Shapley value does?

Another background moves all of a feature's values by about the same amount, so the comparison is of
deviations from the mean. What is left of a background's effect is measured: each background row gives values
of its own, and their spread shows what a background of a few rows could honestly give.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from surewhy.arrays import Floats
from surewhy.results.audits.attributions import Misstatement
from surewhy.statistics.intervals import effective_dof

SMALL_BACKGROUND = 10  # rows; what a vendor is allowed to have used
_DEVIATIONS = 3.0
_MATERIAL = 0.2  # of the leading feature's size
_MOST = 0.7
_UNDERSTATED, _DOUBTFUL = 0.4, 0.6  # slopes
_LEAST_STATED = 5  # numbers in a line, for its zeros to mean "too small to list"


@dataclass(frozen=True)
class Slopes:
    """Arrays have one entry per feature."""

    values: Floats  # of the claimed attribution on the Shapley value; NaN where that never varies
    errors: Floats
    dof: Floats
    leeway: Floats  # the standard deviation of the slope under a small background
    spreads: Floats  # the standard deviation of the Shapley values over the rows
    residuals: Floats  # (rows, features): claimed less true, centred
    claimed_spreads: Floats

    @classmethod
    def of(cls, claimed: Floats, by_donor: Floats) -> "Slopes":
        """`by_donor` is (rows, background rows, features), with the same background rows for every row."""
        n, k, _ = by_donor.shape
        claimed, by_donor = claimed - claimed.mean(axis=0), by_donor - by_donor.mean(axis=0)
        true = by_donor.mean(axis=1)
        # Products of different background rows only, so that sampling noise does not flatten the slope.
        squares = true**2 - by_donor.var(axis=1, ddof=1) / k
        variance = squares.mean(axis=0)
        varies = variance > 1e-18 * (true**2).mean(axis=0).max()
        divisor = np.where(varies, variance, np.nan)
        slopes = (claimed * true).mean(axis=0) / divisor
        # The rows and the background rows are two independent samples, and each adds to the error.
        of_rows = (claimed * true - slopes * squares) / divisor / (n - 1)
        of_donors = np.einsum("nd,nkd->kd", claimed - 2 * slopes * true, by_donor) / n / divisor
        terms = np.nan_to_num(np.vstack([of_rows, (of_donors - of_donors.mean(axis=0)) / (k - 1)]))
        alone = np.einsum("nd,nkd->kd", true, by_donor) / n / divisor
        return cls(
            values=slopes,
            errors=np.sqrt((terms**2).sum(axis=0)),
            dof=effective_dof((terms**2).sum(axis=0), (terms**4).sum(axis=0), len(terms)),
            leeway=alone.std(axis=0, ddof=1) / np.sqrt(SMALL_BACKGROUND),
            spreads=np.sqrt(np.where(varies, variance, 0)),
            residuals=claimed - true,
            claimed_spreads=claimed.std(axis=0),
        )

    def misstatements(self, names: tuple[str, ...]) -> Iterator[Misstatement]:
        """The largest first."""
        top, misfits = self.spreads.max(), self.residuals.std(axis=0)
        most = self.values + _DEVIATIONS * np.hypot(self.errors, self.leeway)
        understated = (self.spreads >= _MATERIAL * top) & (self.values < _DOUBTFUL) & (most < 1)
        overstated = (misfits > 2 * _MATERIAL * top) & (self.claimed_spreads > 2 * self.spreads)
        for j in sorted(np.flatnonzero(understated).tolist(), key=lambda j: -misfits[j]):
            slope = float(self.values[j])
            # How much of what is missing here turns up under each other feature.
            taken = -(self.residuals[:, j] @ self.residuals) / (self.residuals[:, j] @ self.residuals[:, j])
            yield Misstatement(
                "reversed" if slope < -_UNDERSTATED else "understated",
                "flagged"
                if slope < _UNDERSTATED and (1 - slope) * self.spreads[j] >= _MATERIAL * top
                else "review",
                names[j],
                slope,
                names[int(taken.argmax())] if taken.max() > _MOST else None,
            )
        for j in sorted(np.flatnonzero(overstated & ~understated).tolist(), key=lambda j: -misfits[j]):
            times = self.claimed_spreads[j] / self.spreads[j] if self.spreads[j] else np.inf
            yield Misstatement(
                "overstated", "flagged" if misfits[j] > _MOST * top else "review", names[j], float(times)
            )


def reach_of_background(by_donor: Floats) -> Floats:
    """Per feature, how far a background of one ordinary row would move its mean value."""
    pulls = by_donor.mean(axis=0)
    return np.quantile(np.abs(pulls - pulls.mean(axis=0)), 0.9, axis=0)


def shifted(shifts: Floats, reach: Floats, true: Floats, names: tuple[str, ...]) -> Iterator[Misstatement]:
    """Features whose mean is materially further off than that."""
    for j in np.flatnonzero(
        np.abs(shifts) > reach + 2 * _MATERIAL * np.abs(true).mean(axis=0).max()
    ).tolist():
        yield Misstatement("shifted", "review", names[j], float(shifts[j]))


def with_blanks_filled(claimed: Floats, true: Floats) -> Floats:
    """Many tools give only their largest few values, as Kernel SHAP does by default.

    A blank then claims only to be small: at most twice the line's smallest value, since the choice is noisy.
    """
    stated, sizes = np.nan_to_num(claimed) != 0, true.std(axis=0)
    n_stated = np.median(stated.sum(axis=1))
    blank = ~stated if n_stated >= _LEAST_STATED else np.isnan(claimed)
    # A feature can be too small in every row only if it is minor, and the lines are short.
    is_short = n_stated < _MOST * np.count_nonzero(sizes)
    blank &= stated.any(axis=0) | (is_short & (sizes < sizes.max() / 2))
    smallest = np.abs(claimed).min(axis=1, where=stated, initial=np.inf, keepdims=True)
    limit = 2 * np.where(np.isfinite(smallest), smallest, 0)
    return np.where(blank, np.clip(true, -limit, limit), np.nan_to_num(claimed))
