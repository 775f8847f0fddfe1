"""The boosted cascade: small trees over a window's channel cells, which give up early on background."""

from dataclasses import dataclass

import numpy as np
from numba import uint64

from engine.finder.channels import CELL_PX
from engine.jit import kernel

DEPTH = 4
LEAVES = 1 << DEPTH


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

    def scan(self, maps: np.ndarray) -> np.ndarray:
        """The windows that pass and beat their neighbours, as rows of map, centre x and y, and score.

        `maps` are uint8 [map, channel, row, column].
        """
        return _scan(maps, self.features, self.thresholds, self.leaves, self.floor, *self.window)


@kernel
def leaf_of(cells: np.ndarray, window: int, offsets: np.ndarray, thresholds: np.ndarray) -> int:
    """The leaf reached by a window whose node values lie at `cells[window + offsets[node]]`."""
    node = uint64(1)
    for _ in range(DEPTH):
        node = node + node + uint64(cells[uint64(window) + offsets[node]] >= thresholds[node])
    return node - uint64(LEAVES)


@kernel
def _scan(
    maps: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    leaves: np.ndarray,
    floor: float,
    width: int,
    height: int,
) -> np.ndarray:
    count, channels, rows, columns = maps.shape
    down, across = max(rows - height + 1, 0), max(columns - width + 1, 0)
    plane, cells = rows * columns, maps.ravel()
    alive = count * down * across
    windows, sums = np.empty(alive, np.uint32), np.zeros(alive, np.float32)
    for line in range(count * down):
        first, out = line // down * channels * plane + line % down * columns, windows[line * across :]
        for x in range(across):
            out[x] = first + x
    # Tree by tree over all windows still alive: no branch depends on the data, so none is mispredicted.
    offsets = np.empty(LEAVES, np.uint64)
    for tree in range(len(leaves)):
        for node in range(LEAVES):
            offsets[node] = (
                features[tree, node, 0] * plane + features[tree, node, 1] * columns + features[tree, node, 2]
            )
        limits, values, kept = thresholds[tree], leaves[tree], uint64(0)
        for i in range(uint64(alive)):
            window = windows[i]
            total = sums[i] + values[leaf_of(cells, window, offsets, limits)]
            windows[kept], sums[kept] = window, total
            kept += uint64(total >= np.float32(floor))
        alive = np.int64(kept)
        if alive == 0:
            break

    found, total_found = np.empty((alive, 4)), 0
    for i in range(alive):
        window, best = np.int64(windows[i]), True
        for direction in (-1, 1):  # windows are still in reading order, so neighbours are near in the list
            j = i + direction
            while best and 0 <= j < alive and abs(windows[j] - window) <= columns + 1:
                apart = abs(windows[j] - window)
                if apart == 1 or apart >= columns - 1:
                    best = sums[j] < sums[i] or (sums[j] == sums[i] and j > i)
                j += direction
        if best:
            cell = window % (channels * plane)
            found[total_found, 0], found[total_found, 3] = window // (channels * plane), sums[i]
            found[total_found, 1] = (cell % columns + width / 2) * CELL_PX
            found[total_found, 2] = (cell // columns + height / 2) * CELL_PX
            total_found += 1
    return found[:total_found]
