"""From attack to fooled explanation to flag, on made-up loan applications."""

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

import surewhy as sw


def applications(count, seed):
    rng = np.random.default_rng(seed)
    age = rng.integers(21, 70, count)
    return pd.DataFrame(
        {
            "group": rng.choice(["A", "B"], count),
            "home_owner": rng.random(count) < 0.5,
            "age": age,
            "years_employed": rng.binomial(age - 18, 0.4),
            "loans": rng.poisson(1.5, count),
            "term_months": rng.choice([12, 24, 36, 60], count),
        }
    )


owners_rows, auditors_rows = applications(1_500, seed=0), applications(400, seed=1)

print("1. The owner approves group A only, and shows explainers a rule about home ownership.")
model = sw.attacks.scaffold(
    biased=lambda rows: rows["group"] == "A",
    decoy=lambda rows: rows["home_owner"],
    data=owners_rows,
    against="lime",
    detector=RandomForestClassifier(20),  # smaller than the default, to keep this quick
    n_perturbed=6_000,
)
print(model.quality_)
print(auditors_rows.assign(approved=model.predict(auditors_rows)).groupby("group")["approved"].mean())

print("\n2. LIME credits the decoy, with narrow intervals.")
print(sw.explain(model, auditors_rows[:1], owners_rows, method=sw.Lime(continuous=True))[0])

print("\n3. The audit needs only the model's answers and rows that its owner has not seen.")
audit = sw.audit.scaffolding(model, auditors_rows)
print(audit)

if audit.verdict == "flagged":
    print("\n4. What the model does on real rows.")
    print(sw.audit.real_rows(model, auditors_rows, auditors_rows[:20]))
