"""Are random models called exact, and do their intervals cover the Shapley values of their mean output?

python -m benchmarks.random_models [--runs 1000] [--held-out]
"""

import argparse
import warnings
from functools import cache

import numpy as np
from scipy.special import expit
from scipy.stats import norm

import surewhy as sw

W = np.array([1.5, 1.2, 1, 0.8, 0.5])
TABLE = np.random.default_rng(0).normal(size=(210, 5))
TEXT = "It is in Paris. Built in 1889. Lyon is south. Nice is warm. Lille is north."
SENTENCES = sw.Text("sentences")


def labels(chance):
    return chance, lambda inputs, rng: 1.0 * (rng.random(len(inputs)) < chance(inputs))


def yes_rate(with_source, without):
    return lambda texts: np.array([with_source if "Paris" in text else without for text in texts])


def unsure_only_in_between(texts):
    return np.array([(("Paris" in text) + ("1889" in text)) / 2 for text in texts])


def probability(x):
    return expit(x @ W)


def floored_mean(x):
    return x @ W * norm.cdf(x @ W / 0.5) + 0.5 * norm.pdf(x @ W / 0.5)


# The mean output, one draw of it, the background or masker, and the options.
CASES = {
    "sampled label, 20 rows": (*labels(probability), TABLE[:20], {}),
    "sampled label, 1 row": (*labels(probability), TABLE[:1], {}),
    "mean of 20 votes": (probability, lambda x, rng: rng.binomial(20, probability(x)) / 20, TABLE[:200], {}),
    "noise floored at 0": (
        floored_mean,
        lambda x, rng: np.maximum(rng.normal(x @ W, 0.5), 0),
        TABLE[:200],
        {},
    ),
    "text, yes 90% or 10%": (*labels(yes_rate(0.9, 0.1)), SENTENCES, {}),
    "text, yes 95% or 5%": (*labels(yes_rate(0.95, 0.05)), SENTENCES, {}),
    "text, yes 90% or 10%, budget 100": (*labels(yes_rate(0.9, 0.1)), SENTENCES, {"budget": 100}),
    "text, sure at both ends": (*labels(unsure_only_in_between), SENTENCES, {}),
    "text, jitter of 0.001": (
        yes_rate(0.9, 0.1),
        lambda t, rng: rng.normal(yes_rate(0.9, 0.1)(t), 0.001),
        SENTENCES,
        {},
    ),
}


def passages(texts):
    return np.array([("Paris" in text) + 0.6 * ("1889" in text) - 0.4 * ("Nice" in text) for text in texts])


def dropout(x, rng):
    return (x * W * (rng.random(x.shape) < 0.8)).sum(axis=1) / 0.8


def noisy_if_large(x, rng):
    return x @ W + rng.normal(size=len(x)) * (x[:, 1] > 0.5)


# No constant was set on these.
HELD_OUT = {
    "dropout of 20%": (lambda x: x @ W, dropout, TABLE[:50], {}),
    "Poisson count": (
        lambda x: np.exp(x @ W / 3),
        lambda x, rng: 1.0 * rng.poisson(np.exp(x @ W / 3)),
        TABLE[:30],
        {"budget": 20_000},
    ),
    "noise in 4 of 10 rows": (lambda x: x @ W, noisy_if_large, TABLE[:10], {}),
    "one of two models, 4 rows": (
        lambda x: (probability(x) + expit(x @ W[::-1])) / 2,
        lambda x, rng: np.where(rng.random(len(x)) < 0.5, probability(x), expit(x @ W[::-1])),
        TABLE[:4],
        {},
    ),
    "text, a judge's mark out of 5": (
        lambda t: 5 * expit(2 * passages(t) - 1),
        lambda t, rng: 1.0 * rng.binomial(5, expit(2 * passages(t) - 1)),
        SENTENCES,
        {},
    ),
    "text, yes 80% or 30%": (*labels(yes_rate(0.8, 0.3)), SENTENCES, {"budget": 500}),
    "text, score with heavy-tailed noise": (
        passages,
        lambda t, rng: passages(t) + 0.1 * rng.standard_t(3, len(t)),
        SENTENCES,
        {},
    ),
}
DESIGN, CASES = tuple(CASES), CASES | HELD_OUT


def input_of(case, run):
    return TEXT if CASES[case][2] is SENTENCES else TABLE[200 + run % 10]


@cache
def truth(case, run):
    mean, _, masker, _ = CASES[case]
    (exact,) = sw.explain(mean, input_of(case, run), masker, budget=10**5)
    assert exact.status == "exact"
    return exact.values


def tally(case, runs):
    _, draw, masker, options = CASES[case]
    exact, covered, inputs = 0, [], []
    for run in range(runs):
        rng = np.random.default_rng(run)
        with warnings.catch_warnings(action="ignore", category=sw.PrecisionWarning):
            (row,) = sw.explain(
                lambda x, rng=rng: draw(x, rng), input_of(case, run), masker, rng=run, **options
            )
        exact += row.status == "exact"
        covered += list(np.abs(row.values - truth(case, run % 10)) <= row.half_width + 1e-12)
        inputs.append(row.n_evaluations)
    return {"exact": exact, "covered": np.mean(covered), "inputs": np.median(inputs)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--held-out", action="store_true")
    options = parser.parse_args()
    for case in HELD_OUT if options.held_out else DESIGN:
        print(
            "| {} | {exact} | {covered:.1%} | {inputs:,.0f} |".format(case, **tally(case, options.runs)),
            flush=True,
        )
