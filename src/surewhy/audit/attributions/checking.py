"""Find the scale that a file is on, measure the model's own values there, and compare the two."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.attribution.maskers.table import BoundTable
from surewhy.audit.attributions.claims import Claims
from surewhy.audit.attributions.rankings import Rankings, listed_places, places_of
from surewhy.audit.attributions.references import WALKS_PER_ROW, Walker, central_row, on_each_background
from surewhy.audit.attributions.slopes import (
    SMALL_BACKGROUND,
    Slopes,
    reach_of_background,
    shifted,
    with_blanks_filled,
)
from surewhy.audit.attributions.sums import STRAY_SHARE, Scale, SumTest, possible_scales
from surewhy.audit.outcomes import Outcomes
from surewhy.errors import InputError
from surewhy.models.decision_rule import missing_decision
from surewhy.models.evaluator import Evaluator, take_columns
from surewhy.results.audits.attributions import Misstatement
from surewhy.tables.columns import same_codes

LEAST_ROWS, _FEWEST_WALKED, _MOST_WALKED = 10, 40, 300
_MOST_CLASSES = 20
_LOPSIDED = 0.75  # shap's k-means rounds its centres to real values, and may keep only one that is so common
_POOR_FIT, _CLEARLY_BETTER = 0.02, 3
_REPEATS = 64


@dataclass(frozen=True)
class CheckedFile:
    scale: Scale
    findings: list[Misstatement]
    sizes: Floats
    n_walked: int
    rankings: Rankings | None
    ranked_rows: Ints
    claimed_sizes: Floats | None = None
    slopes: Slopes | None = None
    sums: SumTest | None = None
    centre: str | None = None


@dataclass(frozen=True)
class Checker:
    evaluator: Evaluator
    bound: BoundTable
    outputs: Floats  # of the inputs, and then of the background
    outcomes: Outcomes | None
    reason_of: Ints
    budget: int
    rng: np.random.Generator

    def of_values(self, claims: Claims, column: int, any_class: bool, additive: bool, k: int) -> CheckedFile:
        claims, tests = self._sum_tests(claims, column, any_class)
        assert claims.values is not None
        fitting = _best_fitting(tests)
        nearest = tests[fitting[0]]
        if len(fitting) < len(tests) or abs(nearest.correlation) > 0.5:
            column = fitting[0].column
        lines = self._some_of(np.arange(len(claims.rows)))
        walker, given = self._walker(column), claims.values[lines]
        same_units = additive and (nearest.holds() or not nearest.is_rescaled)
        scale, centre, true, samples, by_donor = _nearest_values(
            walker,
            claims.rows[lines],
            np.nan_to_num(given),
            [one for one in fitting if one.column == column],
            same_units,
        )
        sums = tests[scale]

        is_partial = (np.isnan(given) & (true != 0)).any(axis=1).mean() > STRAY_SHARE
        tested = additive and (sums.holds() or not is_partial)
        findings = list(self._of_sums(sums, claims.values)) if tested or _is_uniform(claims.values) else []
        if any(one.kind == "rescaled" for one in findings):
            given = given / sums.factor
        elif not additive and np.nanstd(given):
            given = given * np.sqrt(true.var(axis=0).sum() / (np.nan_to_num(given).var(axis=0).sum() or 1))
        filled, names = with_blanks_filled(given, true), self.bound.donors.names
        slopes = Slopes.of(filled, samples)
        findings += slopes.misstatements(names)
        # The vendor's background may differ, so its reasons are held to the values that this would give.
        shifts, reach = filled.mean(axis=0) - true.mean(axis=0), reach_of_background(by_donor)
        allowed = np.clip(shifts, -reach, reach) * [
            all(one.feature != name for one in findings) for name in names
        ]
        findings += shifted(shifts, reach, true, names) if additive else ()

        signs = self._harms(claims.rows[lines], scale)
        asked, rankings = signs != 0, None
        if asked.sum() >= LEAST_ROWS:
            places = places_of(self._by_reason(filled * signs[:, None])[asked], k)
            rankings = self._rankings(
                claims.rows[lines][asked],
                (true + allowed)[asked] * signs[asked, None],
                by_donor[asked],
                places,
                k,
            )
        if any(one.kind == "margins" for one in findings):
            findings, rankings = findings[:1], None
        sizes, claimed_sizes = (
            np.abs(one).mean(axis=0) for one in (true, np.nan_to_num(claims.values[lines]))
        )
        return CheckedFile(
            scale,
            findings,
            sizes,
            len(lines),
            rankings,
            claims.rows[lines][asked],
            claimed_sizes,
            slopes,
            sums if tested else None,
            centre,
        )

    def of_reasons(self, claims: Claims, column: int) -> CheckedFile:
        assert claims.reasons is not None
        model = self.evaluator.model
        if self.outcomes is None:
            raise missing_decision(
                "Reason codes are for adverse outcomes, so give a decision.", model, self.outputs
            )
        column, adverse = self.outcomes.rule.column, np.flatnonzero(~self.outcomes.of_real_rows[claims.rows])
        if len(adverse) < LEAST_ROWS:
            raise InputError(
                f"The outcome is adverse for {len(adverse)} of the {len(claims.rows):,} rows in claimed, "
                f"and this audit needs {LEAST_ROWS}. Check the decision, or give more rows."
            )
        lines, k = self._some_of(adverse), len(claims.reasons[0])
        rows, places = (
            claims.rows[lines],
            listed_places([claims.reasons[i] for i in lines], self.reason_of, k),
        )
        walker, options = self._walker(column), []
        truth, centres = walker.against_background(rows), walker.against_centres(rows)
        for scale in possible_scales(model, self.outputs, [column], either_class=False):
            by_donor, harms = truth.on(scale)[1], self._harms(rows, scale)[:, None]
            for centre, (values, _) in on_each_background(truth, centres, scale):
                rankings = self._rankings(rows, values * harms, by_donor, places, k, _LOPSIDED)
                options.append((rankings, scale, centre, np.abs(values).mean(axis=0)))
        # Codes tell neither their scale nor their background, so they are held to those that suit them best.
        rankings, scale, centre, sizes = min(options, key=lambda one: one[0].misfit)
        findings = [Misstatement("one_list", "flagged")] * rankings.is_one_list
        findings += [Misstatement("unrelated", "flagged")] * rankings.is_unrelated
        return CheckedFile(scale, findings, sizes, len(rows), rankings, rows, centre=centre)

    def _sum_tests(self, claims: Claims, column: int, any_class: bool) -> tuple[Claims, dict[Scale, SumTest]]:
        """For each scale. Of a file that explains each row's own class, only the commonest class is kept."""
        assert claims.values is not None
        model, width, own = self.evaluator.model, self.outputs.shape[1], self.outputs[claims.rows]
        several = (
            any_class and (width > 2 or model.is_numeric or model.multi_label) and width <= _MOST_CLASSES
        )
        scales = list(
            possible_scales(model, self.outputs, list(range(width)) if several else [column], any_class)
        )
        again = self.evaluator.on_rows(self.bound.schema, self.bound.rows[claims.rows[:_REPEATS]])
        noise = np.sqrt(np.mean((again[:, :width] - own[:_REPEATS]) ** 2, axis=0) / 2)
        values, base = np.nan_to_num(claims.values), np.broadcast_to(claims.base, len(own))

        def tests_on(lines: Any) -> dict[Scale, SumTest]:
            return {
                one: SumTest.of(
                    values[lines],
                    base[lines],
                    one,
                    own[lines, one.column],
                    float(one(self.outputs[:, one.column]).std()),
                    float(noise[one.column]),
                )
                for one in scales
            }

        tests = tests_on(slice(None))
        if several and not any(test.holds() for test in tests.values()):
            likeliest = own.argmax(axis=1)
            lines = np.flatnonzero(likeliest == np.bincount(likeliest).argmax())
            if len(lines) >= LEAST_ROWS and any(test.holds() for test in tests_on(lines).values()):
                return replace(claims, rows=claims.rows[lines], values=claims.values[lines]), tests_on(lines)
        return claims, tests

    def _of_sums(self, sums: SumTest, values: Floats) -> Iterator[Misstatement]:
        share = float(sums.misses().mean())
        # Probabilities of over two classes do not tell the margins that shap explains for boosted trees.
        has_margins = self.outputs.shape[1] > 2 and self.evaluator.model.scale == "probability"
        if _is_uniform(values) and not sums.holds():
            yield Misstatement("same_for_all", "flagged")
        elif sums.holds():
            yield from [Misstatement("sum", "review", size=share)] * bool(share)
        elif has_margins and np.ptp(sums.sums) > 1 and sums.correlation > 0.5:
            yield Misstatement("margins", "review")
        elif sums.is_rescaled:
            yield Misstatement("rescaled", "flagged", size=sums.factor)
        else:
            yield Misstatement("other_rows" if sums.fits_other_rows else "sum", "flagged", size=share)

    def _some_of(self, lines: Ints) -> Ints:
        affordable = self.budget // (2 * WALKS_PER_ROW * len(self.bound.donors))
        return np.sort(self.rng.permutation(lines)[: np.clip(affordable, _FEWEST_WALKED, _MOST_WALKED)])

    def _walker(self, column: int) -> Walker:
        def score(codes: Floats) -> Floats:
            return take_columns(self.evaluator.on_rows(self.bound.schema, codes), np.array([column]))[:, 0]

        return Walker(score, self.bound, self.outputs[:, column], self.rng)

    def _harms(self, rows: Ints, scale: Scale) -> Ints:
        """The sign of the values that are reasons for each row's outcome; 0 where it needs no reasons."""
        if self.outcomes is None or (self.outcomes.rule.column != scale.column and self.outputs.shape[1] > 2):
            own, lent = np.split(scale(self.outputs[:, scale.column]), [len(self.bound)])
            return np.where(own[rows] >= lent.mean(), 1, -1)
        rule = self.outcomes.rule
        lowers = (rule.must_rise(self.outputs[rows]) != rule.complement) == (rule.column == scale.column)
        return np.where(lowers, -1, 1) * scale.sign * ~self.outcomes.of_real_rows[rows]

    def _by_reason(self, values: Floats) -> Floats:
        return values @ np.eye(self.reason_of.max() + 1)[self.reason_of]

    def _rankings(
        self, rows: Ints, pushes: Floats, by_donor: Floats, places: Ints, k: int, least_share: float = 0.0
    ) -> Rankings:
        """A median value is typical if at least `least_share` of the background has it."""
        donors = self.bound.donors
        median = central_row(donors)
        is_common = same_codes(donors.codes, median).mean(axis=0) >= least_share
        differs = ~(same_codes(self.bound.rows[rows], median) & is_common)
        typical = self._by_reason(differs @ np.eye(len(donors))[donors.of_column]) == 0
        leeway = self._by_reason(by_donor).std(axis=1, ddof=1) / np.sqrt(SMALL_BACKGROUND)
        return Rankings(self._by_reason(pushes), leeway, places, k, typical)


def _best_fitting(tests: dict[Scale, SumTest]) -> list[Scale]:
    """The scales on which the sums come nearest to holding, the closest first."""

    def grade(test: SumTest) -> int:
        return [test.holds(), test.is_rescaled, test.fits_other_rows, True].index(True)

    grades = {scale: grade(test) for scale, test in tests.items()}
    best = [scale for scale in tests if grades[scale] == min(grades.values())]
    return sorted(best, key=lambda scale: -round(abs(tests[scale].correlation), 6))


def _nearest_values(
    walker: Walker, rows: Ints, claimed: Floats, scales: list[Scale], same_units: bool
) -> tuple[Scale, str | None, Floats, Floats, Floats]:
    """The scale and central row that suit a file, the values there, their samples, and the background's.

    A central row replaces the background only if that fits poorly, and the row removes most of the misfit.
    """

    def misfit(values: Floats) -> float:
        return 1 - _likeness(claimed, values, same_units)

    truth = walker.against_background(rows)
    least = min(misfit(truth.on(scale)[0]) for scale in scales)
    centres = walker.against_centres(rows) if least > _POOR_FIT else {}
    scale, centre, values, samples = min(
        (
            (scale, centre, *measured)
            for scale in scales
            for centre, measured in on_each_background(truth, centres, scale)
        ),
        key=lambda one: misfit(one[2]) * (_CLEARLY_BETTER if one[1] else 1),
    )
    return scale, centre, values, samples, truth.on(scale)[1]


def _is_uniform(values: Floats) -> bool:
    return not np.ptp(np.nan_to_num(values), axis=0).any()


def _likeness(claimed: Floats, true: Floats, same_units: bool) -> float:
    """Lin's concordance of the deviations from each feature's mean, or in any units their correlation."""
    claimed, true = claimed - claimed.mean(axis=0), true - true.mean(axis=0)
    squares = np.array([(claimed**2).sum(), (true**2).sum()])
    return float((claimed * true).sum() / ((squares.mean() if same_units else np.sqrt(squares.prod())) or 1))
