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
BLOCK = 64
"""Neighbouring windows that go through a tree together."""
_WORDS = BLOCK // 4
_DROPPED = -32768
_STAGES = ((16, 0.4, 1.5), (48, 0.15, 2.5), (112, 0.06, 3.5), (1 << 30, 1.0, 0.0))
"""After so many trees, just this share of the blocks goes on, and those that reach this score."""
_FEWEST_BLOCKS = 8


class Trees(NamedTuple):
    """A cascade as the scan reads it. Scores are whole numbers of `unit`."""

    features: np.ndarray
    limits: np.ndarray
    leaves: np.ndarray
    unit: float
    floor: int
    width: int
    height: int


@dataclass(frozen=True, eq=False)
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
    def box_px(self) -> tuple[float, float]:
        """The box that a window looks for, which is a cell within it all round."""
        width, height = (max(cells - 2, 1) for cells in self.window)
        return self.object_px * width / max(width, height), self.object_px * height / max(width, height)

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
        return scan(signed(maps), self.trees, 1.0)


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


@inlined
def _bar(sums: np.ndarray, margin: int, run: int, most_blocks: int, low: int, high: int) -> int:
    """The lowest score from `low` to `high` that no more than so many blocks reach."""
    while low < high:
        middle, blocks = (low + high) >> 1, 0
        for first in range(margin, margin + run, BLOCK):
            blocks += any_lane(load(sums, first, BLOCK) > middle - 1)
        low, high = (middle + 1, high) if blocks > most_blocks else (low, middle)
    return low


@inlined
def _add_peaks(sums: np.ndarray, first: int, columns: int, peaks: np.ndarray, count: int) -> int:
    """Note the windows of a block that beat their neighbours; of equals, the first wins."""
    rival = filled(int16(_DROPPED), BLOCK)
    for apart in (1, columns - 1, columns, columns + 1):
        later = max(load(sums, first + apart, BLOCK), _DROPPED + 1) - 1
        rival = max(rival, max(later, load(sums, first - apart, BLOCK)))
    if any_lane(load(sums, first, BLOCK) > rival):
        spare = len(sums) - BLOCK
        store(sums, spare, rival)
        for i in range(BLOCK):
            peaks[count] = first + i
            count += sums[first + i] > sums[spare + i]
    return count


@kernel
def scan(maps: np.ndarray, trees: Trees, breadth: float) -> np.ndarray:
    """As `Cascade.scan`, for `signed` maps. `breadth` multiplies the blocks that each stage keeps."""
    (count, channels, rows, columns), (features, limits, leaves, unit, floor, width, height) = (
        maps.shape,
        trees,
    )
    down, across = rows - height + 1, columns - width + 1
    if min(down, across) < 1:
        return np.empty((0, 4))
    offsets = np.empty(len(limits), np.uint32)
    for tree in range(len(features)):
        for node in range(LEAVES):
            channel, row, column = features[tree, node, 0], features[tree, node, 1], features[tree, node, 2]
            offsets[tree * LEAVES + node] = (channel * rows + row) * columns + column
    # The windows as one run across the rows, with dropped ones all around.
    margin, run, most = columns + 1, (down - 1) * columns + across, (down + 1) // 2 * ((across + 1) // 2)
    sums, peaks = np.empty(run + 2 * (margin + BLOCK), np.int16), np.empty(most + 1, np.int64)
    found, total, dropped = np.empty((count * most, 4)), 0, filled(int16(_DROPPED), BLOCK)
    for image in range(count):
        sums[:] = _DROPPED
        for row in range(down):
            sums[margin + row * columns : margin + row * columns + across] = 0
        start, bar = 0, _DROPPED + 1
        for last, share, enough in _STAGES:
            end = min(last, len(features))
            for first in range(0, run, BLOCK):
                score, window = load(sums, margin + first, BLOCK), image * channels * rows * columns + first
                lowest = where(score > bar - 1, filled(int16(32767), BLOCK), dropped)
                for tree in range(start, end):
                    if tree & 3 == 0 and not any_lane(lowest > floor - 1):
                        break
                    score += converted(tree_answers(maps, window, offsets, limits, leaves, tree), int16)
                    lowest = min(lowest, score)
                store(sums, margin + first, where(lowest > floor - 1, score, dropped))
            start, most_blocks = end, int(breadth * (_FEWEST_BLOCKS + share * run / BLOCK))
            bar = _bar(sums, margin, run, most_blocks, floor, min(int(enough / unit), 32_000))
        count_here = 0
        for first in range(margin, margin + run, BLOCK):
            count_here = _add_peaks(sums, first, columns, peaks, count_here)
        for at in peaks[:count_here]:
            row, column = divmod(at - margin, columns)
            found[total, 0], found[total, 3] = image, sums[at] * unit
            found[total, 1], found[total, 2] = (column + width / 2) * CELL_PX, (row + height / 2) * CELL_PX
            total += 1
    return found[:total]
