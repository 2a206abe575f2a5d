"""Pairwise interactions against exact truth and against shapiq."""
