"""Is a background that someone else chose a fair sample of the data, and what does it do to attributions?"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from surewhy.api.explain import explain
from surewhy.arguments import Seed, check_between, seed_from
from surewhy.arrays import Floats
from surewhy.attribution.estimators.shapley import Shapley
from surewhy.audit.groups import model_inputs
from surewhy.audit.sample import audited_target, check_enough_rows, check_varies, read_sample, score_real_rows
from surewhy.decision import Decision
from surewhy.errors import InputError
from surewhy.models.adapters import adapt
from surewhy.results.audits.background import BackgroundAudit
from surewhy.results.provenance import versions
from surewhy.statistics.centres import among
from surewhy.statistics.paired_effects import Bins
from surewhy.statistics.two_samples import mean_gap_p_values
from surewhy.tables.schema import Groups

_LEAST_ROWS = 50
_MOST_COMPARED = 2_000  # rows of each table, for the tests that need no attributions
_MOST_EXPLAINED = 300
_FAMILIES = 3  # attributions, columns and output share alpha


def background(
    model: Any,
    background: Any,
    data: Any,
    inputs: Any = None,
    *,
    groups: Groups | None = None,
    target: Any = None,
    decision: Decision | None = None,
    alpha: float = 0.01,
    confidence: float = 0.95,
    rng: Seed = 0,
    batch_size: int | None = None,
) -> BackgroundAudit:
    """Test whether `background` is a random sample of `data`, and measure how far it moves Shapley values.

    A hand-picked background can shrink an attribution while its outputs look like the data's. So the test
    also covers every feature's values, and what each background row adds to every attribution. It is a
    permutation test: a random sample of `data`, or of its source, is flagged with chance at most `alpha`.

    Args:
        background: The rows under audit, or their `Table`.
        data: At least 50 rows of the population that the background should stand for.
        inputs: The rows whose mean attributions matter, such as one group. The default is `data`.
        target: One class label or output. The default is the second of two, else the largest on average.
        decision: Names the output to audit, in place of `target`.
        confidence: The level of the shifts' intervals, which cover the shift for these three tables.

    >>> data = np.random.default_rng(0).normal(size=(200, 3))
    >>> background(lambda x: x.sum(axis=1), data[data[:, 1] > 0], data)
    BackgroundAudit(verdict='flagged', feature='x1')
    """
    target = audited_target(target, decision)
    alpha, confidence = check_between("alpha", alpha, 1e-5, 1), check_between("confidence", confidence, 0, 1)
    seed, model = seed_from(rng), adapt(model, batch_size)
    generator = np.random.default_rng(seed)
    whole = read_sample(model, data, background, groups, "data")
    if whole.background is None:
        raise InputError("background is None. Pass the rows that the explanations were made against.")
    check_enough_rows("data", whole.rows, _LEAST_ROWS)
    given, fair = (
        rows[generator.permutation(len(rows))[:_MOST_COMPARED]] for rows in (whole.background, whole.rows)
    )
    pooled = replace(whole, rows=np.vstack([given, fair]))

    score, outputs = score_real_rows(model, whole.schema, pooled.rows, target)
    check_varies(outputs)
    if target is not None and len(score.columns) > 1:
        raise InputError(f"target must be one class or output for this audit, not {target!r}.")
    column = int(outputs.mean(axis=0).argmax())

    # Exchanging input and background row flips the sign, so this gives what each row adds to the mean values.
    first, second = given[:_MOST_EXPLAINED], fair[:_MOST_EXPLAINED]
    foreground = (
        whole.schema.decode(fair.copy()) if inputs is None else model_inputs(model, inputs, background)[0]
    )
    mirrored = explain(
        score.evaluator.model,
        whole.schema.decode(np.vstack([first, second])),
        whole.masker(foreground),
        target=score.targets[column],
        method=Shapley(read=False),
        budget=10 * len(whole.features) + 100,
        rng=seed,
    )
    order = [mirrored.feature_names.index(name) for name in whole.features.names]
    pulls, errors = -mirrored.values[:, order], mirrored.standard_error[:, order]
    given_part, fair_part = slice(len(first)), slice(len(first), None)
    variance = _variance(pulls[given_part], errors[given_part], len(whole.background))
    variance += _variance(pulls[fair_part], errors[fair_part], len(whole.rows))
    given_values, fair_values = pulls[given_part].mean(axis=0), pulls[fair_part].mean(axis=0)
    margin = ndtri((1 + confidence) / 2) * np.sqrt(variance)

    def p_values(measures: Floats, n_first: int) -> Floats:
        permutations = max(1_999, int(5 * _FAMILIES / alpha))
        return np.minimum(_FAMILIES * mean_gap_p_values(measures, n_first, permutations, generator), 1)

    profiles = [_profile(pooled.rows[:, m], pooled.bins(j)) for j, m in enumerate(pooled.features.members)]
    starts = np.cumsum([0] + [profile.shape[1] for profile in profiles[:-1]])
    output = outputs[:, [column]]
    return BackgroundAudit(
        feature_names=whole.features.names,
        fair_values=fair_values,
        given_values=given_values,
        low=given_values - fair_values - margin,
        high=given_values - fair_values + margin,
        shift_p_values=p_values(pulls, len(first)),
        column_p_values=np.minimum.reduceat(p_values(np.hstack(profiles), len(given)), starts),
        output_p_value=float(p_values(_profile(output, Bins(output, np.zeros(1, bool))), len(given)).min()),
        typical_attribution=float(np.abs(pulls[fair_part]).mean(axis=0).max()),
        unknown_share=float(np.mean(~among(given, whole.rows))),
        alpha=alpha,
        confidence=confidence,
        model=model.name,
        target=score.targets[column],
        n_background=len(whole.background),
        n_rows=len(whole.rows),
        n_evaluations=whole.n_guarded + score.evaluator.n_inputs + mirrored.n_evaluations,
        seed=seed,
        versions=versions(model, whole.schema),
        decision=decision,
        fingerprint=score.fingerprint,
    )


def _variance(pulls: Floats, errors: Floats, population: int) -> Floats:
    """Of the mean over a table, from noisy values for a random part of it."""
    seen = len(pulls) / population
    between = pulls.var(axis=0, ddof=1) if seen < 1 else 0.0
    return ((1 - seen) * between + seen * (errors**2).mean(axis=0)) / len(pulls)


def _profile(columns: Floats, bins: Bins) -> Floats:
    """Ranks, which show a shift, beside bin indicators, which show any other change of shape."""
    from scipy.stats import rankdata  # slow to import

    return np.hstack([rankdata(columns, axis=0, nan_policy="omit"), bins(columns)])
