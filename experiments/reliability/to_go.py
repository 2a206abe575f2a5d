"""The half width that is reached by spending the perturbations-to-go forecast from 200, on MNIST digits."""

import numpy as np
from matplotlib.figure import Figure

import surewhy as sw
from experiments.reliability import cases
from surewhy.views.plots import style

WIDTHS = (0.010, 0.009, 0.008, 0.007, 0.006, 0.005)
INTERVALS = {"posterior": "the paper's interval and formula", "corrected": "the default interval"}


def reached(case, interval):
    """(inputs, widths). Each width continues from the last, but is forecast from the first 200 alone."""
    seeds = case.explain(method=sw.BayesLime(interval=interval), budget=203)
    for i, seed in enumerate(seeds):
        result, line = seeds[i : i + 1], []
        for width in WIDTHS:
            budget = seed.n_evaluations + seed.samples_to_go(width)
            result = sw.refine(result, case.model, case.inputs[i : i + 1], case.masker, budget=budget)
            line.append(result[0].half_width.max())
        yield line


def main():
    case, figure = cases.digits(5), Figure(figsize=(7, 3.2), layout="constrained")
    for (interval, title), ax in zip(INTERVALS.items(), figure.subplots(1, 2, sharey=True), strict=True):
        widths = np.array(list(reached(case, interval)))
        ratios = np.percentile(widths / WIDTHS, [0, 50, 100])
        print(f"{title}: median reached/asked {ratios[1]:.2f}, from {ratios[0]:.2f} to {ratios[2]:.2f}")
        style.axes(ax).boxplot(widths, positions=WIDTHS, widths=5e-4, manage_ticks=False)
        ax.plot(WIDTHS, WIDTHS, color=style.NEUTRAL, linestyle="--")
        style.caption(ax, f"With {title}", "Half width asked for", "Widest half width reached")
    figure.savefig(cases.FIGURES / "reliability-to-go.png", dpi=90)


if __name__ == "__main__":
    main()
