"""Exact values from a model's own trees: beside woodelf and LightGBM, for one applicant, and for a million.

OMP_NUM_THREADS=1 python -m benchmarks.exact {peers,pairs,applicant,million} [SEED]

The seed draws the loan book. `peers` and `pairs` need woodelf-explainer, and `million` needs psutil.
"""

import compileall
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier

import surewhy as sw
from benchmarks.loan_book import lending_model, loan_book

BACKGROUND = 50_000
TREES = {
    "200 trees of depth 6": {"n_estimators": 200, "max_depth": 6, "num_leaves": 64, "min_child_samples": 5},
    "300 leaf-wise trees of 31 leaves": {"n_estimators": 300},
}
COMMAND = [sys.executable, "-m", "surewhy"]
WOODELF_SCRIPT = """
import lightgbm, pandas as pd, woodelf
model = lightgbm.Booster(model_file="model.txt")
explainer = woodelf.WoodelfExplainer(model, pd.read_parquet("background.parquet"))
explainer.shap_values(pd.read_parquet("rows.parquet"), as_df=True, verbose=False).to_parquet("theirs.parquet")
"""


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def numeric_book(n_rows, seed):
    """woodelf reads no categories. A third of the bureau columns are left unrounded, as ratios are."""
    book, defaulted = loan_book(BACKGROUND + n_rows, seed)
    for name in ("sex", "housing", "purpose"):
        book[name] = book[name].astype("category").cat.codes
    for name in book.columns[17::3]:
        book[name] /= np.random.default_rng(seed).uniform(0.9, 1.1, len(book))
    book = book.astype(float)
    return book[:BACKGROUND], defaulted[:BACKGROUND], book[BACKGROUND:].reset_index(drop=True)


def write_inputs(folder, model, background, rows):
    model.booster_.save_model(Path(folder, "model.txt"))
    background.to_parquet(Path(folder, "background.parquet"))
    rows.to_parquet(Path(folder, "rows.parquet"), row_group_size=100_000)


def command(name, *options):
    return [*COMMAND, name, "model.txt", "rows.parquet", "--background", "background.parquet", *options]


def peers(seed):
    from woodelf import WoodelfExplainer

    compileall.compile_dir(Path(sw.__file__).parent, quiet=1)  # as pip does, unless the install is editable
    background, defaulted, many = numeric_book(100_000, seed)
    rows = many[:20_000]
    for name, options in TREES.items():
        model = LGBMClassifier(**options, verbose=-1, n_jobs=1).fit(background, defaulted)
        sw.explain(model, rows[:1], background[:100], link="logit")  # both tools' imports are left out

        def ours(inputs, table, model=model):
            return timed(lambda: sw.explain(model.booster_, inputs, table, link="logit").values)

        theirs, seconds = timed(
            lambda model=model: WoodelfExplainer(model, background).shap_values(rows, verbose=False)
        )
        print(f"{name}: woodelf {seconds:.1f} s")
        for form, inputs in {
            "arrays": (rows.to_numpy(), background.to_numpy()),
            "pandas": (rows, background),
        }.items():
            values, own = ours(*inputs)
            print(f"  {form}: {own:.2f} s, {seconds / own:.1f}x; gap {np.abs(values - theirs).max():.0e}")
        with tempfile.TemporaryDirectory() as folder:
            write_inputs(folder, model, background, rows)
            run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
            seconds = timed(partial(run, [sys.executable, "-c", WOODELF_SCRIPT]))[1]
            for suffix in ("parquet", "csv"):
                own = timed(partial(run, command("explain", "--link", "logit", "--out", f"ours.{suffix}")))[1]
                print(f"  command to {suffix}: {own:.2f} s, {seconds / own:.1f}x (script {seconds:.1f} s)")
            # LightGBM's time is in proportion to the rows, so a fifth of them stand for all.
            seconds = 5 * timed(partial(model.predict, rows, pred_contrib=True))[1]
            write_inputs(folder, model, background, many)
            times = [ours(many.to_numpy(), background.to_numpy())[1], ours(many, background)[1]]
            times.append(
                timed(partial(run, command("explain", "--link", "logit", "--out", "ours.parquet")))[1]
            )
        gains = ", ".join(f"{own:.1f} s ({seconds / own:.0f}x)" for own in times)
        print(f"  100,000 rows: pred_contrib {seconds:.0f} s; arrays, pandas, command line {gains}")


def pairs(seed):
    """woodelf takes minutes on leaf-wise trees, so there are fewer of them here."""
    from woodelf import WoodelfExplainer

    background, defaulted, rows = numeric_book(5_000, seed)
    for (name, options), n_trees in zip(TREES.items(), (200, 30), strict=True):
        model = LGBMClassifier(**options | {"n_estimators": n_trees}, verbose=-1, n_jobs=1).fit(
            background, defaulted
        )
        sw.interactions(model, rows[:1], background[:100], link="logit")
        ours, own = timed(lambda model=model: sw.interactions(model, rows, background, link="logit").values)
        work = partial(WoodelfExplainer(model, background).shap_interaction_values, rows, verbose=False)
        theirs, seconds = timed(work)
        # woodelf, like shap, puts half of a pair's index on each side of the diagonal.
        gap = np.abs(ours / (2 - np.eye(rows.shape[1])) - theirs).max()
        print(f"{name.replace('300', str(n_trees))}: {own:.1f} s, woodelf {seconds:.1f} s; gap {gap:.0e}")


def applicant(seed):
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline

    book, defaulted = loan_book(BACKGROUND + 5_000, seed)
    train, labels = book[:BACKGROUND], defaulted[:BACKGROUND]
    cases = {kind: (lending_model(kind, train, labels), book) for kind in ("boosted", "logistic")}
    numbers = book.select_dtypes("number").astype(float)
    plain = make_pipeline(
        SimpleImputer(), LGBMClassifier(n_estimators=200, max_depth=6, n_jobs=1, verbose=-1)
    )
    cases["boosted, numbers only"] = plain.fit(numbers[:BACKGROUND], labels), numbers
    for name, (model, table) in cases.items():
        denied = table[BACKGROUND:][model.predict(table[BACKGROUND:]) == 1]
        rows = [denied.iloc[[i]] for i in range(100)]
        for decision in (sw.Decision(adverse=1, cutoff=0.3), sw.Decision(adverse=1)):
            explainer = sw.Explainer(model, table[:BACKGROUND], decision=decision)

            def reasons(row, explainer=explainer):
                return explainer.reasons(row)[0].texts

            reasons(rows[0])
            pairs = [
                [timed(partial(work, row))[1] for work in (model.predict_proba, reasons)] for row in rows
            ]
            own, ours = 1000 * np.median(pairs, axis=0)
            print(f"{name}, {decision}: {ours:.1f} ms, {ours / own:.2f}x the prediction's {own:.1f} ms")


def seconds_and_megabytes(arguments, folder):
    """The memory is that of all the command's processes together. Listing them takes time from a worker."""
    import psutil

    start, peak = time.perf_counter(), 0
    process = psutil.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            for _ in range(10):
                peak = max(peak, sum(one.memory_info().rss for one in family))
                time.sleep(0.1 * (process.poll() is None))
    assert process.returncode == 0
    return time.perf_counter() - start, peak / 1e6


def million(seed):
    background, defaulted, rows = numeric_book(1_000_000, seed)
    model = LGBMClassifier(**TREES["200 trees of depth 6"], verbose=-1, n_jobs=1).fit(background, defaulted)
    scores, scoring = timed(partial(model.predict_proba, rows))
    print(f"scoring: {scoring:.1f} s; {np.mean(scores[:, 1] >= 0.15):.0%} adverse")
    decision = ("--adverse", "1", "--cutoff", "0.15")
    commands = {
        "reasons": command("reasons", *decision, "--out", "letters.parquet"),
        "batch, 1 worker": command("batch", *decision, "--link", "logit", "--out", "one"),
        "batch, 2 workers": command("batch", *decision, "--link", "logit", "--out", "two", "--jobs", "2"),
    }
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(folder, model, background, rows)
        for name, arguments in commands.items():
            seconds, megabytes = seconds_and_megabytes(arguments, folder)
            print(f"{name}: {seconds:.1f} s, {seconds / scoring:.1f}x the scoring; peak {megabytes:,.0f} MB")
        assert len(pd.read_parquet(Path(folder, "letters.parquet"), columns=["id"])) == len(rows)


if __name__ == "__main__":
    {"peers": peers, "pairs": pairs, "applicant": applicant, "million": million}[sys.argv[1]](
        int((sys.argv[2:] or [0])[0])
    )
