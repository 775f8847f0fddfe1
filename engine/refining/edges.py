"""Looking for edges along the normals of points where they are expected.

Points are float32 [quantity, point], so that every loop vectorises over them. The quantities are x, y, the
normal's x and y, and the blue, green and red of the step to expect along it: a unit vector, or zeros on an
outline, where the background is unknown.
"""

import numpy as np
from numba import float32, int32, uint32, uint64

from engine.jit import inlined, kernel

MISSING_PX = 1e4
"""The offset of an edge that is not there: beyond every tolerance."""
_LEAST_CONTRAST = 5.0
_LANE_STEPS = 0.75
"""Profiles run this far either side of the normal, which weakens noise and shows an edge's direction."""
_MOST_SLANT = 0.5
"""The tangent of the angle beyond which an edge merely crosses the expected one."""


@kernel
def channel_of(pixel: int, channel: int) -> float:
    return float32(int32(pixel >> uint32(8 * channel) & uint32(255)))


@inlined
def within(octaves: np.ndarray, points: np.ndarray, n: int, step_px: float) -> bool:
    """Whether a point is clear of the image's border."""
    x, y, margin_px = points[0, n], points[1, n], 2 * step_px
    return margin_px < x < octaves[0, 1] - margin_px and margin_px < y < octaves[0, 2] - margin_px


@kernel
def profiles_at(
    pixels: np.ndarray, octaves: np.ndarray, points: np.ndarray, step_px: float, length: int, channels: int
) -> np.ndarray:
    """Bilinear colours [place along the normal, lane, channel, point], from the step's octave."""
    octave = min(max(int(np.log2(step_px * 1.2)), 0), len(octaves) - 1)
    level, unit = octaves[octave], 0.5**octave
    count, pitch = points.shape[1], uint32(level[1])
    profiles = np.empty((length, 2, channels, count), np.float32)
    words, parts = np.empty((5, count), np.uint32), np.empty((2, count), np.float32)
    upper, lower = pixels[level[0] :], pixels[level[0] + level[1] :]
    x_limit, y_limit, zoom, half = float32(level[1] - 1), float32(level[2] - 1), float32(unit), float32(0.5)
    for place in range(length):
        for lane in range(2):
            along = float32((place - length // 2) * step_px)
            aside = float32((2 * lane - 1) * _LANE_STEPS * step_px)
            for n in range(count):
                x = (points[0, n] + along * points[2, n] - aside * points[3, n]) * zoom - half
                y = (points[1, n] + along * points[3, n] + aside * points[2, n]) * zoom - half
                x, y = min(x_limit, x if x > 0 else float32(0)), min(y_limit, y if y > 0 else float32(0))
                parts[0, n], parts[1, n] = x - float32(int32(x)), y - float32(int32(y))
                words[4, n] = uint32(uint32(int32(y)) * pitch + uint32(int32(x)))
            for n in range(count):
                at = uint64(words[4, n])
                words[0, n], words[1, n] = upper[at], upper[at + uint64(1)]
                words[2, n], words[3, n] = lower[at], lower[at + uint64(1)]
            for channel in range(channels):
                for n in range(count):
                    a, b = channel_of(words[0, n], channel), channel_of(words[1, n], channel)
                    c, d = channel_of(words[2, n], channel), channel_of(words[3, n], channel)
                    above, below = a + parts[0, n] * (b - a), c + parts[0, n] * (d - c)
                    profiles[place, lane, channel, n] = above + parts[1, n] * (below - above)
    return profiles


@kernel
def _slopes(profiles: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[place, point], less the end places: the contrast across the edge, and whether it runs as expected."""
    shape = len(profiles) - 2, points.shape[1]
    contrasts, aligned = np.empty(shape, np.float32), np.empty(shape, np.float32)
    slant = float32(_MOST_SLANT * 4 * _LANE_STEPS / 2)
    for place in range(shape[0]):
        before, here, after = profiles[place], profiles[place + 1], profiles[place + 2]
        for n in range(shape[1]):
            squared = crossing = expected = known = float32(0)
            for c in range(3):
                step = after[0, c, n] + after[1, c, n] - before[0, c, n] - before[1, c, n]
                drift = after[1, c, n] - after[0, c, n] + before[1, c, n] - before[0, c, n]
                squared += step * step
                crossing += step * (drift + float32(2) * (here[1, c, n] - here[0, c, n]))
                expected += step * points[4 + c, n]
                known += abs(points[4 + c, n])
            contrasts[place, n] = float32(0.5) * (expected if known > 0 else np.sqrt(squared))
            aligned[place, n] = float32(1) if abs(crossing) < slant * squared else float32(0)
    return contrasts, aligned


@kernel
def find_edges(
    pixels: np.ndarray, octaves: np.ndarray, points: np.ndarray, step_px: float, reach: int
) -> tuple[np.ndarray, np.ndarray]:
    """The offset in pixels along each normal to the likeliest edge within `reach` steps, and its contrast."""
    count, profiles = points.shape[1], profiles_at(pixels, octaves, points, step_px, 2 * reach + 5, 3)
    contrasts, aligned = _slopes(profiles, points)
    offsets_px, found = np.full(count, MISSING_PX, np.float32), np.zeros(count, np.float32)
    merits, one, two = np.zeros(count, np.float32), float32(1), float32(2)
    for place in range(2 * reach + 1):
        for n in range(count):
            before, here, after = contrasts[place, n], contrasts[place + 1, n], contrasts[place + 2, n]
            steps = float32(place - reach) + (after - before) / (two * (two * here - before - after))
            distance = steps / float32(reach)
            merit = aligned[place + 1, n] * np.sqrt(abs(here)) / (one + distance * distance)
            best, offset_px, contrast = merits[n], offsets_px[n], found[n]
            better = (here > float32(_LEAST_CONTRAST)) & (here > before) & (here >= after) & (merit > best)
            merits[n] = merit if better else best
            offsets_px[n] = steps * float32(step_px) if better else offset_px
            found[n] = here if better else contrast
    for n in range(count):
        if not within(octaves, points, n, step_px):
            offsets_px[n], found[n] = MISSING_PX, 0
    return offsets_px, found


def edge_offsets(
    pixels: np.ndarray, octaves: np.ndarray, rows: np.ndarray, step_px: float, reach: int
) -> np.ndarray:
    """The offsets of `find_edges`, for points given as rows."""
    return find_edges(pixels, octaves, np.ascontiguousarray(rows.T, np.float32), step_px, reach)[0]


@kernel
def placed(edges: np.ndarray, pose: np.ndarray, count: int) -> np.ndarray:
    """The first `count` of a view's points in the image, at a pose (centre x, y, longer side, roll in °)."""
    points = np.empty((7, min(count, edges.shape[1])), np.float32)
    cosine, sine = float32(np.cos(np.radians(pose[3]))), float32(np.sin(np.radians(pose[3])))
    for row, scale, x, y in ((0, pose[2], pose[0], pose[1]), (2, 1.0, 0.0, 0.0)):
        for n in range(points.shape[1]):
            u, v = edges[row, n] * float32(scale), edges[row + 1, n] * float32(scale)
            points[row, n] = float32(x) + (cosine * u + sine * v)
            points[row + 1, n] = float32(y) + (cosine * v - sine * u)
    for row in range(4, 7):
        for n in range(points.shape[1]):
            points[row, n] = edges[row, n]
    return points
