"""Labelled images, whatever format they came from or go to.

Coordinates follow `engine.examples`: pixels of the upright image, 0-based, on pixel edges.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from acquisition.images import Size, read_image
from acquisition.masks import Mask
from engine.examples import Box, View
from engine.grid import NODES_ALONG_LONGER_SIDE

GRID_NAMES = tuple(
    f"grid_{row}_{column}"
    for row in range(NODES_ALONG_LONGER_SIDE)
    for column in range(NODES_ALONG_LONGER_SIDE)
)
"""What the nodes of `engine.grid.landmark_grid` are called in label files."""


@dataclass(frozen=True, eq=False)
class Label:
    """One object in one image."""

    name: str
    box: Box
    mask: Mask | None = None
    landmarks: np.ndarray | None = None
    """(count, 2), NaN where missing."""
    crowd: bool = False
    """A region where the object is neither required nor penalised."""
    entry: str = ""
    """Where it stands in its file, for messages."""


@dataclass(eq=False)
class LabelledImage:
    """An image and everything labelled in it. No labels means that none of the objects is there."""

    path: Path
    size: Size
    labels: list[Label] = field(default_factory=list)
    id: int | str = 0
    """COCO's image id; other formats count from 1."""
    view: View | None = None
    round_index: int = 0
    pose: str | None = None
    """Images with the same pose are near-duplicates, and stay on one side of a validation split."""
    loader: Callable[[], np.ndarray] | None = None
    """Supplies the pixels when they are not the file at `path`."""

    @property
    def group(self) -> str:
        """The pose, or else the image alone."""
        return self.pose or f"image {self.id}"

    def read(self) -> np.ndarray:
        return self.loader() if self.loader else read_image(self.path)

    def share_inside(self, box: Box) -> float:
        """How much of a box lies in the image; an object may be cut by the border."""
        x, y, width, height = box
        across, down = min(x + width, self.size[0]) - max(x, 0), min(y + height, self.size[1]) - max(y, 0)
        return max(0, across) / width * max(0, down) / height


@dataclass
class Dataset:
    images: list[LabelledImage] = field(default_factory=list)
    categories: dict[str, int] = field(default_factory=dict)
    """Each object's name, with its COCO category id; other formats count from 1."""
    landmark_names: dict[str, tuple[str, ...]] = field(default_factory=dict)
    top_down: bool = False
    """Seen from above, so that the objects may lie at any rotation."""

    def add(self, image: LabelledImage) -> None:
        """Append an image, numbering it and any new category."""
        image.id = len(self.images) + 1
        self.images.append(image)
        for label in image.labels:
            self.categories.setdefault(label.name, len(self.categories) + 1)
