"""The model inputs that the default precision costs on tables of 30 or more columns.

    PYTHONPATH=OTHER/src python -m benchmarks.tabular.default_cost [--held-out] --save other.json
    python -m benchmarks.tabular.default_cost [--held-out] --against other.json [--coverage] [--without PART]

The first line measures another checkout. Coverage is judged against a run of 200,000 inputs with another
seed, whose own error is allowed for.
"""

import argparse
import json
import time
import warnings
from contextlib import nullcontext
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier

import surewhy as sw
from benchmarks.loan_book import loan_book
from benchmarks.tabular.cases import MODELS, remember, split

ROWS, JUDGED_ROWS = 12, 4


def _book(n_rows, seed, n_bureau):
    book, defaulted = loan_book(n_rows + ROWS, seed, n_bureau)
    levels = {name: pd.factorize(book[name])[0] for name in book.select_dtypes(exclude="number")}
    rows = book.assign(**levels).fillna(99).to_numpy(float)
    return rows[ROWS:], rows[:ROWS], defaulted[ROWS:]


def _claims():
    """Fifty skewed and sparse amounts in five correlated blocks, with effects that interact."""
    rng = np.random.default_rng(0)
    z = 0.6 * rng.normal(size=(5000, 5)).repeat(10, axis=1) + 0.8 * rng.normal(size=(5000, 50))
    rows = np.exp(z) * (rng.random(z.shape) < np.resize([1, 1, 0.3], 50))
    u = np.log1p(rows) - np.log1p(rows).mean(axis=0)
    log_odds = u @ (rng.normal(size=50) / np.arange(1, 51) ** 0.5) + u[:, 0] * u[:, 13] - u[:, 21] * u[:, 4]
    return rows[ROWS:], rows[:ROWS], (rng.random(5000) < expit(1.5 * log_odds - 1))[ROWS:].astype(int)


DESIGN = {
    "book": lambda: _book(8000, 0, 24),
    "crime": lambda: split("crime"),
    "cancer": lambda: split("cancer"),
}
HELD_OUT = {
    "digits": lambda: split("digits"),
    "claims": _claims,
    "new book": lambda: _book(20_000, 41, 24),
    "wide book": lambda: _book(8000, 42, 64),
}
LEARNERS = MODELS | {
    "forest": lambda: RandomForestClassifier(50, min_samples_leaf=3, random_state=0),
    "sigmoid": lambda: CalibratedClassifierCV(MODELS["lightgbm"](), cv=3, ensemble=False),
    "isotonic": lambda: CalibratedClassifierCV(MODELS["lightgbm"](), method="isotonic", cv=3, ensemble=False),
}


def _probability(model):
    return lambda rows: model.predict_proba(rows)[:, 1]


# The learner, and how it is handed over. A function cannot be read, so it stands for any model.
FORMS = {
    "forest": ("forest", _probability),
    "MLP": ("mlp", _probability),
    "logistic": ("logistic", _probability),
    "linear": ("logistic", lambda model: lambda rows: model.decision_function(rows)),
    "boosted log-odds": ("lightgbm", lambda model: lambda rows: model.predict(rows, raw_score=True)),
    "boosted": ("lightgbm", _probability),
    "boosted, read": ("lightgbm", None),
    "with sigmoid, read": ("sigmoid", None),
    "with isotonic, read": ("isotonic", None),
}


@cache
def data(table):
    return (DESIGN | HELD_OUT)[table]()


@remember
def fitted_learner(table, learner):
    train, _, labels = data(table)
    return LEARNERS[learner]().fit(train, labels)


def explain(table, form, n_rows, **options):
    (train, rows, _), (learner, wrap) = data(table), FORMS[form]
    model = fitted_learner(table, learner)
    return sw.explain(
        wrap(model) if wrap else model, rows[:n_rows], train, target=None if wrap else 1, **options
    )


@remember
def long_run(table, form):
    found = explain(table, form, JUDGED_ROWS, budget=200_000, rng=999)
    return found.values, found.high - found.values


def inputs_for_default_precision(row):
    """A run that met the cap on inputs is carried on by the square-root law."""
    shortfall = row.half_width.max() / (0.05 * np.abs(row.values).max())
    return row.n_evaluations * (shortfall**2 if row.status == "budget_exhausted" else 1)


def measure(table, form, seed, coverage):
    fitted_learner(table, FORMS[form][0])  # so that fitting is not timed
    started = time.process_time()
    found = explain(table, form, ROWS, rng=seed)
    record = {"table": table, "form": form, "seconds": time.process_time() - started}
    record["inputs"] = np.mean([inputs_for_default_precision(row) for row in found])
    if coverage:
        truth, doubt = long_run(table, "boosted, read" if form == "boosted" else form)
        values, half_widths = found.values[:JUDGED_ROWS], (found.high - found.values)[:JUDGED_ROWS]
        covered = (np.abs(values - truth) <= np.hypot(half_widths, doubt))[truth != 0]
        record |= {"covered": int(covered.sum()), "intervals": len(covered)}
    return record


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--held-out", action="store_true", help="the tables that no constant was set on")
    parser.add_argument("--forms", nargs="+", default=list(FORMS), choices=FORMS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--save", type=Path)
    parser.add_argument("--against", type=Path)
    parser.add_argument("--coverage", action="store_true")
    parser.add_argument("--without", help="a part of benchmarks.tabular.parts")
    options, switched = parser.parse_args(), nullcontext()
    if options.without:
        from benchmarks.tabular.parts import without  # which another checkout may not fit

        switched = without("shapley", options.without)
    with switched, warnings.catch_warnings(action="ignore"):
        tables = HELD_OUT if options.held_out else DESIGN
        records = [
            measure(one, form, options.seed, options.coverage) for one in tables for form in options.forms
        ]
    if options.save:
        options.save.write_text(json.dumps(records))
    found = pd.DataFrame(records).set_index(["form", "table"])
    print("Mean inputs per row:", found["inputs"].unstack(sort=False).round().to_string(), sep="\n")
    if options.against:
        other = pd.DataFrame(json.loads(options.against.read_text())).set_index(["form", "table"])
        for name in ("inputs", "seconds"):
            ratios = (found[name] / other[name][found.index]).unstack(sort=False)
            ratios["geometric mean"] = np.exp(np.log(ratios).mean(axis=1))
            print(f"Share of the other checkout's {name}:", ratios.round(2).to_string(), sep="\n")
    if options.coverage:
        sums = found.groupby("form", sort=False)[["covered", "intervals"]].sum()
        sums.loc["all"] = sums.sum()
        print(sums.assign(percent=100 * sums["covered"] / sums["intervals"]).round(1).to_string())


if __name__ == "__main__":
    main()
