"""Remove or restore features in the order of their attributions, and watch the output."""

from functools import partial
from typing import Any

import numpy as np

from surewhy.api.explainer import Explainer
from surewhy.arguments import Seed, check_between, check_count, seed_from
from surewhy.arrays import Floats
from surewhy.attribution.engine.request import MaskTask, run_masked
from surewhy.attribution.engine.run import inputs_fingerprint
from surewhy.attribution.maskers.masker import BoundMasker
from surewhy.attribution.perturbations import Perturbations
from surewhy.audit.attributions.reading import read_attributions, split_rows
from surewhy.audit.groups import model_inputs
from surewhy.audit.sample import audited_target
from surewhy.decision import Decision
from surewhy.errors import InputError
from surewhy.models.adapters import adapt
from surewhy.models.evaluator import Evaluator
from surewhy.models.model import target_columns, target_label
from surewhy.results.audits.faithfulness import FaithfulnessAudit
from surewhy.results.explanation import Explanation
from surewhy.results.provenance import answers_of, versions


def faithfulness(
    model: Any,
    inputs: Any,
    masker: Any = None,
    attributions: Any = None,
    *,
    target: Any = None,
    decision: Decision | None = None,
    steps: int = 20,
    repeats: int = 16,
    confidence: float = 0.95,
    rng: Seed = 0,
    batch_size: int | None = None,
) -> FaithfulnessAudit:
    """Check that the features with the largest attributions are the ones that move the output.

    Features are deleted from each input, and inserted into an empty one, from the most positive
    attribution to the most negative. The curves are compared with those of random orders. This judges the
    order under this masker; it cannot expose a model that recognises masked inputs.

    Args:
        model, inputs, masker, decision: As in `explain`.
        attributions: From surewhy or another tool: a result of `explain`, shap or lime, a frame, or an
            array with one row per input. The default is `explain`'s.
        target: The class or output that they explain. The default is theirs if they are surewhy's, and
            otherwise `explain`'s.
        steps: The most steps from all features to none.
        repeats: Random orders, and for a table background rows, to average over per input.

    >>> rows = np.random.default_rng(0).normal(size=(40, 4))
    >>> weights = np.array([3.0, -2.0, 1.0, 0.0])
    >>> faithfulness(lambda x: x @ weights, rows, rows, rows * weights)
    FaithfulnessAudit(beats_random=True, inputs=40)
    """
    steps, repeats = check_count("steps", steps, 2), check_count("repeats", repeats)
    confidence, seed = check_between("confidence", confidence, 0, 1), seed_from(rng)
    target, model = audited_target(target, decision), adapt(model, batch_size)
    inputs, masker = model_inputs(model, inputs, masker)
    explainer = Explainer(model, masker, eager=False)
    if attributions is None:
        attributions = explainer.explain(inputs, target=target, rng=seed)
    bound, evaluator = explainer.bind(inputs), Evaluator(explainer.model)
    instances = [bound.instance(row) for row in range(len(bound))]
    names = [instance.names for instance in instances]
    columns, answers = _columns(
        bound, evaluator, [len(own) for own in names], target, split_rows(attributions)
    )
    values = read_attributions(attributions, names, columns)

    fractions = np.linspace(0, 1, min(steps, max(2, *map(len, names))) + 1)
    generators = (np.random.default_rng([seed, one.key]) for one in instances)
    tasks = map(partial(_curves, bound, fractions, repeats), values, columns, generators)
    finished = dict(run_masked(bound, evaluator, enumerate(tasks)))
    deletion, insertion, random = np.stack([finished[row] for row in range(len(bound))], axis=1)
    return FaithfulnessAudit(
        fractions=fractions,
        deletion=deletion,
        insertion=insertion,
        random_deletion=random,
        confidence=confidence,
        model=explainer.model.name,
        targets=tuple(target_label(evaluator.model, column) for column in columns),
        n_evaluations=evaluator.n_inputs,
        seed=seed,
        versions=versions(explainer.model),
        decision=decision,
        fingerprint=inputs_fingerprint(bound, evaluator.model, np.array(answers)),
    )


def _columns(
    bound: BoundMasker, evaluator: Evaluator, widths: list[int], target: Any, rows: list[Any]
) -> tuple[list[int], list[float]]:
    """The output that each input's attributions are about, and the model's answer for its fingerprint."""

    def column(row: int) -> MaskTask[tuple[int, float]]:
        outputs = yield Perturbations(np.ones((1, widths[row]), dtype=bool))
        theirs = rows[row].target if row < len(rows) and isinstance(rows[row], Explanation) else None
        if theirs is not None and evaluator.model.returns_labels:
            evaluator.expect_labels([theirs])  # the input's own label need not be the one explained
        found = target_columns(evaluator.model, theirs if target is None else target, outputs)[0]
        if len(found) > 1:
            raise InputError("Curves are drawn for one output at a time. Pass one class or output as target.")
        return int(found[0]), answers_of(evaluator.model, outputs)[0]

    finished = dict(run_masked(bound, evaluator, ((row, column(row)) for row in range(len(bound)))))
    return [finished[row][0] for row in range(len(bound))], [finished[row][1] for row in range(len(bound))]


def _curves(
    bound: BoundMasker, fractions: Floats, repeats: int, values: Floats, column: int, rng: np.random.Generator
) -> MaskTask[Floats]:
    """(3, fractions): deletion, insertion and random deletion. The three share their background rows."""
    width = len(values)
    if not width:  # an empty text has nothing to delete
        outputs = yield Perturbations(np.ones((1, 0), dtype=bool))
        return np.full((3, len(fractions)), outputs[0, column])
    shuffles = rng.random((2, repeats, width))
    # Ties, such as the zeros of a tool that reports only its top few, fall in random order.
    ranks = np.lexsort([shuffles[0], np.broadcast_to(-values, shuffles[0].shape)]).argsort(axis=1)
    counts = np.arange(width + 1) if width < len(fractions) else np.rint(fractions * width).astype(int)
    random = shuffles[1].argsort(axis=1)
    if bound.background is None and len(np.unique(values)) == width:
        ranks = ranks[:1]  # every repeat would be the same
    cut = counts[:, None]
    parts = [ranks[:, None] >= cut, ranks[:, None] < cut, random[:, None] >= cut]
    donors = None
    if bound.background is not None:
        chosen = np.resize(
            rng.choice(len(bound.background), min(repeats, len(bound.background)), False), repeats
        )
        donors = np.tile(np.repeat(chosen, len(counts)), 3)
    outputs = yield Perturbations(np.concatenate(parts).reshape(-1, width), donors)
    curves = np.split(outputs[:, column].reshape(-1, len(counts)), [len(ranks), 2 * len(ranks)])
    return np.array([np.interp(fractions, counts / width, curve.mean(axis=0)) for curve in curves])
