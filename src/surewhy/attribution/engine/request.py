"""Everything that the inputs of one call share."""

from dataclasses import dataclass, field
from typing import Any

from surewhy.arrays import Floats, Ints
from surewhy.attribution.engine.links import apply_link
from surewhy.attribution.engine.stopping import StoppingRule
from surewhy.attribution.estimators.estimator import Method
from surewhy.attribution.maskers.masker import BoundMasker
from surewhy.models import Model, widen


@dataclass(frozen=True, eq=False)
class Request:
    bound: BoundMasker
    model: Model
    method: Method
    stopping: StoppingRule
    target: Any
    link: str
    seed: int
    background_outputs: Floats | None  # before the link
    _by_targets: dict[bytes, tuple[Floats, Floats, dict[Any, Any]]] = field(default_factory=dict)

    def background_for(self, columns: Ints) -> tuple[Floats, Floats, dict[Any, Any]]:
        """Some targets' background outputs before and after the link, and the cache that goes with them."""
        assert self.background_outputs is not None
        if columns.tobytes() not in self._by_targets:
            raw = widen(self.background_outputs, columns.max() + 1)[:, columns]
            self._by_targets[columns.tobytes()] = raw, apply_link(self.link, raw), {}
        return self._by_targets[columns.tobytes()]
