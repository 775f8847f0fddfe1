"""The last step to an exact pose: moving the taught picture's profiles onto the image's."""

import numpy as np
from numba import float32

from engine.jit import inlined, kernel
from engine.refining.edges import MISSING_PX, placed, within
from engine.refining.fit import move_to_edges
from engine.refining.pictures import (
    LENGTH,
    MIDDLE,
    OPACITY,
    OUTER,
    Picture,
    Scene,
    expected_profiles,
    rise,
    seen_profiles,
    surface_colours,
    taught_profiles,
)

_NOISE, _LEAST_ERROR_STEPS = 3.0, 0.03
_ALONG_WEIGHT, _ASIDE_WEIGHT, _CONTRAST_WEIGHT = 0.4, 0.45, 0.2
"""How much of the background's changes, and of a contrast's error, an edge's own colour may be off by."""
_LEAST_STEEPNESS = 0.75
_SLOPE_SHARE = 0.75
"""Differences over two steps see about this much of a sharp edge's slope."""
_USUAL_ERROR_STEPS, _FIRST_ERRORS, _LAST_ERRORS = 0.1, 7.5, 3.5
"""The fit's limit narrows from so many standard errors to so many."""
_SHARP_STEP, _SWELLING = 0.65, 0.4


@kernel
def _blur_alike(seen: np.ndarray, expected: np.ndarray) -> float:
    """Blur or sharpen `expected` until its edges are as steep as the image's. Returns half the variance."""
    count, lacking, possible = seen.shape[2], 0.0, 1.0
    for n in range(count):
        whole = found = steep = wanted = softer = 0.0
        for c in range(3):
            step = rise(expected, 3, c, n)
            whole, found = whole + step * step, found + step * rise(seen, 3, c, n)
            steep, wanted = steep + step * rise(expected, 1, c, n), wanted + step * rise(seen, 1, c, n)
            softer += step * (rise(expected, 2, c, n) - 2 * rise(expected, 1, c, n))
        if whole > 20**2 and abs(found / whole - 1) < 0.3:  # a clear edge, of about the expected contrast
            miss, effect = wanted / found - steep / whole, softer / whole
            lacking, possible = lacking + min(max(miss, -0.5), 0.5) * effect, possible + effect * effect
    blur, before = float32(min(max(lacking / possible, -0.15), 1 / 3)), expected.copy()
    for place in range(1, LENGTH - 1):
        for c in range(3):
            for n in range(count):
                around = before[place - 1, c, n] + before[place + 1, c, n]
                expected[place, c, n] += blur * (around - float32(2) * before[place, c, n])
    return blur


@inlined
def _bulge(profiles: np.ndarray, shift: int, c: int, n: int) -> float:
    """How far a place is above the mean of those two steps either side. It is 0 amid an even edge."""
    at = MIDDLE + shift
    return profiles[at, c, n] - float32(0.5) * (profiles[at - 2, c, n] + profiles[at + 2, c, n])


@inlined
def _product(a: np.ndarray, matrix: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(3):
        for j in range(3):
            total += a[i] * matrix[i, j] * b[j]
    return total


@inlined
def _discount(inverse: np.ndarray, colour: np.ndarray, weight: float, pull: np.ndarray) -> None:
    """Update the inverse of a covariance for more variation along one colour (Sherman and Morrison)."""
    share = weight / (1 + weight * _product(colour, inverse, colour))
    for i in range(3):
        pull[i] = inverse[i, 0] * colour[0] + inverse[i, 1] * colour[1] + inverse[i, 2] * colour[2]
    for i in range(3):
        for j in range(3):
            inverse[i, j] -= share * pull[i] * pull[j]


@kernel
def _offsets(
    seen: np.ndarray, gaps: np.ndarray, expected: np.ndarray, taught: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each edge's offset in steps, and its standard error.

    Colours count less along those in which the background varies, or the contrast is not as expected.
    """
    count, inverse, room = seen.shape[2], np.empty((3, 3)), np.empty((6, 3))
    offsets, errors = np.full(count, MISSING_PX, np.float32), np.ones(count, np.float32)
    bulge, slope, along, aside, contrast, spare = room[0], room[1], room[2], room[3], room[4], room[5]
    for n in range(count):
        found = wanted = 0.0
        for c in range(3):
            step = rise(expected, 2, c, n)
            found, wanted = found + step * rise(seen, 1, c, n), wanted + step * rise(expected, 1, c, n)
            bulge[c] = _bulge(seen, 0, c, n) - _bulge(expected, 0, c, n)
            slope[c] = (_bulge(expected, 1, c, n) - _bulge(expected, -1, c, n)) / (2 * _SLOPE_SHARE)
            along[c], aside[c] = seen[OUTER, c, n] - seen[OUTER - 1, c, n], gaps[c, n]
            contrast[c] = rise(seen, 2, c, n) - step
            for other in range(3):
                inverse[c, other] = (c == other) / _NOISE**2
        if found > _LEAST_STEEPNESS * wanted:
            bare = 1 - taught[OUTER, OPACITY, n] / 255
            _discount(inverse, along, _ALONG_WEIGHT * bare, spare)
            _discount(inverse, aside, _ASIDE_WEIGHT * bare, spare)
            _discount(inverse, contrast, _CONTRAST_WEIGHT, spare)
            variance = 1 / (_product(slope, inverse, slope) + 1e-9)
            offsets[n] = -variance * _product(slope, inverse, bulge)
            errors[n] = np.sqrt(variance / _SLOPE_SHARE**2 + _LEAST_ERROR_STEPS**2)
    return offsets, errors


@kernel
def polished(scene: Scene, picture: Picture, edges: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The exact pose, from one that is right to about half a pixel."""
    pose, count = start.copy(), edges.shape[1]
    step_px = unit_px = max(1.0, pose[2] / picture.pose[2])
    for _ in range(2 if len(picture.pixels) else 0):
        points, taught = (
            placed(edges, pose, count),
            taught_profiles(picture, edges, step_px / pose[2], scene.grey),
        )
        seen, gaps = seen_profiles(scene, points, step_px, 3)
        expected = expected_profiles(seen, taught, surface_colours(seen, taught))
        blur = _blur_alike(seen, expected) + _blur_alike(seen, expected)
        offsets, errors = _offsets(seen, gaps, expected, taught)
        for n in range(count):  # scaled into equations of equal error
            trust = _USUAL_ERROR_STEPS / errors[n]
            known = offsets[n] != MISSING_PX and within(scene.octaves, points, n, step_px)
            offsets[n] = offsets[n] * step_px * trust if known else MISSING_PX
            points[2, n], points[3, n] = points[2, n] * trust, points[3, n] * trust
        error_px, contrasts = _USUAL_ERROR_STEPS * step_px, np.full(count, 255, np.float32)
        move_to_edges(
            pose, points, offsets, contrasts, _FIRST_ERRORS * error_px, _LAST_ERRORS * error_px, _SWELLING
        )
        # The sharper the image, the closer to an edge can its background be read.
        step_px = min(_SHARP_STEP * unit_px + 0.5 * np.sqrt(max(blur, 0)) * step_px, 1.3 * unit_px)
    return pose
