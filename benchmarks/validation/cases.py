"""Tables and fitted models. Thresholds were chosen on the design tables, and never on the held-out ones."""

import warnings

import numpy as np
import pandas as pd
from joblib import Memory
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from benchmarks import datasets
from benchmarks.loan_book import loan_book

TABLES = {
    "design": ("compas", "diabetes", "german", "cancer"),
    "held-out": ("loans", "affairs", "health", "election", "schools", "travel"),
}
MODELS = {
    "logistic": lambda: make_pipeline(StandardScaler(), LogisticRegression(C=0.3)),
    "lightgbm": lambda: LGBMClassifier(n_estimators=50, num_leaves=12, verbose=-1, n_jobs=1),
    "xgboost": lambda: XGBClassifier(n_estimators=40, max_depth=4, learning_rate=0.15, n_jobs=1),
    "forest": lambda: RandomForestClassifier(25, max_depth=8, min_samples_leaf=3, random_state=0),
    "network": lambda: make_pipeline(
        StandardScaler(), MLPClassifier((24,), alpha=0.3, max_iter=80, random_state=0)
    ),
}
memory = Memory(datasets.CACHE / "validation", verbose=0)


def split(table):
    """Training rows, their labels, and other rows, as plain numbers."""
    rows, labels = loan_book(4_000, seed=11, n_bureau=3) if table == "loans" else datasets.TABLES[table]()
    texts = rows.select_dtypes(exclude="number")
    rows = (
        rows.assign(**{name: pd.factorize(rows[name])[0] for name in texts}).fillna(0).to_numpy(dtype=float)
    )
    train, test = np.split(
        np.random.default_rng(0).permutation(len(rows))[:4_000], [min(len(rows), 4_000) // 2]
    )
    return rows[train], np.asarray(labels)[train], rows[test]


def fitted(kind, rows, labels, **options):
    with warnings.catch_warnings(action="ignore"):
        return MODELS[kind]().set_params(**options).fit(rows, labels)


def print_lines(lines, by, **measures):
    """Named aggregates of a list of mappings, as a Markdown table."""
    table = pd.DataFrame(lines).groupby(by, sort=False).agg(**measures).reset_index()
    print("| " + " | ".join(table) + " |\n" + "|---" * table.shape[1] + "|")
    for line in table.itertuples(index=False):
        print(
            "| "
            + " | ".join(
                f"{cell:.1%}".replace("nan%", "") if isinstance(cell, float) else str(cell) for cell in line
            )
            + " |"
        )
    print(flush=True)
