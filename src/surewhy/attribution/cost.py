"""How many model calls a request will take, worked out without making any."""

import math
import sys
from dataclasses import dataclass, replace

import numpy as np

from surewhy.attribution.engine.links import LINKS
from surewhy.attribution.engine.read_model import MIXED_PAIRS, ReadModel, may_read
from surewhy.attribution.engine.request import ExplainOptions
from surewhy.attribution.engine.rounds import default_cap, first_round
from surewhy.attribution.engine.screening import screening_cost
from surewhy.attribution.engine.stopping import DEFAULT_SHARE
from surewhy.attribution.estimators.estimator import Problem
from surewhy.attribution.estimators.interactions import ShapleyInteractions
from surewhy.attribution.estimators.screen import Screen
from surewhy.attribution.maskers.masker import BoundMasker
from surewhy.attribution.maskers.table import BoundTable
from surewhy.formatting import counted
from surewhy.models.model import Model
from surewhy.models.reading.unwrapping import read_structure
from surewhy.statistics.repeated_outputs import evenly

TASKS = ("explain", "interactions", "reasons", "counterfactuals")
ROWS_FOR_A_DRY_RUN, ROWS_FOR_A_NOTICE = 50, 3
_CHECKS = {"table": 40, "baseline": 12}  # the guard's calls, and the repeats that show a random model
# Calls per row and feature: medians of the design cases in `python -m benchmarks.cost design`.
_PER_FEATURE = {"table": 300, "baseline": 6, "ranking": 360, "counterfactuals": 150}
_FOR_INTERACTIONS = {"table": 12, "baseline": 6}  # times those; `benchmarks.interactions.accuracy` gives them
_SAMPLE_FOR_PLANS = 1_000  # rows of the data that a search scores
_LARGEST_VALUE = 0.15  # typical of a probability
# Calls from which a run is announced. A local model scores a table's rows far faster than texts or images.
_LONG, _LONG_FOR_LOCAL_TABLES = 5_000, 10_000_000


@dataclass(frozen=True)
class Cost:
    """Model calls, counted in inputs. `shared` is the part of both numbers that more rows would not raise."""

    least: int
    likely: int
    shared: int
    n_rows: int
    assumptions: tuple[str, ...] = ()

    def __str__(self) -> str:
        likely = max(self.least, int(float(f"{self.likely:.2g}"))) if self.likely > self.least else self.least
        rows = f" for {counted(self.n_rows, 'row')}" if self.n_rows else ""
        return " ".join(
            [f"At least {self.least:,} model calls{rows}, and likely {likely:,}.", *self.assumptions]
        )

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.least + other.least,
            self.likely + other.likely,
            self.shared + other.shared,
            max(self.n_rows, other.n_rows),
            tuple(dict.fromkeys(self.assumptions + other.assumptions)),
        )

    def for_rows(self, n_rows: int) -> "Cost":
        """For another number of rows like these."""
        least, likely = (
            self.shared + max(one - self.shared, 0) * n_rows // self.n_rows
            for one in (self.least, self.likely)
        )
        return replace(self, least=least, likely=likely, n_rows=n_rows)

    def unshared(self) -> "Cost":
        """Where an earlier request has paid for the shared part."""
        return replace(self, least=self.least - self.shared, likely=self.likely - self.shared, shared=0)


def estimate_cost(bound: BoundMasker, options: ExplainOptions, task: str, most_rows: int) -> Cost:
    """`least` looks at `most_rows` rows. Each other one counts as the cheapest of those."""
    n_rows, rows = len(bound), evenly(len(bound), min(len(bound), most_rows)).tolist()
    kind = "baseline" if bound.background is None else "table"
    shared = 0 if bound.background is None else len(bound.background)
    assumptions = []
    if task == "counterfactuals":
        per_row = [(1, _PER_FEATURE[task] * len(bound.instance(0).names))] * len(rows)
        shared = min(shared, _SAMPLE_FOR_PLANS)
    else:
        ranked = replace(options, top=1) if task == "reasons" else options
        per_row = [_row_cost(bound, row, kind, ranked) for row in rows]
    least, likely = np.array(per_row).T
    if task in ("reasons", "counterfactuals"):
        least = np.ones_like(least)
        assumptions.append("That is if every row is adverse; a favourable one takes about one call.")
    elif options.within is not None and (likely > least).any():
        assumptions.append(f"That is if the largest attributions are about {_LARGEST_VALUE}.")
    return Cost(
        least=shared + int(least.sum() + least.min() * (n_rows - len(rows))),
        likely=shared + _CHECKS[kind] + int(likely.mean() * n_rows),
        shared=shared,
        n_rows=n_rows,
        assumptions=tuple(assumptions),
    )


def is_likely_read(model: Model, options: ExplainOptions, task: str) -> bool:
    """Only the model's answers can show for sure that it adds up as it is read."""
    own = model.adds_up_on if model.scale == "probability" else "identity"
    link = options.link or (own if task == "reasons" else "identity")
    if not may_read(options.method) or link != own:
        return False
    return (link == "identity" or len(model.classes or ()) == 2) and read_structure(model) is not None


def cost_of_reading(bound: BoundTable) -> Cost:
    shared = len(bound.background) + 2 * MIXED_PAIRS
    assumption = "That is if the model is small enough to be read, and answers as its reading does."
    return Cost(shared + len(bound), shared + len(bound), shared, len(bound), (assumption,))


def _row_cost(bound: BoundMasker, row: int, kind: str, options: ExplainOptions) -> tuple[int, int]:
    """The least and the likely calls. An estimator's first round does not depend on the model's answers."""
    instance = bound.instance(row)
    if isinstance(options.method, Screen):
        return screening_cost(instance, options)
    background, d = instance.background or bound.background, len(instance.names)
    outputs = np.linspace(0, 0.5, 1 if bound.background is None else len(bound.background))[:, None]
    problem = Problem(
        d, np.ones(1), outputs, np.zeros(1), np.random.default_rng(0), background, instance.codes
    )
    estimator, opened = options.method.start(problem), 2 + (kind == "baseline")
    left = max(options.budget - opened, 0) if options.budget else default_cap(estimator, kind)
    left = max(left, int(min(estimator.least, estimator.exact_cost)))  # the run refuses a smaller budget
    first = first_round(estimator, kind, options, left)
    typical = d * _PER_FEATURE["ranking" if kind == "table" and options.top and not options.within else kind]
    typical *= _FOR_INTERACTIONS[kind] if isinstance(options.method, ShapleyInteractions) else 1
    if options.within is not None:
        typical = math.ceil(
            min(typical * min(DEFAULT_SHARE * _LARGEST_VALUE / options.within, 1e6) ** 2, left)
        )
    likely = opened + int(max(first, min(typical, estimator.exact_cost, left)))
    # A round may end a few masks short, and with one baseline a mask that is drawn twice is asked once.
    return opened + (first if first == estimator.exact_cost else int(0.8 * first)), likely


def may_be_long(model: Model, bound: BoundMasker, options: ExplainOptions) -> bool:
    """A quick test, which spares small requests the estimate."""
    if bound.background is None:
        return len(bound) * (options.budget or _LONG) >= _LONG
    return model.is_remote or len(bound) * (options.budget or 250_000) >= _LONG_FOR_LOCAL_TABLES


def say_before_long_run(
    cost: Cost, model: Model, progress: bool | None, read: ReadModel | None = None, link: str | None = None
) -> None:
    """One line on standard error, unless the run is short or `progress` is False."""
    is_local_table = cost.shared and not model.is_remote
    if progress is not False and cost.likely >= (_LONG_FOR_LOCAL_TABLES if is_local_table else _LONG):
        advice = "To cap them, give max_calls." if model.is_remote else "A budget caps each row."
        links = list(filter(read.adds_up_on, LINKS)) if read else []
        if links and (link or "identity") not in links:
            advice = 'With link="{0}" (--link {0}) the values are exact, and take one call for each row.'
            advice = advice.format(links[0])
        print(f"surewhy: this is a long run. {cost} {advice}", file=sys.stderr)
