"""The first model calls for an input: its prediction, its baseline, and whether the model is random."""

import numpy as np

from surewhy.arrays import Floats
from surewhy.attribution.engine.links import apply_link
from surewhy.attribution.engine.request import Request
from surewhy.attribution.maskers.masker import Instance
from surewhy.attribution.perturbations import Perturbations
from surewhy.errors import InputError
from surewhy.models.evaluator import widen
from surewhy.models.model import target_columns
from surewhy.models.scheduler import Task
from surewhy.results.explanations import Journal

# Batched float32 arithmetic differs a little with an input's place in the batch.
_ROUNDING = 1e-5
_PROBES = 24


def open_input(request: Request, instance: Instance) -> Task[Perturbations, tuple[Journal, int]]:
    """Returns an empty journal and the model inputs spent on it."""
    d, background = len(instance.names), request.scored
    probed = np.arange(_count_probes(request))
    keep = np.zeros((2 + (1 if background is None else len(probed)), d), dtype=bool)
    keep[:2] = True
    outputs = yield Perturbations(keep, None if background is None else np.append([0, 0], probed).astype(int))
    columns = target_columns(request.evaluator.model, request.target, outputs[:1])[0]
    repeats, others = outputs[:2, columns], outputs[2:, columns]

    known = others if background is None else background.for_targets(columns, request.link).raw
    first, again = repeats[:1], repeats[1:]
    if len(probed):
        first, again = np.vstack([first, known[probed]]), np.vstack([again, others])
    noise = np.zeros(len(columns))
    if _differ(first, again, known):
        noise = np.mean((apply_link(request.link, first) - apply_link(request.link, again)) ** 2, axis=0) / 2
        if extra := min(62, (request.stopping.budget or 10**6) // 50):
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
    )
    return journal, len(keep) + max(len(repeats) - 2, 0)


def check_same_model(request: Request, instance: Instance, journal: Journal) -> Task[Perturbations, None]:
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
    return min(_PROBES, (request.stopping.budget or 10**6) // 20)


def _differ(first: Floats, again: Floats, others: Floats) -> bool:
    size = max(np.abs(first).max(), np.abs(others[:200]).max(initial=0))
    spread = np.ptp(np.vstack([first, others[:200]]))
    # A large constant in the output must not hide noise, so the range counts for more than the size.
    return bool((np.abs(first - again) > _ROUNDING * max(spread, size / 10)).any())
