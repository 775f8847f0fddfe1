"""Profiles across a flat part's edges: as an image shows them, and as its taught picture leads one to expect.

An edge alone says little in grass or gravel, and its place shifts with its neighbours, the scale and the
blur. The picture tells what lies beside it. Profiles are float32 [place, channel, point], and lead inwards
on an outline.
"""

from typing import NamedTuple

import numpy as np
from numba import float32

from engine.jit import inlined, kernel
from engine.lighting import LUMA
from engine.refining.edges import placed, profiles_at

MIDDLE = 5
OUTER, INNER, LENGTH = MIDDLE - 2, MIDDLE + 2, 2 * MIDDLE + 1
"""The places just clear of the edge, and how many there are."""
OPACITY = 3
_BLUE, _GREEN, _RED = LUMA.tolist()
_MOST_SHADING = 3.0
GLARE = 20.0
"""Added to a channel before its logarithm is taken."""
_DARK = 30.0
"""Added to sums of the channels before they are compared, since glare and noise swamp the darkest."""


class Scene(NamedTuple):
    pixels: np.ndarray
    octaves: np.ndarray
    grey: bool
    """Whether profiles are compared by their luminance alone."""
    tinted: bool
    """Whether both the image and the picture have colour."""


class Picture(NamedTuple):
    """A view as it was taught, its colours multiplied by its opacity. Without pixels, it is not known."""

    pixels: np.ndarray
    octaves: np.ndarray
    pose: np.ndarray


@kernel
def seen_profiles(
    scene: Scene, points: np.ndarray, step_px: float, depth: int
) -> tuple[np.ndarray, np.ndarray]:
    """The profiles with `depth` channels, and how their two lanes differ at the OUTER place."""
    lanes, count = profiles_at(scene.pixels, scene.octaves, points, step_px, LENGTH, depth), points.shape[1]
    means, gaps = np.empty((LENGTH, depth, count), np.float32), np.empty((depth, count), np.float32)
    for place in range(LENGTH):
        for lane in range(2 * scene.grey):
            blue, green, red = lanes[place, lane, 0], lanes[place, lane, 1], lanes[place, lane, 2]
            for n in range(count):
                blue[n] = green[n] = red[n] = _BLUE * blue[n] + _GREEN * green[n] + _RED * red[n]
        for c in range(depth):
            for n in range(count):
                means[place, c, n] = float32(0.5) * (lanes[place, 0, c, n] + lanes[place, 1, c, n])
    for c in range(depth):
        for n in range(count):
            gaps[c, n] = lanes[OUTER, 0, c, n] - lanes[OUTER, 1, c, n]
    return means, gaps


@kernel
def taught_profiles(picture: Picture, edges: np.ndarray, step: float, grey: bool) -> np.ndarray:
    """With the OPACITY as a further channel. `step` is a share of the view's length."""
    scene, points = (
        Scene(picture.pixels, picture.octaves, grey, not grey),
        placed(edges, picture.pose, edges.shape[1]),
    )
    return seen_profiles(scene, points, step * picture.pose[2], 4)[0]


@kernel
def surface_colours(seen: np.ndarray, taught: np.ndarray) -> np.ndarray:
    """The part's mean colour in the image, then in the picture, from the places that nothing hides."""
    means, sums, inside = np.ones((2, 3)), np.empty((2, 3)), INNER + 1
    for attempt in range(4):
        sums[:] = total = 0.01
        for n in range(seen.shape[2]):
            if taught[inside, OPACITY, n] > 240:
                error = 0.0
                for c in range(3):
                    error += (seen[inside, c, n] - means[0, c] / means[1, c] * taught[inside, c, n]) ** 2
                weight = 1 / (1 + error * (attempt / 60) ** 2) ** 2
                total += weight
                for c in range(3):
                    sums[0, c] += weight * (seen[inside, c, n] + 1)
                    sums[1, c] += weight * (taught[inside, c, n] + 1)
        for c in range(3):
            means[0, c], means[1, c] = sums[0, c] / total, sums[1, c] / total
    return means


@kernel
def expected_profiles(seen: np.ndarray, taught: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """The taught profiles in the image's light, each over the background that it begins on."""
    count, one, clear = seen.shape[2], float32(1), float32(1 / 255)
    expected, shading = np.empty((LENGTH, 3, count), np.float32), np.empty(count, np.float32)
    for n in range(count):
        ours = theirs = _DARK
        for c in range(3):
            behind = (one - taught[INNER, OPACITY, n] * clear) * seen[OUTER, c, n]
            ours += colours[0, c] / colours[1, c] * taught[INNER, c, n] + behind
            theirs += seen[INNER, c, n]
        shading[n] = min(max(theirs / ours, 1 / _MOST_SHADING), _MOST_SHADING)
    for place in range(LENGTH):
        for c in range(3):
            gain = float32(colours[0, c] / colours[1, c])
            for n in range(count):
                behind = (one - taught[place, OPACITY, n] * clear) * seen[OUTER, c, n]
                expected[place, c, n] = gain * shading[n] * taught[place, c, n] + behind
    return expected


@inlined
def rise(profiles: np.ndarray, reach: int, c: int, n: int) -> float:
    """From so many places before the edge to as many after it."""
    return profiles[MIDDLE + reach, c, n] - profiles[MIDDLE - reach, c, n]
