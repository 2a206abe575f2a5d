"""Ask the model the same thing twice, to learn whether it is random and whether it has been replaced.

See docs/theory/random-models.md.
"""

from dataclasses import dataclass, replace

import numpy as np

from surewhy.arrays import Floats
from surewhy.attribution.engine.links import apply_link, variance_of
from surewhy.attribution.engine.request import MaskTask, Request, targets_and_outcomes
from surewhy.attribution.maskers.masker import Instance
from surewhy.attribution.maskers.sparse import BoundSparse
from surewhy.attribution.maskers.table import BoundTable
from surewhy.attribution.perturbations import Perturbations
from surewhy.errors import InputError
from surewhy.models.evaluator import Evaluator, take_columns
from surewhy.results.explanations import Explanations, Journal
from surewhy.results.provenance import answers_of
from surewhy.statistics.repeated_outputs import COARSE_REPEATS, evenly, model_changed, worth_repeating

FINE_REPEATS = 4  # per call, where outputs seldom agree by chance
_ASKED_CELLS = 2**21
_PREDICTION_REPEATS = 63  # of the input itself, for a model whose noise is averaged away
# Recorded inputs that are asked again before a result is continued: without noise, and with it.
_CHECKS, _NOISY_CHECKS = 16, 2_048


def open_input(request: Request, instance: Instance, row: int) -> MaskTask[tuple[Journal, int]]:
    """Returns an empty journal and the model inputs spent on it."""
    background = request.scored
    keep = np.zeros((2 + (background is None), len(instance.names)), dtype=bool)
    keep[:2] = True
    outputs = yield Perturbations(keep, None if background is None else np.zeros(2, int))
    model = request.evaluator.model
    (columns,), (outcome,) = targets_and_outcomes(
        request, outputs[:1], request.predicted and [request.predicted[row]]
    )
    first, again, baseline = np.split(outputs[:, columns], [1, 2])
    shared = None if background is None else background.for_targets(columns, request.link)
    jitter = variance_of(request.link, first, again, baseline if shared is None else shared.raw)
    jitter = jitter if request.jitter is None else np.maximum(jitter, request.jitter[columns])
    journal = Journal(
        key=instance.key,
        columns=columns,
        repeats=first,
        baseline=baseline if shared is None else None,
        noise=np.zeros(len(columns)),
        rounds=np.empty((0, 4), dtype=np.int64),
        outputs=np.empty((0, len(columns))),
        outcome=outcome,
        answer=float(answers_of(model, outputs[:1])[0]),
        jitter=jitter if shared is None else np.maximum(jitter, shared.noise),
    )
    return journal, len(keep)


def for_averaging(request: Request, instance: Instance, journal: Journal) -> MaskTask[Journal]:
    """An empty journal whose estimator will treat every output as a noisy one."""
    count = min(_PREDICTION_REPEATS, max((request.options.budget or 10**6) // 50, 1))
    more = yield from ask_targets(Perturbations(np.ones((count, len(instance.names)), dtype=bool)), journal)
    repeats = np.vstack([journal.repeats, more])
    # The input's own noise is what its prediction carries. It may be nil where the model is sure.
    noise = np.maximum(journal.jitter / len(repeats), apply_link(request.link, repeats).var(axis=0, ddof=1))
    return replace(journal.emptied(), repeats=repeats, noise=noise)


@dataclass(frozen=True, eq=False)
class Witnesses:
    """Some perturbations of one input, and the outputs that they had."""

    perturbations: Perturbations
    outputs: Floats

    def after(self, perturbations: Perturbations, outputs: Floats, journal: Journal) -> "Witnesses":
        """Those of the largest round so far."""
        count = min(len(outputs), _NOISY_CHECKS if journal.noise.any() else COARSE_REPEATS)
        if count <= len(self.outputs):
            return self
        kept = evenly(len(outputs), count)
        return Witnesses(perturbations[kept], outputs[kept])

    def measure_noise(self, count: int, journal: Journal, link: str) -> MaskTask[Floats]:
        chosen = worth_repeating(self.outputs, count)
        again = yield from ask_targets(self.perturbations[chosen], journal)
        return variance_of(link, self.outputs[chosen], again, np.vstack([journal.repeats, self.outputs]))

    def check_model(self, affordable: int, journal: Journal, link: str) -> MaskTask[int]:
        """Outputs of two different models must never be mixed. Returns the model inputs spent."""
        count = min(_NOISY_CHECKS if journal.noise.any() else _CHECKS, len(self.outputs), max(affordable, 1))
        chosen = evenly(len(self.outputs), count)
        asked, before = self.perturbations[chosen], self.outputs[chosen]
        now = yield from ask_targets(asked, journal)
        if not _suspect(before, now, now, asked.keep * 1.0, journal, link):
            return count
        if _suspect(before, now, (yield from ask_targets(asked, journal)), asked.keep * 1.0, journal, link):
            raise _another_model(before, now)
        return 2 * count


def check_background(result: Explanations, bound: BoundTable | BoundSparse, evaluator: Evaluator) -> None:
    """Does the model still give the background the outputs that it had?"""
    assert result.background_outputs is not None
    rows = evenly(len(result.background_outputs), min(len(result.background_outputs), _NOISY_CHECKS))
    codes, link = bound.donors.codes[rows], result.settings.link
    outputs = evaluator.on_rows(bound.schema, codes)
    for journal in {one.columns.tobytes(): one for one in result.journals if len(one.columns)}.values():
        before, now = (
            take_columns(result.background_outputs[rows], journal.columns),
            take_columns(outputs, journal.columns),
        )
        if _suspect(before, now, now, codes, journal, link) and _suspect(
            before,
            now,
            take_columns(evaluator.on_rows(bound.schema, codes), journal.columns),
            codes,
            journal,
            link,
        ):
            raise _another_model(before, now)


def ask_targets(perturbations: Perturbations, journal: Journal, width: int = 1) -> MaskTask[Floats]:
    """The targets' outputs. They come in parts, since a mask or an answer may hold `width` numbers."""
    step, parts = max(_ASKED_CELLS // width, 1), [journal.outputs[:0]]
    for start in range(0, len(perturbations), step):
        parts.append(take_columns((yield perturbations[start : start + step]), journal.columns))
    return np.concatenate(parts)


def _suspect(before: Floats, now: Floats, again: Floats, inputs: Floats, journal: Journal, link: str) -> bool:
    noise = np.sqrt(np.maximum(journal.noise, journal.jitter))
    # Rounding is judged before the link, which magnifies it, and noise after it, where it was measured.
    before, now, again = (
        apply_link(link if noise.any() else "identity", one) for one in (before, now, again)
    )
    return model_changed(before, now, again, inputs, noise)


def _another_model(before: Floats, now: Floats) -> InputError:
    worst = np.unravel_index(np.abs(before - now).argmax(), now.shape)
    return InputError(
        f"model now gives {now[worst]:.6g} for an input that had {before[worst]:.6g}. "
        "refine needs the model that made the result; for another one, call explain."
    )
