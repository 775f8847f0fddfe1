"""What a search returns."""

from dataclasses import dataclass, field

import numpy as np

from engine.examples import Box, View

CLAIMING_SCORE = 0.5
"""Above this a detection claims its place from other objects, whatever the threshold."""


@dataclass(frozen=True, eq=False)
class Detection:
    """One object found in an image. Coordinates are pixels; a pixel's centre is its index plus 0.5."""

    name: str
    score: float
    """Confidence from 0 to 1, comparable between objects."""
    box: Box
    """x, y, width, height, cut to the image."""
    center: tuple[float, float]
    """Where the centre of the matched view's box now lies."""
    roll_deg: float
    """Rotation in the image, counter-clockwise as seen on screen."""
    scale: float
    """Size relative to the matched view as it was learned."""
    view: View | None
    """Turntable angle and tilt; None for an object learned from photos without them."""
    landmarks: np.ndarray = field(repr=False)
    """(count, 2) positions of the matched graph's nodes."""
    graph_index: int = field(repr=False)
    """Which of the object's graphs matched."""
