"""What the engine learns from.

Coordinates throughout the project are in pixels of the upright image and lie on pixel edges:
a pixel's centre is its index plus 0.5, and a box excludes its far edge.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import cv2
import numpy as np

Box = tuple[float, float, float, float]
"""x, y, width, height."""

MIN_OBJECT_PX = 8
MAX_OBJECT_PX = 384
MAX_PHOTO_PX = 1280


class View(NamedTuple):
    """Where the turntable and the camera stood."""

    angle_deg: float
    tilt_deg: float = 0.0


@dataclass(frozen=True, eq=False)
class Example:
    """One object in one image."""

    image: np.ndarray
    """BGR, uint8."""
    box: Box
    mask: np.ndarray | None = None
    """The object's opacity, uint8 from 0 to 255, of the image's size."""
    landmarks: np.ndarray | None = None
    """(count, 2) points placed by hand, NaN where missing. Without them the grid is used."""
    view: View | None = None
    round_index: int = 0
    """Views are comparable only within a round: the object was put down anew between rounds."""
    other_boxes: tuple[Box, ...] = ()
    """Further instances of the object in this image, which must not serve as negatives."""
    zoom: float = 1.0
    """Pixels of `image` per pixel of the photo that it was made from."""

    def flaw(self) -> str | None:
        """Why nothing can be learned from it, as from a stray click in a labelling tool."""
        x, y, width, height = self.box
        if max(width, height) < MIN_OBJECT_PX * self.zoom:
            return f"smaller than {MIN_OBJECT_PX} px"
        rim = 2 + 0.1 * max(width, height)  # a plain object still has its outline
        around = self.image[
            max(0, int(y - rim)) : int(y + height + rim), max(0, int(x - rim)) : int(x + width + rim)
        ]
        if self.mask is None and np.ptp(around, axis=0).max() <= 2 and np.ptp(around, axis=1).max() <= 2:
            return "blank"
        return None

    def compact(self) -> "Example":
        """The same example in as few pixels as learning can use, so that thousands fit in memory.

        A masked object is cut out with a margin. A boxed one keeps its photo, which supplies negatives.
        """
        x, y, width, height = self.box
        side = max(width, height)
        left = top = 0
        bottom, right = self.image.shape[:2]
        zoom = min(1.0, MAX_OBJECT_PX / side, max(MAX_PHOTO_PX / max(right, bottom), 96 / side))
        margin = 0.3 * side if self.mask is not None else MAX_PHOTO_PX / zoom
        left, top = max(0, int(x - margin)), max(0, int(y - margin))
        right, bottom = min(right, int(x + width + margin) + 1), min(bottom, int(y + height + margin) + 1)
        if self.mask is not None:
            zoom = min(1.0, MAX_OBJECT_PX / side)
        zoom = max(zoom, 1 / min(right - left, bottom - top))  # a sliver keeps one row of pixels

        def shrunk(pixels: np.ndarray) -> np.ndarray:
            part = pixels[top:bottom, left:right]
            return cv2.resize(part, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)

        def moved(box: Box) -> Box:
            return (box[0] - left) * zoom, (box[1] - top) * zoom, box[2] * zoom, box[3] * zoom

        if zoom == 1 and (left, top, bottom, right) == (0, 0, *self.image.shape[:2]):
            return self  # instances in one photo go on sharing its pixels
        return replace(
            self,
            image=shrunk(self.image),
            box=moved(self.box),
            mask=None if self.mask is None else shrunk(self.mask),
            landmarks=None if self.landmarks is None else (self.landmarks - (left, top)) * zoom,
            other_boxes=tuple(map(moved, self.other_boxes)),
            zoom=self.zoom * zoom,
        )


@dataclass
class ObjectExamples:
    """Everything known about one object before learning."""

    name: str
    examples: list[Example]
    top_down: bool = False
    """Seen from above, so that it may lie at any rotation."""
    landmark_names: tuple[str, ...] = ()
    negatives: list[np.ndarray] = field(default_factory=list)
    """BGR images that the source says are without this object."""
    false_matches: list[np.ndarray] = field(default_factory=list)
    """BGR crops, twice the size of something at their centre that was mistaken for this object."""
