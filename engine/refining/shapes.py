"""Each view's outline and edge points, taken from one example of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

import cv2
import numpy as np

from engine.examples import Example
from engine.graphs.graph import ObjectGraphs
from engine.jit import kernel
from engine.pixels import Atlas, octaves_for
from engine.refining.edges import MISSING_PX, edge_offsets
from engine.refining.view import ViewEdges
from engine.sprites import OUTLINE_POINTS, bleed, outline_of

_MOST_EDGES_PER_VIEW, _MOST_EDGES = 400, 12000
_MOST_SIDES_OF_A_FLAT_PART = 8
_PRINT_SIDE_PX = 140
"""Print is chosen at this size of the view. Finer lines vanish in the coarse search, and mislead it."""
_MOST_PICTURE_PIXELS, _MOST_PICTURE_SIDE_PX = 200_000, 640
"""The pixels are those of all views together, which keeps a model under 1 MB an object."""
_MARGIN_PX = 16
"""Stays transparent in a picture's last octave, which sampling repeats outwards."""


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
    pictures: np.ndarray
    """uint8 BGRA [view, row, column], the colours multiplied by the opacity. Only a flat part has any."""
    picture_boxes: np.ndarray
    """[view]: the centre and the longer side of its box in its picture."""

    def __len__(self) -> int:
        return len(self.outlines)

    @property
    def flat(self) -> bool:
        """Whether the object shows exactly one of a few views, and so must fit firmly.

        A turntable object is mostly seen between its views, where a loose fit says nothing against it.
        """
        return self.edges.size > 0 and len(self) <= _MOST_SIDES_OF_A_FLAT_PART

    @cached_property
    def printed(self) -> bool:
        """Whether it has edges other than its outlines."""
        return bool(self.edges[..., 4:].any())

    @cached_property
    def views(self) -> list[ViewEdges]:
        taught = zip(self.pictures, self.picture_boxes, strict=True)
        stored = zip_longest(self.outlines, self.edges, self.edge_counts, taught)
        return [ViewEdges(outline, edges[:count], picture) for outline, edges, count, picture in stored]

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


def _edge_points(image: np.ndarray, allowed: np.ndarray, count: int, share: float) -> np.ndarray:
    """Up to `count` from the strongest `share` of a BGR image's edges, located as the fit will do it."""
    smooth = cv2.GaussianBlur(image, (0, 0), 1.0)
    dx, dy = cv2.Sobel(smooth, cv2.CV_16S, 1, 0), cv2.Sobel(smooth, cv2.CV_16S, 0, 1)
    rows, columns = np.nonzero(cv2.Canny(dx, dy, 30, 60, L2gradient=True) & allowed)
    gradients = np.stack([dx[rows, columns], dy[rows, columns]], axis=-1).astype(float)
    lengths = np.linalg.norm(gradients, axis=2)
    chosen = np.argsort(-lengths.max(axis=1), kind="stable")[: max(3 * count, int(share * len(rows)))]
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


def _print_points(image: np.ndarray, mask: np.ndarray, side_px: float, count: int) -> np.ndarray:
    """Edges within the mask that show from afar, each followed down to where it lies exactly."""
    zoom = min(1.0, max(_PRINT_SIDE_PX / side_px, 1 / min(mask.shape)))
    small, small_mask = (cv2.resize(p, None, None, zoom, zoom, cv2.INTER_AREA) for p in (image, mask))
    inside = cv2.erode(cv2.compare(small_mask, 250, cv2.CMP_GE), None, iterations=3)
    points = _edge_points(small, inside, count, 0.5)
    points[:, :2] /= zoom
    atlas, halvings = Atlas([image], octaves_for(1 / zoom) + 1), math.ceil(-math.log2(zoom))
    for step_px in np.geomspace(1 / zoom, 1, halvings + 1)[1:]:
        offsets_px = edge_offsets(atlas.pixels, atlas.table[0], points, step_px, 1)
        points[:, :2] += points[:, 2:4] * np.where(offsets_px < MISSING_PX, offsets_px, 0)[:, None]
    return points


def _cut_out(example: Example, whole_mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The image and the mask around a masked example, and its box's centre in them."""
    x, y, width, height = example.box
    border, left, top = 6, max(0, int(x) - 2), max(0, int(y) - 2)
    window = np.s_[top : int(y + height) + 3, left : int(x + width) + 3]
    image, mask = (
        cv2.copyMakeBorder(p[window], *[border] * 4, cv2.BORDER_CONSTANT) for p in (example.image, whole_mask)
    )
    return image, mask, np.array([x - left + width / 2, y - top + height / 2]) + border


def _shape(example: Example, count: int, printed_share: float) -> tuple[np.ndarray, np.ndarray]:
    """The outline and the edges."""
    side, size = max(example.box[2:]), np.array(example.box[2:])
    if example.mask is None:
        return outline_of(None, np.zeros(2), size) / side, np.empty((0, 7))
    image, mask, centre = _cut_out(example, example.mask)
    printed = _print_points(image, mask, side, max(1, int(count * printed_share)))
    rim = _edge_points(cv2.merge([mask] * 3), np.full_like(mask, 255), count - len(printed), 1)
    rim[:, 4:] = 0
    edges = np.random.default_rng(0).permutation(np.vstack([printed, rim]))
    edges[:, :2] = (edges[:, :2] - centre) / side
    return outline_of(mask, centre, size) / side, edges


def _picture(example: Example, mirrored: bool, most_pixels: float) -> tuple[np.ndarray, np.ndarray]:
    """As `Shapes` keeps it, with its box."""
    if example.mask is None:
        return np.zeros((1, 1, 4), np.uint8), np.ones(3)
    image, mask, centre = _cut_out(example, example.mask)
    picture, zoom = np.dstack([image, mask]), min(1.0, math.sqrt(most_pixels / mask.size))
    zoom = max(min(zoom, _MOST_PICTURE_SIDE_PX / max(mask.shape)), 1 / min(mask.shape))
    bleed(picture)
    picture = cv2.resize(cv2.cvtColor(picture, cv2.COLOR_RGBA2mRGBA), None, None, zoom, zoom, cv2.INTER_AREA)
    picture = np.pad(picture, ((_MARGIN_PX,) * 2, (_MARGIN_PX,) * 2, (0, 0)))
    x, y = centre * zoom + _MARGIN_PX
    box = picture.shape[1] - x if mirrored else x, y, max(example.box[2:]) * zoom
    return picture[:, ::-1] if mirrored else picture, np.array(box)


def _pictures(views: list[tuple[Example, bool]]) -> tuple[np.ndarray, np.ndarray]:
    made = [_picture(*view, _MOST_PICTURE_PIXELS / len(views)) for view in views]
    height, width = np.max([(1, 1), *(picture.shape[:2] for picture, _ in made)], axis=0)
    pictures, boxes = np.zeros((len(made), height, width, 4), np.uint8), np.empty((len(made), 3), np.float32)
    for n, (picture, box) in enumerate(made):
        pictures[n, : picture.shape[0], : picture.shape[1]], boxes[n] = picture, box
    return pictures, boxes


def learn_shapes(examples: Sequence[Example], graphs: ObjectGraphs) -> Shapes:
    views = len(graphs.arrays.members)
    most = min(_MOST_EDGES_PER_VIEW, max(_MOST_EDGES // views, 8))
    counts = np.empty(views, np.int32)
    outlines, edges = np.empty((views, OUTLINE_POINTS, 2), np.float16), np.zeros((views, most, 7), np.float16)
    # Print is the more exact on a flat part, but slides across a turning object while its outline stays.
    printed_share = 0.7 if (flat := views <= _MOST_SIDES_OF_A_FLAT_PART) else 0.25
    for member in range(views):
        example = examples[graphs.example(member)]
        outline, points = _shape(example, most, printed_share)
        flip = -1 if graphs.mirrored(member) else 1
        outlines[member], edges[member, : len(points)] = (
            outline * (flip, 1),
            points * (flip, 1, flip, 1, 1, 1, 1),
        )
        counts[member] = len(points)
    pictured = range(views if flat and counts.any() else 0)
    pictures = _pictures([(examples[graphs.example(n)], graphs.mirrored(n)) for n in pictured])
    return Shapes(outlines.astype(np.float32), edges[:, : counts.max()].astype(np.float32), counts, *pictures)
