"""Images as packed BGRA words with their halvings, and patches cut from them at any size and angle."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numba import uint32, uint64

from engine.jit import kernel

OCTAVES = 10
_MAX_STEP_PX = 1.7
"""Bilinear sampling aliases little up to this many source pixels per patch pixel."""


def packed(image: np.ndarray) -> np.ndarray:
    """A BGRA image [..., 4] seen as one uint32 a pixel."""
    return np.ascontiguousarray(image).view(np.uint32)[..., 0]


def unpacked(pixels: np.ndarray) -> np.ndarray:
    """Packed pixels seen as BGRA bytes, sharing their memory."""
    return pixels.view(np.uint8).reshape(*pixels.shape, 4)


def is_grey(image: np.ndarray) -> bool:
    """Whether an image carries no colour, beyond what compression leaves in a grey one."""
    if image.ndim == 2:
        return True
    step = max(1, min(image.shape[:2]) // 48)
    probe = image[::step, ::step].astype(np.int16)
    return bool(
        max(np.abs(probe[..., 0] - probe[..., 1]).max(), np.abs(probe[..., 2] - probe[..., 1]).max()) <= 3
    )


class Atlas:
    """Grey, BGR or BGRA images, each with its halvings, in one buffer that kernels can index."""

    def __init__(self, images: Sequence[np.ndarray], octaves: int = OCTAVES) -> None:
        self.sizes = np.array([image.shape[1::-1] for image in images], np.int64)
        sides = np.maximum(self.sizes[:, None] >> np.arange(octaves)[:, None], 1)
        lengths = sides[..., 0] * (sides[..., 1] + 1) + 1  # spare pixels, which sampling reads with weight 0
        starts = np.cumsum(lengths).reshape(lengths.shape) - lengths
        self.table = np.dstack([starts, sides])
        """[image, octave] → start, width, height."""
        self.pixels = np.empty(lengths.sum(), np.uint32)
        for image, rows in zip(images, self.table.tolist(), strict=True):
            for octave, (start, width, height) in enumerate(rows):
                level = unpacked(self.pixels[start : start + width * height].reshape(height, width))
                if octave:
                    cv2.resize(image[: 2 * height, : 2 * width], (width, height), level, 0, 0, cv2.INTER_AREA)
                elif image.shape[2:] == (4,):
                    level[:] = image
                else:
                    cv2.cvtColor(image, cv2.COLOR_GRAY2BGRA if image.ndim == 2 else cv2.COLOR_BGR2BGRA, level)
                image = level

    def cut(self, images: np.ndarray, matrices: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Packed patches of `size` (width, height). Each 2 × 3 matrix takes patch points to its image's."""
        patches = np.empty((len(matrices), size[1], size[0]), np.uint32)
        _cut(self.pixels, self.table, np.asarray(images, np.int64), np.ascontiguousarray(matrices), patches)
        return patches


def octaves_for(step_px: float) -> int:
    """How many octaves an atlas needs for patches with up to this many source pixels per pixel."""
    return 1 + max(0, int(np.ceil(np.log2(step_px / _MAX_STEP_PX))))


@kernel
def _mix(a: int, b: int, weight: int) -> int:
    """Blend two packed pixels by weight/256, two channels per multiplication."""
    lanes, half, rest, eight = uint32(0x00FF00FF), uint32(0x00800080), uint32(256 - weight), uint32(8)
    even = uint32((a & lanes) * rest + (b & lanes) * uint32(weight) + half) >> eight
    odd = uint32((a >> eight & lanes) * rest + (b >> eight & lanes) * uint32(weight) + half)
    return uint32(even & lanes | odd & uint32(0xFF00FF00))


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
    x_step, y_step = np.float32(matrix[0, 0] * unit), np.float32(matrix[1, 0] * unit)
    x_limit, y_limit = np.float32(256 * (width - 1)), np.float32(256 * (height - 1))
    work = np.empty((7, columns), np.uint32)
    index, x_part, y_part = work[0], work[1], work[2]
    upper_left, upper_right, lower_left, lower_right = work[3], work[4], work[5], work[6]
    upper, lower, pitch = pixels[start:], pixels[start + width :], uint32(width)
    # Three loops a row, so that the first and last vectorise although the reads between them cannot.
    for row in range(rows):
        x0 = np.float32((matrix[0, 0] / 2 + matrix[0, 1] * (row + 0.5) + matrix[0, 2]) * unit - 127.5)
        y0 = np.float32((matrix[1, 0] / 2 + matrix[1, 1] * (row + 0.5) + matrix[1, 2]) * unit - 127.5)
        for i in range(columns):
            x = np.int32(min(max(x0 + x_step * np.float32(np.int32(i)), np.float32(0)), x_limit))
            y = np.int32(min(max(y0 + y_step * np.float32(np.int32(i)), np.float32(0)), y_limit))
            index[i] = uint32(uint32(y >> 8) * pitch + uint32(x >> 8))
            x_part[i], y_part[i] = x & 255, y & 255
        for i in range(columns):
            at = uint64(index[i])
            upper_left[i], upper_right[i] = upper[at], upper[at + uint64(1)]
            lower_left[i], lower_right[i] = lower[at], lower[at + uint64(1)]
        line = out[row]
        for i in range(columns):
            above = _mix(upper_left[i], upper_right[i], x_part[i])
            line[i] = _mix(above, _mix(lower_left[i], lower_right[i], x_part[i]), y_part[i])


@kernel
def _cut(
    pixels: np.ndarray, table: np.ndarray, images: np.ndarray, matrices: np.ndarray, out: np.ndarray
) -> None:
    for n in range(len(out)):
        sample(pixels, table[images[n]], matrices[n], out[n])


@kernel
def paste(canvases: np.ndarray, which: np.ndarray, colours: np.ndarray, shapes: np.ndarray) -> None:
    """Lay colours[n] over canvases[which[n]], with the opacity of shapes[n]."""
    for n in range(len(which)):
        canvas, colour, shape = canvases[which[n]].ravel(), colours[n].ravel(), shapes[n].ravel()
        for i in range(len(canvas)):
            opacity = shape[i] >> uint32(24)
            canvas[i] = _mix(canvas[i], colour[i], uint32(opacity + (opacity >> uint32(7))))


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
