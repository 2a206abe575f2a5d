"""Checks on whether an explanation, or a piece of recourse advice, can be trusted."""

# Each function takes the place of the module of its name, so these cannot wait for first use.
from surewhy.audit.attributions.audit import attributions
from surewhy.audit.background import background
from surewhy.audit.disparity import disparity
from surewhy.audit.faithfulness import faithfulness
from surewhy.audit.monotone import monotone
from surewhy.audit.real_rows import real_rows
from surewhy.audit.recourse.audit import recourse
from surewhy.audit.scaffolding.audit import scaffolding
from surewhy.audit.stability import stability

__all__ = [
    "attributions",
    "background",
    "disparity",
    "faithfulness",
    "monotone",
    "real_rows",
    "recourse",
    "scaffolding",
    "stability",
]
