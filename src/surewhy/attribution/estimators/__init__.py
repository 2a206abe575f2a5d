"""Shapley and LIME estimators. An estimator sees masks and numbers, never inputs or the model.

`estimator` says what the engine asks of one. The public methods (`shapley`, `lime`, `bayes`) hold options
and pick an estimator from one of three families:

- `table_sampling`: Shapley values against a background table, by survey sampling.
- `gaussian_process`: Shapley values and LIME against one baseline, by Bayesian quadrature.
- `linear_surrogate`: LIME, BayesLIME and BayesSHAP, by linear regression.
"""
