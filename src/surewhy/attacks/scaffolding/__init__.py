"""`scaffold`: a model that shows an explainer something other than what it does.

`model` routes each input by a `detector`, which is trained on the `queries` of an explainer.
"""

from surewhy.attacks.scaffolding.model import Scaffold, ScaffoldQuality, scaffold

__all__ = ["Scaffold", "ScaffoldQuality", "scaffold"]
