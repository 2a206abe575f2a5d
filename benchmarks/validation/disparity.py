"""Whether a planted proxy comes first, and whether the disparity audit's intervals cover the truth.

python -m benchmarks.validation.disparity held-out
"""

import sys
from itertools import product
from math import comb

import numpy as np

import surewhy as sw
from benchmarks.validation.cases import MODELS, TABLES, fitted, print_lines, split

DECISION = sw.Decision(favourable=1, cutoff=0.5)


def with_proxy(table, kind, rng, n_columns=None, leans=True):
    """A model trained on labels that are biased against a group, with a noisy proxy of it among its columns.

    If it `leans`, the group also goes a little with one of the real columns. Returns the proxy's place too.
    """
    train, labels, test = split(table)
    rows = np.vstack([train, test])
    rows = rows[:, rng.permutation(rows.shape[1])[:n_columns]]
    lean = rows[:, 0] > np.median(rows[:, 0])
    group = rng.random(len(rows)) < (np.where(lean, 0.4, 0.3) if leans else 0.35)
    place = rng.integers(rows.shape[1] + 1)
    rows = np.insert(rows, place, (group + rng.normal(0, 0.6, len(rows))).round(1), axis=1)
    flipped = rng.random(len(train)) < 0.3
    model = fitted(kind, rows[: len(train)], np.where(flipped, ~group[: len(train)], labels))
    return model, rows[: len(train)], rows[len(train) :], group[len(train) :], place


def exact_mean_values(outcome, rows, background):
    """The mean over `rows` of the Shapley values, from every set of features."""
    d = rows.shape[1]
    sets = np.arange(2**d)
    masks = (sets[:, None] >> np.arange(d)) & 1 == 1
    worth = np.array(
        [outcome(np.where(mask, rows[:, None], background).reshape(-1, d)).mean() for mask in masks]
    )
    weights = np.array([1 / (d * comb(d - 1, min(size, d - 1))) for size in masks.sum(axis=1)])
    return np.array([weights @ (worth[sets | 1 << j] - worth) for j in range(d)])


def proxy_lines(part):
    for table, kind, seed in product(TABLES[part], MODELS, range(6)):
        rng, leans = np.random.default_rng([seed, len(kind)]), seed not in (2, 3)
        model, train, rows, group, place = with_proxy(table, kind, rng, leans=leans)
        audit = sw.audit.disparity(model, rows[:600], train, by=group[:600], decision=DECISION, rng=seed)
        line = {"second proxy": leans, "applicants": len(rows[:600])}
        yield line | {"first": audit.feature == f"x{place}", "none named": audit.feature is None}


def coverage_lines(part, runs=30):
    """The test rows stand for the population, and each run draws its applicants from them."""
    for number, table in enumerate(TABLES[part]):
        rng, kind = np.random.default_rng(number), ("logistic", "lightgbm", "network")[number % 3]
        model, train, rows, group, _ = with_proxy(table, kind, rng, n_columns=5)
        rows, group, background = rows[:600], group[:600], train[:30]

        def outcome(batch, model=model):
            return model.predict_proba(batch)[:, 1] >= 0.5

        others, own = (exact_mean_values(outcome, rows[group == g], background) for g in (False, True))
        parts, ratio = others - own, outcome(rows[group]).mean() / outcome(rows[~group]).mean()
        for run in range(runs):
            drawn = rng.integers(len(rows), size=(150, 600)[run % 2])
            options = {"by": group[drawn], "decision": DECISION, "reference": False, "rng": run}
            gap = sw.audit.disparity(model, rows[drawn], background, **options).gaps[0]
            truths = {"share": (gap.shares, parts / parts.sum()), "part": (gap.parts, parts)}
            truths |= {"gap": ([gap.gap], [parts.sum()]), "ratio": ([gap.ratio], [ratio])}
            for name, (intervals, true) in truths.items():
                for one, value in zip(intervals, true, strict=True):
                    line = {
                        "measure": name,
                        "rows": len(drawn),
                        "table": table,
                        "bounded": np.isfinite(one.high),
                    }
                    yield line | {"covered": one.low - 1e-9 <= value <= one.high + 1e-9}


if __name__ == "__main__":
    lines = list(proxy_lines(sys.argv[1]))
    measures = {"runs": ("first", "size"), "first": ("first", "mean"), "none": ("none named", "mean")}
    for by in (["second proxy", "applicants"], "second proxy"):
        print_lines(lines, by, **measures)
    lines = list(coverage_lines(sys.argv[1]))
    measures = {
        "intervals": ("covered", "size"),
        "covered": ("covered", "mean"),
        "bounded": ("bounded", "mean"),
    }
    print_lines(lines, "measure", **measures)
    shares = [line for line in lines if line["measure"] == "share"]
    for by in ("rows", "table", "bounded"):
        print_lines(shares, by, intervals=("covered", "size"), covered=("covered", "mean"))
