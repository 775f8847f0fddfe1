"""The edges in an image that could be a plain part's: those with something like its surface on one side.

Clutter has edges everywhere, but few of them border on a surface as smooth as the part's, and of its colour.
Rims are float32 rows of x, y, the direction towards that surface as in `facings_of`, and the length in pixels
that they count for. They are ordered by y.
"""

from typing import NamedTuple

import numpy as np
from numba import float32, int32, uint8, uint64

from engine.jit import inlined, kernel
from engine.lighting import LUMA
from engine.refining.coarse import FACINGS, FULL
from engine.refining.edges import channel_of
from engine.refining.pictures import GLARE, INNER, OPACITY, Picture, Scene, taught_profiles

SIDE_STEPS = 130.0
"""About how long a stout part is in the octave that its rims come from."""
_DEPTH, _ASIDE = 3, 2
"""The steps from an edge to where its surface is read, and from there along it."""
_BORDER, _BAND_ROWS, _PROBES = _DEPTH + _ASIDE + 2, 96, 251
# These are squared differences over two steps, summed over the channels.
_FAINT, _LEAST_NOISE, _ROUGHEST_PLAIN = 150.0, 60.0, 600.0
_ROUGHNESS_PER_CONTRAST = 0.01
_NO_WEIGHT, _FULL_WEIGHT, _LEAST_WEIGHT = 0.2, 0.7, 0.1
_LEAST_PLAIN_SHARE, _LEAST_PLAIN_EDGES, _COLOURS = 0.3, 32, 48
_SHADES = 16
_SHADE_SPAN = np.log1p(256 / GLARE) / _SHADES
_SHADE_OF = (np.log1p(np.arange(256) / GLARE) / _SHADE_SPAN).astype(np.uint8)
_USUAL_TINT, _USUAL_GAIN, _LOSS_PER_CHANGE = 0.35, 0.6, 2.5
"""Logarithms of what another light does to a colour, and what any more takes off its likeness."""
_LEAST_LIKENESS = 0.3
"""Enough to find a part on a clear table in any light."""


class Surface(NamedTuple):
    """The plain surface along a view's edges."""

    edges: np.ndarray
    """Those that border on it."""
    likeness: np.ndarray
    """float32 [blue, green, red], by shade: from 0 to 1, whether some light makes it look like that."""
    roughness: float


def surface_of(picture: Picture, edges: np.ndarray, step: float, grey: bool) -> Surface | None:
    """None if too little of a view is plain. `step` is a share of its length."""
    inside = taught_profiles(picture, edges, max(step, 0.8 / picture.pose[2]), grey)[INNER:]
    roughness = np.square(np.ptp(inside[:, :OPACITY], axis=0)).sum(axis=0)
    plain = (roughness < _ROUGHEST_PLAIN) & (inside[:, OPACITY].min(axis=0) > 230)
    if plain.sum() < max(_LEAST_PLAIN_SHARE * len(plain), _LEAST_PLAIN_EDGES):
        return None
    shades = GLARE * np.expm1((np.indices((_SHADES,) * 3) + 0.5) * _SHADE_SPAN)
    shades = np.tensordot(LUMA, shades, 1)[None] if grey else shades
    colours = inside[1, : len(shades), plain][:_COLOURS].T
    changes = np.log((shades[..., None] + GLARE) / (colours[:, None, None, None] + GLARE))
    tints, gains = np.ptp(changes, axis=0), np.abs(changes.mean(axis=0))
    excess = (np.maximum(tints - _USUAL_TINT, 0) + np.maximum(gains - _USUAL_GAIN, 0)).min(axis=-1)
    likeness = np.maximum(1 - _LOSS_PER_CHANGE * excess, _LEAST_LIKENESS).astype(np.float32)
    return Surface(np.ascontiguousarray(edges[:, plain]), likeness, float(np.quantile(roughness[plain], 0.7)))


@inlined
def _gradients(above: np.ndarray, level: np.ndarray, below: np.ndarray, out: np.ndarray) -> None:
    """Of a row: the gradient's energy, and that times the cosine and the sine of twice its angle."""
    for x in range(uint64(out.shape[1] - 2)):
        middle, right, xx, yy, xy = x + uint64(1), x + uint64(2), float32(0), float32(0), float32(0)
        for c in range(3):
            falling = channel_of(below[right], c) - channel_of(above[x], c)
            rising = channel_of(above[right], c) - channel_of(below[x], c)
            across = channel_of(level[right], c) - channel_of(level[x], c)
            down = channel_of(below[middle], c) - channel_of(above[middle], c)
            dx = float32(0.25) * (falling + rising) + float32(0.5) * across
            dy = float32(0.25) * (falling - rising) + float32(0.5) * down
            xx, yy, xy = xx + dx * dx, yy + dy * dy, xy + dx * dy
        out[0, middle], out[1, middle], out[2, middle] = xx + yy, xx - yy, xy + xy


@kernel
def _noise(gradients: np.ndarray) -> float:
    """The energy that an eighth of the places stay below."""
    rows, columns, least = len(gradients) - 1, gradients.shape[2] - 3, _LEAST_NOISE
    energies = np.empty(_PROBES)
    for n in range(_PROBES):
        y, x = n * rows // _PROBES, 1 + n * 97 % _PROBES * columns // _PROBES
        energies[n] = gradients[y : y + 2, 0, x : x + 2].mean()
    while np.count_nonzero(energies < least) < _PROBES // 8:
        least *= 1.2
    return least


@inlined
def _peaks(above: np.ndarray, row: np.ndarray, below: np.ndarray, columns: np.ndarray) -> int:
    """Note where a row's energy is highest across an edge. Returns how many such columns there are."""
    first, end, count = uint64(_BORDER), uint64(len(columns) - _BORDER), uint64(0)
    for x in range(first, end):
        left, here, right = row[0, x - uint64(1)], row[0, x], row[0, x + uint64(1)]
        upright, up, down = row[1, x] > 0, above[0, x], below[0, x]
        before, after = left if upright else up, right if upright else down
        columns[x] = (here > float32(0.6 * _FAINT)) & (here > before) & (here >= after)
    for x in range(first, end):
        columns[count], count = x, count + uint64(columns[x])
    return count


@inlined
def _normals(row: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """For each column: the edge's energy, its normal's x (never negative) and y, and that as a facing."""
    for n in range(len(columns)):
        out[1, n], out[2, n] = row[1, uint64(columns[n])], row[2, uint64(columns[n])]
    for n in range(len(columns)):
        cosine, sine, half = out[1, n], out[2, n], float32(0.5)
        energy = np.sqrt(cosine * cosine + sine * sine) + float32(1e-3)
        x, y = np.sqrt(abs(half + half * cosine / energy)), np.sqrt(abs(half - half * cosine / energy))
        slope = (y - x) / (y + x)  # its arctangent follows to 0.3°
        radians = float32(np.pi / 4) + slope * (float32(0.9724) - float32(0.1919) * slope * slope)
        out[0, n], out[1, n], out[2, n] = energy, x, np.copysign(y, sine)
        out[3, n] = float32(FACINGS / 2) + np.copysign(radians, sine) * float32(FACINGS / 2 / np.pi)


@inlined
def _rounded(value: float) -> int:
    return int32(value + float32(8.5)) - 8


@inlined
def _roughness(energies: np.ndarray, at: int, deeper: int, aside: int) -> float:
    near = energies[uint64(at - aside)] + energies[uint64(at)] + energies[uint64(at + aside)]
    return (near + energies[uint64(at + deeper - aside)] + energies[uint64(at + deeper + aside)]) / float32(5)


@kernel
def _add_rims(
    pixels: np.ndarray, pitch: int, gradients: np.ndarray, surface: Surface, rims: np.ndarray
) -> int:
    """Those of a band, clear of its border, in its own pixels. Returns how many there are."""
    width, flat, likeness, count = gradients.shape[2], gradients.ravel(), surface.likeness, 0
    usual, down = float32(_noise(gradients) + surface.roughness), 3 * width
    columns, normals = np.empty(width, np.int32), np.empty((4, width), np.float32)
    for y in range(_BORDER, len(gradients) - _BORDER):
        found = int(_peaks(gradients[y - 1], gradients[y], gradients[y + 1], columns))
        _normals(gradients[y], columns[:found], normals)
        for n in range(found):
            x, energy, nx, ny = columns[n], normals[0, n], normals[1, n], normals[2, n]
            dx, dy = _rounded(float32(_DEPTH) * nx), _rounded(float32(_DEPTH) * ny)
            deeper = _rounded(ny) * down + _rounded(nx)
            aside = _rounded(float32(_ASIDE) * nx) * down - _rounded(float32(_ASIDE) * ny)
            allowed = usual + float32(_ROUGHNESS_PER_CONTRAST) * energy
            for side in (1, -1):
                row, column = y + side * dy, x + side * dx
                rough = _roughness(flat, row * down + column, side * deeper, aside)
                weight = energy * allowed / ((energy + float32(_FAINT)) * (allowed + rough))
                weight = min((weight - float32(_NO_WEIGHT)) / float32(_FULL_WEIGHT - _NO_WEIGHT), float32(1))
                pixel = pixels[uint64(row * pitch + column)]
                weight *= likeness[
                    _SHADE_OF[uint8(pixel)], _SHADE_OF[uint8(pixel >> 8)], _SHADE_OF[uint8(pixel >> 16)]
                ]
                at = uint64(count)  # written in any case, as a branch would often be guessed wrong
                rims[at, 0], rims[at, 1], rims[at, 3] = x + 0.5, y + 0.5, weight / max(nx, abs(ny))
                rims[at, 2] = normals[3, n] + float32(FACINGS / 2 * (side < 0))
                count += (weight > float32(_LEAST_WEIGHT)) & (count < len(rims) - 1)
    return count


@kernel
def find_rims(scene: Scene, surface: Surface, octave: int, box: tuple[int, int, int, int]) -> np.ndarray:
    """Within a box, given by its left, top, right and bottom in the octave's pixels."""
    start, pitch, rows = scene.octaves[octave]
    left, right = max(box[0] - _BORDER, 0), min(box[2] + _BORDER, pitch)
    first, end = max(box[1], _BORDER + 1), min(box[3], rows - _BORDER - 1)
    if right - left <= 2 * _BORDER or end <= first:
        return np.empty((0, 4), np.float32)
    rims, count = np.empty(((end - first) * (right - left), 4), np.float32), 0
    room = np.zeros((_BAND_ROWS + 2 * _BORDER, 3, right - left), np.float32)
    for top in range(first - _BORDER, end - _BORDER, _BAND_ROWS):
        gradients, corner = room[: end + _BORDER - top], start + top * pitch + left
        for y in range(len(gradients)):
            at, pixels = corner + y * pitch, scene.pixels
            _gradients(pixels[at - pitch :], pixels[at:], pixels[at + pitch :], gradients[y])
        added = _add_rims(scene.pixels[corner:], pitch, gradients, surface, rims[count:])
        for rim in rims[count : count + added]:
            rim[0], rim[1] = (rim[0] + left) * 2**octave, (rim[1] + top) * 2**octave
            rim[3] *= 2**octave
        count += added
    return rims[:count].copy()


@inlined
def _first_below(rims: np.ndarray, y: float) -> int:
    low, high = 0, len(rims)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if rims[middle, 1] < y else (low, middle)
    return low


@kernel
def rims_within(rims: np.ndarray, box: tuple[float, float, float, float]) -> np.ndarray:
    """The box is given by its left, top, right and bottom."""
    rows = rims[_first_below(rims, box[1]) : _first_below(rims, box[3])]
    kept, count = np.empty_like(rows), 0
    for n in range(len(rows)):
        for k in range(4):
            kept[count, k] = rows[n, k]
        count += (box[0] <= rows[n, 0]) & (rows[n, 0] < box[2])
    return kept[:count]


@kernel
def rim_maps(rims: np.ndarray, frame: np.ndarray, width: int, height: int) -> np.ndarray:
    """As `direction_maps`, but with all `FACINGS`. `frame` is the centre, the pixels a cell, and the roll."""
    maps, roll = np.zeros((FACINGS + 1, height, width), np.uint8), np.radians(frame[3])
    cosine, sine = float32(np.cos(roll) / frame[2]), float32(np.sin(roll) / frame[2])
    turn, gain = float32(frame[3] / 360 * FACINGS % FACINGS), float32(FULL / frame[2])
    reach_px, flat = (abs(np.sin(roll)) * width + abs(np.cos(roll)) * height) * frame[2] / 2, maps.ravel()
    for n in range(_first_below(rims, frame[1] - reach_px), _first_below(rims, frame[1] + reach_px)):
        dx, dy = rims[n, 0] - float32(frame[0]), rims[n, 1] - float32(frame[1])
        x = cosine * dx - sine * dy + float32(width / 2 - 0.5)
        y = sine * dx + cosine * dy + float32(height / 2 - 0.5)
        if (x >= 0) & (x < width - 1) & (y >= 0) & (y < height - 1):
            facing, weight = uint64(rims[n, 2] + turn), uint64(gain * rims[n, 3] + float32(0.5))
            for side in range(2):  # it counts for the cells and directions either side of it
                at = (int32((facing + uint64(side)) % uint64(FACINGS)) * height + int32(y)) * width + int32(x)
                for cell in (at, at + 1, at + width, at + width + 1):
                    flat[uint64(cell)] = uint8(min(flat[uint64(cell)] + weight, uint64(FULL)))
    return maps
