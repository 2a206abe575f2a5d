"""Exact values for a table's rows all at once: read from the model, or from every coalition."""
