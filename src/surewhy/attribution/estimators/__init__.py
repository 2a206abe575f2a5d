"""Shapley and LIME estimators. An estimator sees masks and numbers, never inputs or the model."""
