"""The language between methods and maskers: which features to keep, and what replaces the others."""
