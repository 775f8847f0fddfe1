"""Images as packed BGRA words with their halvings, and patches cut from them at any size and angle."""

import math
from collections.abc import Sequence
from functools import partial
from operator import call
from typing import NamedTuple

import numpy as np
from numba import uint16, uint32

from engine.cores import parallel_map, usable_cores
from engine.jit import inlined, kernel
from engine.octaves import colourless, fill, layout
from engine.vectors import Lanes, converted, load, load_pairs, prefetch, store, viewed

OCTAVES = 10
_MAX_STEP_PX = 1.7
"""Bilinear sampling aliases little up to this many source pixels per patch pixel."""
_LEAST_SHARED_BYTES = 200_000
_COUNTING = np.arange(8, dtype=np.float32)


def packed(image: np.ndarray) -> np.ndarray:
    """A BGRA image [..., 4] seen as one uint32 a pixel."""
    return np.ascontiguousarray(image).view(np.uint32)[..., 0]


def unpacked(pixels: np.ndarray) -> np.ndarray:
    """Packed pixels seen as BGRA bytes, sharing their memory."""
    return pixels.view(np.uint8).reshape(*pixels.shape, 4)


class Atlas:
    """Grey, BGR or BGRA images, each with its halvings, in one buffer that kernels can index."""

    def __init__(self, images: Sequence[np.ndarray], octaves: int = OCTAVES) -> None:
        self.sizes = np.array([image.shape[1::-1] for image in images], np.int64)
        self.table, count = layout(self.sizes, octaves)
        """[image, octave] → start, width, height."""
        self.pixels = np.empty(count, np.uint32)  # unlike a kernel, NumPy asks for huge pages
        for image, rows in zip(images, self.table, strict=True):
            values, height = image.ravel().view(), len(image)
            values.flags.writeable = False  # some are, and each kind would be compiled for
            bands = 1 if image.size < _LEAST_SHARED_BYTES else usable_cores()
            step = -(-height // bands >> octaves - 1) << octaves - 1
            parallel_map(
                call,
                (
                    partial(fill, values, self.pixels, rows, top, min(top + step, height))
                    for top in range(0, height, step)
                ),
            )

    def is_grey(self, image: int = 0) -> bool:
        return colourless(self.pixels, self.table[image])

    def cut(self, images: np.ndarray, matrices: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Packed patches of `size` (width, height). Each 2 × 3 matrix takes patch points to its image's."""
        patches = np.empty((len(matrices), size[1], size[0]), np.uint32)
        _cut(self.pixels, self.table, np.asarray(images, np.int64), np.ascontiguousarray(matrices), patches)
        return patches


def octaves_for(step_px: float) -> int:
    """How many octaves an atlas needs for patches with up to this many source pixels per pixel."""
    return 1 + max(0, math.ceil(math.log2(step_px / _MAX_STEP_PX)))


@inlined
def _mix_bytes(a: Lanes, b: Lanes, weight: Lanes) -> Lanes:
    return ((a << 8) + (b - a) * weight + 128) >> 8


@inlined
def _bytes_of(pixels: Lanes) -> tuple[Lanes, Lanes]:
    """Blue and red, then green and opacity, each with room to be multiplied."""
    return viewed(pixels, uint16) & 255, viewed(pixels, uint16) >> 8


@inlined
def _mix(a: tuple[Lanes, Lanes], b: tuple[Lanes, Lanes], weight: Lanes) -> tuple[Lanes, Lanes]:
    """Blend by weight/256."""
    both = viewed(weight | weight << 16, uint16)
    return _mix_bytes(a[0], b[0], both), _mix_bytes(a[1], b[1], both)


@kernel
def sample(pixels: np.ndarray, octaves: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    """Fill one patch bilinearly from the octave that suits its scale. The image's border is repeated."""
    step = np.sqrt(abs(matrix[0, 0] * matrix[1, 1] - matrix[0, 1] * matrix[1, 0]))
    octave = 0
    while step > _MAX_STEP_PX * (1 << octave) and octave < len(octaves) - 1:
        octave += 1
    start, width, height = octaves[octave]
    unit = 256 / (1 << octave)  # positions count in 256ths of a pixel
    rows, columns = out.shape
    x_step, y_step = matrix[0, 0] * unit, matrix[1, 0] * unit
    ahead = start + int(matrix[1, 1] * unit / 64) * width + int(matrix[0, 1] * unit / 64)  # four rows on
    work = np.empty((4, columns + 8), np.uint32)
    places, x_parts, y_parts, line = work[0], work[1], work[2], work[3]
    for row in range(rows):
        x0 = (matrix[0, 0] / 2 + matrix[0, 1] * (row + 0.5) + matrix[0, 2]) * unit - 127.5
        y0 = (matrix[1, 0] / 2 + matrix[1, 1] * (row + 0.5) + matrix[1, 2]) * unit - 127.5
        across = load(_COUNTING, 0, 8)
        for i in range(0, columns, 8):
            x = converted(min(max(across * x_step + x0, 0), 256 * (width - 1)), uint32)
            y = converted(min(max(across * y_step + y0, 0), 256 * (height - 1)), uint32)
            store(places, i, (y >> 8) * width + (x >> 8))
            store(x_parts, i, x & 255)
            store(y_parts, i, y & 255)
            across += 8
        for i in range(0, columns, 8):
            prefetch(pixels, ahead + places[i])
            prefetch(pixels, ahead + places[i] + width)
            at, x_part = load(places, i, 8), load(x_parts, i, 8)
            left, right = load_pairs(pixels, start, at)
            above = _mix(_bytes_of(left), _bytes_of(right), x_part)
            left, right = load_pairs(pixels, start + width, at)
            low, high = _mix(above, _mix(_bytes_of(left), _bytes_of(right), x_part), load(y_parts, i, 8))
            if i + 8 <= columns:
                store(out, row * columns + i, low | high << 8)
            else:
                store(line, 0, low | high << 8)
                for rest in range(columns - i):
                    out[row, i + rest] = line[rest]


@kernel
def _cut(
    pixels: np.ndarray, table: np.ndarray, images: np.ndarray, matrices: np.ndarray, out: np.ndarray
) -> None:
    for n in range(len(out)):
        sample(pixels, table[images[n]], matrices[n], out[n])


@inlined
def _cover(canvas: Lanes, colour: Lanes, shape: Lanes) -> Lanes:
    low, high = _mix(_bytes_of(canvas), _bytes_of(colour), (shape >> 24) + (shape >> 31))
    return low | high << 8


@kernel
def paste(canvases: np.ndarray, which: np.ndarray, colours: np.ndarray, shapes: np.ndarray) -> None:
    """Lay colours[n] over canvases[which[n]], with the opacity of shapes[n]."""
    size = canvases.shape[1] * canvases.shape[2]
    for n in range(len(which)):
        under, over = which[n] * size, n * size
        for i in range(0, size - 7, 8):
            old, new = load(canvases, under + i, 8), load(colours, over + i, 8)
            store(canvases, under + i, _cover(old, new, load(shapes, over + i, 8)))
        for i in range(size - size % 8, size):
            old_one, new_one = load(canvases, under + i, 1), load(colours, over + i, 1)
            store(canvases, under + i, _cover(old_one, new_one, load(shapes, over + i, 1)))


def placing(linear: np.ndarray, patch_points: np.ndarray, image_points: np.ndarray) -> np.ndarray:
    """Matrices for `Atlas.cut` with these 2 × 2 parts, taking each patch point to its image point."""
    shift = image_points - (linear @ np.asarray(patch_points)[..., None])[..., 0]
    return np.concatenate([linear, shift[..., None]], axis=-1)


def turning(roll_deg: np.ndarray | float) -> np.ndarray:
    """2 × 2 matrices that turn points counter-clockwise as seen on screen, where y points down."""
    cosine, sine = np.cos(np.radians(roll_deg)), np.sin(np.radians(roll_deg))
    return np.stack([cosine, sine, -sine, cosine], axis=-1).reshape(*np.shape(roll_deg), 2, 2)


class Frame(NamedTuple):
    """A patch's size, and its pixels per unit of length along x and y. Points count from its centre."""

    size: tuple[int, int]
    zoom: tuple[float, float]

    def matrices(self, linear: np.ndarray, points: np.ndarray, image_points: np.ndarray) -> np.ndarray:
        """As `placing`, where `linear` and `points` are in the frame's units rather than its pixels."""
        return placing(linear / self.zoom, self.to_pixels(points), image_points)

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        return points * self.zoom + np.divide(self.size, 2)
