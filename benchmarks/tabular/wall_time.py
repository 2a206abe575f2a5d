"""Wall time to equal error, for one row and for 200, and the share of our time spent inside a forest.

OMP_NUM_THREADS=1 python -m benchmarks.tabular.wall_time {shapley,lime,share} [TABLE ...]

The target error is the best peer's at a fixed budget. A peer with a larger error is charged its time
multiplied by the ratio of errors, which flatters those that are held back by a cut background. Peers
work row by row, so their time for 200 rows is their time for 10, less set-up, times 20.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
import polars as pl

import surewhy as sw
from benchmarks.tabular.calls import our_error
from benchmarks.tabular.cases import (
    DEFAULT_TABLES,
    Case,
    cases,
    fitted,
    geometric_mean,
    relative_error,
    remember,
)
from benchmarks.tabular.lime_truth import lime_truth
from benchmarks.tabular.peer_errors import budgets, peer_runs
from benchmarks.tabular.peers import run_peer
from benchmarks.tabular.truth import ROWS

MANY, PEER_ROWS = 200, 10


def seconds(work, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def many_rows(case):
    return np.vstack([case.rows, case.background])[:MANY]


def time_one_and_many(work, case, looped=False):
    """Seconds for one row, averaged over the rows whose error is known, and for MANY rows."""
    one = np.mean([seconds(lambda row=row: work(row[None]), 2) for row in case.rows[:ROWS]])
    if not looped:
        return one, seconds(lambda: work(many_rows(case)), 1)
    few = seconds(lambda: work(case.rows[:PEER_ROWS]), 1)
    return one, one + max(few - one, 0) / (PEER_ROWS - 1) * (MANY - 1)


def budget_for(error_at, target, start):
    """The smallest budget, in steps of 25%, whose measured error is at most the target."""
    budget = start
    while (error := error_at(budget)) > target:
        budget = int(budget * np.clip((error / target) ** 0.5, 1.25, 3))
    return budget


def compare_shapley(case):
    inputs = budgets(case)[1]
    runs = peer_runs(case, inputs)
    target = min(errors.mean() for errors, _, _ in runs.values())
    handicap = {key: errors.mean() / target for key, (errors, _, _) in runs.items()}
    # The CPU times kept with the errors pick the contenders, which are then timed here.
    contenders = sorted(runs, key=lambda key: runs[key][2] * handicap[key])[:2]
    times = []
    for peer, size in contenders:

        def work(rows, peer=peer, size=size):
            run_peer(peer, case.predict, rows, case.background, size, inputs, 0)

        times.append(np.array(time_one_and_many(work, case, looped=True)) * handicap[peer, size])
    budget = budget_for(lambda budget: our_error(case, budget), target, 15 * case.width)
    ours = time_one_and_many(
        lambda rows: sw.explain(case.predict, rows, case.background, budget=budget), case
    )
    return _record(case, budget, np.min(times, axis=0), ours)


def run_lime(case, rows, samples=5000, seed=0):
    from lime.lime_tabular import LimeTabularExplainer

    few = [j for j, column in enumerate(case.background.T) if len(np.unique(column)) <= 4]
    # lime reads a category as a whole number, so each is handed over as its rank and mapped back.
    levels = {j: np.unique(np.append(case.background[:, j], case.rows[:, j])) for j in few}
    coded = [j for j in few if (levels[j] % 1).any()]

    def recode(table, step):
        table = table.copy() if coded else table
        for j in coded:
            table[:, j] = step(levels[j], table[:, j])
        return table

    def predict(table):
        return case.predict(recode(table, lambda values, ranks: values[ranks.astype(int)]))

    explainer = LimeTabularExplainer(
        recode(case.background, np.searchsorted),
        "regression",
        categorical_features=few,
        feature_selection="none",
        random_state=seed,
    )
    found = [
        explainer.explain_instance(row, predict, num_features=case.width, num_samples=samples)
        for row in recode(rows, np.searchsorted)
    ]
    return np.array([[weight for _, weight in sorted(one.local_exp[1])] for one in found])


@remember
def lime_noise(case):
    """lime draws inside a bin from a normal, so its limit differs from ours and only its scatter counts."""
    values = np.array([run_lime(case, case.rows[:ROWS], seed=seed) for seed in range(5)])
    return np.mean(values.var(axis=0, ddof=1).sum(axis=1) / (lime_truth(case) ** 2).sum(axis=1))


def compare_lime(case):
    def work(rows, budget, seed=0):
        return sw.explain(case.predict, rows, case.background, method="lime", budget=budget, rng=seed).values

    def error_at(budget):
        return np.mean(
            [relative_error(work(case.rows[:ROWS], budget, seed), lime_truth(case)) for seed in range(5)]
        )

    budget = budget_for(error_at, lime_noise(case), 400)
    theirs = time_one_and_many(lambda rows: run_lime(case, rows), case, looped=True)
    return _record(case, budget, np.array(theirs), time_one_and_many(lambda rows: work(rows, budget), case))


def _record(case, budget, theirs, ours):
    gains = theirs / ours
    return {
        "case": str(case),
        "budget": budget,
        "ms, 1 row": 1000 * ours[0],
        "gain, 1 row": gains[0],
        "gain, 200 rows": gains[1],
    }


def model_share(table, method):
    case, forest, record = Case(table, "forest"), fitted(table, "forest"), {"table": table, "method": method}
    containers = {
        "array": np.asarray,
        "pandas": pd.DataFrame,
        "polars": lambda a: pl.DataFrame(a, orient="row"),
    }
    inside = []

    def model(batch):
        start = time.perf_counter()
        outputs = forest.predict_proba(batch)
        inside.append(time.perf_counter() - start)
        return outputs

    for name, wrap in containers.items():
        background = wrap(case.background)
        sw.explain(model, background[:1], background, method=method)
        for label, batches in {
            "1 row": [case.rows[[i]] for i in range(5)],
            "20 rows": [case.rows[:20]],
        }.items():
            inside.clear()
            batches = [wrap(rows) for rows in batches]
            total = sum(
                seconds(lambda r=rows, b=background: sw.explain(model, r, b, method=method), 1)
                for rows in batches
            )
            record[f"{name}, {label}"] = sum(inside) / total
    return record


def main():
    study, tables = sys.argv[1], sys.argv[2:] or DEFAULT_TABLES
    warnings.simplefilter("ignore")
    if study == "share":
        records = pd.DataFrame(
            model_share(table, method) for method in ("shapley", "lime") for table in tables
        )
    elif study == "lime":
        records = pd.DataFrame(map(compare_lime, cases(tables, (None,))))
    else:
        records = pd.DataFrame(map(compare_shapley, cases(tables)))
    print(records.round(2).to_string(index=False))
    print(records.filter(like="gain").agg([geometric_mean, "min"]).round(1) if study != "share" else "")


if __name__ == "__main__":
    main()
