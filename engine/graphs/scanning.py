"""Shifting graphs over a whole image, at every size and roll, to find candidates (paper §6)."""

import math
from collections.abc import Iterator
from itertools import pairwise

import cv2
import numpy as np
from numba import uint64

from engine.cores import parallel_map
from engine.graphs.features import Features
from engine.graphs.graph import FEATURES, NODES, ObjectGraphs
from engine.graphs.patches import grey_levels, outside_cells
from engine.jit import kernel
from engine.pixels import Atlas, placing, turning

SIZES_PER_OCTAVE = 5
ROLL_STEP_DEG = 25.0
TILE_CELLS = 160
"""Positions per side of a tile, which bounds the memory whatever the image's size."""
PEAKS_PER_TILE = 96
_BAND = 2048
"""Positions summed at a time, so that their totals stay in the first-level cache."""


@kernel
def _add_features(
    maps: np.ndarray, slots: np.ndarray, features: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """out[row · pitch + column] += the features' weighted values, moved by (row, column)."""
    pitch, flat = maps.shape[2], maps.reshape(len(maps), maps.shape[1] * maps.shape[2])
    for start in range(0, len(out), _BAND):
        band = out[start : start + _BAND]
        for f in range(len(features)):
            slot, weight = uint64(slots[features[f, 1]]), weights[f]
            at = uint64(start + features[f, 2] * pitch + features[f, 3])
            for i in range(uint64(len(band))):
                band[i] += weight * flat[slot, at + i]


def rigid_similarities(
    graphs: ObjectGraphs, image: np.ndarray, outside: np.ndarray | None = None
) -> np.ndarray:
    """[graph, row, column]: the similarity, with no node moved, of the patch whose first cell is there."""
    a, settings = graphs.arrays, graphs.settings
    used = graphs.wavelets.any(axis=0)
    maps = Features(image[None], settings, outside).normalised(np.flatnonzero(used))[0]
    cells, pitch, slots = (
        graphs.geometry.patch_px // settings.transform.step_px,
        maps.shape[2],
        used.cumsum() - 1,
    )
    rows, columns = maps.shape[1] - cells + 1, pitch - cells + 1
    totals = np.empty((len(graphs), rows * pitch), np.float32)
    for graph, total in enumerate(totals):
        own = graphs.rows(graph, FEATURES)
        total[:] = a.biases[graphs.rows(graph, NODES)].mean(axis=1).sum()
        _add_features(
            maps,
            slots,
            a.features[own],
            a.weights[own].mean(axis=1),
            total[: (rows - 1) * pitch + columns],
        )
    return totals.reshape(len(graphs), rows, pitch)[..., :columns]


def spread_evenly(low: float, high: float, step: float) -> np.ndarray:
    """The fewest values that leave nothing from `low` to `high` further than half a step away."""
    count = max(1, math.ceil((high - low) / step - 1e-9))
    return low + (high - low) * (np.arange(count) + 0.5) / count


def _tiles(size: np.ndarray, linear: np.ndarray, step_px: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The first centre, in zoomed pixels, and the count of positions of each tile that reaches the image."""
    corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * size @ np.linalg.inv(linear).T
    low = corners.min(axis=0)
    counts = np.ceil((corners.max(axis=0) - low) / step_px).astype(int) + 1
    across, down = (np.linspace(0, count, -(-count // TILE_CELLS) + 1).astype(int) for count in counts)
    for top, bottom in pairwise(down):
        for left, right in pairwise(across):
            first, count = low + np.array([left, top]) * step_px, np.array([right - left, bottom - top])
            reached = (first + np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * count * step_px) @ linear.T
            if (reached.max(axis=0) >= 0).all() and (reached.min(axis=0) <= size).all():
                yield first, count


def scan(graphs: ObjectGraphs, atlas: Atlas, min_size: float, max_size: float, roll_deg: float) -> np.ndarray:
    """Local maxima of the similarity, as rows of centre x, centre y, longer side, roll, graph, similarity.

    The centre may lie anywhere in the image, so objects cut by its border are found too.
    """
    geometry, step_px, size = graphs.geometry, graphs.settings.transform.step_px, atlas.sizes[0]
    sides = 2 ** spread_evenly(math.log2(min_size), math.log2(max_size), 1 / SIZES_PER_OCTAVE)
    jobs = []
    for side in sides:
        for roll in spread_evenly(-roll_deg, roll_deg, ROLL_STEP_DEG):
            linear = turning(roll) * side / geometry.box_px
            jobs += [(side, roll, linear, *tile) for tile in _tiles(size, linear, step_px)]

    def peaks(job: tuple[float, float, np.ndarray, np.ndarray, np.ndarray]) -> np.ndarray:
        side, roll, linear, first, count = job
        matrix = placing(linear, np.full(2, geometry.patch_px / 2), linear @ first)
        width, height = (count - 1) * step_px + geometry.patch_px
        tile = grey_levels(atlas.cut(np.zeros(1), matrix[None], (width, height)))[0]
        totals = rigid_similarities(graphs, tile, outside_cells(matrix[None], size, height, width, step_px))
        best = totals.max(axis=0)
        rows, columns = np.nonzero(best == cv2.dilate(best, np.ones((5, 5), np.uint8)))
        centres = (first + np.column_stack([columns, rows]) * step_px) @ linear.T
        inside = np.flatnonzero(((centres >= 0) & (centres <= size)).all(axis=1))
        kept = inside[np.argsort(-best[rows[inside], columns[inside]], kind="stable")[:PEAKS_PER_TILE]]
        there, pose = totals[:, rows[kept], columns[kept]], np.tile([side, roll], (len(kept), 1))
        return np.column_stack([centres[kept], pose, there.argmax(axis=0), there.max(axis=0)])

    return np.concatenate([np.empty((0, 6)), *parallel_map(peaks, jobs)])
