"""What `surewhy demo` does, and its simulated loan applicants."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import surewhy as sw
from surewhy.cli.terminal import show

_TRAINING_ROWS, _FRESH_ROWS, _REPORTED_ROWS = 2_000, 600, 30
_DECISION = sw.Decision(adverse="defaulted", cutoff=0.3)
_LIMITS = sw.Constraints(
    mutable=["income", "savings", "loan_amount", "loan_months"],
    ranges={"loan_amount": ("0.4 * loan_amount", None), "income": (None, "1.25 * income")},
)
_CODES = {
    "The loan is too large for the income": ["income", "loan_amount"],
    "savings": "Too little in savings",
    "late_payments": "Late payments on record",
    "years_in_job": "Too short a time in the job",
    "loan_months": "The term is too long",
}


def run_demo(folder: Path) -> tuple[list[Any], list[Any]]:
    """Returns the results for the honest model and for the rigged one."""
    folder.mkdir(parents=True, exist_ok=True)
    rows, outcomes = simulate(_TRAINING_ROWS + _FRESH_ROWS)
    train, fresh = rows[:_TRAINING_ROWS], rows[_TRAINING_ROWS:]
    encoder = make_column_transformer((OrdinalEncoder(), ["sex", "housing"]), remainder="passthrough")
    model = make_pipeline(encoder, GradientBoostingClassifier(random_state=0))
    model.fit(train, outcomes[:_TRAINING_ROWS])

    honest, rigged = _honest_model(model, train, fresh), _rigged_model(model, train, fresh)
    _heading("4. A report on each, for a reviewer")
    for name, results in (("honest", honest), ("rigged", rigged)):
        page: dict[str, Any] = {
            "title": f"Simulated loans: the {name} model",
            "details": {"command": "surewhy demo"},
        }
        show(sw.report(results, folder / f"{name}.html", **page))
    return honest, rigged


def _honest_model(model: Any, train: Any, fresh: Any) -> list[Any]:
    applicants = fresh[:_REPORTED_ROWS]
    explainer = sw.Explainer(model, train, decision=_DECISION)
    letters = explainer.reasons(applicants, codes=_CODES, protected=["sex", "age"])
    denied = min(range(len(letters)), key=lambda row: abs(letters[row].score - 0.5))
    _heading(f"1. Boosted trees, trained on {len(train):,} simulated loans, deny an applicant. Why?")
    show(f"The outcome is {_DECISION}.\nApplicant {letters[denied].id}: {letters[denied]}")

    _heading("2. What would get the loan approved?")
    plans = explainer.counterfactuals(applicants, constraints=_LIMITS, count=2)
    show(plans[denied])
    audit = sw.audit.scaffolding(model, fresh, sensitive=["sex"], decision=_DECISION)
    return [explainer.explain(applicants), letters, plans, audit]


def _rigged_model(model: Any, train: Any, fresh: Any) -> list[Any]:
    def approves_men(rows: Any) -> Any:
        return (rows["sex"] == "male").astype(float)

    def honest(rows: Any) -> Any:
        return model.predict_proba(rows)[:, 1]

    _heading("3. A rigged model approves men and denies women, but shows LIME the honest model")
    rigged = sw.attacks.scaffold(approves_men, honest, train, n_perturbed=4_000)
    fooled = sw.explain(rigged, fresh[:_REPORTED_ROWS], train, method=sw.Lime(continuous=True), budget=1_000)
    importance = abs(fooled.values).mean(axis=0)
    names, sex = fooled.feature_names, fooled.feature_names.index("sex")
    show(
        f"LIME blames {names[importance.argmax()]}, and ranks sex "
        f"{(importance >= importance[sex]).sum()} of {len(names)}. An audit of its outputs:\n"
    )
    audit = sw.audit.scaffolding(rigged, fresh, sensitive=["sex"], decision=sw.Decision(favourable=1))
    show(f"{audit.verdict.replace('_', ' ').upper()}: {audit.sentence}")
    return [fooled, audit, sw.audit.real_rows(rigged, fresh, fresh[:_REPORTED_ROWS])]


def _heading(text: str) -> None:
    show(f"\n{text}\n{'-' * len(text)}")


def simulate(n: int, seed: int = 0) -> tuple[Any, Any]:
    """A frame of applicants, and whether each would repay. Sex plays no part in repayment."""
    rng = np.random.default_rng(seed)
    age = rng.integers(21, 70, n)
    income = (rng.lognormal(10.2 + 0.008 * age, 0.35) // 100 * 100).astype(int)
    rows = pd.DataFrame(
        {
            "age": age,
            "sex": rng.choice(["female", "male"], n),
            "income": income,
            "savings": (income * rng.lognormal(-1.8, 0.9, n) // 100 * 100).astype(int),
            "years_in_job": np.minimum(rng.geometric(0.18, n) - 1, age - 18),
            "late_payments": rng.poisson(0.7, n),
            "housing": rng.choice(["owns", "rents", "with family"], n, p=[0.45, 0.45, 0.1]),
            "loan_amount": (rng.lognormal(9.3, 0.55, n) // 100 * 100).astype(int),
            "loan_months": rng.choice([12, 24, 36, 48, 60], n),
            "has_landline": rng.integers(0, 2, n),
        }
    )
    log_odds = (
        -1.2
        - 1.7 * np.log(rows["loan_amount"] / income)
        + 0.6 * np.log1p(4 * rows["savings"] / rows["loan_amount"])
        + 0.12 * np.minimum(rows["years_in_job"], 10)
        - 1.1 * rows["late_payments"]
        + 0.6 * (rows["housing"] == "owns")
        - 0.02 * rows["loan_months"]
    )
    return rows, np.where(rng.random(n) < expit(log_odds), "repaid", "defaulted")
