"""`interactions`."""

from typing import Any, Unpack

from surewhy.api.explainer import Explainer, ExplainKeywords
from surewhy.results.interactions import Interactions


def interactions(
    model: Any,
    inputs: Any,
    masker: Any = None,
    *,
    batch_size: int | None = None,
    **options: Unpack[ExplainKeywords],
) -> Interactions:
    """Find what each pair of features adds to a prediction beyond the two alone, with intervals.

    Each input gets a symmetric matrix. Off the diagonal is the pairwise Shapley interaction index: the effect
    of one feature when the other is present, less its effect when the other is absent, averaged over the
    rest. A diagonal cell plus half of the rest of its line is the Shapley value. Interactions depend on the
    scale: a model whose log-odds add up has some in its probabilities, and none under `link="logit"`.

    Args:
        model, inputs, masker, batch_size: As in `explain`.
        options: Any other option of `explain`, but the only method is "shapley". `within` holds for every
            cell, and `top` settles the strongest pairs. By default sampling stops at half widths of 5% of the
            largest cell or Shapley value.

    >>> import numpy as np
    >>> i = interactions(lambda x: x[:, 0] * x[:, 1] + x[:, 2], np.array([3.0, 2, 1]), np.zeros((1, 3)))
    >>> i[0].values.round(9).tolist()
    [[0.0, 6.0, 0.0], [6.0, 0.0, 0.0], [0.0, 0.0, 1.0]]
    >>> i[0].strongest()[0].features
    ('x0', 'x1')
    """
    return Explainer(model, masker, batch_size=batch_size, eager=False).interactions(inputs, **options)
