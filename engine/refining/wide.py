"""Trying every roll of a view's edges over a range of places and sizes, where no good start is known."""

import numpy as np
from numba import uint8, uint32

from engine.jit import kernel
from engine.refining.coarse import SIDE_PX, climb, composed, direction_maps, facings_of, run_for, sum_agreements

SIZE_STEP = 1.1
_ROLL_STEP_DEG = 7.5
_POINTS = 48
_APART_PX = 2
"""Starts closer than this, in the halved maps, would climb to one pose."""


@kernel
def _halved(maps: np.ndarray) -> np.ndarray:
    """The best of every 2 × 2 pixels, which keeps the thin features that a smaller patch would blur."""
    height, width = maps.shape[1] // 2, maps.shape[2] // 2
    pairs, out = maps.view(np.uint16), np.empty((len(maps), height, width), np.uint8)
    for direction in range(len(maps)):
        for y in range(height):
            for x in range(width):
                upper, lower = pairs[direction, 2 * y, x], pairs[direction, 2 * y + 1, x]
                out[direction, y, x] = max(uint8(upper), uint8(upper >> 8), uint8(lower), uint8(lower >> 8))
    return out


@kernel
def search_widely(
    pixels: np.ndarray,
    octaves: np.ndarray,
    edges: np.ndarray,
    region: tuple[float, float, float, float],
    least_px: float,
    sizes: int,
    max_roll_deg: float,
    count: int,
) -> np.ndarray:
    """Up to `count` rows of a pose and its agreement, as in `search_nearby`.

    `region` is the box in which centres may lie. It tries `sizes` sizes, from `least_px` up by SIZE_STEP.
    """
    frame = np.array([region[0] + region[2] / 2, region[1] + region[3] / 2, least_px * SIZE_STEP ** ((sizes - 1) / 2), 0.0])
    zoom, radius = SIDE_PX / 2 / frame[2], 0.0  # of the halved maps
    facings = facings_of(edges)
    for n in range(len(facings)):
        radius = max(radius, min(np.hypot(edges[0, n], edges[1, n]), 1.0))
    margin = int(radius * zoom * least_px * SIZE_STEP ** (sizes - 1)) + 2
    columns, rows = int(region[2] * zoom) + 1, int(region[3] * zoom) + 1
    width, height = max(columns + 2 * margin, 16), max(rows + 2 * margin, 16)
    maps = direction_maps(pixels, octaves, frame, 2 * width, 2 * height)
    halved, turns = _halved(maps), int(np.ceil(max_roll_deg / _ROLL_STEP_DEG))
    totals = run_for(halved, columns, rows)
    bests = np.zeros(len(totals), np.uint32)  # the total, and in the lower half the try that reached it
    for attempt in range(min(2 * turns + 1, int(360 / _ROLL_STEP_DEG)) * sizes):
        side_px = zoom * least_px * SIZE_STEP ** (attempt % sizes)
        corner = margin + 0.5, margin + 0.5, side_px, (attempt // sizes - turns) * _ROLL_STEP_DEG
        sum_agreements(halved, edges, facings[:_POINTS], corner, (columns, rows), totals)
        for i in range(len(totals)):
            bests[i] = max(bests[i], uint32(uint32(totals[i]) << 16 | uint32(attempt)))
    for i in range(len(bests)):
        if i % width >= columns or i >= rows * width:
            bests[i] = 0
    found, start = np.empty((count, 5)), np.empty(4)
    for n in range(count):
        at = np.argmax(bests)
        if not bests[at] >> 16:
            return found[:n]
        (y, x), (turn, growth) = divmod(at, width), divmod(np.int64(bests[at] & 0xFFFF), sizes)
        for row in range(max(y - _APART_PX, 0), min(y + _APART_PX + 1, rows)):
            bests[row * width + max(x - _APART_PX, 0) : row * width + min(x + _APART_PX + 1, columns)] = 0
        start[0], start[1] = 2 * (x + margin) + 1 - width, 2 * (y + margin) + 1 - height
        start[2], start[3] = 2 * zoom * least_px * SIZE_STEP**growth, (turn - turns) * _ROLL_STEP_DEG
        found[n, 4] = climb(maps, edges, facings, start, 2, 3)
        pose = composed(frame, start, SIDE_PX)
        for i in range(4):
            found[n, i] = pose[i]
    return found
