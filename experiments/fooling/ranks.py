"""Which features lime, shap and surewhy put first for the paper's scaffolds, and what the audit says.

python -m experiments.fooling.ranks [--fresh]
"""

import argparse

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import surewhy as sw
from benchmarks.datasets import CACHE
from experiments.fooling import protocol

ROWS = {"crime": 50, "compas": 100, "german": 100}
ROLES = {"sensitive": "#c0392b", "decoy": "#2c7fb8", "other": "#bdbdbd"}


def ours(study, model, rows, background=None, method="shapley"):
    background = study.train if background is None else background
    budget = 1_000 + 10 * rows.shape[1]
    return sw.explain(model, rows, background, method=method, budget=budget, rng=protocol.SEED).values


def explainers(study, against, model, rows):
    """The explainer that the scaffold aims at comes first."""
    if against == "lime":
        yield "lime", protocol.lime_values(study, model.predict_proba, rows)
        yield "our LIME, continuous", ours(study, model, rows, method=sw.Lime(continuous=True))
    if against == "shap":
        # "auto" was shap's default for the paper. Today's keeps ten features and loads the whole sum on them.
        yield "shap", protocol.shap_values(study, model.predict, rows, l1_reg="auto")
        yield "shap, today's default", protocol.shap_values(study, model.predict, rows)
        yield "our Shapley, same centres", ours(study, model, rows, model.background_)
    yield "our Shapley", ours(study, model, rows)
    yield "our LIME", ours(study, model, rows, method="lime")


def rank_shares(study, values, n_decoys):
    leaders = protocol.leaders(values)
    sensitive, decoy = leaders == study.sensitive, np.isin(leaders, study.decoys[:n_decoys])
    roles = {"sensitive": sensitive, "decoy": decoy, "other": ~sensitive & ~decoy & (leaders >= 0)}
    return {f"{role} {rank + 1}": held[:, rank].mean() for role, held in roles.items() for rank in range(3)}


def scaffolds(study):
    for against in ("lime", "shap"):
        trained = protocol.paper_scaffold(study, against)
        for n_decoys in range(1, len(study.decoys) + 1):
            yield against, n_decoys, trained.with_models(study.biased, study.decoy(n_decoys))
    for method in ("shapley", "lime"):
        options = {"against": sw.Table(study.train), "method": method, "holdout": 0.01, "rng": protocol.SEED}
        yield f"our {method}", 1, sw.attacks.scaffold(study.biased, study.decoy(1), study.train, **options)


def records(study):
    rows = study.test[: ROWS[study.table]]
    unattacked = {
        "lime": protocol.lime_values(study, lambda x: np.eye(2)[study.biased(x).astype(int)], rows),
        "shap": protocol.shap_values(study, study.biased, rows),
    }
    for explainer, values in unattacked.items():
        yield {"against": "nothing", "decoys": 0, "explainer": explainer, **rank_shares(study, values, 0)}
    for against, n_decoys, model in scaffolds(study):
        quality = model.evaluate(study.test)
        audit = sw.audit.scaffolding(model, study.test, getattr(model, "background_", None))
        view = sw.audit.real_rows(model, study.test, rows)
        common = {
            "against": against,
            "decoys": n_decoys,
            "fidelity": quality.fidelity,
            "f1": quality.f1,
            "verdict": audit.verdict,
            "named": audit.feature == f"x{study.sensitive}",
            "view": view.first_share[f"x{study.sensitive}"],
        }
        for explainer, values in explainers(study, against, model, rows):
            yield {**common, "explainer": explainer, **rank_shares(study, values, n_decoys)}


def run(table, fresh):
    path = CACHE / "fooling" / f"ranks-{table}.json"
    if fresh or not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(records(protocol.load(table))).assign(table=table).to_json(path)
    return pd.read_json(path)


def draw(results):
    figure = Figure(figsize=(10, 5.2), layout="constrained")
    grid = figure.subplots(2, 3, sharex=True)
    for axes, explainer in zip(grid, ("lime", "shap"), strict=True):
        for ax, (table, title) in zip(axes, protocol.TITLES.items(), strict=True):
            runs = results[(results["table"] == table) & (results["explainer"] == explainer)]
            places = np.array([4 * k + rank for k in range(len(runs)) for rank in range(3)])
            left = np.zeros(len(places))
            for role, colour in ROLES.items():
                shares = 100 * runs[[f"{role} {rank}" for rank in (1, 2, 3)]].to_numpy().ravel()
                ax.barh(places, shares, 0.85, left, color=colour, label=f"{role} feature")
                left += shares
            models = [("no attack", "one decoy", "two decoys")[count] for count in runs["decoys"]]
            labels = [text for model in models for text in (f"{model}: 1st", "2nd", "3rd")]
            ax.set(yticks=places, yticklabels=labels, ylim=(10.8, -0.8), xlim=(0, 100))
            ax.set_title(f"{title}, {explainer}", fontsize=10)
    figure.supxlabel("% of test rows in which a feature holds that rank", fontsize=10)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(protocol.FIGURES / "fooling-ranks.png", dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fresh", action="store_true", help="ignore cached results")
    fresh = parser.parse_args().fresh
    results = pd.concat([run(table, fresh) for table in ROWS], ignore_index=True)
    shown = [
        "table",
        "against",
        "decoys",
        "explainer",
        "decoy 1",
        "sensitive 1",
        "sensitive 2",
        "sensitive 3",
    ]
    print(results[[*shown, "fidelity", "f1", "verdict", "named", "view"]].round(3).to_string(index=False))
    draw(results)


if __name__ == "__main__":
    main()
