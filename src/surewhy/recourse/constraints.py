"""What a plan may and may not do, as plain data."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from surewhy.arguments import check_between, check_count
from surewhy.errors import InputError, listing, unknown
from surewhy.recourse.formulas import Formula

_LISTS = ("immutable", "increase_only", "decrease_only", "rules")
_MAPPINGS = ("ranges", "steps", "levels", "one_hot", "at_most", "costs", "derived")


@dataclass(frozen=True, kw_only=True)
class Constraints:
    """Limits that every plan obeys. Columns are given by name, or by position for an array.

    mutable: the only columns that may change.
    immutable: columns that never change.
    derived: per column that follows from others, a formula such as "amount / income" or a function of a
        batch of rows. It is worked out again for every plan, and costs nothing.
    ranges: `(low, high)` per column, in place of the data's range. `None` keeps the data's limit at
        that end. A row that lies outside a range is moved into it. An end may be a formula of the
        applicant's own values, as in `{"amount": ("0.5 * amount", None)}`.
    increase_only, decrease_only: numbers, dates, booleans or ordered categories that move one way.
    steps: per column, a number of which every new value is a multiple. A column that holds only
        whole numbers has a step of 1 without being listed.
    levels: per column, the values that it may change to.
    one_hot: named groups of 0/1 columns that encode one category. A switch is one change, at a cost of 1.
    at_most: `{"a": "b"}` keeps column a at or below column b. For 0/1 columns: a implies b.
    rules: functions from a batch of candidate rows to one boolean each; True allows the row.
    costs: per column or group, a factor on its default cost.
    max_changes, max_cost: caps on a plan's number of changed features and on its cost.
    budget: a hard cap on model inputs per row.
    deadline: seconds for the whole call, after which each row gets the plans found so far.

    >>> Constraints(immutable=["age"], ranges={"amount": (500, 20_000)}, max_changes=2)
    Constraints(immutable=('age',), ranges={'amount': (500, 20000)}, max_changes=2)
    """

    mutable: Sequence[Any] | None = None
    immutable: Sequence[Any] = ()
    derived: Mapping[Any, str | Callable[[Any], Any]] = field(default_factory=dict)
    ranges: Mapping[Any, tuple[Any, Any]] = field(default_factory=dict)
    increase_only: Sequence[Any] = ()
    decrease_only: Sequence[Any] = ()
    steps: Mapping[Any, float] = field(default_factory=dict)
    levels: Mapping[Any, Sequence[Any]] = field(default_factory=dict)
    one_hot: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    at_most: Mapping[Any, Any] = field(default_factory=dict)
    rules: Sequence[Callable[[Any], Any]] = ()
    costs: Mapping[Any, float] = field(default_factory=dict)
    max_changes: int | None = None
    max_cost: float | None = None
    budget: int | None = None
    deadline: float | None = None

    def __post_init__(self) -> None:
        tidy: dict[str, Any] = {name: _as_tuple(getattr(self, name)) for name in _LISTS}
        tidy |= {name: _as_dict(name, getattr(self, name)) for name in _MAPPINGS}
        for name, check in (("ranges", _pair), ("steps", check_between), ("costs", check_between)):
            tidy[name] = {key: check(f"{name}[{key!r}]", value) for key, value in tidy[name].items()}
        for name in ("levels", "one_hot"):
            tidy[name] = {key: _as_tuple(value) for key, value in tidy[name].items()}
        for name in ("max_changes", "budget", "max_cost", "deadline"):
            if (value := getattr(self, name)) is not None:
                whole = name in ("max_changes", "budget")
                tidy[name] = check_count(name, value) if whole else check_between(name, value)
        if self.mutable is not None and not tidy.setdefault("mutable", _as_tuple(self.mutable)):
            raise InputError("mutable is empty, so no plan could change anything. List some columns.")
        if both := [name for name in tidy.get("mutable", ()) if name in tidy["immutable"]]:
            raise InputError(f"{listing(both)} is in both mutable and immutable. Keep it in one.")
        for name, rule in tidy["derived"].items():
            if not callable(rule):
                Formula(_text(f"derived[{name!r}]", rule), f"derived[{name!r}]")
        for name, value in tidy.items():
            object.__setattr__(self, name, value)
        if wrong := [rule for rule in self.rules if not callable(rule)]:
            raise TypeError(f"rules must be functions of a batch of rows, not {listing(wrong)}.")

    @classmethod
    def from_mapping(cls, options: Mapping[str, Any]) -> "Constraints":
        """Constraints from a parsed TOML or JSON table, whose keys are this class's options."""
        names = [option.name for option in fields(cls)]
        for key in options:
            if key not in names:
                raise unknown("constraints", key, names)
        return cls(**options)

    def to_mapping(self) -> dict[str, Any]:
        """The options that are set. Functions appear by name, since code is never stored."""
        options = {f.name: value for f in fields(self) if (value := getattr(self, f.name))}
        if self.rules:
            options["rules"] = tuple(rule_name(rule) for rule in self.rules)
        if self.derived:
            options["derived"] = {
                name: rule_name(one) if callable(one) else one for name, one in self.derived.items()
            }
        return options

    def __repr__(self) -> str:
        return f"Constraints({', '.join(f'{name}={value!r}' for name, value in self.to_mapping().items())})"


def rule_name(rule: Callable[[Any], Any]) -> str:
    return getattr(rule, "__name__", type(rule).__name__)


def _as_tuple(items: Any) -> tuple[Any, ...]:
    if items is None:
        return ()
    return tuple(items) if isinstance(items, Iterable) and not isinstance(items, str) else (items,)


def _as_dict(name: str, mapping: Any) -> dict[Any, Any]:
    if mapping is not None and not isinstance(mapping, Mapping):
        raise TypeError(f"{name} must be a mapping with one entry per column, not {mapping!r}.")
    return dict(mapping or {})


def _text(name: str, formula: Any) -> str:
    if not isinstance(formula, str):
        raise TypeError(f"{name} must be a formula in quotes or a function of a batch, not {formula!r}.")
    return formula


def _pair(name: str, span: Any) -> tuple[Any, Any]:
    ends = _as_tuple(span)
    if len(ends) != 2:
        raise InputError(f"{name} must be a pair (low, high), not {span!r}.")
    return ends
