"""Any model as a checked function from a batch to a matrix of numbers."""

from surewhy.models.adapters import adapt
from surewhy.models.answers import Answer
from surewhy.models.model import Model, stack_outputs, widen
from surewhy.models.probabilities import Probabilities
from surewhy.models.targets import target_columns, target_label

__all__ = [
    "Answer",
    "Model",
    "Probabilities",
    "adapt",
    "stack_outputs",
    "target_columns",
    "target_label",
    "widen",
]
