"""One small loan book with known truth, and its model under every way of labelling the outcome."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

import surewhy as sw

RISK = pd.Series({"late": 0.8, "dti": 4.0, "score": -0.015, "income": -2e-5})  # log-odds of default


def book(n, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "late": rng.poisson(1, n),
            "dti": rng.uniform(0.05, 0.6, n).round(3),
            "score": rng.normal(690, 50, n).round(),
            "income": rng.lognormal(10.6, 0.4, n).round(),
        }
    )


TRAIN, NEW = book(1500, 0), book(24, 1)
LOG_ODDS = (TRAIN - TRAIN.mean()) @ RISK - 0.6
DEFAULTED = (np.random.default_rng(2).random(len(TRAIN)) < expit(LOG_ODDS)).to_numpy()


def fitted(labels):
    """With the true weights, so that the true drivers are known without asking the model."""
    model = LogisticRegression(solver="newton-cholesky").fit(TRAIN, labels)
    sign = 1 if model.classes_[1] == labels[DEFAULTED][0] else -1
    model.coef_, model.intercept_ = (
        sign * RISK.to_numpy()[None],
        sign * np.array([-0.6 - TRAIN.mean() @ RISK]),
    )
    return model


def true_drivers(row, reference=TRAIN, least=0.01):
    pushes = ((row - reference.mean()) * RISK).sort_values(ascending=False)
    return tuple(pushes.index[pushes > least * max(pushes.max(), 0)])


class Served:
    """A model as a serving wrapper has it: `predict`, and nothing else."""

    def __init__(self, model, gives):
        self.model, self.gives = model, gives

    def predict(self, rows):
        scores = self.model.predict_proba(rows)
        if self.gives == "frame":
            return pd.DataFrame(scores, columns=self.model.classes_)
        return {"matrix": scores, "column": scores[:, 1], "labels": self.model.predict(rows)}[self.gives]


@dataclass
class Lender:
    model: Any
    options: dict
    approves: Any  # the user's own rule

    @property
    def decision(self):
        return sw.Decision(**self.options)

    @property
    def flags(self):
        return [f"--{name.replace('_', '-')}={value}" for name, value in self.options.items()]


@cache
def lenders():
    def by_predict(model, good, **options):
        return Lender(model, options, lambda rows: model.predict(rows) == good)

    def below(cutoff):
        return lambda rows: one_bad.predict_proba(rows)[:, 1] < cutoff

    one_bad, one_good = fitted(DEFAULTED * 1), fitted(1 - DEFAULTED)
    denied, bad = (
        fitted(np.where(DEFAULTED, "denied", "approved")),
        fitted(np.where(DEFAULTED, "bad", "good")),
    )
    strict = FixedThresholdClassifier(one_bad, threshold=0.15).fit(TRAIN, DEFAULTED * 1)
    strict.estimator_ = one_bad
    points = LinearRegression().fit(TRAIN, 600 - 30 * LOG_ODDS)
    return {
        "1 is default": by_predict(one_bad, 0, adverse=1),
        "0 is repaid": by_predict(one_bad, 0, favourable=0),
        "1 is repaid": by_predict(one_good, 1, favourable=1),
        "0 is default": by_predict(one_good, 1, adverse=0),
        "approved": by_predict(denied, "approved", favourable="approved"),
        "denied": by_predict(denied, "approved", adverse="denied"),
        "good": by_predict(bad, "good", favourable="good"),
        "bad from 0.2": Lender(bad, {"adverse": "bad", "cutoff": 0.2}, below(0.2)),
        "good from 0.7": Lender(bad, {"favourable": "good", "cutoff": 0.7}, below(0.3)),
        "True is default": by_predict(fitted(DEFAULTED), False, adverse=True),
        "False is favourable": by_predict(fitted(DEFAULTED), False, favourable=False),
        "a score": Lender(points, {"at_least": 620}, lambda rows: points.predict(rows) >= 620),
        "at most a probability": Lender(one_bad, {"at_most": 0.15}, below(0.15)),
        "its own cut-off": by_predict(strict, 0, favourable=0),
        "its own cut-off, adverse": by_predict(strict, 0, adverse=1),
        "served matrix": Lender(Served(one_bad, "matrix"), {"adverse": 1, "cutoff": 0.3}, below(0.3)),
        "served column": Lender(Served(one_bad, "column"), {"favourable": 0}, below(0.5)),
        "served frame": Lender(Served(denied, "frame"), {"favourable": "approved"}, below(0.5)),
    }
