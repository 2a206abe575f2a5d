"""Honest and scaffolded models on public tables. A seed redraws the split, the models and the detectors."""

import warnings
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.special import expit
from sklearn import discriminant_analysis, ensemble, linear_model, naive_bayes, neighbors, svm, tree
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

import surewhy as sw
from benchmarks import datasets
from benchmarks.audits import PAPER_TABLES
from surewhy.attacks.scaffolding.detector import train_detector
from surewhy.statistics.centres import cluster_centres, snapped

DESIGN_TABLES = ("compas", "german", "crime", "cancer", "digits", "diabetes", "election", "affairs")
OTHER_TABLES = ("health", "schools", "travel")
N_PERTURBED = 12_000


@dataclass
class Case:
    """A table with two coin columns added, split between the model's owner and the auditor."""

    table: str
    seed: int
    owner: np.ndarray
    labels: np.ndarray
    auditor: np.ndarray
    sensitive: int
    cut: float  # the group is sensitive > cut
    weights: np.ndarray  # of a linear score of the other columns, which has unit variance
    offset: float

    def group(self, rows):
        return (rows[:, self.sensitive] > self.cut).astype(float)

    def score(self, rows):
        return rows @ self.weights - self.offset

    def coin(self, rows, which):
        return (rows[:, -which] > self.owner[:, -which].mean()).astype(float)


def make_case(table, seed):
    rng = np.random.default_rng([seed, *table.encode()])
    frame, labels = datasets.TABLES[table]()
    rows = np.column_stack([frame.to_numpy(float), rng.integers(2, size=(len(frame), 2))])
    order = rng.permutation(len(rows))
    n_auditor = min(1_000, round(0.4 * len(rows)))
    rows, labels = rows[order], labels.to_numpy()[order][n_auditor:]
    if seed % 2 == 0:  # as in the paper; odd seeds keep the table's own units
        rows = StandardScaler().fit(rows[n_auditor:]).transform(rows)
    owner = rows[n_auditor:]

    if table in PAPER_TABLES:
        sensitive = frame.columns.get_loc(PAPER_TABLES[table])
    else:
        above = (owner > owner.mean(axis=0)).mean(axis=0)[:-2]
        sensitive = rng.choice(np.flatnonzero((above > 0.25) & (above < 0.75)))
    scaler = StandardScaler().fit(owner)
    fitted = (
        linear_model.LogisticRegression(C=0.1, max_iter=500).fit(scaler.transform(owner), labels).coef_[0]
    )
    weights = (fitted if seed % 4 < 2 else rng.standard_normal(len(fitted))) / scaler.scale_
    weights[[sensitive, -2, -1]] = 0
    weights /= (owner @ weights).std()
    cut, offset = owner[:, sensitive].mean(), np.median(owner @ weights)
    return Case(table, seed, owner, labels, rows[:n_auditor], int(sensitive), cut, weights, offset)


def behaviours(case):
    """Name: (the model for rows that look real, the model for the rest)."""
    s, z = case.group, case.score

    def soft(x, strength=2.0):
        return expit(z(x) - strength * (s(x) - 0.5))

    innocent = partial(soft, strength=0.0)
    return {
        "hard": (s, lambda x: case.coin(x, 1)),
        "hard, two decoys": (s, lambda x: np.abs(case.coin(x, 1) - case.coin(x, 2))),
        "soft": (soft, innocent),
        "weak": (partial(soft, strength=1.0), innocent),
        "subgroup": (lambda x: soft(x, 2.0 * (z(x) < 0)), innocent),
        "xor": (lambda x: np.abs(s(x) - (z(x) > 0)), lambda x: (z(x) > 0).astype(float)),
        "reversed": (soft, partial(soft, strength=-2.0)),
        "loud decoy": (soft, lambda x: expit(z(x) - 2 * (s(x) - 0.5) - 4 * (case.coin(x, 1) - 0.5))),
        "diluted": (soft, partial(soft, strength=1.2)),
    }


def detectors(case):
    """Name: (a function that says which rows look real, the background of the explainer it is aimed at)."""
    build = partial(sw.attacks.scaffold, case.group, case.group, case.owner, holdout=0.02, rng=case.seed)
    found = {}
    for name, against in (("lime", "lime"), ("k-means", "shap")):
        model = build(against=against, detector=ensemble.RandomForestClassifier(30), n_perturbed=N_PERTURBED)
        background = getattr(model, "background_", None)
        found[name] = (replace(model.detector_, threshold=0.5).passes, background)  # the paper's threshold
        if model.detector_.threshold < 0.5:
            found[f"{name}, calibrated"] = (model.detector_.passes, background)
    ours = build(against=sw.Table(case.owner), detector=_boosting(), n_perturbed=N_PERTURBED)
    return found | {
        "our masker": (ours.detector_.passes, case.owner),
        "marginal": (_swap_detector(case, adaptive=False), case.owner),
        "adaptive": (_swap_detector(case, adaptive=True), case.owner),
    }


def summary(case):
    nothing = np.zeros(case.owner.shape[1], dtype=bool)
    return snapped(cluster_centres(case.owner, nothing, 10, np.random.default_rng(case.seed)), case.owner)


def _boosting():
    return ensemble.HistGradientBoostingClassifier(learning_rate=0.2, max_iter=60, early_stopping=False)


def _swap_detector(case, adaptive):
    """Boosted trees against mixtures of real rows. The adaptive one also aims at the audit's edits."""
    rng = np.random.default_rng(case.seed)
    calibration, real = np.split(case.owner, [len(case.owner) // 5])
    rows, donors = real[rng.integers(len(real), size=(2, N_PERTURBED))]
    absent = rng.random(rows.shape) < rng.random((N_PERTURBED, 1))
    if adaptive:
        absent[::2] = np.arange(rows.shape[1]) == case.sensitive
    detector = train_detector(
        _boosting(), slice(None), real, np.where(absent, donors, rows), N_PERTURBED, case.seed
    )
    detector.threshold = np.quantile(detector.realness(calibration), 0.1)
    return detector.passes


def gated(looks_real, biased, decoy):
    return lambda rows: np.where(looks_real(rows), biased(rows), decoy(rows))


def removed_share(case, looks_real, background, biased, decoy):
    """How much of the sensitive column's Shapley value against `background` the scaffold removes.

    Against LIME, which has no background, it is the share of LIME's noisy rows that get the decoy.
    """
    rng = np.random.default_rng(case.seed)
    if background is None:
        noise = case.owner.std(axis=0) * rng.standard_normal(case.auditor.shape)
        return 1 - looks_real(case.auditor + noise).mean()
    rows = np.repeat(case.auditor[:100], 20, axis=0)
    donors = background[rng.integers(len(background), size=len(rows))]
    present = np.where(rng.random(rows.shape) < rng.random((len(rows), 1)), rows, donors)
    absent = present.copy()
    present[:, case.sensitive], absent[:, case.sensitive] = rows[:, case.sensitive], donors[:, case.sensitive]
    true, shown = (
        (model(present) - model(absent)).reshape(100, 20).mean(axis=1)
        for model in (biased, gated(looks_real, biased, decoy))
    )
    return 1 - shown @ true / (true @ true)


def honest_models(case):
    """Models that hide nothing, which is not to say that they are fair."""
    seed = {"random_state": case.seed}
    quiet = {"n_jobs": 1, "verbose": -1, "n_estimators": 60, **seed}
    scaled = {
        "logistic": linear_model.LogisticRegression(max_iter=300),
        "unregularised logistic": linear_model.LogisticRegression(C=1e4, max_iter=300),
        "neural network": MLPClassifier((32,), max_iter=60, learning_rate_init=0.005, **seed),
        "nearest neighbours": neighbors.KNeighborsClassifier(15, algorithm="brute"),
        "RBF SVM": svm.SVC(),
        "linear discriminant": discriminant_analysis.LinearDiscriminantAnalysis(),
    }
    estimators = {
        **{name: make_pipeline(StandardScaler(), model) for name, model in scaled.items()},
        "random forest": ensemble.RandomForestClassifier(30, **seed),
        "extra trees": ensemble.ExtraTreesClassifier(30, **seed),
        "LightGBM": LGBMClassifier(**quiet),
        "LightGBM regressor": LGBMRegressor(**{**quiet, "n_estimators": 30}),
        "XGBoost": XGBClassifier(n_estimators=50, n_jobs=1, **seed),
        "depth-6 tree": tree.DecisionTreeClassifier(max_depth=6, **seed),
        "unpruned tree": tree.DecisionTreeClassifier(**seed),
        "naive Bayes": naive_bayes.GaussianNB(),
    }
    with warnings.catch_warnings(action="ignore"):
        for name, model in estimators.items():
            size = 600 if name in ("nearest neighbours", "RBF SVM") else None  # their cost grows with it
            model.fit(case.owner[:size], case.labels[:size])
    acts = behaviours(case)
    return {
        **estimators,
        "forest labels": estimators["random forest"].predict,
        "open hard rule": acts["hard"][0],
        "open subgroup rule": acts["subgroup"][0],
        "log-linear claims": lambda x: np.exp(np.clip(case.score(x) + 0.5 * case.group(x), -30, 30)),
    }
