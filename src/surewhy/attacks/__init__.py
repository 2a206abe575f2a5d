"""Models and samples that mislead explainers, for testing a review process."""

from surewhy.lazy import lazy_names

_HOMES = {
    "scaffold": "scaffolding",
    "biased_background": "background_sampling",
    "manipulate_recourse": "recourse_manipulation",
}
__all__ = list(_HOMES)
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
