"""What a person could change to get another outcome from a model."""

from surewhy.recourse.constraints import Constraints
from surewhy.recourse.objectives import GradientSearch
from surewhy.recourse.planning import counterfactuals

__all__ = ["Constraints", "GradientSearch", "counterfactuals"]
