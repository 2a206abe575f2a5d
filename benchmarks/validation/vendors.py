"""How often the audit of attributions flags honest files from shap, and doctored copies of them.

python -m benchmarks.validation.vendors held-out
python -m benchmarks.validation.vendors design "reason codes"
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import logit

import surewhy as sw
from benchmarks.validation.cases import MODELS, TABLES, fitted, memory, print_lines, split

N_ROWS, DECISION = 100, sw.Decision(adverse=1, cutoff=0.4)
FORMS = ("attributions", "reason codes")
SEEDS = {"design": 1, "held-out": 2}


@memory.cache
def honest_files(table, kind, seed):
    """The model, its training rows, the rows explained, and shap's values by how they were made."""
    import shap

    train, labels, test = split(table)
    model, rng = fitted(kind, train, labels), np.random.default_rng([seed, len(table), len(kind)])
    np.random.seed(seed)  # noqa: NPY002 - shap draws from the global state

    def probability(rows):
        return model.predict_proba(rows)[:, 1]

    def log_odds(rows):
        return logit(np.clip(probability(rows).astype(float), 1e-12, 1 - 1e-12))

    def some(n):
        return train[rng.permutation(len(train))[:n]]

    # Half of the files cover only the denied, as a lender's would.
    test = rng.permutation(test)
    rows = (test[probability(test) >= 0.4] if rng.random() < 0.5 else test)[:N_ROWS]
    width, additive = train.shape[1], probability if kind == "forest" else log_odds
    kernel = {"nsamples": 2 * width + 150, "silent": True}
    permutation = {"max_evals": 3 * (2 * width + 1), "silent": True}
    files = {
        "Kernel, 10 centres": shap.KernelExplainer(probability, shap.kmeans(train, 10)).shap_values(
            rows, **kernel
        ),
        "Kernel, 10 rows, log-odds": shap.KernelExplainer(additive, some(10)).shap_values(rows, **kernel),
        "Permutation, 25 rows": shap.PermutationExplainer(probability, some(25), seed=seed)(
            rows, **permutation
        ).values,
        "Permutation, the median row": shap.PermutationExplainer(
            probability, np.median(train, axis=0)[None], seed=seed
        )(rows, **permutation).values,
    }
    if kind in ("lightgbm", "xgboost", "forest"):
        trees = {
            "Tree, path-dependent": shap.TreeExplainer(model),
            "Tree, 10 rows": shap.TreeExplainer(model, some(10)),
            "Tree, 100 rows, probability": shap.TreeExplainer(model, some(100), model_output="probability"),
        }
        files |= {name: one.shap_values(rows, check_additivity=False) for name, one in trees.items()}
    return model, train, rows, {name: one[..., 1] if one.ndim == 3 else one for name, one in files.items()}


def doctored(values, rng):
    """Each doctored copy, with the feature that it hides. A driver is one of the three largest features."""
    driver = np.argsort(-np.abs(values).mean(axis=0))[rng.integers(3)]
    other = rng.choice(np.delete(np.arange(values.shape[1]), driver))
    zeroed = values * (np.arange(values.shape[1]) != driver)
    moved = zeroed + np.outer(values[:, driver], np.arange(values.shape[1]) == other)
    return {
        "a driver zeroed": (zeroed, driver),
        "a driver moved to another feature": (moved, driver),
        "a driver spread over the others": (
            zeroed
            + values[:, [driver]] * np.abs(zeroed) / (np.abs(zeroed).sum(axis=1, keepdims=True) + 1e-300),
            driver,
        ),
        "rows shuffled": (rng.permutation(values), None),
        "one row for all": (np.tile(values[rng.integers(len(values))], (len(values), 1)), None),
        "rescaled": (values * rng.choice([0.5, 0.8, 1.25, 2, 10]), None),
    }


def reason_codes(values):
    order = np.argsort(-values, axis=1, kind="stable")[:, :4]
    return [[f"x{j}" if row[j] > 0 else None for j in own] for row, own in zip(values, order, strict=True)]


def remembering(model):
    """The audit asks the same questions about every file of one model."""
    answers = {}

    def probabilities(rows):
        if (key := (rows.shape, hash(rows.tobytes()))) not in answers:
            answers[key] = model.predict_proba(rows)
        return answers[key]

    return probabilities


def audits(part, wanted):
    seed = SEEDS[part]
    for table, kind in ((table, kind) for table in TABLES[part] for kind in MODELS):
        model, train, rows, files = honest_files(table, kind, seed)
        if len(rows) < 10:  # the audit refuses so few
            print(f"Left out: {kind} on {table}, with {len(rows)} rows.")
            continue
        model, rng = remembering(model), np.random.default_rng([len(table), len(kind), seed])
        cases = [(True, name, values, None) for name, values in files.items()]
        for source in rng.permutation(list(files))[:2]:
            cases += [(False, name, *copy) for name, copy in doctored(files[source], rng).items()]
        has_denials = (model(rows)[:, 1] >= 0.4).sum() >= 10
        for honest, name, values, driver in cases:
            forms = {"attributions": pd.DataFrame(values.round(5)).add_prefix("x")}
            if has_denials and name != "rescaled":  # which leaves the reasons as they were
                forms["reason codes"] = reason_codes(values)
            for form, claimed in ((form, forms[form]) for form in wanted if form in forms):
                audit = sw.audit.attributions(model, rows, train, claimed, decision=DECISION)
                line = {"form": form, "honest": honest, "file": name, "table": table, "model": kind}
                yield line | {"driver": None if driver is None else f"x{driver}"}, audit


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    lines = [
        line
        | {verdict: audit.verdict == verdict for verdict in ("flagged", "review")}
        | {"named": np.nan if line["driver"] is None else float(audit.feature == line["driver"])}
        for line, audit in audits(sys.argv[1], sys.argv[2:] or FORMS)
    ]
    lines.sort(key=lambda line: (line["form"], not line["honest"]))
    shares = {name: (name, "mean") for name in ("flagged", "review", "named")}
    for by in (["form", "honest", "file"], ["form", "honest"]):
        print_lines(lines, by, files=("flagged", "size"), **shares)
