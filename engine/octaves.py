"""Filling an atlas: an image as packed BGRA words, followed by its halvings.

An image's `octaves` are rows of where each begins among the pixels, its width and its height.
"""

import numpy as np
from numba import uint32

from engine.jit import inlined, kernel
from engine.vectors import Lanes, alternate, in_fours, load, store, viewed

_OPAQUE, _EVEN_BYTES, _ROUNDING = 0xFF000000, 0x00FF00FF, 0x00020002
_RUN = 16
"""Pixels in a vector."""
_PROBES_ACROSS, _MOST_TINT = 48, 3


@kernel
def layout(sizes: np.ndarray, count: int) -> tuple[np.ndarray, int]:
    """For images of these widths and heights: `count` octaves of each, and how many pixels they take."""
    table, start = np.empty((len(sizes), count, 3), np.int64), 0
    for image in range(len(sizes)):
        for octave in range(count):
            width, height = max(sizes[image, 0] >> octave, 1), max(sizes[image, 1] >> octave, 1)
            table[image, octave, 0], table[image, octave, 1], table[image, octave, 2] = start, width, height
            start += width * (height + 1) + 1  # spare pixels, which sampling reads with weight 0
    return table, start


@inlined
def _pack(values: np.ndarray, depth: int, out: np.ndarray) -> None:
    """Grey, BGR or BGRA bytes as words."""
    opacity, whole = _OPAQUE if depth < 4 else 0, len(out) - len(out) % _RUN
    for i in range(0, whole, _RUN):
        if depth == 1:
            run = in_fours(load(values, i, _RUN), 1)
        elif depth == 3:
            run = in_fours(load(values, 3 * i, 48), 3)
        else:
            run = load(values, 4 * i, 64)
        store(out, i, viewed(run, uint32) | opacity)
    for i in range(whole, len(out)):
        out[i] = opacity
        for k in range(4):
            out[i] |= values[depth * i + min(k, depth - 1)] << 8 * k


@inlined
def _mean(a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Lanes:
    """Of four packed pixels, two bytes at a time."""
    even = (a & _EVEN_BYTES) + (b & _EVEN_BYTES) + (c & _EVEN_BYTES) + (d & _EVEN_BYTES)
    odd = (a >> 8 & _EVEN_BYTES) + (b >> 8 & _EVEN_BYTES) + (c >> 8 & _EVEN_BYTES) + (d >> 8 & _EVEN_BYTES)
    return (even + _ROUNDING) >> 2 & _EVEN_BYTES | ((odd + _ROUNDING) >> 2 & _EVEN_BYTES) << 8


@kernel
def fill(values: np.ndarray, pixels: np.ndarray, octaves: np.ndarray, top: int, bottom: int) -> None:
    """From an image's flat bytes, a band of rows in every octave. `top` must be a whole row of the last."""
    start, width, height = octaves[0]
    depth = len(values) // (width * height)
    _pack(values[depth * top * width :], depth, pixels[start + top * width : start + bottom * width])
    for octave in range(1, len(octaves)):
        (source, pitch, rows), (start, width, _) = octaves[octave - 1], octaves[octave]
        for y in range(top >> octave, max(bottom >> octave, 1)):
            upper, lower = source + 2 * y * pitch, source + min(2 * y + 1, rows - 1) * pitch
            for x in range(0, width - _RUN + 1, _RUN):
                a, b = alternate(load(pixels, upper + 2 * x, 32))
                c, d = alternate(load(pixels, lower + 2 * x, 32))
                store(pixels, start + y * width + x, _mean(a, b, c, d))
            for x in range(width - width % _RUN, width):
                left, right = 2 * x, min(2 * x + 1, pitch - 1)
                above, below = pixels[upper:], pixels[lower:]
                pixels[start + y * width + x] = _mean(above[left], above[right], below[left], below[right])


@kernel
def colourless(pixels: np.ndarray, octaves: np.ndarray) -> bool:
    """Whether an image carries no colour, beyond what compression leaves in a grey one."""
    start, width, height = octaves[0]
    step = max(1, min(width, height) // _PROBES_ACROSS)
    for y in range(0, height, step):
        for x in range(0, width, step):
            pixel = np.int64(pixels[start + y * width + x])
            blue, green, red = pixel & 255, pixel >> 8 & 255, pixel >> 16 & 255
            if max(abs(blue - green), abs(red - green)) > _MOST_TINT:
                return False
    return True
