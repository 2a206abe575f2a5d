"""A background chosen to shrink one attribution, after Laberge et al., "Fool SHAP"."""

from typing import Any, Literal

import numpy as np

from surewhy.api.explain import explain
from surewhy.arguments import Seed, check_choice, check_count, seed_from
from surewhy.attribution.maskers.table import Table
from surewhy.errors import InputError, unknown
from surewhy.models.adapters import adapt
from surewhy.tables.encoding import encode
from surewhy.tables.schema import Groups, resolve_groups


def biased_background(
    model: Any,
    data: Any,
    feature: str | int,
    inputs: Any,
    *,
    size: int = 100,
    choices: int = 8,
    direction: Literal["shrink", "raise", "lower"] = "shrink",
    groups: Groups | None = None,
    target: Any = None,
    rng: Seed = 0,
) -> Any:
    """Pick real rows against which `feature` gets a misleading mean Shapley value on `inputs`.

    It is for testing whether a review process would notice. Rows are sorted by the model's output and cut
    into `size` strata, and one is taken from each, so the outputs look like those of a fair sample.

    Args:
        feature: The name of a column or group, or a column's position.
        inputs: The rows whose attributions are to be moved, such as the members of one group.
        choices: The rows to choose from in each stratum. More moves the value further; 1 is a fair sample.
        direction: "shrink" moves the mean value towards zero; "raise" and "lower" move it regardless.

    Returns:
        `size` different rows of `data`, in its container.

    >>> data = np.random.default_rng(0).normal(size=(800, 3))
    >>> rows = biased_background(lambda x: x.sum(axis=1), data, 0, data[data[:, 0] > 0], size=50)
    >>> bool(rows[:, 0].mean() > 0.5 and abs(rows.sum(axis=1).mean()) < 0.2)
    True
    """
    size, choices = check_count("size", size), check_count("choices", choices)
    check_choice("direction", direction, ("shrink", "raise", "lower"))
    generator, model = np.random.default_rng(seed_from(rng)), adapt(model)
    schema, rows, _ = encode(data, argument="data")
    if size > len(rows):
        raise InputError(f"size is {size}, but data has only {len(rows)} rows. Ask for fewer.")
    names = list(resolve_groups(schema, groups))
    name = str(feature) if str(feature) in names else schema.names[schema.index(feature, "feature")]
    if name not in names:
        raise unknown("feature", feature, names)

    candidates = rows[generator.permutation(len(rows))[: size * choices]]
    # Exchanging input and background row flips the sign, so this gives what each candidate adds to the mean.
    mirrored = explain(
        model,
        schema.decode(candidates.copy()),
        Table(inputs, groups),
        target=target,
        budget=10 * len(names) + 200,
        rng=generator,
    )
    if len(mirrored.targets) > 1:
        raise InputError("The model has several outputs. Pass the one to mislead about as target.")
    contributions = -mirrored.values[:, mirrored.feature_names.index(name)]
    strata = np.array_split(np.argsort([row.prediction for row in mirrored], kind="stable"), size)

    sign = {"raise": 1.0, "lower": -1.0, "shrink": -np.sign(contributions.mean())}[direction]
    chosen = np.array([stratum[0] for stratum in strata])
    for k in generator.permutation(size):
        if direction == "shrink" and sign * contributions[chosen].sum() >= 0:
            break  # going on would overshoot zero
        chosen[k] = strata[k][np.argmax(sign * contributions[strata[k]])]
    return schema.decode(candidates[generator.permutation(chosen)])
