"""Trying a view's edges over a wide range of rolls, places and sizes, where no good start is known."""

from typing import NamedTuple

import numpy as np
from numba import uint8, uint16, uint32

from engine.jit import kernel
from engine.refining.coarse import FULL, SIDE_PX, direction_maps, facings_of, run_for, sum_agreements

_ROLL_STEP_DEG, _SIZE_STEP = 7.5, 1.1
_STOUT, _MOST_DETAIL = 0.45, 1.4
"""A view narrower than this share of its length is searched with up to so much finer steps."""
_SURROUNDINGS_PX, _DISCOUNT = 7, 0.7
_APART_PX = 2
"""Starts closer than this would lead to one pose."""


class Scope(NamedTuple):
    """The poses to try."""

    region: tuple[float, float, float, float]
    """The box in which centres may lie."""
    sizes_px: tuple[float, float]
    """They share one set of maps, so they should span an octave at most."""
    roll_deg: float
    leeway_deg: float
    zoom: float = 1.0
    """How much finer than usual the steps are."""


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
def _discount_texture(maps: np.ndarray) -> None:
    """Take off most of each direction's local mean: grass or a fence agrees a little with any pose."""
    width, flat, span = maps.shape[2], maps[:-1].ravel(), _SURROUNDINGS_PX
    columns = np.empty(len(flat) - (span - 1) * width, np.uint8)
    for i in range(np.uint64(len(columns))):
        total = uint8(0)
        for k in range(span):
            total = uint8(total + flat[i + np.uint64(k * width)])
        columns[i] = total
    middles, share = flat[span // 2 * (width + 1) :], uint16(_DISCOUNT / span**2 * 1024)
    for i in range(np.uint64(len(columns) - span)):
        around = uint16(0)
        for k in range(span):
            around = uint16(around + columns[i + np.uint64(k)])
        # Lifted by a quarter and scaled to fit, so that less than the mean still counts against a pose.
        lifted = np.int16(middles[i] + 8) - np.int16(uint16(around * share) >> 10)
        middles[i] = uint8(min(max(np.int16(lifted * 7) >> 3, 0), FULL))


@kernel
def _extent(edges: np.ndarray) -> tuple[float, float]:
    """How far the edges reach from the centre, and by how much their thinness calls for finer steps."""
    radius = wide = high = 0.01
    for n in range(edges.shape[1]):
        x, y = abs(edges[0, n]), abs(edges[1, n])
        radius, wide, high = max(radius, np.sqrt(x * x + y * y)), max(wide, x), max(high, y)
    return min(radius, 1.0), min(max(np.sqrt(_STOUT / (2 * min(wide, high))), 1.0), _MOST_DETAIL)


@kernel
def search_widely(
    pixels: np.ndarray,
    octaves: np.ndarray,
    edges: np.ndarray,
    scope: Scope,
    count: int,
    least_merit: float,
) -> np.ndarray:
    """Up to `count` starts for `search_nearby`, best first. Their merit lies from 0 to 1."""
    (radius, detail), (least_px, most_px), region = _extent(edges), scope.sizes_px, scope.region
    detail, facings = max(detail, scope.zoom), facings_of(edges)
    sizes = max(round(detail * np.log(most_px / least_px) / np.log(_SIZE_STEP)), 1)
    circle = 2 * round(detail * 180 / _ROLL_STEP_DEG)
    turns = int(np.ceil(scope.leeway_deg / 360 * circle))
    frame = np.array(
        [region[0] + region[2] / 2, region[1] + region[3] / 2, np.sqrt(least_px * most_px) / detail, 0.0]
    )
    zoom = SIDE_PX / 2 / frame[2]  # of the halved maps
    margin = max(int(radius * zoom * most_px) + 2, _SURROUNDINGS_PX)
    columns, rows = int(region[2] * zoom) + 1, int(region[3] * zoom) + 1
    width, height = columns + 2 * margin, rows + 2 * margin
    maps = _halved(direction_maps(pixels, octaves, frame, 2 * width, 2 * height))
    _discount_texture(maps)

    tries = np.empty((min(2 * turns + 1, circle) * sizes, 2))
    totals = run_for(maps, columns, rows)
    bests = np.zeros(len(totals), np.uint32)  # the total, and in the lower half the try that reached it
    for t in range(len(tries)):
        tries[t, 0] = least_px * (most_px / least_px) ** ((t % sizes + 0.5) / sizes)
        tries[t, 1] = scope.roll_deg + (t // sizes - turns) * 360 / circle
        corner = margin + 0.5, margin + 0.5, zoom * tries[t, 0], tries[t, 1]
        sum_agreements(maps, edges, facings, corner, (columns, rows), totals)
        for i in range(len(totals)):
            bests[i] = max(bests[i], uint32(uint32(totals[i]) << 16 | uint32(t)))
    for y in range(rows):
        bests[y * width + columns : (y + 1) * width if y < rows - 1 else len(bests)] = 0

    poses = np.empty((count, 4))
    for n in range(count):
        best = uint32(0)
        for i in range(len(bests)):
            best = max(best, bests[i])
        if best >> 16 <= least_merit * FULL * len(facings):
            return poses[:n]
        at = 0
        while bests[at] != best:
            at += 1
        (y, x), t = divmod(at, width), int(best & 0xFFFF)
        for row in range(max(y - _APART_PX, 0), min(y + _APART_PX + 1, rows)):
            bests[row * width + max(x - _APART_PX, 0) : row * width + min(x + _APART_PX + 1, columns)] = 0
        poses[n, 0], poses[n, 2] = frame[0] + (x + 0.5 - columns / 2) / zoom, tries[t, 0]
        poses[n, 1], poses[n, 3] = frame[1] + (y + 0.5 - rows / 2) / zoom, tries[t, 1]
    return poses
