"""The finder's closer look: is the object in this patch, where exactly, and in which pose?"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numba import float32

from engine.cores import parallel_map, usable_cores
from engine.finder.channels import CELL_PX, CHANNELS, channels
from engine.finder.network import Network, respond
from engine.finder.products import LANES
from engine.jit import kernel
from engine.pixels import Atlas, Frame, sample
from engine.vectors import converted, load, store

PATCH_PX = 64
OBJECT_PX = 48
CELLS = PATCH_PX // CELL_PX - 2
"""The outermost cells of a patch are spoilt by its border."""
DEPTH = CHANNELS + 1

# Where the network's outputs begin. It gives shifts from the patch's middle and the logarithms of lengths,
# both in units of the object size that the patch was cut for.
SCORE, BOX, BOX_SIZE, CENTRE, SIDE = 0, 1, 3, 5, 7
"""The centre and the longer side are those of the view's box before it was rolled."""
ROLLS = 8
"""From here on: one logit per roll bin, then one per view."""
GEOMETRY_GAIN = 5.0
"""Brings the geometric outputs to about unit spread."""
ROLL_STEP_DEG = 15
_AT_ONCE = 6
"""Patches that go through the network together: few enough to stay in the cache."""
_LARGEST_PORTION = 48
"""Of looks for one core, so that the others can make up for one that is held up."""


@kernel
def describe(patches: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """uint8 cells [patch, row, column, channel] of packed patches."""
    maps, cells = channels(patches, grey, True), np.zeros((len(patches), CELLS, CELLS, DEPTH), np.uint8)
    for n in range(len(maps)):
        for y in range(CELLS):
            for x in range(CELLS):
                for channel in range(CHANNELS):
                    cells[n, y, x, channel] = maps[n, channel, y + 1, x + 1]
    return cells


@kernel
def standardised(cells: np.ndarray, which: np.ndarray, means: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """The chosen samples as the network's input."""
    out, size = np.empty((len(which), CELLS, CELLS, DEPTH), np.float32), CELLS * CELLS * DEPTH
    mean, gain = load(means, 0, DEPTH), load(gains, 0, DEPTH)
    for n in range(len(which)):
        for i in range(0, size, DEPTH):
            store(
                out, n * size + i, (converted(load(cells, which[n] * size + i, DEPTH), float32) - mean) * gain
            )
    return out


@kernel
def _look(
    pixels: np.ndarray,
    octaves: np.ndarray,
    grey: bool,
    zoom: tuple[float, float],
    means: np.ndarray,
    gains: np.ndarray,
    network: Network,
    boxes: np.ndarray,
    answers: np.ndarray,
) -> None:
    """Fill in the answers around the box that each row begins with."""
    matrix = np.zeros((2, 3))
    for first in range(0, len(boxes), _AT_ONCE):
        some = boxes[first : first + _AT_ONCE]
        patches = np.empty((len(some), PATCH_PX, PATCH_PX), np.uint32)
        for n in range(len(some)):
            for axis in range(2):
                matrix[axis, axis] = max(some[n, 2], some[n, 3]) / zoom[axis]
                matrix[axis, 2] = some[n, axis] + (some[n, 2 + axis] - PATCH_PX * matrix[axis, axis]) / 2
            sample(pixels, octaves, matrix, patches[n])
        cells = describe(patches, np.full(len(some), grey))
        raw = respond(network, standardised(cells, np.arange(len(some)), means, gains))[0]
        for n in range(len(some)):
            out, side_px = answers[first + n], max(some[n, 2], some[n, 3])
            for unit in range(len(out)):
                out[unit] = min(raw[n, unit] / GEOMETRY_GAIN, 0.7) if SCORE < unit < ROLLS else raw[n, unit]
            out[SIDE] = side_px * np.exp(out[SIDE])
            for axis in range(2):
                middle = some[n, axis] + some[n, 2 + axis] / 2
                out[BOX_SIZE + axis] = side_px * np.exp(out[BOX_SIZE + axis])
                out[BOX + axis] = middle + side_px * out[BOX + axis] - out[BOX_SIZE + axis] / 2
                out[CENTRE + axis] = middle + side_px * out[CENTRE + axis]


def roll_bins_deg(max_roll_deg: float) -> np.ndarray:
    """The rolls that have an output each. The ends of a full circle are one bin."""
    bins = np.linspace(-max_roll_deg, max_roll_deg, 1 + int(np.ceil(2 * max_roll_deg / ROLL_STEP_DEG)))
    return bins[1:] if max_roll_deg == 180 else bins


def output_count(max_roll_deg: float, views: int) -> int:
    """With unused ones at the end, to fill the last vector."""
    return -(-(ROLLS + len(roll_bins_deg(max_roll_deg)) + views) // LANES) * LANES


@dataclass(frozen=True)
class Judge:
    network: Network
    means: np.ndarray
    gains: np.ndarray
    """With `means`, these standardise each channel."""
    frame: Frame
    """A thin object is stretched to fill the patch."""
    max_roll_deg: float
    views: int
    typical_logit: float = 0.0
    """The median for pasted examples that were not learned from: high for a distinctive object."""

    @cached_property
    def roll_bins_deg(self) -> np.ndarray:
        return roll_bins_deg(self.max_roll_deg)

    def look(self, atlas: Atlas, grey: bool, boxes: np.ndarray) -> np.ndarray:
        """A row of outputs for each box in the atlas's first image, with the geometry in its pixels."""
        return look_all([self], atlas, grey, [np.ascontiguousarray(boxes)])[0]


def look_all(
    judges: Sequence[Judge], atlas: Atlas, grey: bool, boxes: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Each judge's look at its own boxes. All looks cost the same, so each core gets as many."""
    cores, total, done = usable_cores(), sum(map(len, boxes)), 0
    rounds = 1 + total // (cores * _LARGEST_PORTION)
    size, answers = max(1, math.ceil(total / (cores * rounds))), []
    portions: list[list[partial[None]]] = [[] for _ in range(0, total, size)]
    for judge, own in zip(judges, boxes, strict=True):
        answers.append(out := np.empty((len(own), judge.network.shapes[-1, -1])))
        fixed = atlas.pixels, atlas.table[0], grey, judge.frame.zoom, judge.means, judge.gains, judge.network
        for first in range(-(done % size), len(own), size):
            if len(own[some := slice(max(first, 0), first + size)]):
                portions[(done + first) // size].append(partial(_look, *fixed, own[some], out[some]))
        done += len(own)
    parallel_map(lambda portion: [look() for look in portion], portions)
    return answers
