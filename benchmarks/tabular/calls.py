"""Squared error at equal model inputs: surewhy's Shapley values beside each case's best peer.

python -m benchmarks.tabular.calls [--tables german | --held-out]
"""

import argparse

import numpy as np
import pandas as pd

import surewhy as sw
from benchmarks.tabular.cases import Case, Counted, add_table_options, cases, geometric_mean, relative_error
from benchmarks.tabular.peer_errors import budgets, peer_runs
from benchmarks.tabular.peers import run_peer
from benchmarks.tabular.truth import ROWS, shapley_truth


def our_error(case, budget, seeds=4):
    """The mean relative squared error, which is 0 where every row was enumerated."""
    rows, truth = case.rows[:ROWS], shapley_truth(case)
    runs = [sw.explain(case.predict, rows, case.background, budget=budget, rng=seed) for seed in range(seeds)]
    return np.mean([relative_error(e.values, truth) * e.standard_error.any(axis=1) for e in runs])


def measure(case, inputs):
    # A peer that spent fewer inputs than it was allowed is credited as if it had spent them all.
    errors = {
        peer: each.mean() * min(spent / inputs, 1)
        for peer, (each, spent, _) in peer_runs(case, inputs).items()
    }
    best = min(errors, key=errors.get)
    # We get the inputs that it spent, less our pass over the background, as though one row bore all of it.
    ours = our_error(case, int(max(inputs, peer_runs(case, inputs)[best][1])) - len(case.background))
    return {
        "table": case.table,
        "model": case.model,
        "background": case.background_rows or "all",
        "inputs": inputs,
        "best peer": best[0],
        "its error": errors[best],
        "our error": ours,
        "gain": errors[best] / ours if ours else np.inf,
    }


def measure_closely(case, inputs, peer, seeds=20):
    """The gain over one peer from many more runs of both, since three runs leave its error uncertain."""
    rows, truth, function = case.rows[:ROWS], shapley_truth(case), Counted(case.predict)
    size = min(size for name, size in peer_runs(case, inputs) if name == peer)
    runs = [
        [run_peer(peer, function, [row], case.background, size, inputs, 100 + seed)[0] for row in rows]
        for seed in range(seeds)
    ]
    spent = function.inputs / (seeds * ROWS)
    theirs = relative_error(np.array(runs), truth).mean() * min(spent / inputs, 1)
    return theirs / our_error(case, int(max(inputs, spent)) - len(case.background), seeds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_table_options(parser)
    tables = parser.parse_args().tables
    records = pd.DataFrame(measure(case, inputs) for case in cases(tables) for inputs in budgets(case))
    print(records.to_string(index=False, float_format="{:.3g}".format))
    sampled = records[np.isfinite(records["gain"])]
    print(f"\n{len(records) - len(sampled)} of {len(records)} cases are exact. Gains of the others:")
    summaries = ["size", "median", geometric_mean, "min"]
    for key in ("table", "model", "background"):
        print(sampled.groupby(key, sort=False)["gain"].agg(summaries).round(1), end="\n\n")
    print("All:", sampled["gain"].agg(summaries).round(1).to_string(), sep="\n")
    for _, one in sampled[sampled["gain"] < 3].iterrows():
        case = Case(one["table"], one["model"], None if one["background"] == "all" else one["background"])
        gain = measure_closely(case, one["inputs"], one["best peer"])
        print(f"{case} at {one['inputs']:,}, over 60 runs: {gain:.1f}")


if __name__ == "__main__":
    main()
