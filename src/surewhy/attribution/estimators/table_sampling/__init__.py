"""Shapley values against a whole background table.

The value is a mean over background rows of one-baseline games, in which the features that equal the
input's are null players. Each row gets its own coalitions, so errors average out across rows.
docs/theory/table-shapley.md derives the estimate and its interval.

- `cells`: the population of (feature, background row) cells, with size measures and covariates.
- `survey` samples marginal contributions from it, and `survey_fit` turns them into values and errors.
- `row_regression` solves each row's game once the budget nears enumeration, and ends exact.
- `background_shapley` chooses between the two and pools their results.
"""
