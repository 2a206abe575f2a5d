"""Cost, time and rows served: `counterfactuals` beside DiCE's three model-agnostic methods.

    python -m benchmarks.recourse_dice [--tables german crime] [--models forest] [--rows 20]

Both tools get the same fitted model, training rows, immutable columns and ranges, and are asked for
three plans. A row's cost is that of its cheapest plan that this script finds valid. DiCE takes one row at a
time and surewhy takes all rows in one call; `alone` is surewhy's time when it is called row by row.
"""

import argparse
import contextlib
import io
import random
import signal
import time
import warnings

import dice_ml
import numpy as np
import pandas as pd
from raiutils.exceptions import UserConfigValidationException

import surewhy as sw
from benchmarks.recourse_cases import load_case

COUNT = 3
PATIENCE = 8  # seconds that DiCE gets for one row
SLOW_ROWS = 3  # the KD-tree method takes seconds per row on wide tables
METHODS = ("random", "genetic", "kdtree")


class Counted:
    """A classifier that counts the rows it is asked about."""

    def __init__(self, model):
        self.model, self.classes_, self.n_inputs = model, model.classes_, 0

    def predict_proba(self, rows):
        self.n_inputs += len(rows)
        return self.model.predict_proba(rows)

    def predict(self, rows):
        self.n_inputs += len(rows)
        return self.model.predict(rows)


def ranges(case, row):
    """The data's range, widened to hold the row: surewhy's default, and DiCE refuses the row otherwise."""
    both = pd.concat([case.train, row])
    return both.min(), both.max()


def least_cost(case, row, plans):
    """The cheapest valid plan's cost (NaN if there is none), and the number of invalid plans."""
    if plans is None or not len(plans):
        return np.nan, 0
    plans = plans[case.train.columns].astype(float)
    low, high = ranges(case, row)
    mads = (case.train - case.train.median()).abs().median().replace(0, 1)
    changes = (plans - row.iloc[0]).abs() / mads
    valid = case.model.predict_proba(plans)[:, 1] >= 0.5
    valid &= (changes[case.immutable] < 1e-5).all(axis=1)
    valid &= ((plans >= low - 1e-5 * mads) & (plans <= high + 1e-5 * mads)).all(axis=1)
    return changes.sum(axis=1)[valid].min(), int((~valid).sum())


def run_surewhy(case, rows, alone=False):
    model, constraints = Counted(case.model), sw.Constraints(immutable=case.immutable)
    batches = [rows.iloc[[i]] for i in range(len(rows))] if alone else [rows]
    started = time.perf_counter()
    plans = [
        recourse.plans
        for batch in batches
        for recourse in sw.counterfactuals(
            model, batch, case.train, target=1, count=COUNT, constraints=constraints
        )
    ]
    return plans, time.perf_counter() - started, model.n_inputs


def run_dice(case, rows, method):
    model, columns = Counted(case.model), list(case.train.columns)
    data = dice_ml.Data(
        dataframe=pd.concat([case.train, case.labels.rename("outcome")], axis=1),
        continuous_features=columns,
        outcome_name="outcome",
    )
    explainer = dice_ml.Dice(data, dice_ml.Model(model=model, backend="sklearn"), method=method)
    mutable = [name for name in columns if name not in case.immutable]
    plans, seconds = [], 0.0
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002 - DiCE draws from the global state
    for i in range(len(rows)):
        row = rows.iloc[[i]]
        low, high = ranges(case, row)
        permitted = {name: [low[name], high[name]] for name in columns}
        started = time.perf_counter()
        try:
            with _quiet_and_bounded():
                found = explainer.generate_counterfactuals(
                    row, COUNT, desired_class=1, features_to_vary=mutable, permitted_range=permitted
                ).cf_examples_list[0]
            plans.append(pd.concat([found.final_cfs_df, found.final_cfs_df_sparse]).drop_duplicates())
        except (UserConfigValidationException, TimeoutError):  # how DiCE says that it found nothing
            plans.append(None)
        seconds += time.perf_counter() - started
    return plans, seconds, model.n_inputs


@contextlib.contextmanager
def _quiet_and_bounded():
    def give_up(*_):
        raise TimeoutError

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(PATIENCE)
    sink = io.StringIO()
    try:
        with (
            contextlib.redirect_stdout(sink),
            contextlib.redirect_stderr(sink),
            warnings.catch_warnings(action="ignore"),
        ):
            yield
    finally:
        signal.alarm(0)


def compare(table, model_name, n_rows, methods):
    case = load_case(table, model_name)
    rows, wide = case.denied[:n_rows], case.train.shape[1] >= 30
    run_surewhy(case, rows[:1])  # imports are not timed
    runs = {"surewhy": run_surewhy(case, rows), "alone": run_surewhy(case, rows[:5], alone=True)}
    runs |= {
        method: run_dice(case, rows[: SLOW_ROWS if method == "kdtree" and wide else None], method)
        for method in methods
    }
    costs = {}
    for name, (plans, seconds, inputs) in runs.items():
        checked = np.array([least_cost(case, rows.iloc[[i]], found) for i, found in enumerate(plans)])
        costs[name], n = checked[:, 0], len(plans)
        served = np.isfinite(costs[name])
        line = f"{table:9}{model_name:9}{name:8} served {served.sum():2}/{n:2}"
        line += f"  invalid {checked[:, 1].sum():2.0f}"
        line += f"  {seconds / n * 1e3:7.1f} ms  {inputs / n:6.0f} inputs"
        if served.any():
            line += f"  cost {costs[name][served].mean():7.2f}"
        if name in methods and served.any():
            line += f"  ours/theirs {costs['surewhy'][:n][served].mean() / costs[name][served].mean():.2f}"
            line += f"  speed-up {seconds / n / (runs['surewhy'][1] / len(rows)):.1f}"
        print(line, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tables", nargs="+", default=["german", "diabetes", "cancer", "crime", "compas"])
    parser.add_argument("--models", nargs="+", default=["forest", "lightgbm", "mlp"])
    parser.add_argument("--methods", nargs="+", default=METHODS)
    parser.add_argument("--rows", type=int, default=20)
    options = parser.parse_args()
    for table in options.tables:
        for model_name in options.models:
            compare(table, model_name, options.rows, options.methods)
