"""Overlap of boxes given as x, y, width, height."""

import numpy as np

from engine.jit import kernel


@kernel
def intersection(a: np.ndarray, b: np.ndarray) -> float:
    width = min(a[0] + a[2], b[0] + b[2]) - max(a[0], b[0])
    height = min(a[1] + a[3], b[1] + b[3]) - max(a[1], b[1])
    return max(width, 0.0) * max(height, 0.0)


@kernel
def overlap(a: np.ndarray, b: np.ndarray) -> float:
    """Intersection over union."""
    shared = intersection(a, b)
    return shared / max(a[2] * a[3] + b[2] * b[3] - shared, 1e-9)


@kernel
def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union of every pair, as [first, second]."""
    result = np.empty((len(first), len(second)))
    for i in range(len(first)):
        for j in range(len(second)):
            result[i, j] = overlap(first[i], second[j])
    return result


@kernel
def suppress(
    boxes: np.ndarray, scores: np.ndarray, max_overlap: float, max_inside: float, limit: int
) -> np.ndarray:
    """Indices of up to `limit` best boxes, best first, without those that a better one overlaps.

    `max_inside` bounds the share of the smaller box that may lie within the larger; 2 allows any.
    """
    order = np.argsort(-scores, kind="mergesort")
    kept, count = np.empty(min(len(order), limit), np.int64), 0
    for index in order:
        if count == limit:
            break
        box, alone = boxes[index], True
        for k in range(count):
            better = boxes[kept[k]]
            smaller = min(box[2] * box[3], better[2] * better[3])
            if overlap(box, better) > max_overlap or intersection(box, better) > max_inside * smaller:
                alone = False
                break
        if alone:
            kept[count] = index
            count += 1
    return kept[:count]
