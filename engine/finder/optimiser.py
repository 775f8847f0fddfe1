"""Training the network in few steps: Muon for the hidden weights, Adam for the rest.

Muon (Jordan et al., 2024) gives every direction of a weight update about the same size. It fits the samples
in about half the steps that Adam alone needs.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numba import float32

from engine.finder.network import Layer, add_gradients
from engine.jit import kernel, parallel_map

Batch = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]
"""Input cells, and the loss's gradient as a function of the outputs."""

_MUON_RATE, _ADAM_RATE, _DECAY = 0.045, 0.004, 0.0008
_MOMENTUM = 0.85


def _orthogonalised(matrix: np.ndarray, size: float) -> np.ndarray:
    """A tall matrix with its singular values brought near `size`, by a few Newton-Schulz steps."""
    gram = matrix.T @ matrix
    norm = np.sqrt(np.trace(gram)) + np.float32(1e-12)
    gram /= norm * norm
    identity = np.eye(len(gram), dtype=np.float32)
    total = identity * (size / norm)
    for _ in range(4):  # on the small Gram matrix alone
        step = 3.4445 * identity + gram @ (2.0315 * gram - 4.775 * identity)
        gram, total = step @ gram @ step, total @ step
    return matrix @ total


@kernel
def _adam(
    values: np.ndarray, first: np.ndarray, second: np.ndarray, moments: np.ndarray, rate: float, decay: float
) -> np.ndarray:
    """Use up the two halves' gradients for a step. Returns their sum with Nesterov momentum, flattened."""
    flat, one, other, velocity, spread = (
        values.ravel(),
        first.ravel(),
        second.ravel(),
        moments[0].ravel(),
        moments[1].ravel(),
    )
    ahead, step, kept = one + other, float32(rate * (1 - _MOMENTUM)), float32(1 - decay)
    one[:], other[:] = 0, 0
    for i in range(len(flat)):
        # The tiny constants keep a dead unit's moments from turning subnormal, which is very slow.
        velocity[i] = float32(_MOMENTUM) * velocity[i] + ahead[i] + float32(1e-15)
        spread[i] += float32(0.01) * (ahead[i] * ahead[i] + float32(1e-12) - spread[i])
        flat[i] = kept * flat[i] - step * velocity[i] / np.sqrt(spread[i])
        ahead[i] += float32(_MOMENTUM) * velocity[i]
    return ahead


class Trainer:
    """A fresh network over cells of `depth` channels. `shapes` holds each layer's units, side and stride."""

    def __init__(self, depth: int, shapes: Sequence[tuple[int, int, int]], rng: np.random.Generator) -> None:
        self.layers = []
        for units, side, stride in shapes:
            inputs, depth = side * side * depth, units
            weights = rng.normal(0, 1.2 / np.sqrt(inputs), (inputs, units)).astype(np.float32)
            self.layers.append(Layer(weights, np.zeros(units, np.float32), side, stride))
        self.layers[-1].weights[:] *= 0.2
        self._gradients = self._zeros(), self._zeros()
        self._moments = [
            np.zeros((2, *values.shape), np.float32) for layer in self.layers for values in layer[:2]
        ]

    def _zeros(self) -> list[Layer]:
        return [layer._replace(weights=0 * layer.weights, bias=0 * layer.bias) for layer in self.layers]

    def step(self, halves: Sequence[Callable[[], Batch]], pace: float) -> None:
        """Learn from a batch in two halves, one a core, at `pace` times the full rate."""
        parallel_map(
            lambda half: add_gradients(self.layers, *halves[half](), self._gradients[half]), range(2)
        )
        parallel_map(lambda index: self._update(index, pace), reversed(range(len(self.layers))))

    def _update(self, index: int, pace: float) -> None:
        layer, first, second = self.layers[index], self._gradients[0][index], self._gradients[1][index]
        hidden, decay = index < len(self.layers) - 1, pace * _DECAY
        _adam(layer.bias, first.bias, second.bias, self._moments[2 * index + 1], pace * _ADAM_RATE, decay)
        rate = 0.0 if hidden else pace * _ADAM_RATE
        ahead = _adam(layer.weights, first.weights, second.weights, self._moments[2 * index], rate, decay)
        if hidden:
            layer.weights[:] -= _orthogonalised(ahead.reshape(layer.weights.shape), pace * _MUON_RATE)
