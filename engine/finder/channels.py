"""What the finder sees: banana magnitudes, brightness and colour, pooled in cells of 4 × 4 pixels."""

import numpy as np
from numba import float32, int32, uint32

from engine.jit import kernel
from engine.wavelets.gabor import ORIENTATIONS, SPAN, WORK_SIZE, filter_span, gabor_taps, tap_offsets

CELL_PX = 4
TAPS = gabor_taps(wavelength_px=5, sigma_px=1.5)

# After the 8 magnitudes, each relative to the energy around it:
RELATIVE_ENERGY, ENERGY, RELATIVE_LUMINANCE, LUMINANCE, RED_GREEN, YELLOW_BLUE, COLOURLESS = range(8, 15)
CHANNELS = 15

_ENERGY_FLOOR = 0.25
"""Keeps sensor noise on plain surfaces from being raised to the contrast of an edge."""


@kernel
def _opponent_planes(image: np.ndarray, guard: int, phase_size: int, colourless: bool) -> np.ndarray:
    """Luminance and two opponent colours of square-rooted values, in the layout that `filter_span` reads."""
    rows, pitch = image.shape[0] // 2, image.shape[1] // 2
    phases = np.empty(4 * phase_size, np.uint32)
    for row in range(-3, rows + 3):
        for parity in range(2):
            line = image[min(max(2 * row + parity, 0), 2 * rows - 1)]
            even = phases[2 * parity * phase_size + guard + row * pitch :]
            odd = even[phase_size:]
            for x in range(pitch):
                even[x], odd[x] = line[2 * x], line[2 * x + 1]
    planes = np.empty((3, len(phases)), np.float32)
    luminance, red_green, yellow_blue = planes[0], planes[1], planes[2]
    colour = float32(0.0 if colourless else 1.0)
    for i in range(len(phases)):
        blue = np.sqrt(float32(int32(phases[i] & uint32(255))) + float32(2))
        green = np.sqrt(float32(int32(phases[i] >> uint32(8) & uint32(255))) + float32(2))
        red = np.sqrt(float32(int32(phases[i] >> uint32(16) & uint32(255))) + float32(2))
        luminance[i] = float32(0.15) * blue + float32(0.55) * green + float32(0.3) * red
        red_green[i] = colour * (red - green)
        yellow_blue[i] = colour * (float32(0.4) * (red + green) - float32(0.8) * blue)
    return planes


@kernel
def _pool(values: np.ndarray, cells: np.ndarray) -> None:
    """Sum neighbouring rows of `values` into `cells`."""
    rows, columns = cells.shape
    for row in range(rows):
        upper, lower, out = values[2 * row * columns :], values[(2 * row + 1) * columns :], cells[row]
        for x in range(columns):
            out[x] = upper[x] + lower[x]


@kernel
def _surroundings(cells: np.ndarray) -> np.ndarray:
    """The weighted mean of the 5 × 5 cells around each cell, flattened."""
    rows, columns = cells.shape
    result, line = np.empty(rows * columns, np.float32), np.empty(columns + 4, np.float32)
    for row in range(rows):
        a, b, c = cells[max(row - 2, 0)], cells[max(row - 1, 0)], cells[row]
        d, e = cells[min(row + 1, rows - 1)], cells[min(row + 2, rows - 1)]
        for x in range(columns):
            line[x + 2] = a[x] + e[x] + float32(2) * (b[x] + c[x] + d[x])
        line[0] = line[1] = line[2]
        line[columns + 2] = line[columns + 3] = line[columns + 1]
        out = result[row * columns :]
        for x in range(columns):
            near = line[x + 1] + line[x + 2] + line[x + 3]
            out[x] = (line[x] + line[x + 4] + float32(2) * near) * float32(1 / 64)
    return result


@kernel
def _byte(value: float) -> np.uint8:
    return np.uint8(int32(min(max(value, float32(0)), float32(255))))


@kernel
def fill_channels(
    image: np.ndarray, colourless: bool, colour_edges: bool, taps: np.ndarray, out: np.ndarray
) -> None:
    """Fill out[channel, cell] (uint8) from a packed image whose sides are multiples of CELL_PX.

    With `colour_edges` the wavelets see the opponent colours too, at three times the cost.
    """
    rows, columns = image.shape[0] // CELL_PX, image.shape[1] // CELL_PX
    pitch, sites = 2 * columns, 4 * rows * columns  # we filter at every second pixel
    guard = 3 * pitch
    phase_size = sites + 2 * guard
    planes, offsets = (
        _opponent_planes(image, guard, phase_size, colourless),
        tap_offsets(pitch, 2, phase_size),
    )
    work, parts = np.empty(WORK_SIZE, np.float32), np.empty((2 * ORIENTATIONS, SPAN), np.float32)
    power, pairs = (
        np.empty((ORIENTATIONS, SPAN), np.float32),
        np.empty((ORIENTATIONS + 3, sites // 2), np.float32),
    )
    for start in range(0, sites, SPAN):
        count = min(SPAN, sites - start)
        power[:] = 0
        for plane in range(3 if colour_edges and not colourless else 1):
            filter_span(planes[plane], guard + start, count, offsets, 2, phase_size, taps, work, parts)
            for o in range(ORIENTATIONS):
                total, real, imaginary = power[o], parts[2 * o], parts[2 * o + 1]
                for i in range(count):
                    total[i] += real[i] * real[i] + imaginary[i] * imaginary[i]
        for o in range(ORIENTATIONS):
            total, pair = power[o], pairs[o, start // 2 :]
            for i in range(count // 2):
                pair[i] = total[2 * i] + total[2 * i + 1]
    for plane in range(3):
        first, last = planes[plane, guard:], planes[plane, guard + 3 * phase_size :]
        pair = pairs[ORIENTATIONS + plane]
        for i in range(sites // 2):
            pair[i] = (first[2 * i] + first[2 * i + 1] + last[2 * i] + last[2 * i + 1]) * float32(1 / 8)

    cells, energy = (
        np.empty((ORIENTATIONS + 3, rows, columns), np.float32),
        np.zeros((rows, columns), np.float32),
    )
    for channel in range(ORIENTATIONS + 3):
        _pool(pairs[channel], cells[channel])
    flat, mean = cells.reshape(ORIENTATIONS + 3, -1), energy.ravel()
    for o in range(ORIENTATIONS):
        magnitude = flat[o]
        for i in range(len(mean)):
            magnitude[i] = np.sqrt(magnitude[i] * float32(1 / 4))
            mean[i] += magnitude[i] * float32(1 / ORIENTATIONS)
    gain, ambient = _surroundings(energy), _surroundings(cells[ORIENTATIONS])
    for i in range(len(mean)):
        gain[i] = float32(1) / (float32(0.6) * gain[i] + float32(0.4) * mean[i] + float32(_ENERGY_FLOOR))
    for o in range(ORIENTATIONS):
        magnitude, channel_bytes = flat[o], out[o]
        for i in range(len(mean)):
            channel_bytes[i] = _byte(float32(80) * magnitude[i] * gain[i])
    luminance, red_green, yellow_blue = flat[ORIENTATIONS], flat[ORIENTATIONS + 1], flat[ORIENTATIONS + 2]
    for i in range(len(mean)):
        out[RELATIVE_ENERGY, i] = _byte(float32(160) * mean[i] * gain[i])
        out[ENERGY, i] = _byte(float32(100) * np.sqrt(mean[i]))
    for i in range(len(mean)):
        contrast = (luminance[i] - ambient[i]) * gain[i]
        out[RELATIVE_LUMINANCE, i] = _byte(float32(128) + float32(32) * contrast)
        out[LUMINANCE, i] = _byte(float32(15.5) * luminance[i])
    for i in range(len(mean)):
        # A soft limit spends most of the byte near grey, where most surfaces are.
        base = float32(0.25) * luminance[i] + float32(0.5)
        out[RED_GREEN, i] = _byte(float32(128) + float32(150) * red_green[i] / (base + abs(red_green[i])))
        out[YELLOW_BLUE, i] = _byte(
            float32(128) + float32(150) * yellow_blue[i] / (base + abs(yellow_blue[i]))
        )
    out[COLOURLESS] = 64 if colourless else 0


@kernel
def _fill_all(
    images: np.ndarray, colourless: np.ndarray, colour_edges: bool, taps: np.ndarray, out: np.ndarray
) -> None:
    for n in range(len(images)):
        fill_channels(images[n], colourless[n], colour_edges, taps, out[n])


def channels(images: np.ndarray, colourless: np.ndarray, colour_edges: bool = False) -> np.ndarray:
    """uint8 [image, channel, row, column] for packed images of one size."""
    count, height, width = images.shape
    out = np.empty((count, CHANNELS, height // CELL_PX, width // CELL_PX), np.uint8)
    _fill_all(
        images, colourless, colour_edges, TAPS, out.reshape(count, CHANNELS, out.shape[2] * out.shape[3])
    )
    return out
