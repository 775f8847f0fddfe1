"""Trying shifts, rolls and sizes of a view's edges on a small patch, to start a fit in the right valley."""

import numpy as np
from numba import float32, int32, uint8, uint32, uint64

from engine.jit import kernel
from engine.pixels import sample
from engine.refining.edges import channel_of

SIDE_PX = 52.0
"""The object's length in a patch."""
FACINGS = 24
_DIRECTIONS = FACINGS // 2
"""Without knowing an edge's inner side, opposite facings are one direction."""
_FAINT_EDGE = 3 * 7.0**2
FULL, _GROUP = 31, 8
"""The agreement of one edge at most, and how many such a byte can sum."""
_POINTS = 80
_RUN = 64
"""Runs of a multiple of this length leave no remainder to a slow scalar loop."""
_ROLL_STEP_DEG, _SCALE_STEP = 3.0, 1.042
_TURNS, _REACH_PX = 2, 3
_STOUT, _MOST_DETAIL = 0.45, 1.4
"""A view narrower than this share of its length is searched with up to so much finer steps."""


@kernel
def extent(edges: np.ndarray) -> tuple[float, float, float, float]:
    """The edges' radius, how much finer steps their thinness calls for, and their reach in x and y."""
    radius = wide = high = 0.01
    for n in range(edges.shape[1]):
        x, y = min(abs(edges[0, n]), 1.0), min(abs(edges[1, n]), 1.0)
        radius, wide, high = max(radius, np.sqrt(x * x + y * y)), max(wide, x), max(high, y)
    return min(radius, 1.0), min(max(np.sqrt(_STOUT / (2 * min(wide, high))), 1.0), _MOST_DETAIL), wide, high


@kernel
def direction_maps(
    pixels: np.ndarray, octaves: np.ndarray, pose: np.ndarray, width: int, height: int
) -> np.ndarray:
    """uint8 [direction, y, x] around a pose and turned with it: how clearly an edge faces that way.

    Colour and contrast do not matter. A spare direction at the end takes the overrun of `sum_agreements`.
    """
    step = pose[2] / SIDE_PX
    cosine, sine = step * np.cos(np.radians(pose[3])), step * np.sin(np.radians(pose[3]))
    matrix, patch = np.empty((2, 3)), np.empty((height, width), np.uint32)
    matrix[0, 0], matrix[0, 1], matrix[0, 2] = cosine, sine, pose[0] - (cosine * width + sine * height) / 2
    matrix[1, 0], matrix[1, 1], matrix[1, 2] = -sine, cosine, pose[1] - (cosine * height - sine * width) / 2
    sample(pixels, octaves, matrix, patch)
    above, count = patch.ravel(), width * (height - 2)
    left, right, below = above[width - 1 :], above[width + 1 :], above[2 * width :]
    doubled = np.empty((3, count), np.float32)  # the cosine and sine of twice the angle have no polarity
    for i in range(count):
        xx = yy = xy = float32(0)
        for channel in range(3):
            dx = channel_of(right[i], channel) - channel_of(left[i], channel)
            dy = channel_of(below[i], channel) - channel_of(above[i], channel)
            xx, yy, xy = xx + dx * dx, yy + dy * dy, xy + dx * dy
        half = float32(0.5) / (xx + yy + float32(1))
        doubled[0, i], doubled[1, i] = (xx - yy) * half, float32(2) * xy * half
        doubled[2, i] = float32(FULL + 0.9) * (xx + yy) / (xx + yy + float32(_FAINT_EDGE))
    maps = np.zeros((_DIRECTIONS + 1, height, width), np.uint8)
    for direction in range(_DIRECTIONS):
        angle, out = 2 * np.pi * direction / _DIRECTIONS, maps[direction].ravel()[width:]
        along, across = float32(np.cos(angle)), float32(np.sin(angle))
        for i in range(count):
            squared = float32(0.5) + doubled[0, i] * along + doubled[1, i] * across
            fourth = squared * squared
            out[i] = uint8(int32(fourth * fourth * doubled[2, i]))
    return maps


@kernel
def facings_of(edges: np.ndarray) -> np.ndarray:
    """Which way the leading edges face, counted in directions, for a whole number of groups."""
    facings = np.empty(min(edges.shape[1], _POINTS) // _GROUP * _GROUP, np.float32)
    for n in range(len(facings)):
        facings[n] = (np.arctan2(edges[3, n], edges[2, n]) / np.pi + 1) * _DIRECTIONS
    return facings


@kernel
def run_for(maps: np.ndarray, columns: int, rows: int) -> np.ndarray:
    """Room for the totals of so many shifts: one run through a map, with unused ones between rows."""
    return np.empty(-(-((rows - 1) * maps.shape[2] + columns) // _RUN) * _RUN, np.uint16)


@kernel
def sum_agreements(
    maps: np.ndarray,
    edges: np.ndarray,
    facings: np.ndarray,
    pose: tuple[float, float, float, float],
    shifts: tuple[int, int],
    totals: np.ndarray,
) -> None:
    """Fill a run for the shifts right and down of a pose in the maps, over the edges that have `facings`."""
    (_, height, width), flat, roll = maps.shape, maps.ravel(), np.radians(pose[3])
    cosine, sine = float32(pose[2] * np.cos(roll)), float32(pose[2] * np.sin(roll))
    x0, y0, x_limit, y_limit = (
        float32(pose[0]),
        float32(pose[1]),
        float32(width - shifts[0]),
        float32(height - shifts[1]),
    )
    turn = float32((0.5 - roll / np.pi * _DIRECTIONS) % FACINGS)
    starts, directions = np.empty(len(facings), np.uint32), uint32(len(maps) - 1)
    for n in range(len(facings)):
        x = int32(min(max(x0 + cosine * edges[0, n] + sine * edges[1, n], float32(0)), x_limit))
        y = int32(min(max(y0 + cosine * edges[1, n] - sine * edges[0, n], float32(0)), y_limit))
        direction = uint32(int32(facings[n] + turn)) % uint32(FACINGS)
        direction = uint32(direction - directions if direction >= directions else direction)
        starts[n] = (direction * height + y) * width + x
    for i in range(len(totals)):
        totals[i] = 0
    for n in range(0, len(facings), _GROUP):
        a, b, c, d = starts[n], starts[n + 1], starts[n + 2], starts[n + 3]
        e, f, g, h = starts[n + 4], starts[n + 5], starts[n + 6], starts[n + 7]
        for i in range(uint64(len(totals))):
            first = flat[a + i] + flat[b + i] + flat[c + i] + flat[d + i]
            totals[i] += uint8(first + flat[e + i] + flat[f + i] + flat[g + i] + flat[h + i])


@kernel
def composed(pose: np.ndarray, move: np.ndarray, unit: float) -> np.ndarray:
    """`move` in the image's frame, given in that where `pose` is centred, upright and `unit` long."""
    step, result = pose[2] / unit, np.empty(4)
    cosine, sine = step * np.cos(np.radians(pose[3])), step * np.sin(np.radians(pose[3]))
    result[0], result[2] = pose[0] + cosine * move[0] + sine * move[1], step * move[2]
    result[1], result[3] = pose[1] + cosine * move[1] - sine * move[0], pose[3] + move[3]
    return result


@kernel
def search_nearby(
    pixels: np.ndarray,
    octaves: np.ndarray,
    edges: np.ndarray,
    pose: np.ndarray,
    zoom: float,
) -> tuple[np.ndarray, float]:
    """The pose nearby at which the edges' directions agree best, and how well, from 0 to 1.

    It reaches 6 % in position, 8 % in size and 6°. With `zoom`, its steps and reach are that much finer.
    """
    length_px, frame, wide, high = zoom * SIDE_PX, pose.copy(), 0.0, 0.0
    frame[2] /= zoom
    facings = facings_of(edges)
    for n in range(len(facings)):
        wide, high = max(wide, min(abs(edges[0, n]), 1.0)), max(high, min(abs(edges[1, n]), 1.0))
    width = 2 * (int(length_px * (1.08 * wide + 0.1 * high)) + _REACH_PX + 2)
    height = 2 * (int(length_px * (1.08 * high + 0.1 * wide)) + _REACH_PX + 2)
    maps, shifts = direction_maps(pixels, octaves, frame, width, height), 2 * _REACH_PX + 1
    totals, best, move = run_for(maps, shifts, shifts), 0, np.array([0, 0, length_px, 0])
    for turn in range(-_TURNS, _TURNS + 1):
        for growth in range(-_TURNS, _TURNS + 1):
            side_px, roll_deg = length_px * _SCALE_STEP ** (growth / zoom), _ROLL_STEP_DEG * turn / zoom
            corner = width / 2 - _REACH_PX, height / 2 - _REACH_PX, side_px, roll_deg
            sum_agreements(maps, edges, facings, corner, (shifts, shifts), totals)
            for y in range(shifts):
                for x in range(shifts):
                    if totals[y * width + x] > best:
                        best = totals[y * width + x]
                        move[0], move[1], move[2], move[3] = x - _REACH_PX, y - _REACH_PX, side_px, roll_deg
    return composed(pose, move, length_px), best / (FULL * len(facings))
