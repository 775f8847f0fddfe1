"""The camera: where points land in its picture, and how light becomes pixel values."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

_LENS_BLUR_PX = 0.6
_NOISE_LEVELS = 1.6


def turn(axes: str, *angles_deg: float) -> np.ndarray:
    """The matrix of right-handed turns about the world's axes, applied in the order given."""
    return Rotation.from_euler(axes, [angles_deg], degrees=True).as_matrix()[0]


def to_light(pixels: np.ndarray) -> np.ndarray:
    """Linear light from 8-bit values. The simulated camera's response is a square root."""
    return np.square(pixels.astype(np.float32) / 255)


def view_axes(tilt_deg: float, azimuth_deg: float = 0.0) -> np.ndarray:
    """Rows right, down and forward of a view from `tilt_deg` above the horizon; at azimuth 0 it faces +y."""
    return np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]) @ turn("xz", -tilt_deg, azimuth_deg).T


@dataclass(frozen=True, eq=False)
class Pinhole:
    """An ideal camera. A pixel's centre is its index plus 0.5."""

    position: np.ndarray
    axes: np.ndarray
    focal_px: float
    size: tuple[int, int]

    @classmethod
    def facing(
        cls, target: np.ndarray, axes: np.ndarray, distance_mm: float, px_per_mm: float, size: tuple[int, int]
    ) -> "Pinhole":
        return cls(target - distance_mm * axes[2], axes, px_per_mm * distance_mm, size)

    def project(self, points: np.ndarray) -> np.ndarray:
        """Column, row and depth of each point."""
        seen = (points - self.position) @ self.axes.T
        seen[..., :2] = seen[..., :2] / seen[..., 2:] * self.focal_px + np.divide(self.size, 2)
        return seen

    def rays(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The direction through each pixel, scaled to a depth of 1."""
        x = (columns + 0.5 - self.size[0] / 2) / self.focal_px
        y = (rows + 0.5 - self.size[1] / 2) / self.focal_px
        return (np.stack([x, y, np.ones_like(x)], axis=-1) @ self.axes).astype(np.float32)

    def all_rays(self) -> np.ndarray:
        return self.rays(*np.meshgrid(np.arange(self.size[0]), np.arange(self.size[1])))


class Sensor:
    """Lens blur, shot noise, clipping and quantising."""

    def __init__(self, size: tuple[int, int], noise: float = 1.0, seed: int = 0) -> None:
        self._rng = np.random.default_rng(seed)
        self._count = size[0] * size[1] * 3
        # Drawing fresh noise would cost more than the rest of a frame, so frames take slices of one stock.
        self._noise = self._rng.standard_normal(2 * self._count, np.float32) * (noise * _NOISE_LEVELS)

    def develop(self, light: np.ndarray, exposure: float = 1.0, blur_px: float = 0.0) -> np.ndarray:
        sigma = float(np.hypot(_LENS_BLUR_PX, blur_px))
        levels = cv2.sqrt(cv2.GaussianBlur(light, (int(2 * sigma) * 2 + 1,) * 2, sigma))
        start = self._rng.integers(self._count)
        noise = self._noise[start : start + self._count].reshape(light.shape)
        return cv2.addWeighted(levels, 255 * exposure**0.5, noise, 1, 0, dtype=cv2.CV_8U)
