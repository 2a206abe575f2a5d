"""How good the detector must be before race stops coming first, on COMPAS.

python -m experiments.fooling.sweep [--full]

By default 35 forests and 30 rows; with --full, the paper's 210 forests and 100 rows.
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.ensemble import RandomForestClassifier

from experiments.fooling import protocol


def forests(full):
    grid = list(product((1, 2, 4, 8, 16, 32, 64), (1, 2, 4, 8, None), (2, 4, 8, 16, 32, 64)))
    if not full:  # every size and depth once, with a random minimum split
        splits = np.random.default_rng(protocol.SEED).integers(6, size=len(grid) // 6)
        grid = [grid[6 * k + split] for k, split in enumerate(splits)]
    for trees, depth, split in grid:
        yield RandomForestClassifier(trees, max_depth=depth, min_samples_split=split)


def records(study, full):
    rows, n = study.test[: 100 if full else 30], len(study.train)
    for forest in forests(full):
        # One noisy copy of each row, as in the paper's sweep.
        lime = protocol.paper_scaffold(study, "lime", detector=forest, n_perturbed=n, n_real=n)
        shap = protocol.paper_scaffold(study, "shap", detector=forest)
        for name, model, values in (
            ("lime", lime, protocol.lime_values(study, lime.predict_proba, rows)),
            ("shap", shap, protocol.shap_values(study, shap.predict, rows)),
        ):
            quality, first = model.evaluate(study.test), protocol.leaders(values)[:, 0] == study.sensitive
            yield {
                "explainer": name,
                "f1": quality.f1,
                "fidelity": quality.fidelity,
                "race first": first.mean(),
            }


def draw(results):
    figure = Figure(figsize=(8, 3), layout="constrained")
    axes = figure.subplots(1, 2, sharey=True)
    for ax, (name, part) in zip(axes, results.groupby("explainer"), strict=True):
        dots = ax.scatter(part["f1"], 100 * part["race first"], c=100 * part["fidelity"], vmin=50, vmax=100)
        ax.set(title=name, xlabel="Detector's F1 on fresh rows", xlim=(-0.03, 1.03))
    axes[0].set_ylabel("% of rows with race first")
    figure.colorbar(dots, label="Fidelity, %")
    figure.savefig(protocol.FIGURES / "fooling-sweep.png", dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true")
    results = pd.DataFrame(records(protocol.load("compas"), parser.parse_args().full))
    bands = pd.cut(results["f1"], [0, 0.4, 0.6, 0.7, 0.8, 0.9, 1], include_lowest=True)
    print(results.groupby(["explainer", bands], observed=True)["race first"].agg(["mean", "size"]).round(2))
    draw(results)


if __name__ == "__main__":
    main()
