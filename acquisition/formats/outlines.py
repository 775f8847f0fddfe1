"""A mask as the single ring that YOLO wants."""

import cv2
import numpy as np
from scipy.spatial import KDTree

from acquisition.masks import mask_box

_TOLERANCE_PER_SIDE = 1 / 1500
"""Outlines are exact for objects up to about 1000 px, and simplified to this share of larger ones."""


def rings(mask: np.ndarray) -> list[np.ndarray]:
    """The outlines of a mask's parts and holes, as (count, 2) points on pixel edges."""
    x, y, width, height = map(int, mask_box(mask))
    # Tracing gives the indices of border pixels. At twice the size these round to the pixels' edges.
    doubled = (mask[y : y + height, x : x + width] >> 7).repeat(2, axis=0).repeat(2, axis=1)
    tolerance_px = max(width, height) * _TOLERANCE_PER_SIDE
    found = []
    for contour in cv2.findContours(doubled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        ring = (contour[:, 0] + 1) // 2
        ring = ring[(ring != np.roll(ring, 1, axis=0)).any(axis=1)]
        if tolerance_px > 0.7 and len(simpler := cv2.approxPolyDP(ring, tolerance_px, closed=True)) >= 3:
            ring = simpler[:, 0]
        found.append(ring + np.array([x, y]))
    return found


def single_ring(mask: np.ndarray) -> np.ndarray:
    """One outline, in which bridges of no width lead to the further parts and the holes."""
    main, *others = sorted(rings(mask), key=len, reverse=True)
    tree, detours = KDTree(main), []
    for ring in others:
        distances, nearest = tree.query(ring)
        start = int(distances.argmin())
        detours.append((int(nearest[start]), np.vstack([ring[start:], ring[: start + 1]])))
    pieces, done = [], 0
    for at, detour in sorted(detours, key=lambda pair: pair[0]):
        pieces += [main[done : at + 1], detour]
        done = at
    return np.vstack([*pieces, main[done:]])


def turned_box(mask: np.ndarray) -> np.ndarray:
    """The four corners of the smallest rectangle, at any angle, around a mask."""
    return cv2.boxPoints(cv2.minAreaRect(np.vstack(rings(mask)).astype(np.float32)))
