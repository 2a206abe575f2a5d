"""Any model as a checked function from a batch to a matrix of numbers."""

from surewhy.models.adapters import adapt
from surewhy.models.answers import Answer
from surewhy.models.model import Model
from surewhy.models.probabilities import Probabilities
from surewhy.models.targets import target_columns, target_label

__all__ = ["Answer", "Model", "Probabilities", "adapt", "target_columns", "target_label"]
