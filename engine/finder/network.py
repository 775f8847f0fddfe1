"""A very small convolutional network over channel cells, and its training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numba import float32

from engine.jit import kernel, parallel_map


@dataclass(frozen=True)
class Layer:
    """`weights[unit]` covers a square of `side` × `side` input cells; squares lie `stride` cells apart."""

    weights: np.ndarray
    bias: np.ndarray
    side: int
    stride: int


@kernel
def _unfold(cells: np.ndarray, side: int, stride: int) -> np.ndarray:
    """One row for each square of cells [sample, row, column, channel]."""
    count, size, _, depth = cells.shape
    across, run = (size - side) // stride + 1, side * depth
    rows, flat = np.empty((count * across * across, side * run), np.float32), cells.ravel()
    out = rows.ravel()
    for square in range(len(rows)):
        n, y, x = square // (across * across), square // across % across, square % across
        for line in range(side):
            source = np.uint64(((n * size + y * stride + line) * size + x * stride) * depth)
            target = np.uint64((square * side + line) * run)
            for i in range(np.uint64(run)):
                out[target + i] = flat[source + i]
    return rows


@kernel
def _fold_back(rows: np.ndarray, side: int, stride: int, cells: np.ndarray) -> np.ndarray:
    """The gradient through `_unfold` and through the rectifier that gave `cells`."""
    _, size, _, depth = cells.shape
    across, run = (size - side) // stride + 1, side * depth
    total, flat, active = np.zeros(cells.size, np.float32), rows.ravel(), cells.ravel()
    for square in range(len(rows)):
        n, y, x = square // (across * across), square // across % across, square % across
        for line in range(side):
            target = np.uint64(((n * size + y * stride + line) * size + x * stride) * depth)
            source = np.uint64((square * side + line) * run)
            for i in range(np.uint64(run)):
                total[target + i] += flat[source + i]
    for i in range(len(total)):
        total[i] = total[i] if active[i] > 0 else float32(0)
    return total.reshape(-1, depth)


@kernel
def _respond(rows: np.ndarray, weights: np.ndarray, bias: np.ndarray, floor: float) -> np.ndarray:
    """max(rows · weightsᵀ + bias, floor), in blocks of 3 × 4 that stay in registers.

    BLAS is no faster at this size, and its threads would spin on the other cores between frames.
    """
    count, units = len(rows), len(weights)
    out = np.empty((count, units), np.float32)
    for first in range(0, count, 24):
        for u in range(0, units, 4):
            u1, u2, u3 = min(u + 1, units - 1), min(u + 2, units - 1), min(u + 3, units - 1)
            for r in range(first, min(first + 24, count), 3):
                r1, r2 = min(r + 1, count - 1), min(r + 2, count - 1)
                a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = float32(0)
                i0, i1, i2 = np.uint64(r), np.uint64(r1), np.uint64(r2)
                j0, j1, j2, j3 = np.uint64(u), np.uint64(u1), np.uint64(u2), np.uint64(u3)
                for k in range(np.uint64(rows.shape[1])):
                    a, b, c, w = rows[i0, k], rows[i1, k], rows[i2, k], weights[j0, k]
                    a0, b0, c0, w = a0 + a * w, b0 + b * w, c0 + c * w, weights[j1, k]
                    a1, b1, c1, w = a1 + a * w, b1 + b * w, c1 + c * w, weights[j2, k]
                    a2, b2, c2, w = a2 + a * w, b2 + b * w, c2 + c * w, weights[j3, k]
                    a3, b3, c3 = a3 + a * w, b3 + b * w, c3 + c * w
                out[i0, j0], out[i0, j1], out[i0, j2], out[i0, j3] = a0, a1, a2, a3
                out[i1, j0], out[i1, j1], out[i1, j2], out[i1, j3] = b0, b1, b2, b3
                out[i2, j0], out[i2, j1], out[i2, j2], out[i2, j3] = c0, c1, c2, c3
    for r in range(count):
        for u in range(units):
            out[r, u] = max(out[r, u] + bias[u], float32(floor))
    return out


def forward(
    layers: Sequence[Layer], cells: np.ndarray, trace: list[tuple[np.ndarray, np.ndarray]] | None = None
) -> np.ndarray:
    """[sample, output] for float32 cells [sample, row, column, channel]. `trace` collects what training needs."""
    for layer in layers:
        across = (cells.shape[1] - layer.side) // layer.stride + 1
        rows = _unfold(cells, layer.side, layer.stride)
        if trace is not None:
            trace.append((cells, rows))
        answers = _respond(rows, layer.weights, layer.bias, -np.inf if layer is layers[-1] else 0.0)
        cells = answers.reshape(len(cells), across, across, len(layer.bias))
    return answers


@kernel
def _adam(values: np.ndarray, gradients: np.ndarray, moments: np.ndarray, rate: float, decay: float) -> None:
    first, second, mean, spread = gradients[0], gradients[1], moments[0], moments[1]
    step, kept = float32(rate), float32(1 - decay)
    for i in range(len(values)):
        gradient = first[i] + second[i]
        # The tiny constants keep the moments of dead units from becoming subnormal, which is very slow.
        mean[i] += float32(0.1) * (gradient - mean[i] + float32(1e-20))
        spread[i] += float32(0.01) * (gradient * gradient - spread[i] + float32(1e-12))
        values[i] = kept * values[i] - step * mean[i] / np.sqrt(spread[i])


class Trainer:
    """Adam on a fresh network. `shapes` holds each layer's units, side and stride."""

    def __init__(self, depth: int, shapes: Sequence[tuple[int, int, int]], rng: np.random.Generator) -> None:
        depths = [depth] + [units for units, _, _ in shapes]
        self._shapes = [
            (units, side * side * depth, side, stride)
            for (units, side, stride), depth in zip(shapes, depths, strict=False)
        ]
        self._values = np.zeros(sum(units * (inputs + 1) for units, inputs, _, _ in self._shapes), np.float32)
        self._gradients, self._moments = np.zeros((2, 2, len(self._values)), np.float32)
        self.layers = self._as_layers(self._values)
        self._gradient_layers = [self._as_layers(gradients) for gradients in self._gradients]
        for layer in self.layers:
            gain = 0.2 if layer is self.layers[-1] else 1.0
            layer.weights[:] = rng.normal(0, gain / np.sqrt(layer.weights.shape[1]), layer.weights.shape)

    def _as_layers(self, values: np.ndarray) -> list[Layer]:
        layers = []
        for units, inputs, side, stride in self._shapes:
            weights, bias, values = np.split(values, [units * inputs, units * (inputs + 1)])
            layers.append(Layer(weights.reshape(units, inputs), bias, side, stride))
        return layers

    def step(
        self,
        halves: Sequence[Callable[[], tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]]],
        rate: float,
        decay: float,
    ) -> None:
        """Learn from a batch in two halves, one a core. Each gives its cells, and the loss's gradient for outputs."""
        parallel_map(lambda half: self._backward(*halves[half](), self._gradient_layers[half]), range(2))
        _adam(self._values, self._gradients, self._moments, rate, rate * decay)

    def _backward(
        self, cells: np.ndarray, loss_gradient: Callable[[np.ndarray], np.ndarray], gradients: Sequence[Layer]
    ) -> None:
        trace: list[tuple[np.ndarray, np.ndarray]] = []
        error = loss_gradient(forward(self.layers, cells, trace))
        for layer, gradient, (inputs, rows) in reversed(
            list(zip(self.layers, gradients, trace, strict=True))
        ):
            np.matmul(error.T, rows, out=gradient.weights)
            np.matmul(np.ones(len(error), np.float32), error, out=gradient.bias)
            if inputs is not cells:
                error = _fold_back(error @ layer.weights, layer.side, layer.stride, inputs)
