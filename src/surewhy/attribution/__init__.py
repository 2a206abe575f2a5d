"""Attributions: maskers turn masks into model inputs, estimators turn outputs into values, and the engine
runs the two."""
