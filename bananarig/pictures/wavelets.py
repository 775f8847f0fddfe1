"""The paper's pictures of the plant (its figure 4), of responses (7) and of significant features (12)."""

from collections.abc import Sequence

import cv2
import numpy as np

from bananarig.pictures.sheets import INK, as_colour, blank, captioned, draw_lines, sheet
from engine.errors import InputError
from engine.graphs.features import Features
from engine.graphs.settings import GraphSettings
from engine.wavelets.plant import Plant
from engine.wavelets.responses import Responses, Transform

_KERNEL_PX = 44
_PANEL_PX = 384


def _kernel_tiles(plant: Plant, wavelets: np.ndarray, side_px: int) -> list[np.ndarray]:
    """Real parts, white for high. They are sampled more finely than the image is, to show their shape."""
    finer = plant.model_copy(update={"wavelength_px": plant.wavelength_px * 24 / plant.radius_px})
    tiles = []
    for real in finer.wavelets(plant.parameters()[wavelets]).real:
        grey = 128 + 127 * real / max(float(np.abs(real).max()), 1e-30)
        tiles.append(as_colour(cv2.resize(grey.astype(np.uint8), (side_px, side_px))))
    return tiles


def _fitted(image: np.ndarray) -> tuple[np.ndarray, float]:
    zoom = _PANEL_PX / max(image.shape[:2])
    size = max(1, round(image.shape[1] * zoom)), max(1, round(image.shape[0] * zoom))
    return as_colour(
        cv2.resize(image, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC)
    ), zoom


def plant_picture(plant: Plant) -> np.ndarray:
    """A block per level and size, with orientation across and curvature down."""
    indices, blocks = np.arange(plant.count).reshape(plant.shape), []
    for level in range(plant.levels):
        for size in range(plant.sizes):
            tiles = _kernel_tiles(plant, indices[level, :, :, size].T.ravel(), _KERNEL_PX)
            blocks.append(captioned(sheet(tiles, plant.orientations, 2), f"level {level}, size {size}"))
    return sheet(blocks, plant.sizes)


def responses_picture(grey: np.ndarray, transform: Transform, wavelets: Sequence[int]) -> np.ndarray:
    """The image, then the response to each wavelet, with the wavelet in its corner."""
    if not len(wavelets):
        raise InputError("Name at least one wavelet to show.")
    maps, panels = (
        Responses(grey, transform).magnitudes(np.array(wavelets)),
        [captioned(_fitted(grey)[0], "image")],
    )
    kernels = _kernel_tiles(transform.plant, np.array(wavelets), 72)
    for wavelet, response, kernel in zip(wavelets, maps, kernels, strict=True):
        panel = _fitted((255 * response / max(float(maps.max()), 1e-3)).astype(np.uint8))[0]
        panel[:72, :72] = kernel[: panel.shape[0], : panel.shape[1]]
        _, angle, curvature, size = transform.plant.parameters()[wavelet]
        text = f"angle {np.degrees(angle):.0f}, curvature {curvature:.2f}, size {size:.2f}"
        panels.append(captioned(panel, text))
    return sheet(panels, 4)


def features_picture(grey: np.ndarray, settings: GraphSettings) -> np.ndarray:
    """The image, then each level's significant features as their paths, wider for lower frequency."""
    plant, features = settings.transform.plant, Features(grey[None], settings).significant()[0]
    shown, zoom = _fitted(grey)
    panels = [captioned(shown, "image")]
    for level, frequency in enumerate(plant.axes()[0]):
        own, panel = features[features[:, 2] == frequency], blank(*shown.shape[1::-1])
        draw_lines(panel, (plant.paths(own[:, 2:]) + own[:, None, :2]) * zoom, INK, 1 + level)
        panels.append(captioned(panel, f"level {level}: {len(own)} significant features"))
    return sheet(panels, 4)
