"""Trying a view's edges over a wide range of rolls, places and sizes, where no good start is known."""

from typing import NamedTuple

import numpy as np
from numba import uint8, uint16, uint32

from engine.jit import chained, kernel
from engine.refining.coarse import FULL, SIDE_PX, direction_maps, extent, facings_of, run_for, sum_agreements
from engine.refining.growing import MOST_GROWTH, grown
from engine.refining.rims import rim_maps, rims_within

_ROLL_STEP_DEG, _SIZE_STEP = 7.5, 1.1
_SURROUNDINGS_PX, _DISCOUNT = 7, 0.7
_APART_PX = 2
"""Starts closer than this would lead to one pose."""
_LEAST_GROWTH, _LEAST_GROWN_MERIT = 0.87, 0.3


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
def reach_of(edges: np.ndarray, scope: Scope) -> tuple[float, float, float, float]:
    """Left, top, right and bottom of where `search_rims` may look."""
    (x, y, width, height), out_px = scope.region, MOST_GROWTH * extent(edges)[0] * scope.sizes_px[1]
    return x - out_px, y - out_px, x + width + out_px, y + height + out_px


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


class _Grid(NamedTuple):
    """The maps for a scope, in which a view is half as long as in `search_nearby`, times `detail`."""

    frame: np.ndarray
    """Their centre, the pixels a cell, and no roll."""
    detail: float
    columns: int
    rows: int
    margin: int
    """The cells all round those in which a centre may lie."""


@kernel
def _grid(edges: np.ndarray, scope: Scope) -> _Grid:
    radius, detail, _, _ = extent(edges)
    (least_px, most_px), (x, y, width, height), detail = scope.sizes_px, scope.region, max(detail, scope.zoom)
    cell_px = np.sqrt(least_px * most_px) / (detail * SIDE_PX / 2)
    frame = np.array([x + width / 2, y + height / 2, cell_px, 0.0])
    margin = max(int(radius * most_px / cell_px) + 2, _SURROUNDINGS_PX)
    return _Grid(frame, detail, int(width / cell_px) + 1, int(height / cell_px) + 1, margin)


@kernel
def _best_poses(
    maps: np.ndarray, grid: _Grid, edges: np.ndarray, scope: Scope, count: int, least_merit: float
) -> np.ndarray:
    (frame, detail, columns, rows, margin), (least_px, most_px) = grid, scope.sizes_px
    sizes = max(round(detail * np.log(most_px / least_px) / np.log(_SIZE_STEP)), 1)
    circle = 2 * round(detail * 180 / _ROLL_STEP_DEG)
    turns, zoom = int(np.ceil(scope.leeway_deg / 360 * circle)), 1 / frame[2]
    width, facings = maps.shape[2], facings_of(edges)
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


@chained
def search_widely(
    pixels: np.ndarray, octaves: np.ndarray, edges: np.ndarray, scope: Scope, count: int, least_merit: float
) -> np.ndarray:
    """Up to `count` starts for `search_nearby`, best first. Their merit lies from 0 to 1."""
    grid = _grid(edges, scope)
    patch, width, height = grid.frame.copy(), grid.columns + 2 * grid.margin, grid.rows + 2 * grid.margin
    patch[2] *= SIDE_PX / 2
    maps = _halved(direction_maps(pixels, octaves, patch, 2 * width, 2 * height))
    return _best_poses(maps, grid, edges, scope, count, least_merit)


@chained
def search_rims(
    rims: np.ndarray, edges: np.ndarray, scope: Scope, count: int, least_merit: float
) -> np.ndarray:
    """As `search_widely`, for a plain view's edges. The starts are close enough for `fit_pose`."""
    grid, rims = _grid(edges, scope), rims_within(rims, reach_of(edges, scope))
    maps = rim_maps(rims, grid.frame, grid.columns + 2 * grid.margin, grid.rows + 2 * grid.margin)
    poses, kept = _best_poses(maps, grid, edges, scope, count, least_merit), 0
    for start in poses:
        pose, merit = grown(rims, edges, start, _LEAST_GROWTH, _ROLL_STEP_DEG / grid.detail)
        for k in range(4):
            poses[kept, k] = pose[k]
        kept += merit > _LEAST_GROWN_MERIT
    return poses[:kept]
