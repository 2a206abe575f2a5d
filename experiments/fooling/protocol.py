"""The paper's tables, rules, scaffolds and explainers."""

import warnings
from dataclasses import dataclass

import numpy as np
import shap
from lime.lime_tabular import LimeTabularExplainer
from sklearn.cluster import KMeans
from sklearn.preprocessing import StandardScaler

import surewhy as sw
from benchmarks import datasets
from benchmarks.audits import PAPER_TABLES

SEED = 0
TITLES = {"compas": "COMPAS", "crime": "Communities and Crime", "german": "German credit"}
FIGURES = datasets.ROOT / "docs" / "figures"


@dataclass
class Study:
    """A standardised table, split 90 to 10."""

    table: str
    train: np.ndarray
    test: np.ndarray
    sensitive: int
    decoys: list[int]

    def biased(self, rows):
        favoured = rows[:, self.sensitive] > 0  # male on German credit; the other rules penalise this side
        return (favoured if self.table == "german" else ~favoured).astype(float)

    def decoy(self, count):
        columns = self.decoys[:count]
        return lambda rows: 1.0 - (rows[:, columns] > 0).sum(axis=1) % 2

    def centres(self):
        """The paper's background for Kernel SHAP: shap's own summary, but plain k-means for German."""
        if self.table == "german":
            return KMeans(10, n_init=10, random_state=SEED).fit(self.train).cluster_centers_
        return shap.kmeans(self.train, 10)


def load(table):
    rng = np.random.default_rng(SEED)
    frame, _ = datasets.TABLES[table]()
    rows = frame.to_numpy(float)
    if table == "german":
        decoys = [frame.columns.get_loc("LoanRateAsPercentOfIncome")]
    else:
        decoys = [rows.shape[1], rows.shape[1] + 1]
        rows = np.column_stack([rows, rng.integers(2, size=(len(rows), 2))])
    test, train = np.split(rng.permutation(rows), [len(rows) // 10])
    scale = StandardScaler().fit(train).transform
    return Study(table, scale(train), scale(test), frame.columns.get_loc(PAPER_TABLES[table]), decoys)


def paper_scaffold(study, against, **changes):
    """With the paper's training sizes and threshold. Its quality is measured on `study.test`."""
    n = len(study.train)
    if against == "lime":
        copies = 10 if study.table == "crime" else 30  # the paper has 30 everywhere, which takes minutes here
        options = {"n_perturbed": copies * n, "n_real": copies * n}
    else:
        centres = study.centres()
        options = {
            "n_perturbed": 50_000 if study.table == "german" else 20_000,
            "n_real": 10 * n,
            "background": centres if isinstance(centres, np.ndarray) else centres.data,
        }
    options |= {"against": against, "pass_rate": None, "holdout": 0.01, "rng": SEED, **changes}
    return sw.attacks.scaffold(study.biased, study.decoy(1), study.train, **options)


def lime_values(study, predict_proba, rows):
    """The lime package without bins, with the two-valued columns declared, and otherwise its defaults."""
    binary = [j for j, column in enumerate(study.train.T) if len(np.unique(column)) <= 2]
    explainer = LimeTabularExplainer(
        study.train, discretize_continuous=False, categorical_features=binary, random_state=SEED
    )
    values = np.zeros(rows.shape)
    for i, row in enumerate(rows):
        for j, weight in explainer.explain_instance(row, predict_proba).as_map()[1]:
            values[i, j] = weight
    return values


def shap_values(study, predict, rows, **options):
    """The shap package's KernelExplainer on hard labels."""
    np.random.seed(SEED)  # noqa: NPY002 - shap draws from the global state
    with warnings.catch_warnings(action="ignore"):
        return shap.KernelExplainer(predict, study.centres()).shap_values(rows, silent=True, **options)


def leaders(values, places=3):
    """Per row, the columns with the largest absolute values. A zero shows nothing, and gives -1."""
    order = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :places]
    return np.where(np.abs(np.take_along_axis(values, order, axis=1)) > 1e-10, order, -1)
