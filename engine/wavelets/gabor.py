"""The filter bank of the 8 straight, smallest bananas (paper §3), from which all else is derived.

Their envelope is round, so each is separable, and orientations α and π - α share their passes.
Images are handled as one long row, which keeps the loops long enough to vectorise even on small patches.
"""

from functools import lru_cache

import numpy as np
from numba import uint64

from engine.jit import kernel

ORIENTATIONS = 8
RADIUS_PX = 4
SPAN = 512
"""Positions filtered in one go: few enough for the passes to stay in the first-level cache."""
_LANE = SPAN + 24
WORK_SIZE = 9 * _LANE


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


@kernel
def _fold(
    source: np.ndarray, at: np.ndarray, shift: int, taps: np.ndarray, out: np.ndarray, to: int, count: int
) -> None:
    """One pass of nine taps, read at `at + shift`: its cosine part goes to `to`, its sine part a lane on."""
    c0, c1, c2, c3, c4, _, s1, s2, s3, s4, _, _ = taps
    m4, m3, m2, m1 = (
        uint64(at[0] + shift),
        uint64(at[1] + shift),
        uint64(at[2] + shift),
        uint64(at[3] + shift),
    )
    p1, p2, p3, p4 = (
        uint64(at[5] + shift),
        uint64(at[6] + shift),
        uint64(at[7] + shift),
        uint64(at[8] + shift),
    )
    centre, cosine, sine = uint64(at[4] + shift), uint64(to), uint64(to + _LANE)
    for i in range(uint64(count)):
        a1, a2, a3, a4 = source[p1 + i], source[p2 + i], source[p3 + i], source[p4 + i]
        b1, b2, b3, b4 = source[m1 + i], source[m2 + i], source[m3 + i], source[m4 + i]
        even = c0 * source[centre + i] + c1 * (a1 + b1) + c2 * (a2 + b2) + c3 * (a3 + b3) + c4 * (a4 + b4)
        out[cosine + i] = even
        out[sine + i] = s1 * (a1 - b1) + s2 * (a2 - b2) + s3 * (a3 - b3) + s4 * (a4 - b4)


@kernel
def tap_offsets(pitch: int, stride: int, phase_size: int) -> np.ndarray:
    """Where the taps lie, down a column and along a row, for `filter_span`.

    To filter at every `stride`-th pixel, the image is stored as stride² interleaved sub-images of
    `phase_size` values each, row phase first, with rows `pitch` values long.
    """
    offsets = np.empty((2, 2 * RADIUS_PX + 1), np.int64)
    for tap in range(-RADIUS_PX, RADIUS_PX + 1):
        offsets[0, tap + RADIUS_PX] = tap % stride * stride * phase_size + tap // stride * pitch
        offsets[1, tap + RADIUS_PX] = tap % stride * 2 * _LANE + tap // stride + RADIUS_PX
    return offsets


@kernel
def filter_span(
    source: np.ndarray,
    start: int,
    count: int,
    offsets: np.ndarray,
    stride: int,
    phase_size: int,
    taps: np.ndarray,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    """Responses at `count` ≤ SPAN positions from `start`, as out[2·o] real and out[2·o + 1] imaginary parts.

    `source` must extend RADIUS_PX rows and RADIUS_PX values beyond the span on both sides.
    """
    smooth, cc, cs = work[8 * _LANE :], work[4 * _LANE :], work[5 * _LANE :]
    sc, ss = work[6 * _LANE :], work[7 * _LANE :]
    down, along = offsets[0], offsets[1]
    for j in range(5):
        for phase in range(stride):
            first = start + phase * phase_size - RADIUS_PX
            _fold(source, down, first, taps[j], work, phase * 2 * _LANE, count + 2 * RADIUS_PX)
        if j == 0:
            _fold(work, along, 0, taps[0], work, 4 * _LANE, count)
            for i in range(count):
                smooth[i] = cc[i]
        else:
            _fold(work, along, _LANE, taps[4 - j], work, 6 * _LANE, count)
        _fold(work, along, 0, taps[4 - j], work, 4 * _LANE, count)
        dc, gain = taps[j, 10], taps[j, 11]
        real, imaginary = out[2 * j], out[2 * j + 1]
        if j == 0:  # no sine part down the columns
            for i in range(count):
                real[i], imaginary[i] = gain * (cc[i] - dc * smooth[i]), gain * cs[i]
            continue
        for i in range(count):
            real[i], imaginary[i] = gain * (cc[i] - ss[i] - dc * smooth[i]), gain * (sc[i] + cs[i])
        if j < 4:
            real, imaginary = out[2 * (ORIENTATIONS - j)], out[2 * (ORIENTATIONS - j) + 1]
            for i in range(count):
                real[i], imaginary[i] = gain * (cc[i] + ss[i] - dc * smooth[i]), gain * (sc[i] - cs[i])
