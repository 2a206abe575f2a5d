"""Explanations that are the coefficients of a linear model fitted to perturbations.

docs/theory/linear-surrogates.md derives the estimates and their intervals.

- `neighbourhoods` draws samples from LIME's kernel or from the Shapley kernel.
- `fit` streams them into least squares, with sandwich standard errors.
- `posterior` puts the conjugate Bayesian model on the same sums, for BayesLIME and BayesSHAP.
"""
