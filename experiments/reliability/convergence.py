"""Error against model calls, for focused and random sampling, on photographs with ResNet-18."""

import numpy as np
from matplotlib.figure import Figure

import surewhy as sw
from benchmarks.baseline.peers import relative_error
from experiments.reliability import cases
from surewhy.views.plots import style

BUDGETS, SEEDS = (64, 128, 256, 512), 12
PANELS = {"LIME": (sw.BayesLime, sw.Lime), "Shapley values": (sw.BayesShap, sw.Shapley)}


def errors(photographs, method, seeds):
    """By budget: the geometric mean over photographs of the mean squared error."""
    table = []
    for game, case in photographs:
        truth = game.truth if method.additive else game.lime_limit()
        for budget in BUDGETS:
            runs = [case.explain(method=method, budget=budget, rng=seed) for seed in range(seeds)]
            table.append(np.mean([relative_error(run.values[0], truth) for run in runs]))
    return np.exp(np.log(table).reshape(-1, len(BUDGETS)).mean(axis=0))


def main():
    photographs, figure = cases.photographs(), Figure(figsize=(7, 3.8), layout="constrained")
    for (title, (papers, default)), ax in zip(PANELS.items(), figure.subplots(1, 2), strict=True):
        curves = {
            f"{papers.name}, random": errors(photographs, papers(), SEEDS),
            f"{papers.name}, the paper's focus": errors(photographs, papers(focused=True), SEEDS),
            f"{default.name}, the default focus": errors(photographs, default(), SEEDS // 4),
        }
        style.axes(ax)
        for (label, curve), colour, marker in zip(curves.items(), style.SERIES, style.MARKERS, strict=False):
            print(f"| {label} | {' | '.join(f'{error:.4f}' for error in curve)} |", flush=True)
            ax.loglog(BUDGETS, curve, color=colour, marker=marker)
        ax.set_xticks(BUDGETS, BUDGETS)
        ax.set_xticks([], minor=True)
        style.caption(ax, title, "Model calls", "Relative squared error")
        style.legend(ax, ax.lines, list(curves))
    figure.savefig(cases.FIGURES / "reliability-convergence.png", dpi=90)


if __name__ == "__main__":
    main()
