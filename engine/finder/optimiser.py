"""Training the network in few steps: Muon for the hidden weights, Adam for the rest.

Muon (Jordan et al., 2024) gives every direction of a weight update about the same size. It fits the samples
in about half the steps that Adam alone needs.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numba import float32, uint64

from engine.cores import parallel_map
from engine.finder.network import Layer, Network, add_gradient, respond
from engine.finder.products import add_product, spaced
from engine.jit import kernel

Batch = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]
"""Input cells, and the loss's gradient as a function of the answers."""

_MUON_RATE, _ADAM_RATE, _DECAY = 0.045, 0.004, 0.003
_MOMENTUM = 0.85


@kernel
def _times(left: np.ndarray, right: np.ndarray, units: int) -> np.ndarray:
    """The product of flat matrices that are `units` wide."""
    out, rows, columns = np.zeros_like(left), spaced(len(left) // units, units), spaced(units, 1)
    add_product(left, rows, columns, right, out, rows, columns)
    return out


@kernel
def _orthogonalised(matrix: np.ndarray, units: int) -> np.ndarray:
    """A flat, tall matrix with its singular values brought near 1, by a few Newton-Schulz steps."""
    gram, columns = np.zeros(units * units, np.float32), spaced(units, 1)
    add_product(
        matrix, columns, spaced(len(matrix) // units, units), matrix, gram, spaced(units, units), columns
    )
    power = gram[:: units + 1].sum() + float32(1e-20)
    gram *= float32(1) / power
    total = gram
    for attempt in range(4):  # on the small Gram matrix alone
        step = float32(2.0315) * _times(gram, gram, units) - float32(4.775) * gram
        step[:: units + 1] += float32(3.4445)
        total = _times(total, step, units) if attempt else step / np.sqrt(power)
        if attempt < 3:
            gram = _times(_times(step, gram, units), step, units)
    return _times(matrix, total, units)


@kernel
def _update(
    network: Network, layers: np.ndarray, gradients: np.ndarray, moments: np.ndarray, pace: float
) -> None:
    """Use up these layers' part of the two halves' gradients."""
    values, kept, rate = (
        network.values,
        float32(1 - pace * _DECAY),
        float32(pace * _ADAM_RATE * (1 - _MOMENTUM)),
    )
    for index in layers:
        start, _, depth, side, _, units = network.shapes[index]
        size = side * side * depth * units
        by_muon = size if index < len(network.shapes) - 1 else 0
        ahead = np.empty(size + units, np.float32)
        for i in range(size + units):
            at = uint64(start + i)
            ahead[i] = gradients[0, at] + gradients[1, at]
            gradients[0, at] = gradients[1, at] = 0
        for i in range(size + units):
            at = uint64(start + i)
            # The tiny constants keep a dead unit's moments from turning subnormal, which is very slow.
            moments[0, at] = float32(_MOMENTUM) * moments[0, at] + ahead[i] + float32(1e-15)
        for i in range(uint64(by_muon), uint64(size + units)):
            at = uint64(start) + i
            moments[1, at] += float32(0.01) * (ahead[i] * ahead[i] + float32(1e-12) - moments[1, at])
            values[at] = kept * values[at] - rate * moments[0, at] / np.sqrt(moments[1, at])
        if by_muon:
            own = values[start : start + size]
            step = _orthogonalised(
                ahead[:size] + float32(_MOMENTUM) * moments[0, start : start + size], units
            )
            for i in range(size):
                own[i] = kept * own[i] - float32(pace * _MUON_RATE) * step[i]


class Trainer:
    """A fresh network over square inputs. `shapes` holds each layer's units, side and stride."""

    def __init__(
        self, cells: int, depth: int, shapes: Sequence[tuple[int, int, int]], rng: np.random.Generator
    ) -> None:
        layers = []
        for units, side, stride in shapes:
            inputs, depth = side * side * depth, units
            layers.append(
                Layer(rng.normal(0, 1.2 / np.sqrt(inputs), (inputs, units)), np.zeros(units), side, stride)
            )
        layers[-1].weights[:] *= 0.2
        self.network = Network.of(layers, cells)
        self._gradients, self._moments = np.zeros((2, 2, len(self.network.values)), np.float32)
        widest = np.arange(len(shapes)) == len(shapes) - 2  # its update costs as much as all others
        self._shares = np.flatnonzero(widest), np.flatnonzero(~widest)

    def step(self, halves: Sequence[Callable[[], Batch]], pace: float) -> None:
        """Learn from a batch in two halves, one a core, at `pace` times the full rate."""

        def learn(half: int) -> None:
            inputs, loss_gradient = halves[half]()
            answers, activations = respond(self.network, inputs)
            add_gradient(self.network, inputs, activations, loss_gradient(answers), self._gradients[half])

        parallel_map(learn, range(2))
        parallel_map(
            lambda layers: _update(self.network, layers, self._gradients, self._moments, float(pace)),
            self._shares,
        )
