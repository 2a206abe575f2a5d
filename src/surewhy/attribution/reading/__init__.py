"""Exact Shapley values from a model's own trees or coefficients. See docs/theory/reading.md."""
