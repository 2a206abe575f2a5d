"""The changes open to one row, as a box of numbers that a search can move in.

A *state* has one entry per feature that can change. A *scale* (a number or a date) holds its value.
A *choice* (a category, a one-hot group, a missing value) holds an index into its options, and 0 is
what the row has now.
"""

import math
from dataclasses import dataclass

import numpy as np

from surewhy.arrays import Bools, Floats, Ints
from surewhy.recourse.column_limits import Limit
from surewhy.recourse.limits import Limits
from surewhy.tables.columns import same_codes

_ALL = slice(None)


class NoRoom(Exception):
    """The constraints leave a row no state at all. The message says which one."""


@dataclass(frozen=True)
class Choice:
    columns: list[int]
    options: Floats  # (options, columns) codes
    factor: float
    complete: bool = True  # False if the options only sample what is allowed


class Space:
    def __init__(self, limits: Limits, row: Floats, toward: int = 1) -> None:
        """`toward` is +1 if the row's score must rise, and -1 if it must fall."""
        self.row, by_column = row, limits.for_row(row)
        scales, self.grids, self.choices = _features(limits, by_column, row, toward)
        self.columns = np.array([j for j, _ in scales], dtype=np.intp)
        own = [by_column[j] for j in self.columns]
        described = [
            (row[j], *span, limit.factor / limit.mad, limit.step.numerator, limit.step.denominator, math.inf)
            for (j, span), limit in zip(scales, own, strict=True)
        ] + [(0, 0, 0, len(choice.options) - 1, choice.factor, 1, 1, 1) for choice in self.choices]
        table = np.array(described, dtype=np.float64).reshape(-1, 8).T.copy()
        # `home` is the least change that obeys the ranges: the row itself, unless it lies outside one.
        self.origin, self.home, self.low, self.high, self.weights = table[:5]
        # Each step as a fraction, and the most distance that is paid for: any switch of a choice counts as 1.
        self._numerators, self._denominators, self._cap = table[5:]
        self.size, self.n_scales = len(described), len(scales)
        self.steps = self._numerators / self._denominators
        self.is_choice = np.arange(self.size) >= self.n_scales
        self.countable = all(limit.stepped or limit.values is not None for limit in own)
        self._single_precision = [
            j for j, limit in zip(self.columns, own, strict=True) if limit.dtype is np.float32
        ]
        self.max_changes = limits.constraints.max_changes or self.size
        self.max_cost = limits.constraints.max_cost or math.inf

    def feature_costs(self, values: Floats, features: Ints | slice | int = _ALL) -> Floats:
        return (
            np.minimum(np.abs(values - self.origin[features]), self._cap[features]) * self.weights[features]
        )

    def costs(self, states: Floats) -> Floats:
        return self.feature_costs(states).sum(axis=-1)

    def within_cap(self, states: Floats) -> Bools:
        return (states != self.origin).sum(axis=-1) <= self.max_changes

    def snap(self, values: Floats, features: Ints | slice | int = _ALL) -> Floats:
        """The nearest allowed values: of whole states, or of `features` one by one."""
        numerator, denominator = self._numerators[features], self._denominators[features]
        home = self.home[features]
        # Dividing last gives 0.3 where multiplying by the step would give 0.30000000000000004.
        snapped = np.rint(values * denominator / numerator) * numerator / denominator
        snapped = np.minimum(np.maximum(snapped, self.low[features]), self.high[features])
        for feature, grid in self.grids.items():
            at = np.broadcast_to(np.arange(self.size)[features] == feature, values.shape)
            snapped[at] = grid[np.searchsorted((grid[1:] + grid[:-1]) / 2, values[at])]
        return np.where(np.abs(values - home) <= np.abs(values - snapped), home, snapped)

    def trim(self, states: Floats, worth: Floats | None = None) -> Floats:
        """Undo each state's least worthy changes, by default its smallest, until it meets the cap."""
        if self.max_changes >= self.size:
            return states
        worth = np.where(states == self.home, -np.inf, self.feature_costs(states) if worth is None else worth)
        worth[:, self.home != self.origin] = np.inf
        dropped = np.argsort(-worth, axis=1, kind="stable")[:, self.max_changes :]
        trimmed = states.copy()
        np.put_along_axis(trimmed, dropped, self.home[dropped], axis=1)
        return trimmed

    def values_within(self, feature: int, cost: float, most: int) -> Floats | None:
        """Every value of a countable feature that costs at most `cost`, or None if there are too many."""
        if feature in self.grids:
            values = self.grids[feature]
        else:
            reach = math.inf if self.is_choice[feature] else cost / self.weights[feature]
            low = max(self.low[feature], self.origin[feature] - reach)
            high = min(self.high[feature], self.origin[feature] + reach)
            step = self.steps[feature]
            if (high - low) / step > most:
                return None
            values = self.snap(np.arange(round(low / step), round(high / step) + 1) * step, feature)
        values = np.union1d(values, self.home[feature])
        return values[self.feature_costs(values, feature) <= cost]

    def codes(self, states: Floats) -> Floats:
        """The table rows behind (n, size) states."""
        if self.n_scales == len(self.row):
            codes = states.copy()
        else:
            codes = np.tile(self.row, (len(states), 1))
            codes[:, self.columns] = states[:, : self.n_scales]
        for picks, choice in zip(states.T[self.n_scales :].astype(np.intp), self.choices, strict=True):
            codes[:, choice.columns] = choice.options[picks]
        if self._single_precision:
            codes[:, self._single_precision] = codes[:, self._single_precision].astype(np.float32)
        return codes

    def nearest_states(self, codes: Floats) -> Floats:
        """The allowed states that come closest to some table rows."""
        states = np.tile(self.home, (len(codes), 1))
        wanted = codes[:, self.columns]
        states[:, : self.n_scales] = np.where(np.isnan(wanted), self.home[: self.n_scales], wanted)
        for feature, choice in enumerate(self.choices, self.n_scales):
            gaps = np.abs(codes[:, None, choice.columns] - choice.options).sum(axis=2)
            if choice.complete:
                gaps = (gaps != 0).astype(np.float64)  # a level that is not on offer leaves the row's own
            states[:, feature] = np.nan_to_num(gaps, nan=np.inf).argmin(axis=1)
        return self.snap(states)

    def carried_out(self, wanted: Floats) -> Floats:
        """Table rows, with each number moved to the nearest allowed value."""
        codes = wanted.copy()
        codes[:, self.columns] = self.codes(self.nearest_states(wanted))[:, self.columns]
        return codes

    def moved(self, base: Floats, features: Ints, values: Floats) -> Floats:
        """Copies of `base`, each with one feature set to one value."""
        states = np.tile(base, (len(features), 1))
        states[np.arange(len(features)), features] = values
        return states


def _features(
    limits: Limits, by_column: list[Limit], row: Floats, toward: int
) -> tuple[list[tuple[int, tuple[float, float, float]]], dict[int, Floats], list[Choice]]:
    """Each scale's column and (home, low, high); the values of those that list them; and the choices."""
    scales: list[tuple[int, tuple[float, float, float]]] = []
    grids, choices = {}, []
    for j, own in zip(limits.singles, row[limits.singles].tolist(), strict=True):
        limit = by_column[j]
        if limit.column.kind == "category" or not math.isfinite(own):
            choices.append(_choice(limit, j, row[j : j + 1], toward))
            continue
        home, low, high, grid = _scale(limit, own, toward)
        if low <= high and not low == high == own:
            if grid is not None:
                grids[len(scales)] = grid
            scales.append((j, (home, low, high)))
    for group in limits.groups:
        now, allowed = row[group.columns], ~same_codes(group.patterns, row[group.columns]).all(axis=1)
        for j, own, new in zip(group.columns, now, group.patterns.T, strict=True):
            limit = by_column[j]
            allowed &= (new == own) | (limit.permits(own, new) & (limit.clip(new) == new))
        if group.merits is not None and len(
            own_merit := group.merits[same_codes(group.patterns, now).all(axis=1)]
        ):
            allowed &= toward * (group.merits - own_merit[0]) > 0
        others = group.patterns[allowed]
        choices.append(Choice(group.columns, np.array([now, *others]), group.factor))
    return scales, grids, [choice for choice in choices if len(choice.options) > 1]


def _choice(limit: Limit, j: int, own: Floats, toward: int) -> Choice:
    is_category = limit.column.kind == "category"
    if is_category:
        assert limit.values is not None
        others = limit.values[limit.values != own]
        if limit.frozen or limit.direction:
            others = others[limit.permits(own[0], others)]
        if (merits := limit.merits) and own[0] in merits:
            others = others[[toward * (merits[other] - merits[own[0]]) > 0 for other in others]]
    elif limit.frozen or limit.direction or limit.fillers is None:
        others = np.empty(0)  # no direction can be told from a missing value
    else:
        others = limit.fillers if limit.values is not None else limit.clip(limit.fillers)
        if limit.stepped and limit.values is None:
            others = np.rint(others / float(limit.step)) * limit.step.numerator / limit.step.denominator
        others = np.array(list(dict.fromkeys(others[others == limit.clip(others)])))
    return Choice([j], np.concatenate([own, others])[:, None], limit.factor, complete=is_category)


def _scale(limit: Limit, own: float, toward: int) -> tuple[float, float, float, Floats | None]:
    """The home value, the least and greatest new value, and every new value if they are listed."""
    low, high = limit.span(own)
    may_stay, grid = low <= own <= high, None
    if limit.values is not None:
        grid = limit.values[(low <= limit.values) & (limit.values <= high)]
        low, high = (grid[0], grid[-1]) if len(grid) else (math.inf, -math.inf)
    elif limit.stepped:
        numerator, denominator = limit.step.numerator, limit.step.denominator
        low = math.ceil(low * denominator / numerator - 1e-9) * numerator / denominator
        high = math.floor(high * denominator / numerator + 1e-9) * numerator / denominator
    elif limit.dtype is np.float32:
        low, high = _float32_toward(low, math.inf), _float32_toward(high, -math.inf)
    if not may_stay and low > high:
        ends = ["any" if end is None else limit.column.text(end) for end in (limit.low, limit.high)]
        raise NoRoom(
            f"{limit.column.name} is {limit.column.text(own)}, outside its range of {ends[0]} to {ends[1]}, "
            "and the other constraints keep it from moving there"
        )
    home = own if may_stay else min(max(own, low), high)
    if limit.stays:
        return home, home, home, None if grid is None else np.array([home])
    if lean := limit.lean * toward:
        low, high = (max(low, home), high) if lean > 0 else (low, min(high, home))
        if grid is not None:
            grid = grid[(low <= grid) & (grid <= high)]
            low, high = (grid[0], grid[-1]) if len(grid) else (math.inf, -math.inf)
    return home, low, high, grid


def _float32_toward(value: float, side: float) -> float:
    """The nearest float32 that is `value` or lies on `side` of it."""
    rounded = np.float32(value)
    overshot = (float(rounded) - value) * math.copysign(1, side) < 0
    return float(np.nextafter(rounded, np.float32(side)) if overshot else rounded)
