"""Random light and camera effects on packed patches, so that a model ignores them."""

from functools import cache

import cv2
import numpy as np
from numba import float32, int16, int32, uint8, uint32

from engine.jit import inlined, kernel
from engine.pixels import packed, unpacked
from engine.vectors import Lanes, converted, load, store

LUMA = np.array([0.114, 0.587, 0.299])


def random_colours(
    rng: np.random.Generator, count: int, strength: float, grey: np.ndarray | bool = False
) -> np.ndarray:
    """[count, 3, 5]: per output channel, the weights of blue, green and red, an offset and a tone curve."""

    def noise(spread: float, width: int = 1) -> np.ndarray:
        return rng.normal(0, spread * strength, (count, width, 1))

    saturation = np.exp(noise(0.22))
    mixing = saturation * np.eye(3) + (1 - saturation) * LUMA + rng.normal(0, 0.03 * strength, (count, 3, 3))
    mixing /= mixing.sum(axis=2, keepdims=True)
    contrast = np.exp(noise(0.15))
    gain = np.exp(noise(0.25) + noise(0.04, 3) + noise(0.06) * np.array([[-1], [0], [1]]))
    offset, curve = gain * (1 - contrast) * 70, np.clip(noise(0.3), -0.9, 0.9) + np.zeros((3, 1))
    colours = np.concatenate([mixing * gain * contrast, offset, curve], axis=2)
    return np.where(np.reshape(grey, (-1, 1, 1)), (LUMA @ colours)[:, None], colours).astype(np.float32)


def random_shading(rng: np.random.Generator, count: int, strength: float) -> np.ndarray:
    """[count, 6]: a slope of brightness in x and y, then a soft shadow's edge a·x + b·y + c and its depth."""
    angle, sharpness = rng.uniform(0, 2 * np.pi, count), np.exp(rng.uniform(0.7, 3, count))
    edge = sharpness * np.array([np.cos(angle), np.sin(angle), rng.uniform(-0.3, 0.2, count)])
    depth = np.minimum(strength * rng.uniform(0, 0.5, count), 0.7) * (rng.random(count) < 0.4)
    return np.column_stack([rng.normal(0, 0.35 * strength, (count, 2)), edge.T, depth]).astype(np.float32)


@kernel
def _tone(blue: float, green: float, red: float, shade: float, weights: tuple[float, ...]) -> int:
    value = (weights[0] * blue + weights[1] * green + weights[2] * red) * shade + weights[3]
    value = min(max(value, float32(0)), float32(255))
    return uint32(int32(value + weights[4] * value * (float32(1) - value * float32(1 / 255)) + float32(0.49)))


@kernel
def relight(patches: np.ndarray, colours: np.ndarray, shading: np.ndarray) -> None:
    """Apply `random_colours` and `random_shading` in place. Opacity stays."""
    count, rows, columns = patches.shape
    xs = ((np.arange(columns) - columns / 2) / columns).astype(np.float32)
    for n in range(count):
        x_slope, y_slope, a, b, c, depth = shading[n]
        m = colours[n]
        to_blue = (m[0, 0], m[0, 1], m[0, 2], m[0, 3], m[0, 4])
        to_green = (m[1, 0], m[1, 1], m[1, 2], m[1, 3], m[1, 4])
        to_red = (m[2, 0], m[2, 1], m[2, 2], m[2, 3], m[2, 4])
        for row in range(rows):
            y, line = float32(row / rows - 0.5), patches[n, row]
            for i in range(columns):
                shadow = min(max(a * xs[i] + b * y + c, float32(0)), float32(1))
                shade = (float32(1) + x_slope * xs[i] + y_slope * y) * (float32(1) - depth * shadow)
                blue = float32(int32(line[i] & uint32(255)))
                green = float32(int32(line[i] >> uint32(8) & uint32(255)))
                red = float32(int32(line[i] >> uint32(16) & uint32(255)))
                line[i] = (
                    line[i] & uint32(0xFF000000)
                    | _tone(blue, green, red, shade, to_blue)
                    | _tone(blue, green, red, shade, to_green) << uint32(8)
                    | _tone(blue, green, red, shade, to_red) << uint32(16)
                )


_GRAIN_PIXELS, _GRAIN_UNIT = 1 << 15, 16


@cache
def _grain() -> np.ndarray:
    """Noise for packed pixels, mostly common to a pixel's channels as after demosaicing."""
    rng = np.random.default_rng(0)
    common, own = (rng.standard_normal((_GRAIN_PIXELS, width), np.float32) for width in (1, 4))
    return np.rint(_GRAIN_UNIT * (0.9 * common + 0.3 * own)).astype(np.int16).ravel()


@inlined
def _softened(before: Lanes, value: Lanes, after: Lanes, softness: int) -> Lanes:
    """`softness` is a neighbour's weight in 64ths."""
    return value + ((before + after - value - value) * softness + 32 >> 6)


@kernel
def _blur_and_grain(patches: np.ndarray, lenses: np.ndarray, starts: np.ndarray, grain: np.ndarray) -> None:
    count, rows, length = patches.shape
    pitch = length + 24  # a repeated pixel at either end, and room for the last vector
    wide, blurred = np.zeros((rows, pitch), np.uint8), np.zeros(pitch, np.int16)
    for n in range(count):
        across, down, noise = lenses[n, 0], lenses[n, 1], lenses[n, 2]
        for row in range(rows):
            for i in range(length):
                wide[row, i] = patches[n, row, i]
        for row in range(rows):
            above, line, below = max(row - 1, 0) * pitch, row * pitch, min(row + 1, rows - 1) * pitch
            for i in range(0, length, 16):
                a, b, c = load(wide, above + i, 16), load(wide, line + i, 16), load(wide, below + i, 16)
                store(
                    blurred,
                    4 + i,
                    _softened(converted(a, int16), converted(b, int16), converted(c, int16), down),
                )
            store(blurred, 0, load(blurred, 4, 4))
            store(blurred, length + 4, load(blurred, length, 4))
            speckle = 4 * ((starts[n] + row * 7919) % (_GRAIN_PIXELS - pitch // 4))
            for step in range(0, length, 16):
                i = min(step, length - 16)
                value = _softened(
                    load(blurred, i, 16), load(blurred, i + 4, 16), load(blurred, i + 8, 16), across
                )
                value += load(grain, speckle + i, 16) * noise + 128 >> 8
                store(patches, (n * rows + row) * length + i, converted(min(max(value, 0), 255), uint8))


def photograph(patches: np.ndarray, rng: np.random.Generator) -> None:
    """Blur or sharpen, and add sensor noise, in place. Patches are from 4 to 30,000 pixels wide."""
    count, _, width = patches.shape
    if not 4 <= width <= 30_000:
        raise ValueError(f"Cannot photograph patches that are {width} pixels wide.")
    softness = np.clip(rng.uniform(-0.2, 0.3, (count, 1)) + rng.normal(0, 0.06, (count, 2)), -0.25, 0.36)
    lenses = np.column_stack([64 * softness, 256 / _GRAIN_UNIT * 7 * rng.random(count) ** 2.5])
    coarse = np.flatnonzero(rng.random(count) < 0.15)  # far away, or out of focus
    for some in filter(len, (coarse[::2], coarse[1::2])):
        tall = unpacked(patches[some].reshape(-1, width))
        sigma_px = rng.uniform(0.7, 1.7)
        taps = 2 * round(2 * sigma_px) + 1
        patches[some] = packed(cv2.GaussianBlur(tall, (taps, taps), sigma_px)).reshape(len(some), -1, width)
    starts = rng.integers(_GRAIN_PIXELS, size=(count,))
    _blur_and_grain(patches.view(np.uint8), np.rint(lenses).astype(np.int16), starts, _grain())
