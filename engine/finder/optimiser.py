"""Training the network in few steps: Muon for the hidden weights, Adam for the rest.

Muon (Jordan et al., 2024) gives every direction of a weight update about the same size. Here it reaches in
one pass what Adam alone does in two.
"""

from collections.abc import Callable, Sequence

import numpy as np

from engine.finder.network import Layer, add_gradients
from engine.jit import parallel_map
from engine.tune import E

Batch = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]
"""Input cells, and the loss's gradient as a function of the outputs."""

_MUON_RATE, _ADAM_RATE, _DECAY = E("MU", 0.045), E("LR", 0.004), E("WD", 0.0008)
_MOMENTUM = 0.85


def _orthogonalised(matrix: np.ndarray) -> np.ndarray:
    """A tall matrix with its singular values brought near 1, by a few Newton-Schulz steps."""
    gram = matrix.T @ matrix
    norm = np.sqrt(np.trace(gram)) + np.float32(1e-12)
    gram /= norm * norm
    identity = np.eye(len(gram), dtype=np.float32)
    total = identity / norm
    for _ in range(4):  # on the small Gram matrix alone
        step = 3.4445 * identity + gram @ (2.0315 * gram - 4.775 * identity)
        gram, total = step @ gram @ step, total @ step
    return matrix @ total


class Trainer:
    """A fresh network over cells of `depth` channels. `shapes` holds each layer's units, side and stride."""

    def __init__(self, depth: int, shapes: Sequence[tuple[int, int, int]], rng: np.random.Generator) -> None:
        self.layers = []
        for units, side, stride in shapes:
            inputs, depth = side * side * depth, units
            weights = rng.normal(0, 1.2 / np.sqrt(inputs), (inputs, units)).astype(np.float32)
            self.layers.append(Layer(weights, np.zeros(units, np.float32), side, stride))
        self.layers[-1].weights[:] *= 0.2
        self._gradients, self._means, self._squares = (
            (self._zeros(), self._zeros()),
            self._zeros(),
            self._zeros(),
        )

    def _zeros(self) -> list[Layer]:
        return [layer._replace(weights=0 * layer.weights, bias=0 * layer.bias) for layer in self.layers]

    def step(self, halves: Sequence[Callable[[], Batch]], pace: float) -> None:
        """Learn from a batch in two halves, one a core, at `pace` times the full rate."""
        parallel_map(
            lambda half: add_gradients(self.layers, *halves[half](), self._gradients[half]), range(2)
        )
        for layer, first, second, mean, square in zip(
            self.layers, *self._gradients, self._means, self._squares, strict=True
        ):
            for part in range(2):
                values, gradient, velocity, spread = (
                    layer[part],
                    first[part] + second[part],
                    mean[part],
                    square[part],
                )
                first[part].fill(0), second[part].fill(0)
                velocity *= _MOMENTUM
                velocity += gradient + 1e-20  # or a dead unit's would turn subnormal, which is very slow
                values *= 1 - pace * _DECAY
                if part == 0 and layer is not self.layers[-1]:
                    values -= pace * _MUON_RATE * _orthogonalised(gradient + _MOMENTUM * velocity)
                else:
                    spread += 0.01 * (gradient * gradient + 1e-12 - spread)
                    values -= pace * _ADAM_RATE * (1 - _MOMENTUM) * velocity / np.sqrt(spread)
