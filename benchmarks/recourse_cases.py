"""The fitted models, denied rows and constraints on which recourse searches are compared."""

import warnings
from dataclasses import dataclass
from typing import Any

import joblib
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.datasets import CACHE, TABLES
from benchmarks.loan_book import loan_book

IMMUTABLE = {
    "loans": ["age", "history_months", "bankrupt"],
    "german": ["Gender", "ForeignWorker", "Single", "Age"],
    "crime": ["racepctblack", "racePctWhite", "racePctAsian", "racePctHisp"],
    "compas": ["age", "race", "female", "male"],
    "diabetes": ["age", "sex"],
}
MODELS = {
    "forest": lambda: RandomForestClassifier(100, random_state=0),
    "extra": lambda: ExtraTreesClassifier(100, random_state=0),
    "lightgbm": lambda: LGBMClassifier(random_state=0, n_jobs=1, verbose=-1),
    "mlp": lambda: make_pipeline(StandardScaler(), MLPClassifier((64, 64), max_iter=60, random_state=0)),
    "linear": lambda: make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
}

memory = joblib.Memory(CACHE / "recourse", verbose=0)


@dataclass
class Case:
    model: Any
    train: Any
    labels: Any
    denied: Any  # held-out rows that the model turns down
    immutable: list[str]


def loans():
    """The numeric columns of the simulated book, and whether each loan was repaid."""
    book, defaulted = loan_book(6_000)
    return book.select_dtypes("number").fillna(120).astype(float), pd.Series(1 - defaulted)


def load_case(table, model_name, seed=0):
    return Case(*_fit(table, model_name, seed), IMMUTABLE.get(table, []))


@memory.cache
def _fit(table, model_name, seed):
    rows, labels = loans() if table == "loans" else TABLES[table]()
    train, test, labels, _ = train_test_split(rows, labels, test_size=0.3, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = MODELS[model_name]().fit(train, labels)
    return model, train, labels, test[model.predict_proba(test)[:, 1] < 0.5]
