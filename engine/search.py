"""Searching an image for a model's objects, whichever method learned them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from engine import detector as with_finder
from engine.boxes import overlap, overlaps
from engine.clutter import clutter_image
from engine.detection import CLAIMING_SCORE, Detection
from engine.errors import InputError
from engine.graphs import detector as graphs_alone

AnyDetector = with_finder.Detector | graphs_alone.GraphDetector

SMALLEST_OBJECT_PX = 12
MAX_IMAGE_PIXELS = 120_000_000
MAX_PLACES = 400_000
"""Objects of the smallest size that may fit side by side in an image: 16 px in 100 megapixels."""
_SAME_PLACE_OVERLAP = 0.6


def checked_image(image: np.ndarray) -> np.ndarray:
    if not isinstance(image, np.ndarray):
        raise InputError(
            f"The image must be a NumPy array, not {type(image).__name__}. Could its file be read?"
        )
    if image.dtype != np.uint8:
        raise InputError(f"The image must hold uint8 values from 0 to 255, not {image.dtype}.")
    if image.ndim not in (2, 3) or image.shape[2:] not in ((), (1,), (3,), (4,)) or not image.size:
        raise InputError(
            f"The image must be grey (height, width) or BGR (height, width, 3), not {image.shape}."
        )
    if image.shape[0] * image.shape[1] > MAX_IMAGE_PIXELS or max(image.shape) > 65_000:
        raise InputError(
            f"The image is {image.shape[1]} × {image.shape[0]} pixels; "
            f"the limit is {MAX_IMAGE_PIXELS // 10**6} megapixels, and 65,000 a side."
        )
    return image[..., 0] if image.shape[2:] == (1,) else image


def _size_range(image: np.ndarray, min_px: float | None, max_px: float | None) -> tuple[float, float]:
    """What to search. It is empty if nothing of the given sizes fits the image."""
    for name, size in (("smallest", min_px), ("largest", max_px)):
        if size is not None and not (isinstance(size, int | float | np.number) and 0 < size < math.inf):
            raise InputError(f"The {name} size must be a positive number of pixels, not {size!r}.")
    if min_px is not None and max_px is not None and min_px > max_px:
        raise InputError(f"The smallest size, {min_px:g} px, is above the largest, {max_px:g} px.")
    shorter, longer = sorted(image.shape[:2])
    # Nothing this large is searched for, and larger numbers would overflow.
    min_px, max_px = (None if size is None else float(min(size, 2.0 * longer)) for size in (min_px, max_px))
    smallest = min(shorter / 10, max_px or math.inf) if min_px is None else min_px
    largest = max(shorter, smallest) if max_px is None else max_px
    smallest = max(smallest, SMALLEST_OBJECT_PX)
    if shorter * longer / smallest**2 > MAX_PLACES:
        least = math.ceil(math.sqrt(shorter * longer / MAX_PLACES))
        raise InputError(f"In an image of this size, the smallest size must be at least {least} px.")
    return float(smallest), float(min(largest, 1.5 * longer))


def _compete(found: list[Detection]) -> list[Detection]:
    """Two objects cannot be in one place: the odds of the less likely are divided by the other's."""
    boxes, scores = np.array([one.box for one in found]), np.array([one.score for one in found])
    for start in range(0, np.count_nonzero(scores > CLAIMING_SCORE), 256):  # in blocks, to bound memory
        for winner, loser in np.argwhere(
            overlaps(boxes[start : start + 256], boxes) > _SAME_PLACE_OVERLAP
        ).tolist():
            better, one = found[start + winner], found[loser]
            if start + winner < loser and better.name != one.name and better.score > CLAIMING_SCORE:
                ours, theirs = one.score * (1 - better.score), (1 - one.score) * better.score
                found[loser] = replace(one, score=min(one.score, ours / max(ours + theirs, 1e-300)))
    return found


def _cut_to(one: Detection, height: int, width: int) -> Detection:
    x, y, box_width, box_height = one.box
    left, top, right, bottom = (
        max(x, 0.0),
        max(y, 0.0),
        min(x + box_width, width),
        min(y + box_height, height),
    )
    inside = x >= 0 and y >= 0 and right < width and bottom < height
    return one if inside else replace(one, box=(left, top, right - left, bottom - top))


def search(
    detectors: Sequence[AnyDetector],
    image: np.ndarray,
    min_px: float | None,
    max_px: float | None,
    threshold: float,
    most_places: int | None = None,
) -> list[Detection]:
    """The objects in a BGR or grey image whose box's longer side is within the sizes, best first.

    `most_places` saves time where just one instance is expected: the finder looks closely at only so many.
    """
    image = checked_image(image)
    if not (isinstance(threshold, int | float | np.number) and 0 <= threshold <= 1):
        raise InputError(f"The threshold must be a number from 0 to 1, not {threshold!r}.")
    min_px, max_px = _size_range(image, min_px, max_px)
    if min_px > max_px or min(image.shape[:2]) < SMALLEST_OBJECT_PX / 2:
        return []
    found = []
    if finders := [one for one in detectors if isinstance(one, with_finder.Detector)]:
        least_score = min(threshold, CLAIMING_SCORE)
        found += with_finder.detect(finders, image, min_px, max_px, least_score, most_places)
    if scanners := [one for one in detectors if isinstance(one, graphs_alone.GraphDetector)]:
        found += graphs_alone.detect(scanners, image, min_px, max_px)
    if len(detectors) > 1 and found:
        found = _compete(sorted(found, key=lambda one: -one.score))
    kept = (_cut_to(one, *image.shape[:2]) for one in found if one.score >= threshold)
    return sorted((one for one in kept if min(one.box[2:]) >= 1), key=lambda one: -one.score)


def warm_up(detectors: Sequence[AnyDetector]) -> None:
    """Load or compile every kernel that a search may need, so that no later frame waits for one."""
    image = clutter_image(np.random.default_rng(0), (640, 480))
    search(detectors, image, None, None, 0)
    boxes = np.ones((1, 4))
    overlaps(boxes, boxes)
    overlap(boxes[0], boxes[0])
    for detector in detectors:
        if isinstance(detector, with_finder.Detector):
            detector.rehearse(image)
