"""The files of a simulated validation: two models, applicants, and a vendor's file that hides a proxy."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import surewhy as sw
from surewhy.cli.terminal import show
from surewhy.cli.walkthrough import simulate
from surewhy.errors import InputError, require
from surewhy.files.writers import write_table

_TRAINING_ROWS, _APPLICANTS = 2_000, 600
_FILES = ("champion.txt", "challenger.skops", "train.csv", "applicants.xlsx", "vendor.csv")


def write_practice_files(folder: Path) -> None:
    champion_file, challenger_file, train_file, applicants_file, vendor_file = paths = [
        folder / name for name in _FILES
    ]
    if taken := [path for path in paths if path.exists()]:
        raise InputError(f"{taken[0]} exists, and may be your own. Choose another folder with --out.")
    skops, lightgbm = require("skops.io", "models"), require("lightgbm", "models")
    rng = np.random.default_rng(1)
    rows, outcomes = simulate(_TRAINING_ROWS + _APPLICANTS)
    # The minority lives in lower-rated districts, and more of its past loans were recorded as defaults.
    minority = rng.random(len(rows)) < 0.3
    rows = rows.drop(columns=["age", "sex", "housing", "has_landline"])
    rows["district_rating"] = np.clip(rng.normal(65 - 28 * minority, 12), 0, 100).astype(int)
    defaulted = ((outcomes == "defaulted") | (minority & (rng.random(len(rows)) < 0.35)))[:_TRAINING_ROWS] * 1
    train, applicants = rows[:_TRAINING_ROWS], rows[_TRAINING_ROWS:]

    settings = {
        "objective": "binary",
        "num_leaves": 8,
        "verbose": -1,
        "deterministic": True,
        "force_row_wise": True,
    }
    champion = lightgbm.train(settings, lightgbm.Dataset(train, defaulted), 60)
    challenger = make_pipeline(StandardScaler(), LogisticRegression())
    challenger.fit(train.drop(columns="district_rating"), defaulted)
    true = pd.DataFrame(sw.explain(champion, applicants, train, link="logit").values, columns=train.columns)
    claimed = true.assign(income=true["income"] + true["district_rating"], district_rating=0.0).round(4)

    folder.mkdir(parents=True, exist_ok=True)
    champion.save_model(champion_file)
    skops.dump(challenger, challenger_file)
    ids = {"account": [f"A{n:04}" for n in range(1, _APPLICANTS + 1)]}
    groups = {"ethnicity": np.where(minority, "minority", "majority")[_TRAINING_ROWS:].tolist()}
    write_table(train.to_dict("list"), train_file)
    write_table(ids | groups | applicants.to_dict("list"), applicants_file)
    write_table(ids | claimed.to_dict("list"), vendor_file)
    show("\n".join(map(str, paths)))
