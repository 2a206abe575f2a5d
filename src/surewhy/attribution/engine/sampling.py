"""One input from its first model call to its finished explanation."""

from dataclasses import replace

import numpy as np

from surewhy.arrays import Floats, Ints
from surewhy.attribution.engine.background_outputs import TargetOutputs
from surewhy.attribution.engine.links import apply_link, count_clipped
from surewhy.attribution.engine.request import MaskTask, Request
from surewhy.attribution.engine.stopping import Assessment, assess
from surewhy.attribution.estimators.estimator import Problem
from surewhy.attribution.maskers.masker import Instance
from surewhy.attribution.perturbations import Perturbations
from surewhy.errors import InputError
from surewhy.models.evaluator import widen
from surewhy.models.model import few_classes, likeliest_class, target_columns, target_label
from surewhy.results.explanation import Explanation, SamplingStatus
from surewhy.results.explanations import Journal
from surewhy.results.provenance import answers_of
from surewhy.statistics.ranks import top_status

Finished = tuple[tuple[Explanation, ...], Journal]

_ROUND_CELLS = 2**22  # of one proposal's masks
_MOST_LOGGED = 2**22  # outputs per input
# Without a budget: the most model inputs, and the most that an exact answer may cost up front.
_DEFAULT_CAP = {"table": 250_000, "baseline": 8_192}
_CHEAP = {"table": 8_192, "baseline": 512}
_MOST_SAMPLES = 8  # per model input allowed; with few features, nearly all samples come from memory
# Batched float32 arithmetic differs a little with an input's place in the batch.
_ROUNDING = 1e-5
_PROBES = 24


def explain_input(request: Request, row: int, earlier: Finished | None) -> MaskTask[Finished]:
    """Sample until the goal is met, continuing from `earlier` where that is given."""
    instance = request.bound.instance(row)
    if earlier is None:
        journal, spent = yield from open_input(request, instance, row)
    else:
        journal, spent = earlier[1], earlier[0][0].n_evaluations
        if earlier[0][0].status == "exact":
            return tuple(_with_top(one, request.options.top) for one in earlier[0]), journal
    sampling = _Sampling(request, instance, journal, spent)
    if not sampling.replay():
        sampling = _Sampling(request, instance, journal, spent) if len(journal.rounds) else sampling
        yield from sampling.begin()
    elif sampling.next_round():
        yield from check_same_model(request, instance, journal)
        sampling.spent += 1
    while count := sampling.next_round():
        if not (yield from sampling.spend(count)):
            break
    return sampling.finish(row)


def _with_top(exact: Explanation, top: int | None) -> Explanation:
    status = None if top is None else top_status(exact.values, exact.half_width, None, top)[0]
    return replace(exact, top=top, top_status=status)


class _Sampling:
    """One input's estimator, with its budget and the record of rounds that `refine` replays."""

    def __init__(self, request: Request, instance: Instance, journal: Journal, spent: int) -> None:
        self.request, self.instance, self.journal, self.spent = request, instance, journal, spent
        self.options = request.options
        if request.scored is not None:
            base = request.scored.for_targets(journal.columns, request.link)
        else:
            assert journal.baseline is not None
            base = TargetOutputs(journal.baseline, apply_link(request.link, journal.baseline))
        self.problem = Problem(
            n_features=len(instance.names),
            prediction=apply_link(request.link, journal.repeats).mean(axis=0),
            base_outputs=base.linked,
            noise=journal.noise,
            rng=np.random.default_rng([request.options.rng, instance.key]),
            background=request.bound.background,
            row=instance.codes,
            n_repeats=len(journal.repeats),
            shared=base.shared,
            priorities=self.options.letter.priorities if self.options.letter else None,
        )
        self.estimator = request.options.method.start(self.problem)
        self.kind = "baseline" if request.bound.background is None else "table"
        self.cap = request.options.budget or spent + max(_DEFAULT_CAP[self.kind], 8 * self.estimator.opening)
        self.rounds: list[tuple[int, int, int, int]] = []
        self.outputs: list[Floats] = []
        self.sampled = 0
        self.n_clipped = count_clipped(request.link, journal.repeats) + count_clipped(request.link, base.raw)
        self._assessments: list[Assessment] | None = None
        self._cache = None
        if self.kind == "baseline" and not journal.noise.any():
            self._cache = OutputCache(len(instance.names), journal.repeats[0], base.raw[0])

    def begin(self) -> MaskTask[None]:
        stopping, estimator, left = self.options, self.estimator, self.cap - self.spent
        least = int(min(estimator.least, estimator.exact_cost))
        if left < least:
            raise InputError(
                f"budget={stopping.budget} is too small to estimate {self.problem.n_features} features with "
                f"{self.options.method.name}. The least budget that would do is {self.spent + least}."
            )
        cheap = _CHEAP[self.kind] if stopping.is_default or stopping.letter else 0
        count = left if stopping.spends_budget else min(left, estimator.opening)
        if estimator.exact_cost <= min(left, max(2 * count, cheap)):
            count = int(estimator.exact_cost)
        yield from self.spend(count)

    def replay(self) -> bool:
        """Feed the estimator the recorded outputs. False if there are none, or if they are for other masks.

        The masks differ where another version of surewhy or NumPy drew them.
        """
        start = 0
        for most, horizon, checksum, length in self.journal.rounds.tolist():
            perturbations = self.estimator.propose(most, horizon)
            if perturbations.checksum() != checksum:
                return False
            outputs = self.journal.outputs[start : start + length]
            if self._cache is not None:
                self._cache.keep(perturbations, outputs)
            self._record(most, horizon, checksum, outputs)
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
        if to_go == 0:
            return 0
        # Near the goal, a margin over the forecast is cheaper than another round. Far off, aim short.
        aim = 0.75 if to_go > 2 * self.sampled else 1.1
        expected = max(int(aim * to_go), self.sampled // 6, self.estimator.least // 2)
        trusted = (7 if self.options.top is None else 1) * self.sampled + 1
        count, exact_cost = min(left, expected, trusted), self.estimator.exact_cost
        if exact_cost <= min(left, max(1.3 * count, to_go if self.options.top is None else 0)):
            return int(exact_cost)
        return count

    def spend(self, count: int) -> MaskTask[bool]:
        """Returns whether the estimator could use any of the `count` inputs."""
        before = self.sampled
        largest = max(_ROUND_CELLS // max(self.problem.n_features, 1), self.estimator.least)
        while (used := self.sampled - before) < count:
            most = min(count - used, largest)
            perturbations = self.estimator.propose(most, count - used)
            outputs: Floats = np.empty((0, len(self.journal.columns)))
            if len(perturbations):
                outputs = yield from self._ask(perturbations)
            self._record(most, count - used, perturbations.checksum(), outputs)
            if not len(outputs):
                break
        return self.sampled > before

    def _ask(self, perturbations: Perturbations) -> MaskTask[Floats]:
        if self._cache is None:
            self.spent += len(perturbations)
            return (yield perturbations)[:, self.journal.columns]
        if len(fresh := perturbations[self._cache.unknown(perturbations)]):
            self.spent += len(fresh)
            self._cache.keep(fresh, (yield fresh)[:, self.journal.columns])
        return self._cache.recall(perturbations)

    def _record(self, most: int, horizon: int, checksum: int, outputs: Floats) -> None:
        self.sampled += len(outputs)
        if self.sampled * outputs.shape[1] <= _MOST_LOGGED:
            self.rounds.append((most, horizon, checksum, len(outputs)))
            self.outputs.append(outputs)
        if len(outputs):
            self.n_clipped = self.n_clipped + count_clipped(self.request.link, outputs)
            self.estimator.update(apply_link(self.request.link, outputs))
            self._assessments = None

    def is_exact(self) -> bool:
        return self.estimator.exact_cost == 0

    def assessments(self) -> list[Assessment]:
        if self._assessments is None:
            stopping, exact_cost = self.options, self.estimator.exact_cost
            self._assessments = [
                assess(one, stopping, self.sampled, exact_cost) for one in self.estimator.estimate()
            ]
        return self._assessments

    def finish(self, row: int) -> Finished:
        missed = any(one.to_go for one in self.assessments())
        status: SamplingStatus = "exact" if self.is_exact() else "budget_exhausted" if missed else "converged"
        conditions = self.request.bound.conditions(row, self.assessments()[0].estimate.bounds)
        explanations = tuple(
            self._explanation(i, status, conditions) for i in range(len(self.journal.columns))
        )
        if status == "exact" or self.sampled * len(explanations) > _MOST_LOGGED:
            return explanations, self.journal.emptied()
        return explanations, replace(
            self.journal, rounds=np.array(self.rounds), outputs=np.concatenate(self.outputs)
        )

    def _explanation(self, i: int, status: SamplingStatus, conditions: tuple[str, ...]) -> Explanation:
        request, assessed = self.request, self.assessments()[i]
        estimate, half_widths = assessed.estimate, assessed.half_widths
        target = target_label(request.evaluator.model, self.journal.columns[i])
        prediction, base_value = self.problem.prediction[i], self.problem.base_outputs[:, i].mean()
        if request.options.method.additive and self.journal.noise.any():
            base_value = prediction - estimate.values.sum()  # the samples know it better than one noisy pass
        correlation = estimate.correlation_matrix()
        scale = "log-odds" if request.link == "logit" else request.evaluator.model.scale
        index = "" if request.evaluator.model.n_outputs == 1 else f" {target}"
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
            target=target,
            output=f"{scale} of class {target!r}" if request.evaluator.model.classes else f"{scale}{index}",
            confidence=request.options.confidence,
            dof=float(np.median(estimate.dof)) if len(half_widths) else np.inf,
            # Half precision is plenty, and this matrix would otherwise be most of a result.
            correlation=None if correlation is None else correlation.astype(np.float16),
            forecast=assessed.forecast,
            top=request.options.top,
            top_status=assessed.top_status,
            noise=float(np.sqrt(self.journal.noise[i])),
            n_clipped=int(self.n_clipped[i]),
            surrogate=estimate.surrogate,
            posterior=estimate.posterior,
            layout=self.instance.layout,
            outcome=self.journal.outcome,
            classes=few_classes(request.evaluator.model),
            decision=self.options.decision,
        )


class OutputCache:
    """For one input with a single baseline and a deterministic model."""

    def __init__(self, n_features: int, prediction: Floats, baseline: Floats) -> None:
        self._outputs: dict[bytes, Floats] = {}
        ends = Perturbations(np.array([[True], [False]]).repeat(n_features, axis=1))
        self.keep(ends, np.stack([prediction, baseline]))

    def unknown(self, perturbations: Perturbations) -> Ints:
        """One place for each mask that has no output yet."""
        places = {key: i for i, key in enumerate(_keys(perturbations)) if key not in self._outputs}
        return np.fromiter(places.values(), np.intp, len(places))

    def keep(self, perturbations: Perturbations, outputs: Floats) -> None:
        self._outputs.update(zip(_keys(perturbations), outputs, strict=True))

    def recall(self, perturbations: Perturbations) -> Floats:
        return np.array([self._outputs[key] for key in _keys(perturbations)])


def _keys(perturbations: Perturbations) -> list[bytes]:
    return [row.tobytes() for row in np.packbits(perturbations.keep, axis=1)]


def open_input(request: Request, instance: Instance, row: int) -> MaskTask[tuple[Journal, int]]:
    """Returns an empty journal and the model inputs spent on it."""
    d, background = len(instance.names), request.scored
    probed = np.arange(_count_probes(request))
    keep = np.zeros((2 + (1 if background is None else len(probed)), d), dtype=bool)
    keep[:2] = True
    outputs = yield Perturbations(keep, None if background is None else np.append([0, 0], probed).astype(int))
    model, options = request.evaluator.model, request.options
    columns = target_columns(
        model, options.decision if options.target is None else options.target, outputs[:1]
    )[0]
    outcome = likeliest_class(model, outputs[0], columns[0])
    if request.predicted is not None and request.predicted[row] in (model.classes or range(outputs.shape[1])):
        outcome = request.predicted[row]
    repeats, others = outputs[:2, columns], outputs[2:, columns]

    known = others if background is None else background.for_targets(columns, request.link).raw
    first, again = repeats[:1], repeats[1:]
    if len(probed):
        first, again = np.vstack([first, known[probed]]), np.vstack([again, others])
    noise = np.zeros(len(columns))
    if _differ(first, again, known):
        noise = (
            np.mean(
                (apply_link(request.link, first) - apply_link(request.link, again)) ** 2,
                axis=0,
            )
            / 2
        )
        if extra := min(62, (request.options.budget or 10**6) // 50):
            more = yield Perturbations(np.ones((extra, d), dtype=bool))
            repeats = np.vstack([repeats, more[:, columns]])
        noise = np.maximum(noise / len(repeats), apply_link(request.link, repeats).var(axis=0, ddof=1))
    else:
        repeats = repeats[:1]
    journal = Journal(
        key=instance.key,
        columns=columns,
        repeats=repeats,
        baseline=others if background is None else None,
        noise=noise,
        rounds=np.empty((0, 4), dtype=np.int64),
        outputs=np.empty((0, len(columns))),
        outcome=outcome,
        answer=float(answers_of(model, outputs[:1])[0]),
    )
    return journal, len(keep) + max(len(repeats) - 2, 0)


def check_same_model(request: Request, instance: Instance, journal: Journal) -> MaskTask[None]:
    """Spend one model input, since outputs of two different models must never be mixed."""
    outputs = yield Perturbations(np.ones((1, len(instance.names)), dtype=bool))
    now = widen(outputs, journal.columns.max() + 1)[:, journal.columns]
    if not journal.noise.any() and _differ(journal.repeats[:1], now, journal.outputs):
        raise InputError(
            f"model now gives {now[0, 0]:.6g} for an input that had {journal.repeats[0, 0]:.6g}. "
            "refine needs the model that made the result; for another one, call explain."
        )


def _count_probes(request: Request) -> int:
    """Background rows to ask again: a random model with few outputs often repeats itself by chance."""
    scored = request.scored
    if scored is None or len(scored.outputs) < _PROBES or len(np.unique(scored.outputs[:200, 0])) > 10:
        return 0
    return min(_PROBES, (request.options.budget or 10**6) // 20)


def _differ(first: Floats, again: Floats, others: Floats) -> bool:
    size = max(np.abs(first).max(), np.abs(others[:200]).max(initial=0))
    spread = np.ptp(np.vstack([first, others[:200]]))
    # A large constant in the output must not hide noise, so the range counts for more than the size.
    return bool((np.abs(first - again) > _ROUNDING * max(spread, size / 10)).any())
