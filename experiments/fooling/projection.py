"""Real COMPAS rows and LIME-style perturbations of them, on their first two principal components.

python -m experiments.fooling.projection
"""

import numpy as np
from matplotlib.figure import Figure
from sklearn.decomposition import PCA

from experiments.fooling import protocol


def main():
    real = protocol.load("compas").train[:2_000]
    perturbed = real + np.random.default_rng(protocol.SEED).standard_normal(real.shape)
    project = PCA(2).fit(np.vstack([real, perturbed])).transform
    figure = Figure(figsize=(5.5, 4), layout="constrained")
    ax = figure.subplots()
    ax.scatter(*project(perturbed).T, s=4, color="#c0392b", alpha=0.4, label="with Normal(0, 1) noise")
    ax.scatter(*project(real).T, s=4, color="#2c7fb8", label="real rows")
    ax.set(xlabel="First principal component", ylabel="Second principal component")
    figure.legend(loc="outside upper center", ncols=2, frameon=False, markerscale=3)
    figure.savefig(protocol.FIGURES / "fooling-projection.png", dpi=80)


if __name__ == "__main__":
    main()
