"""Explanations that are the coefficients of a linear model fitted to perturbations.

A sampler (`neighbourhoods` for LIME, `coalitions` for BayesSHAP) draws from the method's kernel. `fit`
streams its samples into least squares, and `posterior` puts the conjugate model on the same sums.
"""
