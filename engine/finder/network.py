"""A very small convolutional network over channel cells: its answers, and their gradients."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numba import float32

from engine.finder.products import add_product
from engine.jit import kernel


class Layer(NamedTuple):
    """Each unit weighs a square of `side` × `side` input cells; the squares lie `stride` cells apart."""

    weights: np.ndarray
    """[row, column and channel within the square, unit]."""
    bias: np.ndarray
    side: int
    stride: int


@kernel
def _squares(shape: tuple[int, int, int, int], side: int, stride: int) -> tuple[np.ndarray, np.ndarray]:
    """In flattened cells [sample, row, column, channel]: each square's start, and the offsets within one."""
    count, size, _, depth = shape
    across = (size - side) // stride + 1
    starts, steps = np.empty(count * across * across, np.int64), np.empty(side * side * depth, np.int64)
    for n in range(count):
        for y in range(across):
            for x in range(across):
                starts[(n * across + y) * across + x] = ((n * size + y * stride) * size + x * stride) * depth
    for y in range(side):
        for i in range(side * depth):
            steps[y * side * depth + i] = y * size * depth + i
    return starts, steps


@kernel
def _respond(
    cells: np.ndarray, weights: np.ndarray, bias: np.ndarray, side: int, stride: int, rectified: bool
) -> np.ndarray:
    starts, steps = _squares(cells.shape, side, stride)
    out = np.empty((len(starts), len(bias)), np.float32)
    for row in range(len(out)):
        for unit in range(len(bias)):
            out[row, unit] = bias[unit]
    add_product(cells.ravel(), starts, steps, weights, out)
    if rectified:
        flat = out.ravel()
        for i in range(len(flat)):
            flat[i] = max(flat[i], float32(0))
    across = (cells.shape[1] - side) // stride + 1
    return out.reshape(len(cells), across, across, len(bias))


@kernel
def _add_gradient(
    cells: np.ndarray, error: np.ndarray, weights: np.ndarray, bias: np.ndarray, side: int, stride: int
) -> None:
    starts, steps = _squares(cells.shape, side, stride)
    add_product(cells.ravel(), steps, starts, error, weights)
    for row in range(len(error)):
        for unit in range(len(bias)):
            bias[unit] += error[row, unit]


@kernel
def _error_before(
    cells: np.ndarray, error: np.ndarray, transposed: np.ndarray, side: int, stride: int
) -> np.ndarray:
    """The error [sample · row · column, channel] of the rectified cells that a layer read."""
    starts, steps = _squares(cells.shape, side, stride)
    units, run = error.shape[1], side * cells.shape[3]
    total, active = np.zeros(cells.size, np.float32), cells.ravel()
    shares, rows, columns = (
        np.empty((48, len(steps)), np.float32),
        np.arange(len(error)) * units,
        np.arange(units),
    )
    flat = shares.ravel()
    for first in range(0, len(starts), len(shares)):
        some = rows[first : first + len(shares)]
        flat[:] = 0
        add_product(error.ravel(), some, columns, transposed, shares)
        for square in range(len(some)):
            for line in range(side):
                target, source = (
                    np.uint64(starts[first + square] + steps[line * run]),
                    np.uint64((square * side + line) * run),
                )
                for i in range(np.uint64(run)):
                    total[target + i] += flat[source + i]
    for i in range(len(total)):
        total[i] = total[i] if active[i] > 0 else float32(0)
    return total.reshape(-1, cells.shape[3])


def activations(layers: Sequence[Layer], cells: np.ndarray) -> list[np.ndarray]:
    """The input [sample, row, column, channel], then each layer's output; all but the last are rectified."""
    result = [cells]
    for layer in layers:
        result.append(_respond(result[-1], *layer, layer is not layers[-1]))
    return result


def add_gradients(
    layers: Sequence[Layer],
    cells: np.ndarray,
    loss_gradient: Callable[[np.ndarray], np.ndarray],
    gradients: Sequence[Layer],
) -> None:
    """Add to `gradients` those of a loss, given its gradient as a function of the outputs [sample, unit]."""
    *inputs, outputs = activations(layers, cells)
    error = loss_gradient(outputs[:, 0, 0])
    for layer, gradient, read in reversed(list(zip(layers, gradients, inputs, strict=True))):
        _add_gradient(read, error, *gradient)
        if read is not cells:
            error = _error_before(read, error, layer.weights.T.copy(), layer.side, layer.stride)
