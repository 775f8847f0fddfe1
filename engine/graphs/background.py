"""What features look like where the object is not: their mean, and their covariance at every offset."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import scipy

from engine.clutter import clutter_image
from engine.graphs.features import Features
from engine.graphs.patches import grey_levels
from engine.graphs.settings import GraphSettings
from engine.pixels import Atlas, placing, turning

CLUTTER_IMAGES = 12
MAX_NEGATIVES = 40
STRETCH = 0.6
TILES = 48
TILE_CELLS = 48
_BORDER_CELLS = 2


class Statistics(NamedTuple):
    """Of normalised responses. They are the same everywhere in an image, so only offsets matter."""

    mean: np.ndarray
    """Per wavelet."""
    covariance: np.ndarray
    """[a, b, rows down, columns right] between a here and b there; offset 0 lies in the middle."""


@cache
def _clutter() -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [clutter_image(rng, (320, 240)) for _ in range(CLUTTER_IMAGES)]


class Background:
    """Generated clutter, and the user's photos without the object if there are any."""

    def __init__(self, negatives: Sequence[np.ndarray] = ()) -> None:
        photos = [photo for photo in negatives if min(photo.shape[:2]) >= 64]
        self.images = [*_clutter(), *photos[:: max(1, -(-len(photos) // MAX_NEGATIVES))]]
        self._atlas = Atlas(self.images, 3)
        self._statistics: dict[GraphSettings, Statistics] = {}

    def patches(self, count: int, side_px: int, rng: np.random.Generator) -> np.ndarray:
        """Packed patches from random places, at random sizes."""
        images = rng.permutation(max(count, len(self.images)))[:count] % len(self.images)
        sizes = self._atlas.sizes[images]
        step = np.minimum(np.exp(rng.uniform(-0.3, 0.9, count)), sizes.min(axis=1) / side_px)[:, None]
        centres = step * side_px / 2 + rng.random((count, 2)) * (sizes - step * side_px)
        # Streets, shelves and poles make long level and upright lines, which clutter gets by stretching.
        stretch = np.exp(rng.normal(0, STRETCH, count))
        linear = (
            turning(rng.normal(0, 2, count))
            * (step * np.minimum(1, np.column_stack([1 / stretch, stretch])))[:, None]
        )
        return self._atlas.cut(images, placing(linear, np.full(2, side_px / 2), centres), (side_px, side_px))

    def statistics(self, settings: GraphSettings) -> Statistics:
        """Graphs of all sizes share them."""
        key = settings.changed(object_px=64)
        if key not in self._statistics:
            self._statistics[key] = self._measure(key)
        return self._statistics[key]

    def _measure(self, settings: GraphSettings) -> Statistics:
        count, inner = settings.channels, slice(_BORDER_CELLS, -_BORDER_CELLS)
        side_px = (TILE_CELLS + 2 * _BORDER_CELLS) * settings.transform.step_px
        tiles = grey_levels(self.patches(TILES, side_px, np.random.default_rng(0)))
        maps = Features(tiles, settings).normalised(np.arange(count))[..., inner, inner]
        mean = maps.mean(axis=(0, 2, 3))
        spectra = scipy.fft.rfft2(maps - mean[:, None, None]).transpose(2, 3, 1, 0).copy()
        cross = (spectra.conj() @ spectra.swapaxes(2, 3)).transpose(2, 3, 0, 1)
        covariance = scipy.fft.fftshift(scipy.fft.irfft2(cross), axes=(2, 3))[..., 1:, 1:]
        # Far offsets are mostly noise. Parzen's taper fades them and keeps the covariance positive definite.
        # It is spelt out because importing scipy.signal takes a second.
        apart = np.abs(
            np.arange(TILE_CELLS - 1, dtype=np.float32) * 2 / (TILE_CELLS - 1) + 1 / (TILE_CELLS - 1) - 1
        )
        taper = np.where(apart < 0.5, 1 - 6 * apart**2 * (1 - apart), 2 * (1 - apart) ** 3)
        return Statistics(
            mean, np.ascontiguousarray(covariance * (np.outer(taper, taper) / (TILES * TILE_CELLS**2)))
        )


@lru_cache(maxsize=1)
def generated_background() -> Background:
    """Clutter alone, shared by all objects."""
    return Background()
