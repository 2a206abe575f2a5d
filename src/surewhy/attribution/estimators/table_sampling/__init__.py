"""Shapley values against a whole background table.

The value is a mean over background rows of one-baseline games, in which the features that equal the
input's are null. Each row gets its own coalitions, so errors average out across rows.

- `survey` samples marginal contributions from (feature, row) cells; `survey_fit` turns them into values,
  and `survey_errors` into their variances.
- `row_regression` solves each row's game once the budget nears enumeration, and ends exact.
- `stages` chooses between the two and pools their results.
"""
