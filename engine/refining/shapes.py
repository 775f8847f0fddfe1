"""Each view's outline and edge points, taken from one example of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from engine.examples import Example
from engine.graphs.graph import ObjectGraphs
from engine.jit import kernel
from engine.pixels import Atlas
from engine.refining.edges import MISSING_PX, edge_offsets
from engine.refining.view import ViewEdges
from engine.sprites import OUTLINE_POINTS, outline_of

_MOST_EDGES_PER_VIEW, _MOST_EDGES = 400, 12000
_MOST_SIDES_OF_A_FLAT_PART = 8


class ShapeTable(NamedTuple):
    """An object's shapes in the form that kernels take."""

    outlines: np.ndarray
    points: np.ndarray
    """Each row begins with a view's `points`, flattened."""
    counts: np.ndarray


@dataclass(frozen=True)
class Shapes:
    """By the graphs' member index. Points count from the box's centre, in units of its longer side."""

    outlines: np.ndarray
    """[view, point, 2]."""
    edges: np.ndarray
    """[view, point, 7]: the quantities of `edges.py`."""
    edge_counts: np.ndarray
    """0 for a view known only by its box, where the object's edges and the background's are mixed."""

    def __len__(self) -> int:
        return len(self.outlines)

    @property
    def flat(self) -> bool:
        """Whether the object shows exactly one of a few views, and so must fit firmly.

        A turntable object is mostly seen between its views, where a loose fit says nothing against it.
        """
        return self.edges.size > 0 and len(self) <= _MOST_SIDES_OF_A_FLAT_PART

    @cached_property
    def views(self) -> list[ViewEdges]:
        stored = zip(self.outlines, self.edges, self.edge_counts, strict=True)
        return [ViewEdges(outline, edges[:count]) for outline, edges, count in stored]

    @cached_property
    def table(self) -> ShapeTable:
        points = np.zeros((len(self), self.edges[0].size), np.float32)
        for row, view in zip(points, self.views, strict=True):
            row[: view.points.size] = view.points.ravel()
        return ShapeTable(self.outlines, points, np.array([len(view.rows) for view in self.views], np.int64))


@kernel
def box_at(outline: np.ndarray, pose: np.ndarray) -> np.ndarray:
    cosine, sine = pose[2] * np.cos(np.radians(pose[3])), pose[2] * np.sin(np.radians(pose[3]))
    left, top, right, bottom = np.inf, np.inf, -np.inf, -np.inf
    for n in range(len(outline)):
        x, y = cosine * outline[n, 0] + sine * outline[n, 1], cosine * outline[n, 1] - sine * outline[n, 0]
        left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y)
    return np.array([pose[0] + left, pose[1] + top, right - left, bottom - top])


def _edge_points(image: np.ndarray, allowed: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` strong edges of a BGR image, located as the fit will do it, so that biases cancel."""
    smooth = cv2.GaussianBlur(image, (0, 0), 1.0)
    dx, dy = cv2.Sobel(smooth, cv2.CV_16S, 1, 0), cv2.Sobel(smooth, cv2.CV_16S, 0, 1)
    rows, columns = np.nonzero(cv2.Canny(dx, dy, 30, 60, L2gradient=True) & allowed)
    gradients = np.stack([dx[rows, columns], dy[rows, columns]], axis=-1).astype(float)
    lengths = np.linalg.norm(gradients, axis=2)
    chosen = np.argsort(-lengths.max(axis=1), kind="stable")[: max(3 * count, len(rows) // 2)]
    chosen = np.sort(chosen)[:: -(-len(chosen) // (2 * count)) or 1]
    normals = gradients[chosen, lengths[chosen].argmax(axis=1)] / lengths[chosen].max(axis=1, keepdims=True)
    steps = (gradients[chosen] @ normals[..., None])[..., 0]
    steps /= np.linalg.norm(steps, axis=1, keepdims=True)
    points = np.column_stack([columns[chosen] + 0.5, rows[chosen] + 0.5, normals, steps])
    atlas = Atlas([image], octaves=1)
    for _ in range(2):
        offsets_px = edge_offsets(atlas.pixels, atlas.table[0], points, 1.0, 1)
        points[:, :2] += points[:, 2:4] * offsets_px[:, None]
        points = points[offsets_px < MISSING_PX]
    return np.random.default_rng(0).permutation(points)[:count]


def _shape(example: Example, count: int, printed_share: float) -> tuple[np.ndarray, np.ndarray]:
    """The outline and the edges."""
    x, y, width, height = example.box
    side, size = max(width, height), np.array([width, height])
    if example.mask is None:
        return outline_of(None, np.zeros(2), size) / side, np.empty((0, 7))
    border, left, top = 6, max(0, int(x) - 2), max(0, int(y) - 2)
    window = np.s_[top : int(y + height) + 3, left : int(x + width) + 3]
    image, mask = (
        cv2.copyMakeBorder(p[window], *[border] * 4, cv2.BORDER_CONSTANT)
        for p in (example.image, example.mask)
    )
    centre = np.array([x - left, y - top]) + size / 2 + border
    inside = cv2.erode(cv2.compare(mask, 250, cv2.CMP_GE), None, iterations=3)
    printed = _edge_points(image, inside, max(1, int(count * printed_share)))
    rim = _edge_points(cv2.merge([mask] * 3), np.full_like(mask, 255), count - len(printed))
    rim[:, 4:] = 0
    edges = np.random.default_rng(0).permutation(np.vstack([printed, rim]))
    edges[:, :2] = (edges[:, :2] - centre) / side
    return outline_of(mask, centre, size) / side, edges


def learn_shapes(examples: Sequence[Example], graphs: ObjectGraphs) -> Shapes:
    views = len(graphs.arrays.members)
    most = min(_MOST_EDGES_PER_VIEW, max(_MOST_EDGES // views, 8))
    counts = np.empty(views, np.int32)
    outlines, edges = np.empty((views, OUTLINE_POINTS, 2), np.float16), np.zeros((views, most, 7), np.float16)
    # Print is the more exact on a flat part, but slides across a turning object while its outline stays.
    printed_share = 0.7 if views <= _MOST_SIDES_OF_A_FLAT_PART else 0.25
    for member in range(views):
        example = examples[graphs.example(member)]
        outline, points = _shape(example, most, printed_share)
        flip = -1 if graphs.mirrored(member) else 1
        outlines[member], edges[member, : len(points)] = (
            outline * (flip, 1),
            points * (flip, 1, flip, 1, 1, 1, 1),
        )
        counts[member] = len(points)
    return Shapes(outlines.astype(np.float32), edges[:, : counts.max()].astype(np.float32), counts)
