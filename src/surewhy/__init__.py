"""Explain any model's predictions, and say how far each explanation can be trusted."""

from surewhy.lazy import lazy_names
from surewhy.version import __version__ as __version__

_HOMES = {
    "InputError": "errors",
    "ModelOutputError": "errors",
    "PrecisionWarning": "errors",
    "load": "results.storage",
    "explain": "explaining",
    "refine": "explaining",
    "Table": "maskers.table",
    "Text": "maskers.text",
    "Image": "maskers.image",
    "Array": "maskers.array",
    "Shapley": "methods.shapley",
    "Lime": "methods.lime",
    "BayesLime": "methods.bayes",
    "BayesShap": "methods.bayes",
    "counterfactuals": "recourse",
    "Constraints": "recourse",
    "attacks": "attacks",
    "audit": "audit",
    "plot": "plot",
    "report": "reporting",
    "batch": "batching",
    "Shards": "batching",
    "Answer": "models",
    "Probabilities": "models",
}
__all__ = list(_HOMES)
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
