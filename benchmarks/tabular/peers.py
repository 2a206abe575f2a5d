"""Other Shapley estimators, each given a number of model inputs to spend on each row."""

import logging
import warnings

import numpy as np


def _kernel(function, background, inputs, seed):
    import shap

    logging.getLogger("shap").setLevel(logging.ERROR)
    explainer = shap.KernelExplainer(function, background)
    return lambda row: explainer.shap_values(
        row, nsamples=inputs // len(background), l1_reg=False, silent=True
    )


def _permutation(function, background, inputs, seed):
    import shap

    masker = shap.maskers.Independent(background, max_samples=len(background))
    explainer = shap.PermutationExplainer(function, masker, seed=seed)
    return lambda row: explainer(row[None], max_evals=inputs // len(background), silent=True).values[0]


def _sampling(function, background, inputs, seed):
    import shap

    samples = inputs // 4 * 2  # each costs two inputs
    per_feature = min(100, max(2, samples // (4 * background.shape[1]) * 2))
    explainer = shap.SamplingExplainer(function, background)
    return lambda row: explainer.shap_values(
        row, nsamples=samples, min_samples_per_feature=per_feature, silent=True
    )


def _shapiq(name, **options):
    def build(function, background, inputs, seed):
        import shapiq

        d = background.shape[1]
        approximator = getattr(shapiq.approximator, name)(d, random_state=seed, **options)

        def estimate(row):
            def game(masks):
                hybrids = np.where(masks[:, None, :].astype(bool), row, background)
                return function(hybrids.reshape(-1, d)).reshape(len(masks), -1).mean(axis=1)

            result = approximator.approximate(inputs // len(background), game)
            return np.array([result[(j,)] for j in range(d)])

        return estimate

    return build


PEERS = {
    "Kernel": _kernel,
    "Permutation": _permutation,
    "Sampling": _sampling,
    "LeverageSHAP": _shapiq("LeverageSHAP"),
    "OddSHAP": _shapiq("OddSHAP", tree_params={"n_jobs": 1}),
    "RegressionMSR": _shapiq("RegressionMSR", index="SV", proxy_model="lightgbm"),
}


def background_sizes(peer, case, inputs):
    """The numbers of background rows to try.

    Only Sampling can afford a whole table. The others score each coalition on every row, so they get
    a random subset, sized for 4 or 12 coalitions per column; the better of the two counts.
    """
    rows = len(case.background)
    if peer == "Sampling":
        return [rows]
    if case.background_rows:
        return [min(rows, inputs // (2 * case.width + 2))]
    return sorted({min(rows, inputs // (per_column * case.width)) for per_column in (4, 12)})


def run_peer(peer, function, rows, background, size, inputs, seed):
    np.random.seed(seed)  # noqa: NPY002 - shap draws from the global state
    subset = np.random.default_rng(seed).permutation(len(background))[:size]
    with warnings.catch_warnings(action="ignore"):
        estimate = PEERS[peer](function, background[subset], inputs, seed)
        return np.array([estimate(row) for row in rows])
