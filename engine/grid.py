"""The rectangular landmark grid (paper §7.1.2)."""

import cv2
import numpy as np

from engine.examples import Box

NODES_ALONG_LONGER_SIDE = 6


def landmark_grid(box: Box, mask: np.ndarray | None = None) -> np.ndarray:
    """A square lattice centred on the box, as (36, 2) points in reading order.

    Nodes outside the box, or far from the mask, are NaN, so that a node's index means the same in every pose.
    """
    x, y, width, height = box
    spacing = max(width, height) / NODES_ALONG_LONGER_SIDE
    steps = (np.arange(NODES_ALONG_LONGER_SIDE) - (NODES_ALONG_LONGER_SIDE - 1) / 2) * spacing
    offsets = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    nodes = offsets + np.array([x + width / 2, y + height / 2])
    kept = (np.abs(offsets) <= np.maximum([width / 2, height / 2], spacing / 2) + spacing / 4).all(axis=1)
    if mask is not None:
        left, top = max(0, int(x - spacing)), max(0, int(y - spacing))
        part = mask[top : int(y + height + spacing) + 1, left : int(x + width + spacing) + 1]
        distance = cv2.distanceTransform((part < 128).astype(np.uint8), cv2.DIST_L2, 3)
        columns, rows = np.clip(nodes - (left, top), 0, np.array(part.shape[::-1]) - 1).astype(int).T
        kept &= distance[rows, columns] <= 0.6 * spacing
    return np.where(kept[:, None], nodes, np.nan)
