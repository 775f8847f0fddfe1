"""What searches and fits derive from a view's stored edges, each when first needed."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from engine.jit import kernel
from engine.refining.symmetry import Symmetry, symmetry_of

LEAST_EDGES = 8
_INNER_DEPTH = 0.03
_DISTANCE_PER_RADIAN = 0.08


@dataclass(frozen=True)
class ViewEdges:
    """Lengths are in units of the view's longer side."""

    outline: np.ndarray
    rows: np.ndarray
    """[point, quantity], as stored."""

    @property
    def fittable(self) -> bool:
        return len(self.rows) >= LEAST_EDGES

    @cached_property
    def points(self) -> np.ndarray:
        """As in `edges.py`, with any leading part well spread."""
        printed = np.count_nonzero(self.rows[:, 4:], axis=1) > 0
        return np.ascontiguousarray(self.rows[_spread(self.rows, printed)].T)

    @cached_property
    def inner_points(self) -> np.ndarray:
        """Those that lie well within the convex outline: holes, notches and print."""
        hull = cv2.convexHull(self.outline)
        depths = np.array([cv2.pointPolygonTest(hull, xy, True) for xy in self.points[:2].T.tolist()])
        return np.ascontiguousarray(self.points[:, depths > _INNER_DEPTH])

    @cached_property
    def symmetry(self) -> Symmetry:
        # The mean of the outermost points is a centre that notches and holes do not move.
        return symmetry_of(self.points, self.outline.mean(axis=0))


@kernel
def _spread(rows: np.ndarray, printed: np.ndarray) -> np.ndarray:
    """An order in which each edge is the furthest, in place and direction, from those of its kind before it.

    So ends, corners and holes, which fix a pose, count for more than their length. Outline and print keep
    their shares throughout.
    """
    count, prints, taken = len(rows), printed.sum(), 0
    order, squares = np.empty(count, np.int64), np.full(count, np.inf)
    for n in range(count):
        kind, best = (taken + 1) * count <= (n + 1) * prints, -1
        for m in range(count):
            if printed[m] == kind and (best < 0 or squares[m] > squares[best]):
                best = m
        order[n], squares[best], taken = best, -1, taken + kind
        for m in range(count):
            if printed[m] == kind:
                apart = (rows[m, 0] - rows[best, 0]) ** 2 + (rows[m, 1] - rows[best, 1]) ** 2
                turn = (rows[m, 2] - rows[best, 2]) ** 2 + (rows[m, 3] - rows[best, 3]) ** 2
                squares[m] = min(squares[m], apart + _DISTANCE_PER_RADIAN**2 * turn)
    return order
