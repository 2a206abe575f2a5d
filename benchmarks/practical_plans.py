"""Plans under a decision: how they survive slips and overshooting, and what they cost beside DiCE's.

    python -m benchmarks.practical_plans [--tables german loans] [--models lightgbm linear] [--rows 20]

Robustness and overshooting are measured here, with errors of this script's own, on each row's cheapest plan.
DiCE's cost is that of its best method on the rows that the method serves.
"""

import argparse
import time

import numpy as np
import pandas as pd

import surewhy as sw
from benchmarks.recourse_cases import load_case
from benchmarks.recourse_dice import COUNT, least_cost, run_dice

TRIALS, SLIP = 200, 0.05


def share_approved(case, row, plan, overshoot, rng):
    """With a normal error in each changed number, or with each taken anywhere further within the data."""
    train, changed = case.train, plan != row
    mads = (train - train.median()).abs().median().replace(0, 1)
    end = train.max().where(plan > row, train.min())
    errors = (
        (end - plan).to_numpy() * rng.random((TRIALS, len(plan))) ** 3
        if overshoot
        else SLIP * mads.to_numpy() * rng.normal(size=(TRIALS, len(plan)))
    )
    tried = pd.DataFrame(plan.to_numpy() + errors * changed.to_numpy(), columns=train.columns)
    whole = train.columns[(train % 1 == 0).all()]
    tried[whole] = tried[whole].round()
    return np.mean(case.model.predict_proba(tried)[:, 1] > 0.5)


def compare(table, model_name, n_rows):
    case, rng = load_case(table, model_name), np.random.default_rng(1)
    rows, decision = case.denied[:n_rows], sw.Decision(favourable=case.model.classes_[1])
    options = {"decision": decision, "count": COUNT, "constraints": sw.Constraints(immutable=case.immutable)}
    started = time.process_time()
    result = sw.counterfactuals(case.model, rows, case.train, **options)
    seconds = (time.process_time() - started) / len(rows)
    cheapest = sw.counterfactuals(case.model, rows, case.train, practical=False, **options)

    def shares(plans, overshoot):
        pairs = zip(rows.astype(float).iterrows(), plans, strict=True)
        return [
            share_approved(case, row, one.plans.iloc[0].astype(float), overshoot, rng)
            for (_, row), one in pairs
            if one.changes and (one.changes[0][0].bound or not overshoot)
        ]

    ours, ratios = result.least_costs, []
    for method in ("random", "genetic"):
        found = run_dice(case, rows, method)[0]
        theirs = np.array([least_cost(case, rows.iloc[[i]], plans)[0] for i, plans in enumerate(found)])
        if (both := np.isfinite(ours + theirs)).any():
            ratios.append(ours[both].mean() / theirs[both].mean())
    overshot = shares(result, overshoot=True)
    print(
        f"{table:9}{model_name:9} served {np.isfinite(ours).sum()}/{len(rows)}, worded {len(overshot)}; "
        f"median robustness {np.median(shares(result, False)):.2f} "
        f"(cheapest plans {np.median(shares(cheapest, False)):.2f}); "
        f"overshoots that hold {np.mean(overshot):.1%}; "
        f"cost {np.nanmean(ours) / np.nanmean(cheapest.least_costs):.2f} of the cheapest plans', "
        f"{max(ratios, default=np.nan):.2f} of DiCE's; {1000 * seconds:.0f} ms a row",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--tables", nargs="+", default=["loans", "german", "compas", "diabetes", "cancer", "wine"]
    )
    parser.add_argument("--models", nargs="+", default=["lightgbm", "linear"])
    parser.add_argument("--rows", type=int, default=20)
    options = parser.parse_args()
    for table in options.tables:
        for model_name in options.models:
            compare(table, model_name, options.rows)
