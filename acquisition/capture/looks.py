"""Comparing frames: has the light changed, has the object turned, has the camera moved?"""

from functools import cached_property, lru_cache

import cv2
import numpy as np

_CELLS = 160
"""Along the longer side. At 640 px a cell averages 16 pixels, which quiets the noise."""
_SLACK_CELLS = 0.3
"""How far the picture may creep before edges count as changed."""
_FEWEST_CHANGED_CELLS = 12
_CAMERA_SHIFT_CELLS = 1.0
_NEIGHBOURS = np.ones((3, 3), np.uint8)


class Look:
    """A frame, boiled down to what the comparisons need."""

    def __init__(self, image: np.ndarray) -> None:
        zoom = _CELLS / max(image.shape[:2])
        size = max(16, round(image.shape[1] * zoom)), max(16, round(image.shape[0] * zoom))
        self.colour = cv2.resize(image, size, interpolation=cv2.INTER_AREA).astype(np.float32)

    @cached_property
    def structure(self) -> np.ndarray:
        """Local contrast per colour, which brighter or dimmer light leaves nearly as it is."""
        logarithm = cv2.log(self.colour + 32)
        return logarithm - cv2.blur(logarithm, (15, 15))

    def aligned_to(self, reference: "Look") -> "Look":
        """Without the pixel or two by which the camera has crept since `reference`."""
        x, y = _background_shift(reference, self)[0]
        if not 0.1 < np.hypot(x, y) <= _CAMERA_SHIFT_CELLS:
            return self
        back = np.array([[1, 0, -x], [0, 1, -y]])
        size = self.colour.shape[1::-1]
        return Look(
            cv2.warpAffine(
                self.colour, back, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
            ).clip(0)
        )


def _largest(values: np.ndarray) -> np.ndarray:
    return np.maximum(np.maximum(values[..., 0], values[..., 1]), values[..., 2])


def _beyond_slack(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return cv2.absdiff(first, second) - _SLACK_CELLS * cv2.morphologyEx(
        first, cv2.MORPH_GRADIENT, _NEIGHBOURS
    )


def relit_cells(first: Look, second: Look, levels: float, share: float = 0.0) -> np.ndarray:
    """Where a colour differs by more than `levels` plus a `share` of its brightness."""
    return _largest(_beyond_slack(first.colour, second.colour) - share * first.colour) > levels


def moved_cells(first: Look, second: Look) -> np.ndarray:
    noise = float(np.median(np.abs(first.structure[::4, ::4] - second.structure[::4, ::4])))
    return _largest(_beyond_slack(first.structure, second.structure)) > 0.03 + 6 * min(noise, 0.02)


def something_moved(first: Look, second: Look) -> bool:
    return int(np.count_nonzero(moved_cells(first, second))) >= _FEWEST_CHANGED_CELLS


def is_steady(first: Look, second: Look) -> bool:
    return relit_cells(first, second, 3, 0.015).mean() < 0.004


def distance(first: Look, second: Look) -> float:
    """Falls steadily as the plate nears the angle at which `first` was taken."""
    return float(np.sqrt(np.mean((first.structure - second.structure) ** 2)))


@lru_cache(4)
def _surroundings(height: int, width: int) -> np.ndarray:
    """Weights that leave out the middle, where the object is, and the very edge."""
    y, x = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
    outward = np.maximum(np.abs(x), np.abs(y))
    return (np.clip((outward - 0.5) / 0.2, 0, 1) * np.clip((1 - outward) / 0.1, 0, 1)).astype(np.float32)


def _background_shift(first: Look, second: Look) -> tuple[tuple[float, float], float]:
    """In cells, with a measure of how well the surroundings then agree."""
    weights = _surroundings(*first.colour.shape[:2])
    return cv2.phaseCorrelate(
        *(cv2.cvtColor(look.structure, cv2.COLOR_BGR2GRAY) * weights for look in (first, second))
    )


def camera_moved(first: Look, second: Look) -> bool:
    """Whether the surroundings of the object lie elsewhere. Featureless ones cannot tell."""
    edges = _largest(cv2.morphologyEx(first.structure, cv2.MORPH_GRADIENT, _NEIGHBOURS)) > 0.15
    edges &= _surroundings(*edges.shape) > 0.5
    if np.count_nonzero(edges) < 50 or (changed := moved_cells(first, second)[edges].mean()) < 0.15:
        return False
    shift, agreement = _background_shift(first, second)
    return bool(np.hypot(*shift) > _CAMERA_SHIFT_CELLS if agreement > 0.25 else changed > 0.4)
