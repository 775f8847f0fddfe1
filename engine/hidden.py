"""Recognising boxes in which the object is wholly hidden, as tracked video has them.

Learned as examples, they would teach that the thing in front is the object.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from engine.boxes import intersection
from engine.examples import Box, Example

_SAME_PICTURE = 0.75
"""Correlation from which two crops show the same thing."""
_COMPARISONS = 8


def _thumbnail(image: np.ndarray, box: Box) -> np.ndarray:
    left, top, right, bottom = np.maximum([box[0], box[1], box[0] + box[2], box[1] + box[3]], 0).astype(int)
    crop = image[top : bottom + 1, left : right + 1]
    if not crop.size:
        return np.zeros(16 * 16 * 3)
    small = cv2.resize(cv2.resize(crop, (64, 64)), (16, 16), interpolation=cv2.INTER_AREA).astype(float)
    small -= small.mean(axis=(0, 1))
    return small.ravel() / (np.linalg.norm(small) + 1e-9)


def _is_hidden(examples: Sequence[Example], index: int) -> bool:
    """Whether the box looks the same in a nearby frame whose object is elsewhere."""
    example, box = examples[index], np.array(examples[index].box, float)
    own, compared = _thumbnail(example.image, example.box), 0
    for other in sorted(
        range(max(0, index - 40), min(len(examples), index + 40)), key=lambda i: abs(i - index)
    ):
        frame = examples[other]
        occupied = (intersection(box, np.array(there, float)) for there in (frame.box, *frame.other_boxes))
        if frame.image.shape != example.image.shape or any(area > 0.2 * box[2] * box[3] for area in occupied):
            continue
        if own @ _thumbnail(frame.image, example.box) > _SAME_PICTURE:
            return True
        if (compared := compared + 1) == _COMPARISONS:
            break
    return False


def without_hidden(examples: Sequence[Example]) -> list[Example]:
    kept = [e for index, e in enumerate(examples) if e.mask is not None or not _is_hidden(examples, index)]
    # If many seem hidden, the photos rather hold further instances that nobody labelled.
    return kept if len(kept) >= 0.7 * len(examples) else list(examples)
