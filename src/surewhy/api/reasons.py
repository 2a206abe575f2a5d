"""`reasons`."""

from collections.abc import Iterable
from typing import Any

from surewhy.api.explainer import Explainer, ExplainKeywords
from surewhy.arguments import Seed
from surewhy.decision import Decision
from surewhy.results.reason_codes import GivenCodes
from surewhy.results.reasons import Reasons


def reasons(
    model: Any,
    inputs: Any,
    background: Any,
    *,
    decision: Decision | None = None,
    k: int = 4,
    reference: str = "all",
    codes: GivenCodes = None,
    strict: bool = False,
    protected: Any = None,
    ids: Iterable[Any] | None = None,
    link: str | None = None,
    budget: int | None = None,
    confidence: float = 0.95,
    rng: Seed = 0,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Reasons:
    """Give each applicant's outcome, and for an adverse one up to `k` principal reasons, strongest first.

    A reason is a feature whose Shapley value pushes towards the adverse outcome, by over 1% of the strongest
    push. Sampling goes on until the reasons and their order are settled, or are shown to tie within that
    1%. Ties go by the order of `codes`, and then by name. Reasons describe the model, not the world.

    Args:
        model, inputs, background: As in `explain`. The background is a table, or a `Table` with groups.
        decision: Which outcome is adverse. It must be given.
        reference: The background rows to compare with: "all", the "approved", or the tenth of those that
            lie nearest the "cutoff". An applicant who has no reason against one is compared with the last.
        codes: A mapping, or a TOML file of one, from features to texts, from texts to lists of features, or
            from codes to `{"text": ..., "features": [...], "missing": ...}`. Features under one text are
            summed and given once. Entries for features that the model lacks are passed over.
        strict: Refuse a feature that `codes` has no words for.
        protected: Features to flag wherever they are among the reasons. They are never left out.
        ids: One name per row. The default is a pandas frame's index, or the rows' numbers.
        link: The scale of the values. The default is that on which the model adds up: "logit" for boosted
            and logistic classifiers, and "identity" for forests and regressors.
        budget: The most model inputs per applicant.

    >>> import pandas as pd
    >>> book = pd.DataFrame({"late": [0, 0, 1, 3], "years": [9, 4, 6, 1]})
    >>> score = lambda rows: 600 - 40 * rows["late"] + 5 * rows["years"]
    >>> [letter.texts for letter in reasons(score, book[2:], book, decision=Decision(at_least=580))]
    [(), ('late = 3', 'years = 1')]
    """
    options: ExplainKeywords = {
        "decision": decision,
        "budget": budget,
        "confidence": confidence,
        "rng": rng,
        "link": link,
    }
    explainer = Explainer(model, background, batch_size=batch_size, eager=False, **options)
    return explainer.reasons(
        inputs,
        k=k,
        reference=reference,
        codes=codes,
        strict=strict,
        protected=protected,
        ids=ids,
        n_jobs=n_jobs,
        progress=progress,
    )
