"""`explain` and `refine`."""

from typing import Any

from surewhy.api.explainer import Explainer
from surewhy.arguments import Seed
from surewhy.attribution.estimators.estimator import Method
from surewhy.decision import Decision
from surewhy.results.explanations import Explanations


def explain(
    model: Any,
    inputs: Any,
    masker: Any = None,
    *,
    method: str | Method = "shapley",
    target: Any = None,
    link: str = "identity",
    decision: Decision | None = None,
    within: float | None = None,
    top: int | None = None,
    budget: int | None = None,
    confidence: float = 0.95,
    rng: Seed = 0,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Explanations:
    """Attribute each prediction to the features of its input, with intervals.

    An interval covers the value that unlimited sampling would give for this model, input and masker.
    It says nothing about retraining, causality, or a model that recognises the masker's inputs.
    For many calls with one model and background, make an `Explainer`.

    Args:
        model: A fitted estimator or pipeline, a torch module, a transformers pipeline, or a function
            from a batch to shape (n,) or (n, outputs).
        inputs: A batch, or one input. The model receives the same container and dtypes.
        masker: What "absent" means: a background table, or a `Table`, `Text`, `Image` or `Array`.
        method: "shapley", "lime", "bayeslime" or "bayesshap", or an object such as `Lime(bins=5)`.
            "screen" finds the few parts of a text, image or array that matter, and values the rest as one.
        target: A class label, an output's index, or a list of them. The default is the second of two
            classes, and otherwise each input's predicted class.
        link: "identity", or "logit" to explain the log-odds of a probability.
        decision: Which outcome is adverse. It is the default target, and directs each row's `reasons`.
        within: Stop when every half width is at most this.
        top: Stop when the set of this many largest absolute values is settled, or ends in a tie.
            With "screen", the number of parts to find.
        budget: The most model inputs per input, apart from one shared pass over the background.
            Given alone, it is spent. With none of these three, sampling stops at half widths of 5%
            of the largest absolute value.
        confidence: The level of the intervals and of `top`.
        rng: A seed, a Generator, or None for a fresh seed. An input's result depends on the seed and
            its own content only.
        batch_size: The most inputs that the model gets in one call.
        n_jobs: Processes to share the inputs among, as in joblib.
        progress: Whether to show a bar. By default long work shows one in a terminal or notebook.

    >>> import numpy as np
    >>> background = np.array([[0.0, 0.0], [2.0, 0.0]])
    >>> e = explain(lambda x: x[:, 0] * x[:, 1], np.array([3.0, 1.0]), background)
    >>> e[0].values.tolist(), e[0].status
    ([1.0, 2.0], 'exact')
    """
    explainer = Explainer(model, masker, batch_size=batch_size, eager=False, n_jobs=n_jobs, progress=progress)
    goal: dict[str, Any] = {"within": within, "top": top, "budget": budget, "confidence": confidence}
    return explainer.explain(
        inputs, method=method, target=target, link=link, decision=decision, rng=rng, **goal
    )


def refine(
    result: Explanations,
    model: Any,
    inputs: Any,
    masker: Any = None,
    *,
    method: str | Method = "shapley",
    within: float | None = None,
    top: int | None = None,
    budget: int | None = None,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Explanations:
    """Continue `result` to a new goal, reusing its model calls.

    `model`, `inputs` and `masker` must be those that made it. Some earlier inputs are sent again to check
    that the model is the same. `budget` and `n_evaluations` count the earlier inputs too. The result's own
    method is used, so `method` is needed only for an object of your own class.

    >>> import numpy as np
    >>> rows = np.random.default_rng(0).random((500, 12))
    >>> def model(x):
    ...     return np.sin(x.sum(axis=1))
    >>> rough = explain(model, rows[0], rows, budget=1000)
    >>> bool(refine(rough, model, rows[0], rows, within=0.01)[0].half_width.max() <= 0.01)
    True
    """
    return Explainer(model, masker, method=method, batch_size=batch_size, eager=False).refine(
        result, inputs, within=within, top=top, budget=budget, n_jobs=n_jobs, progress=progress
    )
