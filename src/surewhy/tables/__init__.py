"""Arrays and frames as a lossless matrix of codes, and back to exactly what the user gave."""

from surewhy.tables.columns import Column, same_codes
from surewhy.tables.encoding import encode
from surewhy.tables.schema import Groups, Schema, resolve_groups

__all__ = ["Column", "Groups", "Schema", "encode", "resolve_groups", "same_codes"]
