"""Fitting a view's edge points to an image."""

import numpy as np
from numba import float32, int32, uint32

from engine.jit import kernel

_COARSE_SIDE_PX = 80.0
"""The object's length, in steps, during the first search."""
_MAX_REACH = 5
_LEAST_CONTRAST = 5.0


@kernel
def _add_colour(
    pixels: np.ndarray, level: np.ndarray, x: float, y: float, total: np.ndarray, at: int
) -> None:
    """Add the bilinear BGR value at a point of one octave to total[at]."""
    start, width, height = level[0], level[1], level[2]
    x, y = min(max(x - 0.5, 0.0), width - 1.0), min(max(y - 0.5, 0.0), height - 1.0)
    column, row = int(x), int(y)
    across, down, first = float32(x - column), float32(y - row), np.uint64(start + row * width + column)
    below, one = first + np.uint64(width), np.uint64(1)
    corners = pixels[first], pixels[first + one], pixels[below], pixels[below + one]
    for channel in range(3):
        shift = uint32(8 * channel)
        a, b = (
            float32(int32(corners[0] >> shift & uint32(255))),
            float32(int32(corners[1] >> shift & uint32(255))),
        )
        c, d = (
            float32(int32(corners[2] >> shift & uint32(255))),
            float32(int32(corners[3] >> shift & uint32(255))),
        )
        above = a + across * (b - a)
        total[at, channel] += above + down * (c + across * (d - c) - above)


@kernel
def edge_offsets(
    pixels: np.ndarray, octaves: np.ndarray, points: np.ndarray, step_px: float, reach: int
) -> np.ndarray:
    """For each point, the offset in pixels along its normal to the likeliest edge, or NaN.

    A point is x, y, the normal's x and y, and the blue, green and red of the step to expect along it:
    a unit vector, or zeros on an outline, where the background is unknown.
    """
    octave = min(max(int(np.log2(step_px * 1.2)), 0), len(octaves) - 1)
    level, unit = octaves[octave], 1 / (1 << octave)
    length = 2 * reach + 5
    profile, strength = (
        np.empty((2 * _MAX_REACH + 5, 3), np.float32),
        np.empty(2 * _MAX_REACH + 5, np.float32),
    )
    offsets = np.full(len(points), np.nan)
    for n in range(len(points)):
        x, y = points[n, 0] * unit, points[n, 1] * unit
        dx, dy = points[n, 2] * step_px * unit, points[n, 3] * step_px * unit
        if not (2 < x < level[1] - 2 and 2 < y < level[2] - 2):
            continue
        for i in range(length):
            along = i - reach - 2
            profile[i, 0] = profile[i, 1] = profile[i, 2] = 0
            for side in (-0.75, 0.75):  # two lanes, which weakens noise and edges that merely cross
                _add_colour(pixels, level, x + along * dx - side * dy, y + along * dy + side * dx, profile, i)
        known = points[n, 4] != 0 or points[n, 5] != 0 or points[n, 6] != 0
        for i in range(1, length - 1):
            blue, green = profile[i + 1, 0] - profile[i - 1, 0], profile[i + 1, 1] - profile[i - 1, 1]
            red = profile[i + 1, 2] - profile[i - 1, 2]
            expected = blue * points[n, 4] + green * points[n, 5] + red * points[n, 6]
            strength[i] = (expected if known else np.sqrt(blue * blue + green * green + red * red)) / 2
        best = 0.0
        for i in range(2, length - 2):
            before, here, after = strength[i - 1], strength[i], strength[i + 1]
            if here > _LEAST_CONTRAST and here > before and here >= after:
                place = i - reach - 2 + (after - before) / (2 * (2 * here - before - after))
                merit = np.sqrt(here) / (1 + (place / reach) ** 2)
                if merit > best:
                    best, offsets[n] = merit, place * step_px
    return offsets


@kernel
def _solve(system: np.ndarray) -> np.ndarray:
    """Gauss-Jordan on a small positive definite system [matrix | right side]; LAPACK would load SciPy."""
    size = len(system)
    for pivot in range(size):
        for row in range(size):
            if row != pivot:
                factor = system[row, pivot] / system[pivot, pivot]
                for column in range(size + 1):
                    system[row, column] -= factor * system[pivot, column]
    solution = np.empty(size)
    for row in range(size):
        solution[row] = system[row, size] / system[row, row]
    return solution


@kernel
def _robust_move(
    slopes: np.ndarray, offsets: np.ndarray, first_px: float, last_px: float
) -> tuple[np.ndarray, int]:
    """The move that explains the offsets, under Tukey's loss as it narrows, and how many points agree."""
    move, agreeing = np.zeros(4), 0
    for attempt in range(5):
        limit_px = first_px * (last_px / first_px) ** (attempt / 4)
        system, agreeing = np.zeros((4, 5)), 0
        for n in range(len(offsets)):
            miss = offsets[n]
            for i in range(4):
                miss -= slopes[n, i] * move[i]
            if abs(miss) < limit_px:
                agreeing += 1
                weight = (1 - (miss / limit_px) ** 2) ** 2
                for i in range(4):
                    for j in range(4):
                        system[i, j] += weight * slopes[n, i] * slopes[n, j]
                    system[i, 4] += weight * slopes[n, i] * offsets[n]
        for i in range(4):
            system[i, i] += 0.05  # what the edges leave open, such as a disc's roll, stays as it was
        move = _solve(system)
    return move, agreeing


@kernel
def fit_pose(pixels: np.ndarray, octaves: np.ndarray, edges: np.ndarray, pose: np.ndarray) -> float:
    """Improve `pose` (centre x, y, longer side, roll in degrees) in place; return the share of edges found.

    `edges` are points as in `edge_offsets`, from the box's centre in units of its longer side.
    """
    points, slopes = np.empty((len(edges), 7)), np.empty((len(edges), 4))
    step_px, support = max(1.0, pose[2] / _COARSE_SIDE_PX), 0.0
    finest_px = max(1.0, pose[2] / 500)
    for attempt in range(5):
        side, cosine, sine = pose[2], np.cos(np.radians(pose[3])), np.sin(np.radians(pose[3]))
        count = len(edges) if attempt > 2 else min(len(edges), 120)  # any leading part is spread evenly
        for n in range(count):
            x, y, nx, ny = edges[n, 0], edges[n, 1], edges[n, 2], edges[n, 3]
            points[n, 0], points[n, 1] = (
                pose[0] + side * (cosine * x + sine * y),
                pose[1] + side * (cosine * y - sine * x),
            )
            points[n, 2], points[n, 3] = cosine * nx + sine * ny, cosine * ny - sine * nx
            points[n, 4], points[n, 5], points[n, 6] = edges[n, 4], edges[n, 5], edges[n, 6]
            slopes[n, 0], slopes[n, 1] = points[n, 2], points[n, 3]
            slopes[n, 2], slopes[n, 3] = x * nx + y * ny, y * nx - x * ny
        reach = (2, 2, 2, 1, 1)[attempt]
        offsets = edge_offsets(pixels, octaves, points[:count], step_px, reach)
        move, agreeing = _robust_move(
            slopes[:count], offsets, (reach + 1) * step_px, max(0.3 * reach, 0.6) * step_px
        )
        pose[0], pose[1], pose[2] = (
            pose[0] + move[0],
            pose[1] + move[1],
            side * np.exp(min(max(move[2] / side, -0.2), 0.2)),
        )
        pose[3] += np.degrees(move[3] / side)
        support = agreeing / max(count, 1)
        if support < 0.25:
            break
        step_px = max(finest_px, step_px / 2) if attempt < 2 else finest_px
    return support
