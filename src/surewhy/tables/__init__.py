"""Arrays and frames as a lossless matrix of codes, and back to exactly what the user gave."""

from surewhy.tables.columns import Column, same_codes
from surewhy.tables.groups import Groups, resolve_groups
from surewhy.tables.schema import Schema, encode

__all__ = ["Column", "Groups", "Schema", "encode", "resolve_groups", "same_codes"]
