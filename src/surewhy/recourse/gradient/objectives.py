"""The four objectives of Slack et al. (2021), each as weights on the same few terms.

With c a candidate, x the search's input and s = sigmoid(log-odds of c past the threshold), a search minimises

    pressure * loss(c) + sum_j weight_j |c_j - x_j| + square |c - x|^2 + pull |c - prototype|_1 - spread det K

averaged over its candidates. Columns are in standard deviations, and K_ab = 1 / (1 + cost from a to b).
"""

from dataclasses import dataclass

from surewhy.arguments import check_between, check_choice, check_count


@dataclass(frozen=True)
class Objective:
    first_pressure: float
    doublings: int
    in_mads: bool  # weight_j is the cost of one standard deviation of column j, not 1
    hinge: bool = False  # loss is max(0, 1 - log-odds) with its corner rounded, not (1 - s)^2
    square: float = 0.0
    pull: float = 0.0
    spread: float = 0.0
    candidates: int = 1


OBJECTIVES = {
    "wachter": Objective(1e-3, 40, in_mads=True),
    "sparse_wachter": Objective(1e-3, 40, in_mads=False, square=1.0),
    "prototypes": Objective(1.0, 30, in_mads=False, square=1.0, pull=0.1),
    "dice": Objective(0.1, 30, in_mads=True, hinge=True, spread=1.0, candidates=4),
}


@dataclass(frozen=True)
class GradientSearch:
    """A local search down the gradient of a torch module, for `counterfactuals(method=...)`.

    objective: "wachter", "sparse_wachter", "prototypes" or "dice".
    noise: start this many standard deviations of normal noise away from the row.
    steps: the most steps at each weight on the prediction loss. The weight doubles until a plan is found.

    >>> GradientSearch("wachter", noise=1.0)
    GradientSearch(objective='wachter', noise=1.0, steps=100)
    """

    objective: str = "wachter"
    noise: float = 0.0
    steps: int = 100

    def __post_init__(self) -> None:
        check_choice("objective", self.objective, OBJECTIVES)
        check_count("steps", self.steps)
        if self.noise != 0:
            check_between("noise", self.noise)

    @property
    def name(self) -> str:
        return self.objective + (f" (noise {self.noise:g})" if self.noise else "")
