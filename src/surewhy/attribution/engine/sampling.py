"""One input from its first model call to its finished explanation."""

import math
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.attribution.engine.background_outputs import TargetOutputs
from surewhy.attribution.engine.background_sample import background_errors, inputs_worth_spending, with_error
from surewhy.attribution.engine.links import apply_link, count_clipped
from surewhy.attribution.engine.output_cache import OutputCache
from surewhy.attribution.engine.repeats import FINE_REPEATS, Witnesses, ask_targets, for_averaging, open_input
from surewhy.attribution.engine.request import Finished, MaskTask, Request
from surewhy.attribution.engine.rounds import default_cap, first_round, later_round
from surewhy.attribution.engine.screening import screen_input
from surewhy.attribution.engine.stopping import Assessment, assess
from surewhy.attribution.estimators.estimator import Aimable, Estimate, Problem
from surewhy.attribution.estimators.screen import Screen
from surewhy.attribution.maskers.masker import Instance
from surewhy.attribution.maskers.table import BoundTable
from surewhy.attribution.perturbations import Perturbations
from surewhy.errors import InputError
from surewhy.models.model import outcome_among_classes, output_in_words, target_label
from surewhy.results.explanation import Explanation, SamplingStatus
from surewhy.results.explanations import Journal
from surewhy.statistics.intervals import rule_of_three
from surewhy.statistics.ranks import top_status
from surewhy.statistics.repeated_outputs import COARSE_REPEATS, is_coarse, noise_error

_ROUND_CELLS = 2**22  # of one proposal's masks
_MOST_LOGGED = 2**22  # outputs per input
_RANDOM_SHARE = 0.2  # the least share of one baseline's masks that are drawn at random
_DOUBT_UNITS = 1000  # a journal holds whole numbers
_MOST_SAMPLES = 8  # per model input allowed; with few features, nearly all samples come from memory


def explain_input(request: Request, row: int, earlier: Finished | None) -> MaskTask[Finished]:
    """Sample until the goal is met, continuing from `earlier` where that is given."""
    instance, screens = request.bound.instance(row), isinstance(request.options.method, Screen)
    before = None if earlier is None else earlier[0]
    if screens and before and request.options.top not in (None, before[0].top):
        before = None  # another number of parts needs another search
    if earlier is None:
        journal, spent = yield from open_input(request, instance, row)
    else:
        journal, spent = earlier[1], earlier[0][0].n_evaluations
        if before and before[0].status == "exact":
            return (
                earlier
                if screens
                else (tuple(_with_top(one, request.options.top) for one in earlier[0]), journal)
            )
    sample = partial(_sample, row=row, is_new=earlier is None)
    if screens:
        return (yield from screen_input(request, instance, row, (journal, spent), sample, before))
    return (yield from sample(request, instance, journal, spent))


def _sample(
    request: Request, instance: Instance, journal: Journal, spent: int, *, row: int, is_new: bool
) -> MaskTask[Finished]:
    sampling = _Sampling(request, instance, row, journal, spent)
    if sampling.replay():
        yield from sampling.check_model()
    else:
        sampling = _Sampling(request, instance, row, journal, spent) if len(journal.rounds) else sampling
        yield from sampling.prepare() if is_new else sampling.check_model()
    yield from sampling.run()
    if sampling.must_average():
        journal = yield from for_averaging(request, instance, sampling.journal)
        sampling = _Sampling(request, instance, row, journal, sampling.spent + len(journal.repeats) - 1)
        yield from sampling.run()
    return sampling.finish(row)


def _with_top(exact: Explanation, top: int | None) -> Explanation:
    status = None if top is None else top_status(exact.values, exact.half_width, None, top)
    return replace(exact, top=top, top_status=status)


class _Sampling:
    """One input's estimator, with its budget and the record of rounds that `refine` replays."""

    def __init__(self, request: Request, instance: Instance, row: int, journal: Journal, spent: int) -> None:
        self.request, self.instance, self.journal, self.spent = request, instance, journal, spent
        self.options = request.options
        if request.scored is not None:
            base = request.scored.for_targets(journal.columns, request.link)
        else:
            assert journal.baseline is not None
            base = TargetOutputs(journal.baseline, apply_link(request.link, journal.baseline))
        self._weights = request.bound.donors.weights if isinstance(request.bound, BoundTable) else None
        self._sample = (
            bound.donors if isinstance(bound := request.bound, BoundTable) and bound.donors.left_out else None
        )
        self._sample_errors: Floats = np.empty(0)  # of the latest assessments
        self._prediction = apply_link(request.link, journal.repeats).mean(axis=0)
        self.problem = Problem(
            n_features=len(instance.names),
            prediction=self._prediction,
            base_outputs=self._weighted(base.linked, np.arange(len(base.linked))),
            noise=journal.noise,
            rng=np.random.default_rng([request.options.rng, instance.key]),
            background=instance.background or request.bound.background,
            row=instance.codes,
            n_repeats=len(journal.repeats),
            shared=base.shared if instance.background is None and self._weights is None else {},
            control=request.controls.for_input(row, journal.columns) if request.controls else None,
        )
        self.estimator = request.options.method.start(self.problem)
        self.kind = "baseline" if request.bound.background is None else "table"
        self.cap = request.options.budget or spent + default_cap(self.estimator, self.kind)
        if request.cap:
            self.cap = max(request.cap, spent + self.estimator.least)
        if request.options.budget:  # the reserve gives way to the least that makes an estimate
            least = spent + int(min(self.estimator.least, self.estimator.exact_cost))
            self.cap = max(self.cap - request.reserved, min(self.cap, least))
        self.rounds: list[list[int]] = []
        self._n_doubts = len(instance.names) * isinstance(self.estimator, Aimable)
        self.outputs: list[Floats] = []
        self.sampled = 0
        self.n_clipped = count_clipped(request.link, journal.repeats) + count_clipped(request.link, base.raw)
        self._assessments: list[Assessment] | None = None
        self._cache = None
        if self.kind == "baseline" and not journal.noise.any():
            self._cache = OutputCache(len(instance.names), journal.repeats[0], base.raw[0])
        ends = np.array([[True], [False]]).repeat(len(instance.names), axis=1)
        self._ends = self._witnesses = Witnesses(
            Perturbations(ends, None if self.kind == "baseline" else np.zeros(2, int)),
            np.stack([journal.repeats[0], base.raw[0]]),
        )

    def prepare(self) -> MaskTask[None]:
        """A label may be a lucky one, and a budget that is spent leaves nothing to learn that with."""
        if (
            self.options.budget
            and self.kind == "baseline"
            and not np.any(self.journal.jitter)
            and is_coarse(self._ends.outputs)
        ):
            spare = self.cap - self.spent - min(self.estimator.least, self.estimator.exact_cost)
            yield from self._repeat(int(min(COARSE_REPEATS // 3, spare // 5)))

    def check_model(self) -> MaskTask[None]:
        if not self.sampled or self.next_round():
            affordable = max(self.cap - self.spent, 0) // 4
            for witnesses in dict.fromkeys([self._ends, self._witnesses]):
                self.spent += yield from witnesses.check_model(affordable, self.journal, self.request.link)

    def run(self) -> MaskTask[None]:
        """Stops early if the model's noise must be averaged away."""
        if self.must_average():
            return
        spent = self.spent
        if not self.sampled:
            yield from self.begin()
        while not self.must_average() and (count := self.next_round()) and (yield from self.spend(count)):
            pass
        if self.spent > spent or not self.sampled:
            yield from self._repeat(min(self._repeats_due(), self.cap - self.spent))

    def must_average(self) -> bool:
        """Whether the noise is too large to be added to the intervals, and the budget allows a new start."""
        if self.journal.noise.any() or not np.any(self.journal.jitter):
            return False
        if (
            self.options.budget
            and 0.9 * (self.cap - self.spent) < 4 * self.problem.n_features + self.estimator.least
        ):
            return False
        largest = np.abs(self.problem.prediction - self.problem.base_outputs).mean(axis=0)
        if self.sampled:
            largest = np.array([np.abs(one.estimate.values).max(initial=0) for one in self.assessments()])
        return not self.options.tolerates(noise_error(self.journal.jitter), largest)

    def _repeats_due(self) -> int:
        """This row's share of the call's evidence. A table's background has given some already."""
        if (
            self.journal.noise.any()
            or not (self.is_exact() or self.kind == "baseline")
            or not self.problem.n_features
        ):
            return 0
        if is_coarse(np.vstack([self._ends.outputs, self._witnesses.outputs])):
            return math.ceil(COARSE_REPEATS / len(self.request.bound))
        return math.ceil(FINE_REPEATS / len(self.request.bound)) * bool(
            self.is_exact() or np.any(self.journal.jitter)
        )

    def _repeat(self, count: int) -> MaskTask[None]:
        if count > 0:
            seen = yield from self._witnesses.measure_noise(count, self.journal, self.request.link)
            self.spent += count
            if seen.any():
                self.journal, self._assessments = (
                    replace(self.journal, jitter=np.maximum(self.journal.jitter, seen)),
                    None,
                )

    def begin(self) -> MaskTask[None]:
        stopping, estimator, left = self.options, self.estimator, self.cap - self.spent
        least = int(min(estimator.least, estimator.exact_cost))
        if left < least:
            raise InputError(
                f"budget={stopping.budget} is too small to estimate {self.problem.n_features} features with "
                f"{self.options.method.name}. The least budget that would do is {self.spent + least}."
            )
        yield from self.spend(first_round(estimator, self.kind, stopping, left))

    def replay(self) -> bool:
        """Feed the estimator the recorded outputs. False if there are none, or if they are for other masks.

        The masks differ where another version of surewhy or NumPy drew them.
        """
        start = 0
        if self.journal.rounds.shape[-1] != 4 + self._n_doubts:
            return False
        for most, horizon, checksum, length, *doubts in self.journal.rounds.tolist():
            perturbations = self._propose(most, horizon, doubts)
            if perturbations.checksum() != checksum:
                return False
            outputs = self.journal.outputs[start : start + length]
            if self._cache is not None:
                self._cache.keep(perturbations, outputs)
            self._record([most, horizon, checksum, length, *doubts], perturbations, outputs)
            start += length
        return start > 0

    def next_round(self) -> int:
        """How many model inputs to spend before looking again; 0 to stop."""
        left = min(self.cap - self.spent, _MOST_SAMPLES * self.cap - self.sampled)
        if left <= 0 or self.is_exact():
            return 0
        if self.options.spends_budget:
            return left
        to_go = max(one.to_go for one in self.assessments())
        if self._sample is not None:
            totals = np.array([one.estimate.standard_error for one in self.assessments()])
            to_go = min(to_go, inputs_worth_spending(totals, self._sample_errors, self.sampled))
        return later_round(self.estimator, self.options, left, self.sampled, to_go) if to_go else 0

    def spend(self, count: int) -> MaskTask[bool]:
        """Returns whether the estimator could use any of the `count` inputs."""
        before = self.sampled
        largest = max(_ROUND_CELLS // max(self.problem.n_features, 1), self.estimator.least)
        worst = np.zeros(self._n_doubts)
        if before and self._n_doubts and not self.options.spends_budget:
            left = math.inf if self.options.is_ranking else self.cap - self.spent
            worst = np.max([one.doubts_within(left) for one in self.assessments()], axis=0)
        doubts = np.ceil(worst * _DOUBT_UNITS).clip(1, 2**30).astype(np.int64).tolist()
        while (used := self.sampled - before) < count:
            most = min(count - used, largest)
            perturbations = self._propose(most, count - used, doubts)
            outputs: Floats = np.empty((0, len(self.journal.columns)))
            if len(perturbations):
                outputs = yield from self._ask(perturbations)
            entry = [most, count - used, perturbations.checksum(), len(outputs), *doubts]
            self._record(entry, perturbations, outputs)
            doubts = [0] * self._n_doubts
            if not len(outputs):
                break
        return self.sampled > before

    def _propose(self, most: int, horizon: int, doubts: list[int]) -> Perturbations:
        """Doubts are recorded, so that a round replays under another goal. Zeros leave the aim as it is."""
        if any(doubts):
            cast(Aimable, self.estimator).aim(np.array(doubts) / _DOUBT_UNITS)
        return self.estimator.propose(most, horizon)

    def _ask(self, perturbations: Perturbations) -> MaskTask[Floats]:
        fresh = perturbations if self._cache is None else perturbations[self._cache.unknown(perturbations)]
        width = max(self.request.evaluator.model.n_outputs or 1, self.problem.n_features // 8)
        outputs = yield from ask_targets(fresh, self.journal, width)
        self.spent += len(fresh)
        if self._cache is None:
            return outputs
        self._cache.keep(fresh, outputs)
        return self._cache.recall(perturbations)

    def _record(self, entry: list[int], perturbations: Perturbations, outputs: Floats) -> None:
        self.sampled += len(outputs)
        if self.sampled * outputs.shape[1] <= _MOST_LOGGED:
            self.rounds.append(entry)
            self.outputs.append(outputs)
        if len(outputs):
            self._witnesses = self._witnesses.after(perturbations, outputs, self.journal)
            self.n_clipped = self.n_clipped + count_clipped(self.request.link, outputs)
            self.estimator.update(
                self._weighted(apply_link(self.request.link, outputs), perturbations.donors)
            )
            self._assessments = None

    def _weighted(self, outputs: Floats, donors: Ints | None) -> Floats:
        """Shapley values are linear in the outputs, so stretching a row's gaps gives it its weight."""
        if self._weights is None:
            return outputs
        return self._prediction + self._weights[donors, None] * (outputs - self._prediction)

    def is_exact(self) -> bool:
        return self.estimator.exact_cost == 0

    def assessments(self) -> list[Assessment]:
        if self._assessments is None:
            stopping, exact_cost = self.options, self.estimator.exact_cost
            estimates = self.estimator.estimate()
            if np.any(self.journal.jitter) and not self.journal.noise.any():
                errors = zip(estimates, noise_error(self.journal.jitter), strict=True)
                estimates = [
                    replace(one, standard_error=np.hypot(one.standard_error, more)) for one, more in errors
                ]
                exact_cost = math.inf
            if self._sample is not None:
                self._sample_errors, exact_cost = background_errors(self.estimator, self._sample), math.inf
                pairs = zip(estimates, self._sample_errors, strict=True)
                estimates = [with_error(one, more, max(self.sampled, 1)) for one, more in pairs]
            self._assessments = [assess(one, stopping, max(self.sampled, 1), exact_cost) for one in estimates]
        return self._assessments

    def finish(self, row: int) -> Finished:
        missed = any(one.to_go for one in self.assessments())
        status: SamplingStatus = "budget_exhausted" if missed else self.options.status_when_met
        if self.is_exact() and not np.any(self.journal.jitter) and self._sample is None:
            status = "exact"
        conditions = self.request.bound.conditions(row, self.assessments()[0].estimate.bounds)
        explanations = tuple(
            self._explanation(i, status, conditions) for i in range(len(self.journal.columns))
        )
        if status == "exact" or self.sampled * len(explanations) > _MOST_LOGGED:
            return explanations, self.journal.emptied()
        return explanations, replace(
            self.journal,
            rounds=np.array(self.rounds, np.int64).reshape(-1, 4 + self._n_doubts),
            outputs=np.concatenate([self.journal.outputs[:0], *self.outputs]),
        )

    def _detection_limit(self, estimate: Estimate) -> float:
        least = 0.0 if self._sample is None else float(rule_of_three(len(self._sample.codes)))
        if self.is_exact():
            return least
        return max(estimate.detection_limit or float(rule_of_three(self.sampled * _RANDOM_SHARE)), least)

    def _explanation(self, i: int, status: SamplingStatus, conditions: tuple[str, ...]) -> Explanation:
        request, assessed = self.request, self.assessments()[i]
        estimate, half_widths = assessed.estimate, assessed.half_widths
        model, column = request.evaluator.model, int(self.journal.columns[i])
        model = model.having_seen(request.scored.outputs) if request.scored else model
        score = self.journal.repeats[:, i].mean()
        outcome, classes = outcome_among_classes(model, column, score, self.journal.outcome)
        prediction, base_value = self.problem.prediction[i], self.problem.base_outputs[:, i].mean()
        if request.options.method.additive and self.journal.noise.any():
            base_value = prediction - estimate.values.sum()  # the samples know it better than one noisy pass
        correlation = estimate.correlation_matrix()
        return Explanation(
            feature_names=self.instance.names,
            feature_values=self.instance.values,
            conditions=conditions,
            values=estimate.values,
            low=estimate.values - half_widths,
            high=estimate.values + half_widths,
            standard_error=estimate.standard_error,
            base_value=float(base_value),
            prediction=float(prediction),
            n_evaluations=self.spent,
            status=status,
            method=request.options.method.name,
            additive=request.options.method.additive,
            target=target_label(model, column),
            output=output_in_words(model, column, request.link),
            confidence=request.options.confidence,
            dof=float(np.median(estimate.dof)) if len(half_widths) else np.inf,
            # Half precision is plenty, and this matrix would otherwise be most of a result.
            correlation=None if correlation is None else correlation.astype(np.float16),
            forecast=assessed.forecast,
            top=request.options.top,
            top_status=assessed.top_status,
            noise=float(np.sqrt(np.maximum(self.journal.noise, self.journal.jitter)[i])),
            n_clipped=int(self.n_clipped[i]),
            surrogate=estimate.surrogate,
            posterior=estimate.posterior,
            layout=self.instance.layout,
            outcome=outcome,
            classes=classes,
            decision=self.options.decision,
            detection_limit=self._detection_limit(estimate),
            background_sample=0 if self._sample is None else len(self._sample.codes),
        )
