"""Explanations of tabular models: coverage, model calls, wall time and memory."""
