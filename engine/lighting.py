"""Random light and camera effects on packed patches, so that a model ignores them."""

from functools import cache

import cv2
import numpy as np
from numba import float32, int32, uint32

from engine.jit import kernel
from engine.pixels import unpacked

_LUMA = np.array([0.114, 0.587, 0.299])


def random_colours(
    rng: np.random.Generator, count: int, strength: float, grey: np.ndarray | bool = False
) -> np.ndarray:
    """[count, 3, 5]: per output channel, the weights of blue, green and red, an offset and a tone curve."""

    def noise(spread: float, width: int = 1) -> np.ndarray:
        return rng.normal(0, spread * strength, (count, width, 1))

    saturation = np.exp(noise(0.22))
    mixing = saturation * np.eye(3) + (1 - saturation) * _LUMA + rng.normal(0, 0.03 * strength, (count, 3, 3))
    mixing /= mixing.sum(axis=2, keepdims=True)
    contrast = np.exp(noise(0.15))
    gain = np.exp(noise(0.25) + noise(0.04, 3) + noise(0.06) * np.array([[-1], [0], [1]]))
    offset, curve = gain * (1 - contrast) * 70, np.clip(noise(0.3), -0.9, 0.9) + np.zeros((3, 1))
    colours = np.concatenate([mixing * gain * contrast, offset, curve], axis=2)
    return np.where(np.reshape(grey, (-1, 1, 1)), (_LUMA @ colours)[:, None], colours).astype(np.float32)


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


@cache
def _grain() -> np.ndarray:
    """Unit noise for packed pixels, mostly common to a pixel's channels as after demosaicing."""
    rng = np.random.default_rng(0)
    noise = 0.9 * rng.standard_normal((1 << 15, 1), np.float32) + 0.3 * rng.standard_normal(
        (1 << 15, 4), np.float32
    )
    return noise.ravel()


@kernel
def _blur_and_grain(patches: np.ndarray, lenses: np.ndarray, starts: np.ndarray, grain: np.ndarray) -> None:
    count, rows, length = patches.shape
    blurred = np.empty((rows, length + 8), np.float32)
    for n in range(count):
        across, down, noise = lenses[n]
        for row in range(rows):
            above, line, below = (
                patches[n, max(row - 1, 0)],
                patches[n, row],
                patches[n, min(row + 1, rows - 1)],
            )
            out = blurred[row]
            for i in range(length):
                centre = float32(line[i])
                out[i + 4] = centre + down * (float32(above[i]) + float32(below[i]) - centre - centre)
            for i in range(4):
                out[i], out[length + 4 + i] = out[4 + i], out[length + i]
        for row in range(rows):
            wide, line = blurred[row], patches[n, row]
            speckle = grain[4 * ((starts[n] + row * 7919) % ((len(grain) - length) // 4)) :]
            for i in range(length):
                centre = wide[i + 4]
                value = centre + across * (wide[i] + wide[i + 8] - centre - centre) + noise * speckle[i]
                line[i] = np.uint8(int32(min(max(value + float32(0.5), float32(0)), float32(255))))


def photograph(patches: np.ndarray, rng: np.random.Generator) -> None:
    """Blur or sharpen, and add sensor noise, in place."""
    count = len(patches)
    softness = np.clip(rng.uniform(-0.2, 0.3, (count, 1)) + rng.normal(0, 0.06, (count, 2)), -0.25, 0.36)
    lenses = np.column_stack([softness, 7 * rng.random(count) ** 2.5]).astype(np.float32)
    coarse = np.flatnonzero(rng.random(count) < 0.15)  # far away, or out of focus
    for n in coarse:
        cv2.GaussianBlur(unpacked(patches[n]), (0, 0), rng.uniform(0.7, 1.7), unpacked(patches[n]))
    _blur_and_grain(patches.view(np.uint8), lenses, rng.integers(1 << 15, size=count), _grain())
