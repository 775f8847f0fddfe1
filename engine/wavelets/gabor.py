"""The filter bank of the 8 straight, smallest bananas (paper §3), from which all else is derived.

Their envelope is round, so each is separable, and orientations α and π - α share their passes.
An image is filtered in narrow strips from top to bottom, so that the first pass stays in the cache.
"""

from functools import lru_cache

import numpy as np
from numba import float32

from engine.jit import inlined
from engine.vectors import Lanes, filled, load, store

ORIENTATIONS = 8
RADIUS_PX = 4
STRIP = 16
"""Positions side by side that are filtered in one go."""
_RING_ROWS, _RING_ROW = 16, 10 * STRIP
RING_SIZE = _RING_ROWS * _RING_ROW


@lru_cache(maxsize=32)
def gabor_taps(wavelength_px: float, sigma_px: float) -> np.ndarray:
    """The bank's coefficients, for wavelets G·(F - DC) of unit L2 norm.

    Orientation o has its wave along (cos α, sin α), α = π·o/8, with y pointing down. Row j of the result
    holds, for the frequency sin(π·j/8), five cosine and five sine taps, then orientation j's DC and gain.
    """
    offsets = np.arange(-RADIUS_PX, RADIUS_PX + 1)
    envelope = np.exp(-0.5 * (offsets / sigma_px) ** 2)
    phases = 2 * np.pi / wavelength_px * np.sin(np.pi * np.arange(5) / ORIENTATIONS)
    waves = envelope * np.exp(1j * phases[:, None] * offsets)
    taps = np.empty((5, 12), np.float32)
    for j in range(5):
        wavelet, window = np.outer(waves[j], waves[4 - j]), np.outer(envelope, envelope)
        dc = wavelet.sum().real / window.sum()
        half = waves[j, RADIUS_PX:]
        taps[j] = *half.real, *half.imag, dc, 1 / np.linalg.norm(wavelet - dc * window)
    return taps


@inlined
def _tap(source: np.ndarray, start: int, stride: int, phase_size: int, offset: int) -> Lanes:
    return load(source, start + (offset & stride - 1) * phase_size + (offset >> stride - 1), STRIP)


@inlined
def filter_along(
    source: np.ndarray, start: int, stride: int, phase_size: int, taps: np.ndarray, ring: np.ndarray, y: int
) -> None:
    """The first pass: STRIP positions of image row `y`, from source[start] on, into the ring of recent rows.

    With a `stride` of 2 every second pixel is a position, and the odd pixels lie `phase_size` after the even.
    """
    row, at = (y & _RING_ROWS - 1) * _RING_ROW, (source, start, stride, phase_size)
    centre, a, b = _tap(*at, 0), _tap(*at, 1) + _tap(*at, -1), _tap(*at, 2) + _tap(*at, -2)
    c, d = _tap(*at, 3) + _tap(*at, -3), _tap(*at, 4) + _tap(*at, -4)
    for j in range(5):
        cosine = taps[j, 0] * centre + taps[j, 1] * a + taps[j, 2] * b + taps[j, 3] * c + taps[j, 4] * d
        store(ring, row + 2 * j * STRIP, cosine)
    a, b = _tap(*at, 1) - _tap(*at, -1), _tap(*at, 2) - _tap(*at, -2)
    c, d = _tap(*at, 3) - _tap(*at, -3), _tap(*at, 4) - _tap(*at, -4)
    for j in range(1, 5):
        store(
            ring, row + (2 * j + 1) * STRIP, taps[j, 6] * a + taps[j, 7] * b + taps[j, 8] * c + taps[j, 9] * d
        )


@inlined
def _fold(ring: np.ndarray, y: int, part: int, taps: np.ndarray, j: int) -> tuple[Lanes, Lanes]:
    """The cosine and the sine wave down the ring's rows around `y`."""
    cosine = taps[j, 0] * load(ring, (y & _RING_ROWS - 1) * _RING_ROW + part * STRIP, STRIP)
    sine = filled(float32(-0.0), STRIP)
    for offset in range(1, RADIUS_PX + 1):
        below = load(ring, (y + offset & _RING_ROWS - 1) * _RING_ROW + part * STRIP, STRIP)
        above = load(ring, (y - offset & _RING_ROWS - 1) * _RING_ROW + part * STRIP, STRIP)
        cosine += taps[j, offset] * (below + above)
        sine += taps[j, 5 + offset] * (below - above)
    return cosine, sine


@inlined
def filter_down(ring: np.ndarray, y: int, taps: np.ndarray, out: np.ndarray, at: int, plane: int) -> None:
    """The second pass, once the ring holds the rows within RADIUS_PX of `y`.

    Orientation o's real part goes to out[at + 2 · o · plane], its imaginary part a plane further.
    """
    smooth = _fold(ring, y, 0, taps, 0)[0]
    for j in range(5):
        dc, gain = taps[j, 10], taps[j, 11]
        real, imaginary = _fold(ring, y, 2 * (4 - j), taps, j)
        real -= dc * smooth
        if j < 4:  # the last has no sine part along the rows
            cosine, sine = _fold(ring, y, 2 * (4 - j) + 1, taps, j)
            if j:
                store(out, at + 2 * (ORIENTATIONS - j) * plane, gain * (real + sine))
                store(out, at + (2 * (ORIENTATIONS - j) + 1) * plane, gain * (imaginary - cosine))
            real, imaginary = real - sine, imaginary + cosine
        store(out, at + 2 * j * plane, gain * real)
        store(out, at + (2 * j + 1) * plane, gain * imaginary)
