"""Results with long and hostile names, for the tests of plots and pages."""

from functools import cache

import numpy as np
import pandas as pd

import surewhy as sw

SCRIPT = "<script>console.error(1)</script>"
MATHS = r"$\oops{a_b$"
IMAGE = '"><img src=x onerror=console.error(2)>'
LONG = "number_of_times_that_the_applicant_was_over_thirty_days_late_in_window"


def table(n_features):
    rng = np.random.default_rng(0)
    names = [SCRIPT, MATHS, *(f"{LONG}_{j}" for j in range(n_features - 2))]
    rows = pd.DataFrame(rng.normal(size=(80, n_features)), columns=names)
    rows.iloc[::9, 0] = np.nan
    return rows.assign(**{MATHS: rng.choice([IMAGE, "=1+1", "_\x1b[31m"], len(rows))})


def model(rows):
    numbers = np.nan_to_num(rows.drop(columns=MATHS).to_numpy(float))
    score = numbers @ (1 / np.arange(1, numbers.shape[1] + 1)) + 2 * (rows[MATHS] == IMAGE).to_numpy() - 1
    return 1 / (1 + np.exp(-score))


@cache
def explanations(n_features):
    rows = table(n_features)
    return sw.explain(model, rows[:12], rows, budget=max(150, 12 * n_features))


@cache
def plans(n_features):
    rows = table(n_features)
    return sw.counterfactuals(
        model, rows[:4], rows, target=1, threshold=0.9, constraints=sw.Constraints(budget=2_000)
    )


@cache
def audits():
    rows = table(3)
    denied, exact = rows[model(rows) < 0.5], sw.explain(model, rows, rows[:5])
    decided = {"decision": sw.Decision(favourable=1, cutoff=0.9), "budget": 5_000}
    return {
        "scaffolding": sw.audit.scaffolding(model, rows, sensitive=[MATHS]),
        "background": sw.audit.background(model, denied, rows),
        "real_rows": sw.audit.real_rows(model, rows, rows[:5]),
        "stability": sw.audit.stability(model, rows[:3], rows),
        "faithfulness": sw.audit.faithfulness(model, rows[:3], rows),
        "disparity": sw.audit.disparity(
            model, rows, by=np.where(model(rows) < 0.4, SCRIPT, MATHS), **decided
        ),
        "attributions": sw.audit.attributions(model, rows, rows, exact.values[:, ::-1], **decided),
        "reason codes": sw.audit.attributions(model, rows, rows, [[MATHS]] * len(rows), **decided),
        "monotone": sw.audit.monotone(
            model, rows, dict.fromkeys(rows.select_dtypes("number"), "hurts"), **decided
        ),
        "comparison": sw.compare(
            exact, sw.explain(lambda x: model(x) ** 9, rows, rows[:5]), names=(IMAGE, MATHS)
        ),
        "recourse": sw.audit.recourse(
            model, denied[:15], rows, target=1, threshold=0.9, groups=MATHS, restarts=1
        ),
    }
