"""Dry runs beside the calls that the runs then took, and the coverage of a sampled background.

python -m benchmarks.cost design|held-out|background
"""

import sys
import warnings
from collections import defaultdict
from dataclasses import replace
from itertools import product

import numpy as np
from lightgbm import LGBMClassifier
from statsmodels.datasets import randhie

import surewhy as sw
from benchmarks.datasets import TABLES
from benchmarks.tabular.cases import HELD_OUT, TUNED_ON, fitted, split
from surewhy.models.adapters import adapt

DECISION = sw.Decision(favourable=1)


class Counted:
    """A black box, as a served model is."""

    def __init__(self, function):
        self.function, self.calls = function, 0

    def __call__(self, batch):
        self.calls += len(batch)
        return self.function(batch)


def table_runs(tables):
    for table, kind in product(tables, ("lightgbm", "mlp")):
        (train, test, _), model = split(table), fitted(table, kind).predict_proba
        adverse = test[model(test)[:, 1] < 0.5][:3]
        yield "explain", model, sw.explain, (test[:3], train), {}
        yield "explain, within=0.01", model, sw.explain, (test[:3], train), {"within": 0.01}
        yield "reasons", model, sw.reasons, (adverse, train), {"decision": DECISION}
        yield "plans", model, sw.counterfactuals, (adverse, train), {"decision": DECISION}
        if kind == "mlp":
            yield "scaffolding audit", model, sw.audit.scaffolding, (train[:60],), {}


def text_runs(seed):
    """A simulated classifier: heavy-tailed word weights, some pairs, and a sigmoid."""
    rng = np.random.default_rng(seed)
    for n in (8, 15, 30, 60, 120):
        weights = rng.standard_t(2, n) / np.sqrt(n)

        def model(texts, weights=weights):
            kept = np.array(
                [np.isin(range(len(weights)), [int(word[1:]) for word in t.split()]) for t in texts]
            )
            return 1 / (1 + np.exp(-(kept @ weights + kept[:, 0] * kept[:, 1] - kept[:, 2] * kept[:, 3])))

        yield "text", model, sw.explain, (" ".join(f"w{i}" for i in range(n)),), {}


def forecasts(runs):
    found = defaultdict(list)
    for name, function, call, arguments, options in runs:
        model = Counted(function)
        cost = sw.dry_run(call, model, *arguments, **options)
        call(model, *arguments, **options)
        found[name].append((model.calls / cost.likely, model.calls < cost.least))
    print("| Run | Cases | Below the least | Calls over likely: least, median, most |\n|---|---|---|---|")
    for name, cases in found.items():
        ratios, below = np.array(cases).T
        spread = ", ".join(f"{one:.2f}" for one in np.quantile(ratios, [0, 0.5, 1]))
        print(f"| {name} | {len(cases)} | {below.sum():.0f} | {spread} |")


def background():
    """Truth is exact: the trees are read against every row."""
    print("| Table | Rows | Sample | Coverage | Widest over largest value | Calls per row | Goal met |")
    visits = randhie.load_pandas().data
    tables = TABLES | {"health, in full": lambda: (visits.drop(columns="mdvis"), visits["mdvis"] >= 2)}
    for table, size in [("health, in full", 5_000), ("health", 500), ("travel", 200), ("schools", 200)]:
        rows, labels = tables[table]()
        rows = rows.to_numpy(np.float32).astype(float)
        model = LGBMClassifier(n_estimators=40, n_jobs=1, verbose=-1).fit(rows, labels)
        inputs = rows[np.random.default_rng(0).choice(len(rows), 30, replace=False)]
        truth = sw.explain(model, inputs, rows, link="logit")
        assert {row.status for row in truth} == {"exact"}
        black_box = replace(adapt(Counted(model.predict_proba)), max_background=size)
        found = [
            sw.explain(black_box, row, rows, link="logit", rng=seed)[0] for seed, row in enumerate(inputs)
        ]
        widths, values = np.array([row.half_width for row in found]), np.array([row.values for row in found])
        covered = (np.abs(values - truth.values) <= widths)[truth.values != 0]
        print(
            f"| {table} | {len(rows):,} | {size:,} | {covered.mean():.1%} of {covered.size} "
            f"| {np.median(widths.max(axis=1) / np.abs(values).max(axis=1)):.1%} "
            f"| {np.median([row.n_evaluations for row in found]):,.0f} "
            f"| {sum(row.status == 'converged' for row in found)} of {len(found)} |"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1] == "background":
        background()
    else:
        held_out = sys.argv[1] == "held-out"
        forecasts([*table_runs(HELD_OUT if held_out else TUNED_ON), *text_runs(int(held_out))])
