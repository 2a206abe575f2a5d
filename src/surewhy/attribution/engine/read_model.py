"""A reading of a model, held against what the model itself answers."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import expit

from surewhy.arrays import Bools, Floats, Ints
from surewhy.attribution.engine.background_outputs import ScoredBackground
from surewhy.attribution.engine.links import apply_link
from surewhy.attribution.estimators.estimator import Method
from surewhy.attribution.estimators.interactions import ShapleyInteractions
from surewhy.attribution.estimators.shapley import Shapley
from surewhy.attribution.maskers.table import BoundTable, Donors
from surewhy.attribution.reading.reader import Reader, Values, separating_masks
from surewhy.caching import Cache, Kept
from surewhy.models.evaluator import Evaluator
from surewhy.tables.schema import Schema

_MOST_KEYS = 2**24  # a row then takes about as long as sampling it would
_FIRST_LOOK, MIXED_PAIRS = 512, 128
_ENOUGH_SCORES = 32  # different ones, to show that the outputs lie on a line
_UNSATURATED = 10.0  # log-odds that single precision still holds to three places
_MOST_KEPT = 256


@dataclass(frozen=True)
class Line:
    """One of the model's outputs, after the link, as `slope * score + intercept`."""

    link: str
    score: int
    slope: float
    intercept: float
    tolerance: float  # for the library's own rounding, before and after the link
    rounding: float
    is_sure: bool  # otherwise each input's own mixes are checked too

    def at(self, scores: Any) -> Floats:
        return self.slope * scores + self.intercept

    def fits(self, scores: Floats, outputs: Floats) -> Bools:
        ends = [self.at(scores) + gap for gap in (-self.tolerance, self.tolerance)]
        low, high = map(expit, ends) if self.link == "logit" else ends
        return (low - self.rounding <= outputs) & (outputs <= high + self.rounding)


class ReadModel:
    """`line` is the gate: without one, the reading serves only as a control variate."""

    def __init__(self, reader: Reader, schema: Schema, scored: ScoredBackground) -> None:
        self.reader, self._schema, self._outputs, self.model = reader, schema, scored.outputs, scored.model
        self.n_outputs = scored.outputs.shape[1]
        self._lines, self._mixed = Cache[Line | None](_MOST_KEPT), Cache[tuple[Floats, Floats]](1)

    @classmethod
    def of(cls, scored: ScoredBackground, schema: Schema, donors: Donors) -> Self | None:
        reader = None if scored.model.returns_labels else Reader.of(scored.model, schema, donors)
        return cls(reader, schema, scored) if reader else None

    @property
    def n_inputs(self) -> int:
        """The mixed rows that the model answers for any `line`."""
        return 2 * (MIXED_PAIRS if self.reader.by_column else max(len(self._outputs), MIXED_PAIRS))

    def adds_up_on(self, link: str) -> bool:
        return self.line(self.n_outputs - 1, link) is not None

    def line(self, column: int, link: str) -> Line | None:
        return self._lines.get((column, link), partial(self._checked_line, column, link))

    def values(self, owners: Ints) -> "Values | None":
        parts = self.reader.against(owners, _MOST_KEYS)
        return parts[0] if parts else None

    def base_value(self, line: Line) -> float:
        return float(
            line.at(np.average(self.reader.background_scores(line.score), weights=self.reader.weights))
        )

    def mixes(self, schema: Schema, codes: Floats, matrix: Floats, owners: Ints) -> tuple[Floats, Floats]:
        """For each input, mixes with a background row that part every two features, both ways round.

        Returns their matrix as the reading composes it, and the model's own outputs, input by input.
        """
        masks = separating_masks(len(self.reader.donors))
        masks, rows = np.vstack([masks, ~masks]), np.arange(len(codes)).repeat(2 * len(masks))
        donors = (schema.row_hashes(codes) % len(self._outputs)).astype(np.intp)[rows]
        return self._mix(schema, codes[rows], matrix[rows], donors, np.tile(masks, (len(codes), 1)), owners)

    def _mix(
        self, schema: Schema, codes: Floats, matrix: Floats, donors: Ints, keep: Bools, owners: Ints
    ) -> tuple[Floats, Floats]:
        table = self.reader.donors
        outputs = Evaluator(self.model).on_rows(
            schema, np.where(keep[:, table.of_column], codes, table.codes[donors])
        )
        return np.where(keep[:, owners], matrix, self.reader.background[donors]), outputs

    def _checked_line(self, column: int, link: str) -> Line | None:
        """The cheapest checks come first."""
        reader, outputs = self.reader, self._outputs[:, column]
        found = reader.score_of(column, self.n_outputs)
        if found is None or (link == "logit" and not 0 <= outputs.min() <= outputs.max() <= 1):
            return None
        some, is_single = slice(None, None, -(-len(outputs) // _FIRST_LOOK)), _is_single(self._outputs[:, -1])
        first = reader.scores(reader.background[some], found[0])
        if not _fitted(first, outputs[some], link, *found, is_single) or not self.values(reader.known_owners):
            return None
        if not (line := _fitted(reader.background_scores(found[0]), outputs, link, *found, is_single)):
            return None
        matrix, mixed = self._mixed.get(None, self._mixed_background)
        return line if line.fits(reader.scores(matrix, line.score), mixed[:, column]).all() else None

    def _mixed_background(self) -> tuple[Floats, Floats]:
        """Behind a step of the user's own every row takes part: a rare one may show that it joins columns."""
        reader, rng, n = self.reader, np.random.default_rng(0), self.n_inputs // 2
        rows = np.tile(np.resize(rng.permutation(len(self._outputs)), n), 2)
        donors, keep = (
            rng.integers(len(self._outputs), size=n),
            rng.integers(2, size=(n, len(reader.donors)), dtype=bool),
        )
        codes, matrix = reader.donors.codes[rows], reader.background[rows]
        return self._mix(
            self._schema, codes, matrix, np.tile(donors, 2), np.vstack([keep, ~keep]), reader.known_owners
        )


def _is_single(outputs: Floats) -> bool:
    with np.errstate(over="ignore"):
        return bool((outputs.astype(np.float32) == outputs).all())


def _fitted(
    scores: Floats, outputs: Floats, link: str, score: int, sign: int, is_single: bool
) -> Line | None:
    """The slope is the sign, unless a calibrator, a scaled target or the objective stretches the score."""
    linked = apply_link(link, outputs)
    clear = np.abs(linked) < _UNSATURATED if link == "logit" else np.ones(len(linked), bool)
    if not clear.any():
        return None
    x, y = scores[clear], linked[clear]
    is_sure, slopes = len(np.unique(x)) >= _ENOUGH_SCORES, [float(sign)]
    if is_sure:
        slopes.append(float(np.cov(x, y)[0, 1] / x.var(ddof=1)))
    for slope in slopes:
        intercept = float(np.median(y - slope * x))
        size = np.abs(slope * scores).max() + abs(intercept)
        tolerance = 1e-6 * np.ptp(slope * scores) + (2e-5 if is_single else 1e-10) * size
        rounding = (link == "logit") * (3e-7 if is_single else 1e-15)
        line = Line(link, score, slope, intercept, tolerance, rounding, is_sure)
        if line.fits(scores, outputs).all():
            return line
    return None


def read_for(method: Method, scored: ScoredBackground, bound: BoundTable, kept: Kept) -> ReadModel | None:
    """The model as it is read against this background, if the method may use that."""
    if not may_read(method):
        return None
    return kept(("read", bound.donors.key), partial(ReadModel.of, scored, bound.schema, bound.donors))


def may_read(method: Method) -> bool:
    return isinstance(method, Shapley | ShapleyInteractions) and method.read
