"""What searches and fits derive from a view's stored edges, each when first needed."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from engine.jit import kernel
from engine.pixels import Atlas
from engine.refining.coarse import extent
from engine.refining.pictures import Picture
from engine.refining.rims import SIDE_STEPS, Surface, surface_of
from engine.refining.symmetry import Symmetry, symmetry_of

LEAST_EDGES = 8
FEW_LINES, _THIN = 45, 1.2
"""A view of fewer lines, or one that needs so much finer steps, is like much else in a photo."""
_PICTURE_OCTAVES = 5
_WITNESSES = 128
_INNER_DEPTH, _SAME_LINE, _PARALLEL = 0.03, 0.01, 0.97
_SHORT_LINE = 0.02
"""The share of the edges below which a line counts by its length."""
_DISTANCE_PER_RADIAN = 0.08


class Witnesses(NamedTuple):
    """The edges that are asked whether the part is there."""

    points: np.ndarray
    weights: np.ndarray
    """Straight lines are everywhere, so a long one counts less than its length. They sum to 1."""
    inner: np.ndarray
    """Which lie well within the convex outline: holes, notches and print."""
    lines: float
    """About how many straight lines it takes to draw the view."""


@dataclass(frozen=True)
class ViewEdges:
    """Lengths are in units of the view's longer side."""

    outline: np.ndarray
    rows: np.ndarray
    """[point, quantity], as stored."""
    taught: tuple[np.ndarray, np.ndarray] | None
    """Its picture, and the centre and longer side of its box in that."""

    @property
    def fittable(self) -> bool:
        return len(self.rows) >= LEAST_EDGES

    @cached_property
    def points(self) -> np.ndarray:
        """As in `edges.py`, with any leading part well spread."""
        printed = np.count_nonzero(self.rows[:, 4:], axis=1) > 0
        return np.ascontiguousarray(self.rows[_spread(self.rows, printed)].T)

    @cached_property
    def picture(self) -> Picture:
        if self.taught is None:
            return Picture(np.empty(0, np.uint32), np.empty((0, 3), np.int64), np.array([0, 0, np.inf, 0]))
        atlas = Atlas([self.taught[0]], _PICTURE_OCTAVES)
        return Picture(atlas.pixels, atlas.table[0], np.append(self.taught[1], 0).astype(float))

    @cached_property
    def witnesses(self) -> Witnesses:
        points = np.ascontiguousarray(self.points[:, :_WITNESSES])
        places, normals, hull = self.points[:2].T, self.points[2:4].T, cv2.convexHull(self.outline)
        depths = np.array([cv2.pointPolygonTest(hull, xy, True) for xy in points[:2].T.tolist()])
        apart = np.abs(normals @ places.T - (normals * places).sum(axis=1, keepdims=True))
        in_line = ((apart < _SAME_LINE) & (np.abs(normals @ normals.T) > _PARALLEL)).mean(axis=1)
        weights = 1 / (in_line[:_WITNESSES] + _SHORT_LINE)
        weights += 0.8 * weights.mean()  # yet corners do not make up for missing sides
        lines = np.mean(1 / np.maximum(in_line, 1e-3))
        return Witnesses(points, weights / weights.sum(), depths > _INNER_DEPTH, float(lines))

    @cached_property
    def rim_steps(self) -> float:
        """About how long it must be in pixels for its surface to show."""
        return SIDE_STEPS * extent(self.points)[1]

    @cached_property
    def surfaces(self) -> dict[bool, Surface]:
        """By whether colour counts. Only for a plain view that its edges alone do not find in clutter."""
        if self.taught is None or (self.witnesses.lines >= FEW_LINES and extent(self.points)[1] < _THIN):
            return {}
        step = 1 / self.rim_steps
        made = {tinted: surface_of(self.picture, self.points, step, not tinted) for tinted in (False, True)}
        return {tinted: surface for tinted, surface in made.items() if surface}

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
