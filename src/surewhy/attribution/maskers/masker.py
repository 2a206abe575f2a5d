"""What the engine asks of a masker."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from surewhy.arrays import Floats
from surewhy.attribution.background import Background
from surewhy.attribution.perturbations import Perturbations
from surewhy.models.model import Model
from surewhy.results.layouts import Layout


@dataclass(frozen=True)
class Instance:
    """One input, split into features."""

    names: tuple[str, ...]
    values: tuple[Any, ...]  # as Python values; None is missing
    key: int  # a hash of the content: it seeds the sampling, and `refine` knows the input by it
    # Tables: the row in the background's codes. Images and arrays: 0 where a feature equals its baseline.
    codes: Floats | None = None
    layout: Layout | None = None  # a stored record that says where the features lie, for drawing
    background: Background | None = None  # in place of the masker's, where inputs differ in their features
    hints: Floats | None = None  # (targets, features): prior odds of mattering, which only steer screening


class BoundMasker(Protocol):
    """A masker bound to a batch of inputs."""

    @property
    def background(self) -> Background | None:
        """None where absent features have a single baseline, which is the mask that keeps nothing."""

    @property
    def input_bytes(self) -> int:
        """The memory that one rendered input takes."""

    @property
    def key(self) -> int:
        """A hash of the masker's background and options."""

    def __len__(self) -> int: ...

    def instance(self, row: int) -> Instance: ...

    def render(self, parts: Sequence[tuple[int, Perturbations]]) -> Any:
        """One fresh batch for the model, from perturbations of the given rows."""

    def conditions(self, row: int, bounds: tuple[Floats, Floats] | None) -> tuple[str, ...]:
        """Each feature in words: its value, or the bin between `bounds`."""


@runtime_checkable
class Masker(Protocol):
    def bind(self, inputs: Any, model: Model) -> BoundMasker: ...
