"""Placing a detected part on the work plane exactly, by fitting its edges there.

In the image, a part is not quite a turned copy of its taught view: the lens bends it, and off the camera's
axis its side walls show. On the plane both can be predicted.
"""

from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from bananarig.calibration.geometry import Calibration, Place
from bananarig.model import Model
from engine.detection import Detection
from engine.detector import Detector
from engine.errors import InputError
from engine.graphs.graph import MEMBERS
from engine.pixels import Atlas
from engine.refining.edges import edge_offsets
from engine.search import checked_image

_FITTED_FROM_SCORE = 0.2
_MOST_EDGES = 240
_REACHES_STEPS = 3, 2, 1, 1
_RESOLVED_WALL_PX = 2.5
"""The top and the foot of a narrower wall blur into one edge."""
_AGREEMENT_PX = 0.6
_LEAST_SUPPORT, _GOOD_SUPPORT = 0.4, 0.7


def place_part(
    calibration: Calibration, model: Model, image: np.ndarray, found: Detection, height_mm: float
) -> Place | None:
    """Where a detection in `image` lies, for a part whose visible face is `height_mm` above the plane."""
    image = checked_image(image)
    if image.shape[1::-1] != calibration.image_size:
        sizes = (*image.shape[1::-1], *calibration.image_size)
        raise InputError("The image is {} × {} pixels, but the calibration is for {} × {}.".format(*sizes))
    if not (isinstance(height_mm, int | float | np.number) and abs(height_mm) < 1e7):
        raise InputError(f"The height must be a number of millimetres, not {height_mm!r}.")
    edges, side_px, flat = _taught_edges(model, found)
    rough = calibration.locate(found.center, found.roll_deg, height_mm)
    if rough is None or not len(edges) or found.score < _FITTED_FROM_SCORE:
        return rough
    # A turntable object is mostly seen between its views, where a loose fit can slide far along its print.
    least_support = _LEAST_SUPPORT if flat else _GOOD_SUPPORT
    return fit_edges(calibration, image, edges, side_px, rough, height_mm, least_support) or rough


def fit_edges(
    calibration: Calibration,
    image: np.ndarray,
    edges: np.ndarray,
    side_px: float,
    rough: Place,
    height_mm: float,
    least_support: float = _LEAST_SUPPORT,
) -> Place | None:
    """Improve a place, given edges as in `Shapes`. None if they do not fit, as when the part is not flat."""
    center = complex(rough.x_mm, rough.y_mm)
    ends = calibration.to_image(center + np.array([0, 1, 1j]), height_mm)
    px_per_mm = float(np.abs(ends[1:] - ends[0]).mean())
    size = side_px / px_per_mm * np.exp(1j * np.radians(rough.angle_deg))
    fit = _EdgeFit(calibration, *_window(image, ends[0], side_px), px_per_mm)
    points = _Points.of(edges, center, size, height_mm, calibration, px_per_mm)
    lean = complex(_lean(calibration, center, height_mm))
    shares = (0, 0.5, 1) if abs(lean) * px_per_mm > _RESOLVED_WALL_PX else (0,)

    def best_near(center: complex, size: complex) -> tuple[float, complex, complex]:
        # The start may have taken the walls' feet for the face's edges, which makes the part too large.
        starts = [(center - share * lean / 2, size * (1 - share * abs(lean / size))) for share in shares]
        return max((fit.run(points, *start, 1.0) for start in starts), key=itemgetter(0))

    best = best_near(center, size)
    if best[0] < _GOOD_SUPPORT:  # the start was further off than the fine search reaches
        coarse = center, size
        for steps_per_side in 24, 64:
            coarse = fit.run(points, *coarse, max(1.0, side_px / steps_per_side))[1:]
        best = max(best, best_near(*coarse), key=itemgetter(0))
    support, fitted, size = best
    if not (support >= least_support and abs(fitted - center) < 0.2 * abs(size)):
        return None
    return Place(fitted.real, fitted.imag, float(np.angle(size, deg=True)))


def _taught_edges(model: Model, found: Detection) -> tuple[np.ndarray, float, bool]:
    """The matched view's edge points, the length of its box as now seen, and whether the part is flat."""
    detector = model.detector_of(found)
    if not isinstance(detector, Detector):
        return np.empty((0, 7)), 0.0, False
    graphs, shapes = detector.graphs, detector.shapes
    members = range(*graphs.arrays.starts[found.graph_index : found.graph_index + 2, MEMBERS])
    member = next(member for member in members if graphs.view(member) == found.view)
    edges = shapes.edges[member, : min(shapes.edge_counts[member], _MOST_EDGES)]
    return edges.astype(float), found.scale * graphs.learned_side_px(member), shapes.flat


def _window(image: np.ndarray, center_px: complex, side_px: float) -> tuple[Atlas, complex]:
    """The part's surroundings, and their top left corner."""
    corner = np.array([center_px.real, center_px.imag]) - side_px
    left, top = np.clip(corner, 0, np.array(image.shape[1::-1]) - 1).astype(int)
    span = int(2 * side_px) + 1
    return Atlas([image[top : top + span, left : left + span]], octaves=4), complex(left, top)


def _lean(calibration: Calibration, points_mm: np.ndarray | complex, height_mm: float) -> np.ndarray:
    """Where the foot of a wall seems to lie in the plane of its top, relative to that top."""
    x, y, z = calibration.camera_position_mm
    return np.asarray((complex(x, y) - points_mm) * max(height_mm, 0) / z)


@dataclass(frozen=True)
class _Points:
    """The edges to expect. Places and normals are complex, with y up, in units of the part's length."""

    places: np.ndarray
    normals: np.ndarray
    colour_steps: np.ndarray
    heights_mm: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(
        cls,
        edges: np.ndarray,
        center: complex,
        size: complex,
        height_mm: float,
        calibration: Calibration,
        px_per_mm: float,
    ) -> "_Points":
        places, normals = edges[:, 0] - 1j * edges[:, 1], edges[:, 2] - 1j * edges[:, 3]
        on_outline, outwards = ~edges[:, 4:].any(axis=1), -normals * size / abs(size)
        lean = _lean(calibration, center + size * places, height_mm)
        wall_px = on_outline * np.maximum((lean * outwards.conj()).real, 0) * px_per_mm
        resolved = wall_px > _RESOLVED_WALL_PX
        blurred_px = np.where(resolved, 0, wall_px)
        heights_mm = np.where(blurred_px > 0, height_mm / 2, height_mm)
        # A foot lies in shadow, and an overhanging part has none: it only helps to tell the top from it.
        weights = np.concatenate([1 / (1 + (blurred_px / 0.4) ** 2), np.full(resolved.sum(), 0.3)])
        rows = np.concatenate([np.arange(len(edges)), np.flatnonzero(resolved)])
        return cls(
            places[rows], normals[rows], edges[rows, 4:], np.pad(heights_mm, (0, resolved.sum())), weights
        )


@dataclass(frozen=True)
class _EdgeFit:
    calibration: Calibration
    window: Atlas
    corner_px: complex
    px_per_mm: float

    def run(
        self, points: _Points, center: complex, size: complex, step_px: float
    ) -> tuple[float, complex, complex]:
        """The share of edges found, the centre in mm, and the length in mm turned by the part's angle."""
        for reach in _REACHES_STEPS:
            turn = size / abs(size)
            normals, arms = points.normals * turn, points.places * turn
            offsets_px = self._offsets_px(center + size * points.places, normals, points, step_px, reach)
            growth = arms * normals.conj()
            slopes = np.column_stack([normals.real, normals.imag, growth.real, -growth.imag])
            move_px = np.zeros(4)
            for limit_px in (reach + 1) * step_px, max(reach / 2, _AGREEMENT_PX) * step_px:
                misses = (offsets_px - slopes @ move_px) / limit_px
                weighted = slopes.T * points.weights * np.maximum(1 - misses**2, 0) ** 2  # Tukey's loss
                # What the edges leave open, such as a disc's angle, stays as it was.
                move_px = np.linalg.solve(weighted @ slopes + 0.05 * np.eye(4), weighted @ offsets_px)
            shift_mm, growth_mm = move_px.view(complex) / self.px_per_mm
            center, size = center + shift_mm, size + growth_mm * turn
        agreement = np.maximum(1 - ((offsets_px - slopes @ move_px) / _AGREEMENT_PX) ** 2, 0)
        return float(np.average(agreement, weights=np.maximum(points.weights, 0.3))), center, size

    def _offsets_px(
        self, places_mm: np.ndarray, normals: np.ndarray, points: _Points, step_px: float, reach: int
    ) -> np.ndarray:
        """How far along its normal each edge really lies; far out of reach where there is none."""
        here, ahead = self.calibration.to_image(places_mm + np.outer([0, 0.1], normals), points.heights_mm)
        stretch = np.abs(ahead - here) / 0.1 / self.px_per_mm
        along, here = (ahead - here) / np.abs(ahead - here), here - self.corner_px
        rows = np.column_stack([here.real, here.imag, along.real, along.imag, points.colour_steps])
        offsets_px = edge_offsets(self.window.pixels, self.window.table[0], rows, step_px, reach)
        return offsets_px / stretch
