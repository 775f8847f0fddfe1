"""The boosted cascade: small trees over a window's channel cells, which give up early on background."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numba import int8, int16, uint8, uint64

from engine.finder.channels import CELL_PX
from engine.jit import inlined, kernel
from engine.vectors import Lanes, any_lane, converted, filled, load, store, viewed, where

DEPTH = 4
LEAVES = 1 << DEPTH
BLOCK = 32
"""Neighbouring windows that go through a tree together."""
_WORDS = BLOCK // 4
_DROPPED = -32768


class Trees(NamedTuple):
    """A cascade as the scan reads it. Scores are whole numbers of `unit`."""

    features: np.ndarray
    limits: np.ndarray
    leaves: np.ndarray
    unit: float
    floor: int
    width: int
    height: int


@dataclass(frozen=True)
class Cascade:
    """Complete binary trees. Node 1 is the root, and node n's children are 2n and 2n + 1."""

    object_px: float
    """The longer side of the box that a window looks for."""
    window: tuple[int, int]
    """Width and height in cells."""
    features: np.ndarray
    """uint8 [tree, node, 3]: the channel, row and column that a node reads."""
    thresholds: np.ndarray
    """uint8 [tree, node]: values at or above it go to the odd child."""
    leaves: np.ndarray
    """float32 [tree, leaf]."""
    floor: float
    """A window is dropped as soon as its sum, which is about its log odds, falls below this."""
    typical_score: float
    """The median for pasted examples that were not learned from: high for a distinctive object."""

    @cached_property
    def trees(self) -> Trees:
        reach = np.abs(self.leaves).max(axis=1)
        unit = float(max(reach.max() / 127, reach.sum() / 30_000, 1e-6))  # so that sums fit 16 bits
        leaves, floor = (
            np.rint(self.leaves / unit).astype(np.int8),
            np.clip(self.floor / unit, -32_000, 32_000),
        )
        return Trees(
            self.features, repeated(self.thresholds ^ 128), repeated(leaves), unit, int(floor), *self.window
        )

    def scan(self, maps: np.ndarray) -> np.ndarray:
        """The windows that pass and beat their neighbours, as rows of map, centre x and y, and score.

        `maps` are uint8 [map, channel, row, column].
        """
        return scan(signed(maps), *self.trees)


def repeated(values: np.ndarray) -> np.ndarray:
    """Flat, with each byte four times over, which loads into a vector faster than a single byte."""
    return np.repeat(values, 4).view(np.uint32)


@kernel
def signed(values: np.ndarray) -> np.ndarray:
    """Bytes less 128, since vectors compare with a sign; followed by a spare block."""
    count, flat = values.size, values.ravel()
    out = np.empty(count + BLOCK, np.int8)
    for i in range(count):
        out[i] = flat[i] ^ uint8(128)
    return out[:count].reshape(values.shape)


@inlined
def _byte(words: np.ndarray, at: int) -> Lanes:
    return viewed(filled(words[uint64(at)], _WORDS), int8)


@inlined
def _choose(walk: tuple, node: int, if_below: Lanes, otherwise: Lanes) -> Lanes:
    cells, first, offsets, limits, _, root = walk
    below = _byte(limits, root + node) > load(cells, first + offsets[uint64(root + node)], BLOCK)
    return where(below, if_below, otherwise)


@inlined
def _twig(walk: tuple, node: int) -> Lanes:
    """The answer of a node that has four leaves under it."""
    leaves, leaf = walk[4], walk[5] + 4 * node - LEAVES
    left = _choose(walk, 2 * node, _byte(leaves, leaf), _byte(leaves, leaf + 1))
    return _choose(
        walk, node, left, _choose(walk, 2 * node + 1, _byte(leaves, leaf + 2), _byte(leaves, leaf + 3))
    )


@inlined
def tree_answers(
    cells: np.ndarray, first: int, offsets: np.ndarray, limits: np.ndarray, leaves: np.ndarray, tree: int
) -> Lanes:
    """The leaves reached by a block of windows, whose node values lie at `cells[window + offsets[node]]`.

    Asking every node for all of them costs less than following each window's own path.
    """
    walk = cells, first, offsets, limits, leaves, tree * LEAVES
    left = _choose(walk, 2, _twig(walk, 4), _twig(walk, 5))
    return _choose(walk, 1, left, _choose(walk, 3, _twig(walk, 6), _twig(walk, 7)))


@kernel
def scan(
    maps: np.ndarray,
    features: np.ndarray,
    limits: np.ndarray,
    leaves: np.ndarray,
    unit: float,
    floor: int,
    width: int,
    height: int,
) -> np.ndarray:
    """As `Cascade.scan`, for `signed` maps."""
    count, channels, rows, columns = maps.shape
    down, across = max(rows - height + 1, 0), max(columns - width + 1, 0)
    offsets = np.empty(limits.shape, np.uint32)
    for tree in range(len(features)):
        for node in range(LEAVES):
            channel, row, column = features[tree, node, 0], features[tree, node, 1], features[tree, node, 2]
            offsets[tree * LEAVES + node] = (channel * rows + row) * columns + column
    # The windows as one run across the rows, with dropped ones all around.
    margin, run = columns + 1, (down - 1) * columns + across if across else 0
    starts = np.full(max(run, 0) + 2 * margin + BLOCK, _DROPPED, np.int16)
    for row in range(down):
        starts[margin + row * columns : margin + row * columns + across] = 32767
    sums, rivals, dropped = starts.copy(), np.empty(BLOCK, np.int16), filled(int16(_DROPPED), BLOCK)
    found, total = np.empty((count * ((down + 1) // 2) * ((across + 1) // 2), 4)), 0
    for image in range(count):
        for first in range(0, run, BLOCK):
            window = image * channels * rows * columns + first
            score, lowest = filled(int16(0), BLOCK), load(starts, margin + first, BLOCK)
            for tree in range(len(features)):
                score += converted(tree_answers(maps, window, offsets, limits, leaves, tree), int16)
                lowest = min(lowest, score)
                if tree & 3 == 3 and not any_lane(lowest > floor - 1):
                    break
            store(sums, margin + first, where(lowest > floor - 1, score, dropped))
        for first in range(margin, margin + run, BLOCK):
            rival = dropped
            for apart in (1, columns - 1, columns, columns + 1):  # of equals, the first wins
                later = max(load(sums, first + apart, BLOCK), _DROPPED + 1) - 1
                rival = max(rival, max(later, load(sums, first - apart, BLOCK)))
            if any_lane(load(sums, first, BLOCK) > rival):
                store(rivals, 0, rival)
                for i in range(BLOCK):
                    if sums[first + i] > rivals[i]:
                        row, column = divmod(first + i - margin, columns)
                        found[total, 0], found[total, 3] = image, sums[first + i] * unit
                        found[total, 1] = (column + width / 2) * CELL_PX
                        found[total, 2] = (row + height / 2) * CELL_PX
                        total += 1
    return found[:total]
