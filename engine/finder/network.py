"""A very small convolutional network over channel cells: its answers, and their gradients."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numba import float32, uint64

from engine.finder.products import LANES, add_product, spaced
from engine.jit import kernel
from engine.vectors import load, store


class Layer(NamedTuple):
    """Each unit weighs a square of `side` × `side` input cells; the squares lie `stride` cells apart."""

    weights: np.ndarray
    """[row, column and channel within the square, unit]."""
    bias: np.ndarray
    side: int
    stride: int


class Network(NamedTuple):
    """Layers in the form that kernels take. All but the last are rectified, and the last has one cell."""

    values: np.ndarray
    """Each layer's weights, then its bias."""
    shapes: np.ndarray
    """Per layer: its start in `values`, its input's cells a side and depth, then side, stride and units."""

    @classmethod
    def of(cls, layers: Sequence[Layer], cells: int) -> "Network":
        shapes, start = [], 0
        for weights, bias, side, stride in layers:
            shapes.append((start, cells, len(weights) // side**2, side, stride, len(bias)))
            start, cells = start + weights.size + bias.size, (cells - side) // stride + 1
        values = np.concatenate([part.ravel() for layer in layers for part in layer[:2]], dtype=np.float32)
        return cls(values, np.array(shapes, np.int64))

    def layers(self) -> Iterator[Layer]:
        """They share the network's memory."""
        for start, _, depth, side, stride, units in self.shapes.tolist():
            rows = self.values[start : start + (side * side * depth + 1) * units].reshape(-1, units)
            yield Layer(rows[:-1], rows[-1], side, stride)


@kernel
def _squares(
    samples: np.ndarray, size: int, depth: int, side: int, stride: int
) -> tuple[np.ndarray, np.ndarray]:
    """In flattened cells [sample, row, column, channel]: each square's start, and the offsets within one."""
    across = (size - side) // stride + 1
    starts, steps = (
        np.empty((len(samples), across, across), np.uint32),
        np.empty((side, side * depth), np.uint32),
    )
    for n in range(len(samples)):
        for y in range(across):
            for x in range(across):
                starts[n, y, x] = ((samples[n] * size + y * stride) * size + x * stride) * depth
    for y in range(side):
        for i in range(side * depth):
            steps[y, i] = y * size * depth + i
    return starts.ravel(), steps.ravel()


@kernel
def _output_starts(shapes: np.ndarray, count: int) -> np.ndarray:
    """Where each layer's outputs begin among the activations, and where the last end."""
    starts = np.zeros(len(shapes) + 1, np.int64)
    for index in range(len(shapes)):
        _, size, _, side, stride, units = shapes[index]
        starts[index + 1] = starts[index] + count * ((size - side) // stride + 1) ** 2 * units
    return starts


@kernel
def respond(network: Network, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For inputs [sample, row, column, channel]: the answers [sample, unit], and all layers' activations."""
    count, values, shapes = len(inputs), network.values, network.shapes
    bounds, samples, cells = _output_starts(shapes, count), spaced(count, 1), inputs.ravel()
    activations = np.empty(bounds[-1], np.float32)
    for index in range(len(shapes)):
        start, size, depth, side, stride, units = shapes[index]
        starts, steps = _squares(samples, size, depth, side, stride)
        out, bias = activations[bounds[index] : bounds[index + 1]], start + len(steps) * units
        for unit in range(0, units, LANES):
            lanes = load(values, bias + unit, LANES)
            for at in range(unit, len(out), units):
                store(out, at, lanes)
        add_product(cells, starts, steps, values[start:], out, spaced(len(starts), units), spaced(units, 1))
        for at in range(0, len(out) if index < len(shapes) - 1 else 0, LANES):
            store(out, at, max(load(out, at, LANES), 0))
        cells = out
    return cells.reshape(count, shapes[-1, -1]), activations


@kernel
def add_gradient(
    network: Network, inputs: np.ndarray, activations: np.ndarray, errors: np.ndarray, gradient: np.ndarray
) -> None:
    """Add to `gradient` that of a loss, given its gradient `errors` in the answers that `respond` gave.

    A sample whose errors are all zero costs nothing.
    """
    samples = np.array([n for n in range(len(errors)) if errors[n].any()], np.uint32)
    bounds, error = _output_starts(network.shapes, len(inputs)), errors[samples].ravel()
    for index in range(len(network.shapes) - 1, -1, -1):
        start, size, depth, side, stride, units = network.shapes[index]
        cells = activations[bounds[index - 1] :] if index else inputs.ravel()
        starts, steps = _squares(samples, size, depth, side, stride)
        terms, each_unit = len(steps), spaced(units, 1)
        add_product(cells, steps, starts, error, gradient[start:], spaced(terms, units), each_unit)
        for unit in range(0, units, LANES):
            total = load(gradient, start + terms * units + unit, LANES)
            for at in range(unit, len(error), units):
                total += load(error, at, LANES)
            store(gradient, start + terms * units + unit, total)
        if not index:
            break
        transposed, length = np.empty(units * terms, np.float32), size * size * depth
        for unit in range(units):
            for term in range(terms):
                transposed[uint64(unit * terms + term)] = network.values[uint64(start + term * units + unit)]
        before = np.zeros(len(samples) * length, np.float32)
        targets = _squares(spaced(len(samples), 1), size, depth, side, stride)[0]
        add_product(error, spaced(len(starts), units), each_unit, transposed, before, targets, steps)
        for n in range(len(samples)):
            own, active = before[n * length :], cells[samples[n] * length :]
            for i in range(length):
                own[i] = own[i] if active[i] > 0 else float32(0)
        error = before
