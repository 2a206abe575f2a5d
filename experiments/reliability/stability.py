"""The local Lipschitz estimate of explanations, beside lime's and shap's at the same model inputs.

For an input x it is the largest |phi(x) - phi(x')| / |x - x'| over its neighbours x'.
"""

import warnings
from dataclasses import replace
from itertools import count

import numpy as np
import shap
import torch
from lime.lime_tabular import LimeTabularExplainer

import surewhy as sw
from benchmarks.baseline.timing import lime_image
from experiments.reliability import cases
from surewhy.models.adapters import adapt
from surewhy.models.evaluator import Evaluator

BUDGET, CENTRES, MOST_NEIGHBOURS = 5000, 10, 2
OURS = {"lime": (sw.BayesLime(focused=True), "lime"), "shap": (sw.BayesShap(focused=True), "shapley")}


def neighbourhoods(name, rows=9):
    """Yields a case of x and then its neighbours, the peers as functions of one input, and the target."""
    if name == "MNIST":
        yield from digit_neighbourhoods(rows // 3)
        return
    case = cases.table(name, None)
    binary = [j for j, column in enumerate(case.masker.T) if len(np.unique(column)) <= 2]
    lime = LimeTabularExplainer(
        case.masker, categorical_features=binary, feature_selection="none", random_state=0
    )
    kernel = shap.KernelExplainer(
        lambda x: case.model.predict_proba(x)[:, 1], shap.kmeans(case.masker, CENTRES)
    )
    peers = {
        "lime": lambda x: [
            w for _, w in sorted(lime.explain_instance(x, case.model.predict_proba).local_exp[1])
        ],
        "shap": lambda x: kernel.shap_values(x, nsamples=BUDGET // CENTRES, l1_reg=False, silent=True),
    }
    distinct = np.unique(case.inputs, axis=0)
    for row in case.inputs[:rows]:
        distances = np.linalg.norm(distinct - row, axis=1)
        order = np.argsort(distances)[1 : 1 + MOST_NEIGHBOURS]
        near = order[distances[order] <= np.ceil(distances[order[0]] / 0.1) * 0.1]
        yield replace(case, inputs=np.vstack([row, distinct[near]])), peers, 1


def digit_neighbourhoods(images):
    case, seeds = cases.digits(images), count()
    network = Evaluator(adapt(case.model))
    for image, row in zip(case.inputs, case.explain(method="bayeslime", budget=100), strict=True):
        segments, target = row.layout.segments.astype(int), row.target

        def lime(x, segments=segments, target=target):
            def score(batch):
                return network(torch.tensor(batch[:, None, :, :, 0]))[:, target]

            return lime_image(score, np.dstack([x[0].numpy()] * 3), segments, BUDGET, next(seeds))

        def kernel(x, segments=segments, target=target):
            def score(masks):
                return network(x * torch.tensor(masks[:, None, segments], dtype=x.dtype))[:, target]

            ones = np.ones(segments.max() + 1)
            return shap.KernelExplainer(score, 0 * ones[None]).shap_values(
                ones, nsamples=BUDGET, l1_reg=False, silent=True
            )

        inputs = torch.cat([image[None], image + 0.01 * torch.randn(MOST_NEIGHBOURS, *image.shape)])
        yield (
            cases.Case(case.model, inputs, sw.Image(segments, fill=0)),
            {"lime": lime, "shap": kernel},
            target,
        )


def lipschitz(inputs, values):
    inputs, values = np.asarray(inputs).reshape(len(inputs), -1), np.asarray(values)
    return np.max(
        np.linalg.norm(values[1:] - values[0], axis=1) / np.linalg.norm(inputs[1:] - inputs[0], axis=1)
    )


def main():
    print("| Data | Peer | Focused Bayesian method | Default method |\n|---|---|---|---|")
    for name in ("compas", "german", "MNIST"):
        gains = {peer: [] for peer in OURS}
        for case, peers, target in neighbourhoods(name):
            for peer, methods in OURS.items():
                theirs = lipschitz(case.inputs, [peers[peer](x) for x in case.inputs])
                runs = (case.explain(method=method, target=target, budget=BUDGET) for method in methods)
                gains[peer].append([100 * (1 - lipschitz(case.inputs, run.values) / theirs) for run in runs])
        for peer, lines in gains.items():
            print(
                f"| {name} | {peer} | {' | '.join(f'{g:.0f}%' for g in np.median(lines, axis=0))} |",
                flush=True,
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    np.random.seed(0)  # noqa: NPY002 - shap draws from the global state
    main()
