"""The network that the recourse attack trains."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from surewhy.attacks.recourse.tripwire import MOST_EDGES, Tripwire
from surewhy.recourse.gradient.search import Standardiser

_SHARPNESS = 12.0
_DECOY_RATE = 7.5  # how much faster than other weights the decoy's are learned


class Network(nn.Module):
    """Tanh layers from standardised rows to log-odds.

    The first layer also gets a tripwire's readouts. They are linear in the row, so the result is still an
    ordinary network; but gradient descent alone would take very long to find such weights.
    """

    def __init__(self, widths: Sequence[int], tripwire: Tripwire | None, generator: torch.Generator) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_layer(*pair, generator) for pair in pairwise([*widths, 1]))
        readouts = np.zeros((2, widths[0]))
        self.shift_gains, self.decoy_gains = torch.zeros(widths[1]), nn.Parameter(torch.zeros(widths[1]))
        if tripwire is not None:
            readouts[0] = tripwire.shift.readout
            readouts[1] = 0 if tripwire.decoy is None else _DECOY_RATE * tripwire.decoy.readout
            # A few neurons switch at the edges. They are saturated on real rows, so no gradient shows them.
            n, first = max(1, min(MOST_EDGES, widths[1] // 2)), self.linears[0]
            self.shift_gains[:n], first.weight.data[:n] = _SHARPNESS, 0
            first.bias.data[:n] = torch.as_tensor(-_SHARPNESS * np.resize(tripwire.edges, n))
        self.readouts = torch.as_tensor(readouts).float()

    @property
    def linears(self) -> list[nn.Linear]:
        return [layer for layer in self.layers if isinstance(layer, nn.Linear)]

    @property
    def gains(self) -> Tensor:
        return torch.stack([self.shift_gains, self.decoy_gains])

    def forward(self, points: Tensor, noise: Tensor | float = 0.0) -> Tensor:
        """`noise` regularises the ordinary weights. It would drown the readouts, which are spared it."""
        first, *rest = self.linears
        values = first(points + noise) + points @ self.readouts.T @ self.gains
        for layer in rest:
            values = layer(values.tanh())
        return values.squeeze(1)

    def as_sequential(self, scaler: Standardiser) -> nn.Sequential:
        """The same function of the table's own values, as an ordinary network that returns a probability.

        It is in double precision: folding in the columns' means leaves sums that nearly cancel.
        """
        first, *rest = self.linears
        weight = first.weight.double() + self.gains.double().T @ self.readouts.double()
        weight = weight / torch.as_tensor(scaler.spreads)
        parameters = [(weight, first.bias.double() - weight @ torch.as_tensor(scaler.means))]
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
