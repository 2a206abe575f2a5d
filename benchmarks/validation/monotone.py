"""The monotonicity audit on models that are monotone by construction, and on the same left unconstrained.

python -m benchmarks.validation.monotone held-out
"""

import sys

import numpy as np
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier

import surewhy as sw
from benchmarks.validation.cases import TABLES, fitted, print_lines, split


def single_precision_network(train, signs, rng):
    """Positive weights after the signs make it monotone. Its sums are rounded differently in each batch."""
    first, second = (np.abs(rng.normal(0, 0.2, shape)).astype("f4") for shape in ((len(signs), 64), 64))
    means, scales = train.mean(axis=0), signs / (train.std(axis=0) + 1e-9)
    return lambda rows: expit(np.tanh(((rows - means) * scales).astype("f4") @ first) @ second)


def lines(part):
    for table in TABLES[part]:
        train, labels, test = split(table)
        logistic = fitted("logistic", train, labels)
        weights = logistic[-1].coef_[0]
        signs, rng = np.where(weights > 0, 1, -1), np.random.default_rng(0)
        models = {
            ("monotone", "logistic"): logistic,
            ("monotone", "LightGBM"): fitted("lightgbm", train, labels, monotone_constraints=signs.tolist()),
            ("monotone", "XGBoost"): fitted(
                "xgboost", train, labels, monotone_constraints=tuple(signs.tolist())
            ),
            ("monotone", "scikit-learn's boosting"): HistGradientBoostingClassifier(
                max_iter=30, monotonic_cst=signs
            ).fit(train, labels),
            ("monotone", "forest"): fitted("forest", train, labels, monotonic_cst=signs),
            ("monotone", "single-precision network"): single_precision_network(train, signs, rng),
            ("monotone", "logistic with noise"): lambda rows, m=logistic, rng=rng: (
                m.predict_proba(rows)[:, 1] + rng.normal(0, 0.02, len(rows))
            ),
            ("unconstrained", "LightGBM"): fitted("lightgbm", train, labels),
            ("unconstrained", "forest"): fitted("forest", train, labels),
        }
        directions = {int(j): int(signs[j]) for j in np.argsort(-np.abs(weights))[:4]}
        for (kind, name), model in models.items():
            verdict = sw.audit.monotone(model, test[:400], directions).verdict
            yield {
                "kind": kind,
                "model": name,
                "flagged": int(verdict == "flagged"),
                "review": int(verdict == "review"),
            }


if __name__ == "__main__":
    counts = {"audits": ("flagged", "size"), "flagged": ("flagged", "sum"), "review": ("review", "sum")}
    print_lines(list(lines(sys.argv[1])), ["kind", "model"], **counts)
