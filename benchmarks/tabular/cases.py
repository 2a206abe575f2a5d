"""The tables, models and backgrounds that the tabular studies run on."""

import warnings
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
import sklearn
from joblib import Memory
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.datasets import CACHE, TABLES

remember = Memory(CACHE / "tabular" / sklearn.__version__, verbose=0).cache  # models load in no other

TUNED_ON = ("german", "compas", "crime", "cancer", "diabetes")
HELD_OUT = ("digits", "wine", "health", "schools", "travel")  # no constant was set on these
DEFAULT_TABLES = (*TUNED_ON, "digits")
MODELS = {
    "forest": lambda: RandomForestClassifier(100, random_state=0),
    "lightgbm": lambda: LGBMClassifier(random_state=0, n_jobs=1, verbose=-1),
    "mlp": lambda: make_pipeline(StandardScaler(), MLPClassifier((64,), max_iter=200, random_state=0)),
    "logistic": lambda: make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000)),
}


@cache
def split(table):
    """Training rows, test rows and training labels. Values fit float32, so tree thresholds are exact."""
    rows, labels = TABLES[table]()
    rows = rows.to_numpy(np.float32).astype(np.float64)
    return train_test_split(rows, labels.to_numpy(), test_size=0.2, random_state=0)[:3]


@cache
@remember
def fitted(table, model):
    train, _, labels = split(table)
    with warnings.catch_warnings(action="ignore"):
        return MODELS[model]().fit(train, labels)


@dataclass(frozen=True)
class Case:
    table: str
    model: str
    background_rows: int | None = None  # None is the whole training table

    @property
    def background(self):
        return split(self.table)[0][: self.background_rows]

    @property
    def rows(self):
        return split(self.table)[1]

    @property
    def width(self):
        return self.rows.shape[1]

    def predict(self, rows):
        """The probability of class 1; for LightGBM its log-odds, the scale on which the truth is exact."""
        model = fitted(self.table, self.model)
        if self.model == "lightgbm":
            return model.booster_.predict(rows, raw_score=True, num_threads=1)
        return model.predict_proba(rows)[:, 1]

    def __str__(self):
        return f"{self.table:8} {self.model:8} {self.background_rows or 'all':>4}"


def cases(tables, backgrounds=(100, None)):
    return [Case(*parts) for parts in product(tables, MODELS, backgrounds)]


class Counted:
    """A function that counts the inputs it is sent."""

    def __init__(self, function):
        self.function, self.inputs = function, 0

    def __call__(self, rows):
        self.inputs += len(rows)
        return self.function(rows)


def add_table_options(parser):
    parser.add_argument("--tables", nargs="+", default=DEFAULT_TABLES, choices=TABLES)
    parser.add_argument(
        "--held-out", dest="tables", action="store_const", const=HELD_OUT, help="the tables not tuned on"
    )


def relative_error(values, truth):
    return ((values - truth) ** 2).sum(axis=-1) / (truth**2).sum(axis=-1)


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))
