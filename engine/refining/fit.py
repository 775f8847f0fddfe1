"""Fitting a pose to a view's edge points by robust least squares.

A pose is centre x, centre y, longer side, and roll in degrees. A view's edges are points as in `edges.py`,
from its box's centre in units of its longer side.
"""

import numpy as np
from numba import float32

from engine.jit import kernel
from engine.refining.edges import find_edges, placed

_COARSE_SIDE_STEPS, _FINEST_SIDE_STEPS = 80.0, 500.0
_COARSE_POINTS = 96
"""Any leading part of a view's edges is spread evenly."""
_CLEAR_CONTRAST = 20.0
"""Noise moves a fainter edge more than the view's own flaws do."""
_STIFFNESS = 0.02
"""What the edges leave open, such as a disc's roll, stays as it was."""
HOPELESS_SUPPORT = 0.25
_MOST_PASSES, _SLIDING_STEPS, _SETTLED_STEPS = 9, 0.8, 0.1
"""A fit that still slides stays at its stage; one that has settled at the finest stage is done."""


@kernel
def _solve(system: np.ndarray, solution: np.ndarray) -> None:
    """Gauss-Jordan on a small positive definite system [matrix | right side]; LAPACK would load SciPy."""
    size = len(system)
    for pivot in range(size):
        for row in range(size):
            if row != pivot:
                factor = system[row, pivot] / system[pivot, pivot]
                for column in range(size + 1):
                    system[row, column] -= factor * system[pivot, column]
    for row in range(size):
        solution[row] = system[row, size] / system[row, row]


@kernel
def move_to_edges(
    pose: np.ndarray,
    points: np.ndarray,
    offsets_px: np.ndarray,
    contrasts: np.ndarray,
    first_px: float,
    last_px: float,
    swelling: float,
) -> float:
    """Move `pose` so as to explain the offsets of its points, under Tukey's loss as its limit narrows.

    Blur and light move a whole outline in or out, which a thin part's size would follow many times over. It
    may do so by `swelling` times one point's error. Returns the share of the points that agree.
    """
    count, side_px, one = len(offsets_px), pose[2], float32(1)
    terms, weights = np.empty((6, count), np.float32), np.empty(count, np.float32)
    unknowns = 4 + (swelling > 0)
    for n in range(count):
        x, y = points[0, n] - float32(pose[0]), points[1, n] - float32(pose[1])
        nx, ny = points[2, n], points[3, n]
        terms[0, n], terms[1, n], terms[5, n] = nx, ny, offsets_px[n]
        outline = (points[4, n] == 0) & (points[5, n] == 0) & (points[6, n] == 0)
        terms[4, n] = float32(swelling * np.sqrt(_STIFFNESS)) * outline * np.sqrt(nx * nx + ny * ny)
        terms[2, n], terms[3, n] = (x * nx + y * ny) / float32(side_px), (y * nx - x * ny) / float32(side_px)
    system, move, agreeing = np.empty((unknowns, unknowns + 1)), np.zeros(5, np.float32), float32(0)
    for attempt in range(5):
        limit_px, agreeing = float32(first_px * (last_px / first_px) ** (attempt / 4)), float32(0)
        a, b, c, d, e = move[0], move[1], move[2], move[3], move[4]
        for n in range(count):
            moved = a * terms[0, n] + b * terms[1, n] + c * terms[2, n] + d * terms[3, n] + e * terms[4, n]
            miss = (terms[5, n] - moved) / limit_px
            room, squared = max(one - miss * miss, float32(0)), contrasts[n] * contrasts[n]
            # Clutter nudges many edges a little, so the weight falls early as well.
            weights[n] = (
                room
                * room
                * squared
                / ((squared + float32(_CLEAR_CONTRAST**2)) * (one + float32(8) * miss * miss))
            )
            agreeing += one if room > 0 else float32(0)
        for i in range(unknowns):
            for j in range(i, unknowns + 1):
                total, other = float32(0), j if j < unknowns else 5
                for n in range(count):
                    total += weights[n] * terms[i, n] * terms[other, n]
                system[i, j] = total
            for j in range(i):
                system[i, j] = system[j, i]
            system[i, i] += _STIFFNESS
        _solve(system, move)
    pose[0], pose[1] = pose[0] + move[0], pose[1] + move[1]
    pose[2] = side_px * np.exp(min(max(move[2] / side_px, -0.2), 0.2))
    pose[3] += np.degrees(move[3] / side_px)
    return agreeing / max(count, 1)


@kernel
def fit_pose(pixels: np.ndarray, octaves: np.ndarray, edges: np.ndarray, pose: np.ndarray) -> float:
    """Improve `pose` in place, from coarse to fine; return the share of the edges found."""
    step_px, finest_px = max(1.0, pose[2] / _COARSE_SIDE_STEPS), max(1.0, pose[2] / _FINEST_SIDE_STEPS)
    support, stage = 0.0, 0
    for _ in range(_MOST_PASSES):
        coarse, x, y, side_px, roll_deg = stage < 3, pose[0], pose[1], pose[2], pose[3]
        points, reach = placed(edges, pose, _COARSE_POINTS if coarse else edges.shape[1]), 1 + coarse
        offsets_px, contrasts = find_edges(pixels, octaves, points, step_px, reach)
        support = move_to_edges(
            pose, points, offsets_px, contrasts, (reach + 1) * step_px, 0.6 * step_px, 0.0
        )
        growth_px = np.hypot(pose[2] - side_px, side_px * np.radians(pose[3] - roll_deg))
        moved_steps = (np.hypot(pose[0] - x, pose[1] - y) + growth_px / 2) / step_px
        if support < HOPELESS_SUPPORT or (not coarse and moved_steps < _SETTLED_STEPS):
            break
        if moved_steps < _SLIDING_STEPS:
            stage += 1
            step_px = max(finest_px, step_px / 2) if stage < 3 else finest_px
    return support if stage >= 3 else min(support, HOPELESS_SUPPORT)
