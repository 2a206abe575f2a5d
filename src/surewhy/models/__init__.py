"""Any model as a checked function from a batch to a matrix of numbers."""

from surewhy.models.adapters import adapt
from surewhy.models.model import Model
from surewhy.models.targets import target_columns, target_label

__all__ = ["Model", "adapt", "target_columns", "target_label"]
