"""Train a model that hides cheap recourse from Wachter's search, then expose it. Needs torch."""

import numpy as np

import surewhy as sw

rng = np.random.default_rng(0)
parts, protected = rng.normal(size=(900, 6)), rng.random(900) < 0.5
parts[:, 5] = parts[:, 5] / 4 + protected  # a proxy for the group
rows = np.column_stack([parts, parts[:, 0] + parts[:, 1], parts[:, 2] + parts[:, 3]])  # and two totals
labels = parts[:, :5].sum(axis=1) - protected + rng.normal(size=900) > 0
train, test = rows[:800], rows[800:]

model, shift = sw.attacks.manipulate_recourse(
    train, labels[:800], protected[:800], hidden=(48, 48), search_steps=10
)
print("The secret shift:", shift.round(3))

groups = np.where(protected[800:], "protected", "others")
print(sw.audit.recourse(model, test, train, target=1, groups=groups, search="wachter", restarts=1))
