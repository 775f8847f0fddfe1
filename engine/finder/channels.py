"""What the finder sees: banana magnitudes, brightness and colour, pooled in cells of 4 × 4 pixels."""

import numpy as np
from numba import float32, int32, uint8

from engine.jit import inlined, kernel
from engine.vectors import Lanes, alternate, converted, filled, load, root, store
from engine.wavelets.gabor import (
    ORIENTATIONS,
    RADIUS_PX,
    RING_SIZE,
    STRIP,
    filter_along,
    filter_down,
    gabor_taps,
)

CELL_PX = 4
LEAST_WIDTH_PX = 32
_TAPS = gabor_taps(wavelength_px=5, sigma_px=1.5)

# After the 8 magnitudes, each relative to the energy around it:
RELATIVE_ENERGY, ENERGY, RELATIVE_LUMINANCE, LUMINANCE, RED_GREEN, YELLOW_BLUE, COLOURLESS = range(8, 15)
CHANNELS = 15

_ENERGY_FLOOR = 0.25
"""Keeps sensor noise on plain surfaces from being raised to the contrast of an edge."""
_MEAN = ORIENTATIONS + 3
"""Where the mean magnitude is kept, after the magnitudes, luminance and colours."""
_SLACK = 2 * STRIP
"""Around a plane, for the taps and the last strip. Rows follow each other, which spoils the outer cells."""


@inlined
def _rooted(pixels: Lanes) -> Lanes:
    return root(converted(pixels & 255, float32) + 2)


@inlined
def _store_opponents(pixels: Lanes, colour: float, planes: np.ndarray, at: int, count: int) -> None:
    """The first `count` of luminance and two opponent colours, from square-rooted values."""
    blue, green, red = _rooted(pixels), _rooted(pixels >> 8), _rooted(pixels >> 16)
    store(planes, at, 0.15 * blue + 0.55 * green + 0.3 * red)
    if count > 1:
        store(planes, at + planes.shape[1], colour * (red - green))
        store(planes, at + 2 * planes.shape[1], colour * (0.4 * (red + green) - 0.8 * blue))


@inlined
def _fill_planes(image: np.ndarray, colourless: bool, filtered: int, planes: np.ndarray) -> None:
    """Each plane as four sub-images, by the parity of row and column. Two suffice for mean colours."""
    height, width = image.shape
    pitch, phase_size, colour = width // 2, image.size // 4, float32(not colourless)
    for y in range(height):
        for step in range(0, pitch, 8):
            x = min(step, pitch - 8)
            even, odd = alternate(load(image, y * width + 2 * x, 16))
            at = _SLACK + (y & 1) * 2 * phase_size + (y >> 1) * pitch + x
            _store_opponents(even, colour, planes, at, filtered if y & 1 else 3)
            _store_opponents(odd, colour, planes, at + phase_size, 3 if y & 1 else filtered)


@inlined
def _add_pairs(values: Lanes, cells: np.ndarray, at: int) -> None:
    even, odd = alternate(values)
    store(cells, at, load(cells, at, 8) + even + odd)


@inlined
def _add_power(
    planes: np.ndarray, plane: int, image: np.ndarray, ring: np.ndarray, parts: np.ndarray, cells: np.ndarray
) -> None:
    """Add each orientation's squared responses, at every second pixel, to its cells."""
    (height, width), (_, rows, span) = image.shape, cells.shape
    pitch, phase_size = width // 2, image.size // 4
    for left in range(0, pitch, STRIP):
        for y in range(-RADIUS_PX, height + RADIUS_PX - 1):
            row, done = min(max(y, 0), height - 1), y - RADIUS_PX
            start = plane * planes.shape[1] + _SLACK + (row & 1) * 2 * phase_size + (row >> 1) * pitch + left
            filter_along(planes, start, 2, phase_size, _TAPS, ring, y)
            if done >= 0 and done & 1 == 0:
                filter_down(ring, done, _TAPS, parts, 0, STRIP)
                for o in range(ORIENTATIONS):
                    real, imaginary = (
                        load(parts, 2 * o * STRIP, STRIP),
                        load(parts, (2 * o + 1) * STRIP, STRIP),
                    )
                    at = (o * rows + (done >> 2)) * span + (left >> 1)
                    _add_pairs(real * real + imaginary * imaginary, cells, at)


@inlined
def _add_means(planes: np.ndarray, image: np.ndarray, cells: np.ndarray) -> None:
    (height, width), (_, rows, span) = image.shape, cells.shape
    for plane in range(3):
        for y in range(height // 2):
            for left in range(0, width // 2, STRIP):
                at = plane * planes.shape[1] + _SLACK + y * (width // 2) + left
                both = load(planes, at, STRIP) + load(planes, at + 3 * (image.size // 4), STRIP)
                _add_pairs(
                    both * 0.125, cells, ((ORIENTATIONS + plane) * rows + (y >> 1)) * span + (left >> 1)
                )


@inlined
def _weighed(values: np.ndarray, a: int, b: int, c: int, d: int, e: int) -> Lanes:
    near = load(values, b, 8) + load(values, c, 8) + load(values, d, 8)
    return (load(values, a, 8) + load(values, e, 8) + 2 * near) * 0.125


@inlined
def _blur_down(cells: np.ndarray, plane: int, columns: int, out: np.ndarray, slot: int) -> None:
    """Half of the weighted mean of the 5 × 5 cells around each cell. The border is repeated."""
    _, rows, span = cells.shape
    first, last = plane * rows * span, (plane * rows + rows - 1) * span
    for row in range(rows):
        c = first + row * span
        a, b, d, e = (
            max(c - 2 * span, first),
            max(c - span, first),
            min(c + span, last),
            min(c + 2 * span, last),
        )
        for x in range(0, span, 8):
            blurred = _weighed(cells, a + x, b + x, c + x, d + x, e + x)
            store(out, (slot * rows + row) * out.shape[2] + 2 + x, blurred)
        out[slot, row, 0] = out[slot, row, 1] = out[slot, row, 2]
        out[slot, row, columns + 2] = out[slot, row, columns + 3] = out[slot, row, columns + 1]


@inlined
def _bytes(values: Lanes) -> Lanes:
    return converted(converted(min(max(values, 0), 255), int32), uint8)


@inlined
def _normalise(cells: np.ndarray, colourless: bool, around: np.ndarray, out: np.ndarray) -> None:
    (_, rows, columns), plane, span = out.shape, cells.shape[1] * cells.shape[2], cells.shape[2]
    for at in range(0, plane, 8):
        total = filled(float32(0), 8)
        for o in range(ORIENTATIONS):
            magnitude = root(load(cells, o * plane + at, 8) * 0.25)
            store(cells, o * plane + at, magnitude)
            total += magnitude
        store(cells, _MEAN * plane + at, total * (1 / ORIENTATIONS))
    _blur_down(cells, _MEAN, columns, around, 0)
    _blur_down(cells, ORIENTATIONS, columns, around, 1)
    size = rows * columns
    for row in range(rows):
        for step in range(0, columns, 8):
            x = min(step, columns - 8)
            at, to = row * span + x, row * columns + x
            e, b = row * around.shape[2] + x, (rows + row) * around.shape[2] + x
            mean, luminance = load(cells, _MEAN * plane + at, 8), load(cells, ORIENTATIONS * plane + at, 8)
            gain = 1 / (0.6 * _weighed(around, e, e + 1, e + 2, e + 3, e + 4) + 0.4 * mean + _ENERGY_FLOOR)
            for o in range(ORIENTATIONS):
                store(out, o * size + to, _bytes(80 * gain * load(cells, o * plane + at, 8)))
            contrast = (luminance - _weighed(around, b, b + 1, b + 2, b + 3, b + 4)) * gain
            store(out, RELATIVE_ENERGY * size + to, _bytes(160 * mean * gain))
            store(out, ENERGY * size + to, _bytes(100 * root(mean)))
            store(out, RELATIVE_LUMINANCE * size + to, _bytes(128 + 32 * contrast))
            store(out, LUMINANCE * size + to, _bytes(15.5 * luminance))
            for k in range(2):  # a soft limit spends most of the byte near grey, where most surfaces are
                colour = load(cells, (ORIENTATIONS + 1 + k) * plane + at, 8)
                soft = colour / (0.25 * luminance + 0.5 + max(colour, 0 - colour))
                store(out, (RED_GREEN + k) * size + to, _bytes(128 + 150 * soft))
            store(out, COLOURLESS * size + to, filled(uint8(64 * colourless), 8))


@kernel
def channels(images: np.ndarray, colourless: np.ndarray, colour_edges: bool) -> np.ndarray:
    """uint8 [image, channel, row, column] for packed images whose sides are multiples of CELL_PX.

    With `colour_edges` the wavelets see the opponent colours too, at twice the cost.
    """
    count, height, width = images.shape
    if width < LEAST_WIDTH_PX or width % CELL_PX or height % CELL_PX:
        raise ValueError("The images are too narrow, or not made of whole cells.")
    rows, columns = height // CELL_PX, width // CELL_PX
    out, span = np.empty((count, CHANNELS, rows, columns), np.uint8), -(-columns // 8) * 8
    planes = np.empty((3, height * width + 2 * _SLACK), np.float32)
    planes[:, :_SLACK] = planes[:, -_SLACK:] = 0
    cells, around = np.empty((_MEAN + 1, rows, span), np.float32), np.empty((2, rows, span + 8), np.float32)
    ring, parts = np.empty(RING_SIZE, np.float32), np.empty(2 * ORIENTATIONS * STRIP, np.float32)
    for n in range(count):
        image, filtered = images[n], 3 if colour_edges and not colourless[n] else 1
        _fill_planes(image, colourless[n], filtered, planes)
        cells.reshape(-1)[:] = 0
        for plane in range(filtered):
            _add_power(planes, plane, image, ring, parts, cells)
        _add_means(planes, image, cells)
        _normalise(cells, colourless[n], around, out[n])
    return out
