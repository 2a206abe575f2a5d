"""One HTML file that a reviewer can read, print and sign."""

from surewhy.reporting.page import report

__all__ = ["report"]
