"""The banana plant (paper §2.1) and the paths of its wavelets (§2.4).

At angle 0 the wave runs along +x and the line along y; positive angles turn towards +y, which points down.
The paper's unit of length, which it never gives in pixels, is taken to be the finest level's wavelength.
"""

import math
from functools import lru_cache

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

MAX_WAVELETS = 4096
MAX_RADIUS_PX = 48
ENVELOPE_SIGMAS = 3.0
"""How far a kernel reaches, in standard deviations of its envelope."""


class Frozen(BaseModel):
    """Settings: immutable, finite, and strict about misspelt names."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Plant(Frozen):
    """A discrete set of banana wavelets. The defaults are the paper's standard settings (Table 1)."""

    wavelength_px: float = Field(default=6.0, ge=2, le=64)
    """The unit of length."""
    levels: int = Field(default=2, ge=1, le=8)
    orientations: int = Field(default=8, ge=3, le=32)
    curvatures: int = Field(default=7, ge=1, le=15)
    sizes: int = Field(default=3, ge=1, le=8)
    sigma_x: float = Field(default=1.0, ge=0.25, le=8)
    sigma_y: float = Field(default=2.0, ge=0.25, le=16)
    f_max: float = Field(default=2 * math.pi, ge=0.1, le=20)
    f_step: float = Field(default=0.8, ge=0.1, lt=1)
    s_min: float = Field(default=0.5, ge=0.1, le=4)
    s_max: float = Field(default=1.0, ge=0.1, le=4)
    c_max: float = Field(default=1.3, ge=0, le=10)
    xi_f: float = Field(default=0.3, ge=0, le=10)
    xi_s: float = Field(default=0.45, ge=0, le=10)

    @model_validator(mode="after")
    def _check(self) -> "Plant":
        if self.curvatures % 2 == 0:
            raise ValueError("curvatures must be odd, so that the plant has straight wavelets")
        if self.s_min > self.s_max:
            raise ValueError("s_min exceeds s_max")
        if self.count > MAX_WAVELETS or self.radius_px > MAX_RADIUS_PX:
            raise ValueError(f"a plant holds at most {MAX_WAVELETS} wavelets of radius {MAX_RADIUS_PX} px")
        return self

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """A wavelet's index counts through level, orientation, curvature and size, the last fastest."""
        return self.levels, self.orientations, self.curvatures, self.sizes

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def radius_px(self) -> int:
        """Half the side of the square that holds any of the kernels."""
        lowest = self.f_max * self.f_step ** (self.levels - 1)
        sigma = max(self.sigma_x, self.sigma_y * self.s_max)
        return math.ceil(ENVELOPE_SIGMAS * sigma / lowest * self.wavelength_px)

    def axes(self) -> list[np.ndarray]:
        """The sampled values of frequency, angle, curvature and size (equation 3)."""
        return [
            self.f_max * self.f_step ** np.arange(self.levels),
            np.pi * np.arange(self.orientations) / self.orientations,
            np.linspace(self.c_max, -self.c_max, self.curvatures) * (self.curvatures > 1),
            np.linspace(self.s_min, self.s_max, self.sizes),
        ]

    def parameters(self) -> np.ndarray:
        """(count, 4): each wavelet's frequency, angle, curvature and size."""
        return np.stack(np.meshgrid(*self.axes(), indexing="ij"), axis=-1).reshape(-1, 4)

    def gabor_indices(self) -> np.ndarray:
        """The straight, smallest wavelets, by level and then orientation."""
        return np.arange(self.count).reshape(self.shape)[:, :, self.curvatures // 2, 0].ravel()

    def nearest(self, parameters: np.ndarray) -> np.ndarray:
        """The wavelet closest to each (frequency, angle, curvature, size), across the seam too."""
        frequency, angle, curvature, size = parameters.T
        turns, orientation = np.divmod(
            np.rint(angle / np.pi * self.orientations).astype(int), self.orientations
        )
        curvature = np.where(turns % 2, -curvature, curvature)
        frequencies, _, curvatures, sizes = self.axes()
        level, bend, length = (
            np.abs(values[:, None] - axis).argmin(axis=1)
            for values, axis in ((frequency, frequencies), (curvature, curvatures), (size, sizes))
        )
        return np.asarray(np.ravel_multi_index((level, orientation, bend, length), self.shape))

    def wavelets(self, parameters: np.ndarray) -> np.ndarray:
        """G·(F - DC) of unit L2 norm for each (frequency, angle, curvature, size): [wavelet, row, column]."""
        y, x = np.mgrid[-self.radius_px : self.radius_px + 1, -self.radius_px : self.radius_px + 1]
        frequency, angle, curvature, size = parameters.T[:, :, None, None]
        along = (-x * np.sin(angle) + y * np.cos(angle)) / self.wavelength_px
        across = (x * np.cos(angle) + y * np.sin(angle)) / self.wavelength_px + curvature * along**2
        spread = (across / self.sigma_x) ** 2 + (along / (self.sigma_y * size)) ** 2
        envelope, wave = np.exp(-(frequency**2) / 2 * spread), np.exp(1j * frequency * across)
        dc = (envelope * wave).sum(axis=(1, 2), keepdims=True) / envelope.sum(axis=(1, 2), keepdims=True)
        wavelets = envelope * (wave - dc)
        norms = np.linalg.norm(wavelets, axis=(1, 2), keepdims=True)
        return (wavelets / np.maximum(norms, 1e-30)).astype(np.complex64)

    def gains(self) -> np.ndarray:
        """Each kernel's L2 norm (equation 2), scaled so that the finest Gabor wavelets have 1."""
        frequency, _, _, size = self.parameters().T
        gains = frequency**2 * (1 + self.xi_f * (1 - frequency / self.f_max))
        gains *= 1 + self.xi_s * (1 - size / self.s_max)
        return (gains / gains[0]).astype(np.float32)

    def kernels(self) -> np.ndarray:
        """The plant's kernels: complex64 [wavelet, row, column], read-only."""
        return _kernels(self)

    def paths(self, parameters: np.ndarray, along: np.ndarray | None = None) -> np.ndarray:
        """The centre lines u = 0 (equation 10), as (wavelets, points, 2) in pixels from each one's centre.

        `along` places the points; -1 and 1, the paper's ends, lie one standard deviation from the centre.
        """
        frequency, angle, curvature, size = parameters.T[:, :, None]
        v = (np.linspace(-1, 1, 7) if along is None else along) * self.sigma_y * size / frequency
        u = -curvature * v**2
        points = u * np.cos(angle) - v * np.sin(angle), u * np.sin(angle) + v * np.cos(angle)
        return np.stack(points, axis=-1) * self.wavelength_px


@lru_cache(maxsize=8)
def _kernels(plant: Plant) -> np.ndarray:
    kernels = plant.wavelets(plant.parameters()) * plant.gains()[:, None, None]
    kernels.flags.writeable = False
    return kernels
