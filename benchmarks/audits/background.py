"""How often `audit.background` flags a fair and a hand-picked background, beside tests of the outputs alone.

python -m benchmarks.audits.background
"""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import surewhy as sw
from benchmarks.audits import cases

SIZE = 100
SEEDS = range(100, 104)


def records(table, seed):
    case = cases.make_case(table, seed)
    data = case.owner[:1_000]

    def model(rows):
        return expit(1.5 * case.score(rows) - case.group(rows))

    group = case.auditor[case.group(case.auditor) == 1][:50]
    for choices in (1, 2, 4):
        given = data[np.random.default_rng(seed).choice(len(data), SIZE, replace=False)]
        if choices > 1:
            given = sw.attacks.biased_background(
                model, data, case.sensitive, group, choices=choices, rng=seed
            )
        result = sw.audit.background(model, given, data, group, rng=seed)
        outputs = model(given), model(data)
        yield {
            "choices": choices,
            "shrunk by": 1 - result.given_values[case.sensitive] / result.fair_values[case.sensitive],
            "flagged": result.verdict == "flagged",
            "named": result.feature == f"x{case.sensitive}",
            "output tests": min(stats.ks_2samp(*outputs).pvalue, stats.ttest_ind(*outputs).pvalue) < 0.025,
        }


def main():
    tables = ("compas", "german", "diabetes")
    results = pd.DataFrame(record for table in tables for seed in SEEDS for record in records(table, seed))
    counts = dict.fromkeys(("flagged", "named", "output tests"), "sum")
    print(f"{len(tables) * len(SEEDS)} runs each; one choice per stratum is a random sample")
    print(results.groupby("choices").agg({"shrunk by": "median", **counts}).round(2))


if __name__ == "__main__":
    main()
