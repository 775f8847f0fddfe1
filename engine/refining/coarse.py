"""Trying every nearby shift, roll and scale of a view's edges, so that the fit starts in the right valley."""

import numpy as np
from numba import float32, int32, uint32, uint64

from engine.jit import kernel
from engine.pixels import sample

_PATCH_PX, _SIDE_PX = 96, 52.0
_ROLL_STEP_DEG, _SCALE_STEP = 3.0, 1.042
_POINTS = 80
_DIRECTIONS = 12
_FAINT_EDGE = 3 * 14.0**2


@kernel
def _agreement(patch: np.ndarray) -> np.ndarray:
    """uint8 [direction, pixel]: how clearly an edge in any colour faces that way, whatever its contrast."""
    pixels, count = patch.ravel(), patch.size - 2 * _PATCH_PX
    above, left, right, below = (
        pixels,
        pixels[_PATCH_PX - 1 :],
        pixels[_PATCH_PX + 1 :],
        pixels[2 * _PATCH_PX :],
    )
    cosine, sine, clarity = (
        np.empty(count, np.float32),
        np.empty(count, np.float32),
        np.empty(count, np.float32),
    )
    for i in range(count):
        xx = yy = xy = float32(0)
        for shift in (uint32(0), uint32(8), uint32(16)):
            dx = float32(
                int32(int32(right[i] >> shift & uint32(255)) - int32(left[i] >> shift & uint32(255)))
            )
            dy = float32(
                int32(int32(below[i] >> shift & uint32(255)) - int32(above[i] >> shift & uint32(255)))
            )
            xx, yy, xy = xx + dx * dx, yy + dy * dy, xy + dx * dy
        half = float32(0.5) / (xx + yy + float32(1))  # of the doubled angle, in which polarity is gone
        cosine[i], sine[i] = (xx - yy) * half, float32(2) * xy * half
        clarity[i] = float32(255) * (xx + yy) / (xx + yy + float32(_FAINT_EDGE))
    maps = np.zeros((_DIRECTIONS, patch.size), np.uint8)
    for direction in range(_DIRECTIONS):
        angle, out = 2 * np.pi * direction / _DIRECTIONS, maps[direction, _PATCH_PX:]
        along, across = float32(np.cos(angle)), float32(np.sin(angle))
        for i in range(count):
            squared = float32(0.5) + cosine[i] * along + sine[i] * across
            fourth = squared * squared
            out[i] = np.uint8(int32(fourth * fourth * clarity[i]))
    return maps


@kernel
def search_nearby(
    pixels: np.ndarray, octaves: np.ndarray, edges: np.ndarray, pose: np.ndarray, reach: int
) -> float:
    """Move `pose` (as in `fit_pose`) to where the edges agree best, and return their agreement from 0 to 1.

    It tries `reach` steps either way of about 2 % in position, and a few fewer of 3° and of 4 % in size.
    """
    step, middle = pose[2] / _SIDE_PX, _PATCH_PX / 2
    cosine, sine = step * np.cos(np.radians(pose[3])), step * np.sin(np.radians(pose[3]))
    matrix, patch = np.empty((2, 3)), np.empty((_PATCH_PX, _PATCH_PX), np.uint32)
    matrix[0, 0], matrix[0, 1], matrix[0, 2] = cosine, sine, pose[0] - middle * (cosine + sine)
    matrix[1, 0], matrix[1, 1], matrix[1, 2] = -sine, cosine, pose[1] - middle * (cosine - sine)
    sample(pixels, octaves, matrix, patch)
    maps, count = _agreement(patch).ravel(), min(len(edges), _POINTS)
    facing = np.empty(count)
    for n in range(count):
        facing[n] = np.arctan2(edges[n, 3], edges[n, 2])
    shifts, turns = 2 * reach + 1, reach // 2 + 1
    totals, last = np.empty((shifts - 1) * _PATCH_PX + 32, np.uint16), _PATCH_PX - shifts - 1
    best, chosen = -1.0, (0, 0, 0.0, 1.0)
    for turn in range(-turns, turns + 1):
        roll_deg = turn * _ROLL_STEP_DEG
        roll = np.radians(roll_deg)
        for growth in range(-turns, turns + 1):
            scale = _SCALE_STEP**growth
            c, s = _SIDE_PX * scale * np.cos(roll), _SIDE_PX * scale * np.sin(roll)
            totals[:] = 0
            for n in range(count):
                x = min(max(int(middle + c * edges[n, 0] + s * edges[n, 1]) - reach, 0), last)
                y = min(max(int(middle + c * edges[n, 1] - s * edges[n, 0]) - reach, 0), last)
                direction = (
                    int((facing[n] - roll) / np.pi * _DIRECTIONS + 2 * _DIRECTIONS + 0.5) % _DIRECTIONS
                )
                start = uint64((direction * _PATCH_PX + y) * _PATCH_PX + x)
                for i in range(
                    uint64(len(totals))
                ):  # all shifts in one run, with unused ones between the rows
                    totals[i] += maps[start + i]
            for dy in range(shifts):
                for dx in range(shifts):
                    if totals[dy * _PATCH_PX + dx] > best:
                        best, chosen = totals[dy * _PATCH_PX + dx], (dx - reach, dy - reach, roll_deg, scale)
    dx, dy, roll_deg, scale = chosen
    pose[0], pose[1] = pose[0] + cosine * dx + sine * dy, pose[1] + cosine * dy - sine * dx
    pose[2], pose[3] = pose[2] * scale, pose[3] + roll_deg
    return best / (255 * count)
