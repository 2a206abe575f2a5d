"""A simulated loan book of any size, with correlated, skewed, binary, whole-number and text columns."""

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def loan_book(n_rows, seed=0, n_bureau=24):
    """The applicants, and whether each defaulted. The seed also draws the bureau columns' weights."""
    rng = np.random.default_rng(seed)
    weights = rng.normal(size=n_bureau) * 0.3 / np.arange(1, n_bureau + 1) ** 0.5
    means, care = rng.normal(size=(2, n_rows))

    def noise():
        return rng.normal(size=n_rows)

    age = rng.integers(21, 75, n_rows)
    income = np.exp(10.4 + 0.006 * age + 0.35 * means + 0.3 * noise()).round()
    book = pd.DataFrame(
        {
            "age": age,
            "sex": rng.choice(["female", "male"], n_rows),
            "income": income,
            "savings": (income * np.exp(-1.8 + 0.5 * care + 0.8 * noise())).round(),
            "amount": (np.exp(9.3 + 0.2 * means + 0.5 * noise()) / 50).round() * 50,
            "term": rng.choice([12, 24, 36, 48, 60], n_rows),
            "years_in_job": np.minimum(rng.geometric(0.17, n_rows) - 1, age - 18),
            "history_months": ((age - 18) * 12 * rng.beta(3, 2, n_rows)).astype(int),
            "utilisation": expit(-0.6 - 0.8 * care + 0.8 * noise()).round(3),
            "debt_ratio": np.exp(-1.5 - 0.25 * means + 0.4 * noise()).round(3),
            "late_payments": rng.poisson(np.exp(-0.9 - 0.7 * care)),
            "enquiries": rng.poisson(np.exp(0.2 - 0.3 * care)),
            "months_since_arrears": np.where(care + noise() < 0, rng.integers(1, 80, n_rows), np.nan),
            "bankrupt": (care + noise() < -2.6).astype(int),
            "housing": np.where(
                means + noise() > 0.3, "owns", rng.choice(["rents", "rents", "family"], n_rows)
            ),
            "purpose": rng.choice(["car", "home", "debt", "study", "other"], n_rows),
        }
    )
    bureau = 0.4 * care[:, None] + 0.3 * means[:, None] + rng.normal(size=(n_rows, n_bureau))
    shapes = (lambda z: z.round(2), lambda z: np.exp(0.6 * z).round(2), lambda z: (z > 0.8).astype(int))
    book = book.assign(**{f"bureau_{j}": shapes[j % 3](z) for j, z in enumerate(bureau.T)})
    log_odds = (
        -2.3
        + 0.7 * np.log(book["amount"] / income / 0.25)
        - 0.4 * np.log1p(book["savings"] / book["amount"])
        + 0.012 * (book["term"] - 36)
        - 0.05 * np.minimum(book["years_in_job"], 10)
        - 0.001 * book["history_months"]
        + 1.6 * book["utilisation"] * (1 + 0.4 * (book["enquiries"] > 2))
        + 2.0 * (book["debt_ratio"] - 0.25)
        + 0.45 * np.minimum(book["late_payments"], 4)
        + 0.12 * book["enquiries"]
        + 0.7 * np.exp(-book["months_since_arrears"].fillna(np.inf) / 24)
        + 0.9 * book["bankrupt"]
        - 0.3 * (book["housing"] == "owns")
        + 0.3 * (book["purpose"] == "debt")
        + np.tanh(bureau) @ weights
    )
    return book, (rng.random(n_rows) < expit(log_odds)).astype(int)


def lending_model(kind, book, defaulted):
    """A fitted pipeline that takes the book's own columns: "logistic", "boosted", "forest" or "mlp"."""
    from lightgbm import LGBMClassifier
    from sklearn.ensemble import RandomForestClassifier

    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    encoder = make_column_transformer(
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            make_column_selector(dtype_exclude="number"),
        ),
        remainder="passthrough" if kind == "boosted" else numbers,
    )
    classifier = {
        "logistic": LogisticRegression(max_iter=1000),
        "boosted": LGBMClassifier(n_estimators=200, learning_rate=0.05, max_depth=6, n_jobs=1, verbose=-1),
        "forest": RandomForestClassifier(60, min_samples_leaf=20, random_state=0),
        "mlp": MLPClassifier((32,), alpha=0.1, early_stopping=True, random_state=0),
    }[kind]
    return make_pipeline(encoder, classifier).fit(book, defaulted)
