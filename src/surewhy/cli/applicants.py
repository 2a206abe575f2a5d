"""The simulated loan applicants of the demo."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit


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
