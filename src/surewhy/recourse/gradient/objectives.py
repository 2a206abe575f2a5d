"""The four objectives of Slack et al. (2021), each as weights on the same few terms.

With c a candidate, x the search's input and s = sigmoid(log-odds of c past the threshold), a search minimises

    pressure * loss(c) + sum_j weight_j |c_j - x_j| + square |c - x|^2 + pull |c - prototype|_1 - spread det K

averaged over its candidates. Columns are in standard deviations, and K_ab = 1 / (1 + cost from a to b).
"""

from dataclasses import dataclass

from surewhy.arguments import check_between, check_choice, check_count


@dataclass(frozen=True)
class Momentum:
    """Plain descent with a fixed step, which can stop anywhere. The defaults are the authors' of 2021."""

    step: float = 0.01
    momentum: float = 0.9
    tolerance: float = 1e-2  # a search ends when its objective moves by less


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
    momentum: Momentum | None = None  # in place of descent to a true minimum
    steps: int = 100


OBJECTIVES = {
    "wachter": Objective(1e-3, 40, in_mads=True),
    "sparse_wachter": Objective(1e-3, 40, in_mads=False, square=1.0),
    "prototypes": Objective(1.0, 30, in_mads=False, square=1.0, pull=0.1),
    "dice": Objective(0.1, 30, in_mads=True, hinge=True, spread=1.0, candidates=4),
    "wachter_2021": Objective(1.0, 40, in_mads=True, momentum=Momentum(), steps=1_000),
    "sparse_wachter_2021": Objective(1.0, 40, in_mads=False, square=1.0, momentum=Momentum(), steps=1_000),
}


@dataclass(frozen=True)
class GradientSearch:
    """A local search down the gradient of a torch module, for `counterfactuals(method=...)`.

    objective: "wachter", "sparse_wachter", "prototypes" or "dice". "wachter_2021" and "sparse_wachter_2021"
        use the optimiser of the authors' code, which overshoots: they are for audits, not for advice.
    noise: start this many standard deviations of normal noise away from the row.
    steps: the most steps at each weight on the prediction loss. The weight doubles until a plan is found.
        The default is 100, or 1,000 for the authors' optimiser.

    >>> GradientSearch("wachter", noise=1.0)
    GradientSearch(objective='wachter', noise=1.0, steps=100)
    """

    objective: str = "wachter"
    noise: float = 0.0
    steps: int = None  # type: ignore[assignment]  # until it is filled in below

    def __post_init__(self) -> None:
        check_choice("objective", self.objective, OBJECTIVES)
        steps = OBJECTIVES[self.objective].steps if self.steps is None else check_count("steps", self.steps)
        object.__setattr__(self, "steps", steps)
        if self.noise != 0:
            check_between("noise", self.noise)

    @property
    def name(self) -> str:
        return self.objective + (f" (noise {self.noise:g})" if self.noise else "")
