"""The audits of a model validation: disparity, a vendor's files, monotonicity, and comparisons."""
