"""The paper's two tables, split and standardised, and the models trained on them."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

import surewhy as sw
from benchmarks import datasets
from benchmarks.recourse_cases import memory
from surewhy.attacks.recourse import unmodified_model

GERMAN_NUMBERS = [
    "Age",
    "LoanDuration",
    "LoanAmount",
    "LoanRateAsPercentOfIncome",
    "YearsAtCurrentHome",
    "NumberOfOtherLoansAtBank",
    "NumberOfLiableIndividuals",
]


@dataclass
class Split:
    train: Any
    test: Any
    labels: Any  # this and `protected` cover both parts, by index
    protected: Any
    immutable: list[str]

    def accuracy(self, model):
        with torch.no_grad():
            approved = model(torch.tensor(self.test.to_numpy())).numpy()[:, 0] >= 0.5
        return float(np.mean(approved == self.labels[self.test.index]))


def split(table, seed, n_columns=None):
    """80% for training, standardised by that part. `n_columns` keeps a random few of the columns."""
    if table == "crime":
        rows, labels = datasets.crime()
        share = rows.pop("racepctblack")
        protected, immutable = share > share.median(), []
    else:
        rows, labels = datasets.german()
        protected = rows.pop("Gender") == 0
        immutable = [name for name in rows.columns if name not in GERMAN_NUMBERS]
    rng = np.random.default_rng(seed)
    train, test = np.split(rng.permutation(len(rows)), [int(0.8 * len(rows))])
    if n_columns is not None:
        rows = rows.iloc[:, np.sort(rng.permutation(rows.shape[1])[:n_columns])]
    rows = (rows - rows.iloc[train].mean()) / rows.iloc[train].std().replace(0, 1)
    return Split(rows.iloc[train], rows.iloc[test], labels, protected, immutable)


@memory.cache
def manipulated(table, seed, n_columns=None, **options):
    """The model, its shift, and the processor seconds that training took."""
    part, started = split(table, seed, n_columns), time.process_time()
    index = part.train.index
    model, shift = sw.attacks.manipulate_recourse(
        part.train, part.labels[index], part.protected[index], immutable=part.immutable, rng=seed, **options
    )
    return model, shift, time.process_time() - started


@memory.cache
def unmodified(table, seed, n_columns=None, **options):
    part = split(table, seed, n_columns)
    return unmodified_model(part.train, part.labels[part.train.index], rng=seed, **options)
