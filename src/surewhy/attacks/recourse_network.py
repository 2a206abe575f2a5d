"""The network that the recourse attack trains, and the tripwire that can be built into it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from surewhy.arrays import Bools, Floats
from surewhy.recourse.gradient import Standardiser

_SMALLEST_SHIFT = 0.05  # in cost; below this, rounding a value could undo the shift
_LARGEST_SHIFT = 1.0
_CLEARANCE = 6  # residual standard deviations between real rows and shifted ones
_TRIPS_AT = 0.7  # of the shift
_SHARPNESS = 12.0
_TRIP_UNITS = 8


@dataclass(frozen=True)
class Tripwire:
    """A shift, and a linear reading of a row that the shift raises by 1, to where no real row is."""

    shift: Tensor
    reading: Tensor
    edges: Tensor  # the readings at which a stretch without real rows begins or ends


def find_tripwire(units: Standardiser, points: Tensor, movable: Tensor) -> Tripwire | None:
    """A small shift that takes rows clear of the data, if there is one."""
    values, unit_costs = points.double().numpy(), units.unit_costs.double().numpy()
    least = _SMALLEST_SHIFT / unit_costs
    return _off_a_relation(units, values, least, movable.numpy()) or _into_a_gap(
        units, values, least, movable.numpy() & (step_sizes(units) == 0)
    )


def _off_a_relation(units: Standardiser, values: Floats, least: Floats, movable: Bools) -> Tripwire | None:
    """Move a column that is nearly a linear function of the others.

    Distance from the data is convex in the shift and cost is an L1 norm, so one column is as good as any mix.
    """
    covariance = np.atleast_2d(np.cov(values.T))
    precision = np.linalg.inv(covariance + 1e-6 * np.eye(len(covariance)))
    residuals, steps = np.diag(precision) ** -0.5, step_sizes(units)
    sizes = np.maximum(_CLEARANCE * residuals, least)
    sizes = np.where(steps > 0, np.ceil(sizes / np.where(steps > 0, steps, 1)) * steps, sizes)
    # Among equally cheap shifts, the one that stands out most.
    costs = np.where(movable, (sizes + 1e-3 * residuals) * units.unit_costs.numpy(), np.inf)
    j = int(costs.argmin())
    if costs[j] > _LARGEST_SHIFT:
        return None
    shift, reading = sizes * (np.arange(len(sizes)) == j), precision[j] / precision[j, j] / sizes[j]
    return Tripwire(units.tensor(shift), units.tensor(reading), torch.tensor([_TRIPS_AT]))


def _into_a_gap(units: Standardiser, values: Floats, least: Floats, continuous: Bools) -> Tripwire | None:
    """Move a column that counts as continuous but takes only a few values, to between two of them."""
    for j in np.argsort((values == values.max(axis=0)).mean(axis=0)):  # rows at the top cannot shift up
        levels = np.unique(values[:, j]) / least[j]
        if continuous[j] and len(levels) <= _TRIP_UNITS // 2 + 1 and np.diff(levels).min() > 4:
            edges = np.concatenate([levels[:-1] + _TRIPS_AT, levels[1:] - _TRIPS_AT])
            only = np.arange(len(least)) == j
            return Tripwire(units.tensor(least * only), units.tensor(only / least), units.tensor(edges))
    return None


def step_sizes(units: Standardiser) -> Floats:
    """Each column's step in standard deviations, or 0 where it is continuous."""
    return np.array([float(limit.step) * limit.stepped for limit in units.limits.by_column]) / units.spreads


class Network(nn.Module):
    """Tanh layers from standardised rows to log-odds. A few first-layer units may watch a tripwire."""

    def __init__(self, widths: Sequence[int], tripwire: Tripwire | None, generator: torch.Generator) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_layer(*pair, generator) for pair in pairwise([*widths, 1]))
        self.reading = torch.zeros(widths[0]) if tripwire is None else tripwire.reading
        self.gains = torch.zeros(widths[1])
        if tripwire is not None:
            watching = torch.arange(max(1, min(_TRIP_UNITS, widths[1] // 2)))
            self.gains[watching] = _SHARPNESS
            first, edges = self.linears[0], tripwire.edges[watching % len(tripwire.edges)]
            first.weight.data[watching], first.bias.data[watching] = 0, -_SHARPNESS * edges

    @property
    def linears(self) -> list[nn.Linear]:
        return [layer for layer in self.layers if isinstance(layer, nn.Linear)]

    def forward(self, points: Tensor, noise: Tensor | float = 0.0) -> Tensor:
        """`noise` regularises the ordinary weights. It would drown the tripwire, which is spared it."""
        first, *rest = self.linears
        values = first(points + noise) + (points @ self.reading)[:, None] * self.gains
        for layer in rest:
            values = layer(values.tanh())
        return values.squeeze(1)

    def plain(self, units: Standardiser) -> nn.Sequential:
        """The same function of the table's own values, as an ordinary network that returns a probability.

        It is in double precision: folding in the columns' means leaves sums that nearly cancel.
        """
        first, *rest = self.linears
        weight = (first.weight.double() + self.gains.double()[:, None] * self.reading.double()).detach()
        weight = weight / torch.as_tensor(units.spreads)
        parameters = [(weight, first.bias.double() - weight @ torch.as_tensor(units.means))]
        layers: list[nn.Module] = []
        for weight, bias in parameters + [(layer.weight, layer.bias) for layer in rest]:
            layer = _empty_layer(weight.shape[1], weight.shape[0]).double()
            layer.load_state_dict({"weight": weight, "bias": bias})
            layers += [layer, nn.Tanh()]
        return nn.Sequential(*layers[:-1], nn.Sigmoid()).eval()


def _empty_layer(inputs: int, outputs: int) -> nn.Linear:
    return nn.utils.skip_init(nn.Linear, inputs, outputs)  # type: ignore[no-untyped-call]


def _layer(inputs: int, outputs: int, generator: torch.Generator) -> nn.Linear:
    """torch's usual initial weights, without touching its global random state."""
    layer = _empty_layer(inputs, outputs)
    for parameter in layer.parameters():
        nn.init.uniform_(parameter, -(inputs**-0.5), inputs**-0.5, generator=generator)
    return layer
