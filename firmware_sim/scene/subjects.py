"""The things that can stand before the camera: meshes, and sets of cut-out photos."""

from abc import ABC, abstractmethod
from dataclasses import replace

import cv2
import numpy as np

from firmware_sim.scene.optics import turn, view_axes
from firmware_sim.scene.raster import Surface

_CREASE_COSINE = 0.6
_CUT_OUT_MM = 130.0
_CUT_OUT_CELLS = 40


class Subject(ABC):
    """An object to photograph. It rests on the plane z = 0, centred on the z axis."""

    radius_mm: float
    """Of a sphere about its middle that holds it."""
    gloss: float
    """From 0 for matt to 1 for polished."""

    @abstractmethod
    def standing(self, angle_deg: float, tilt_deg: float, turned_over_deg: float = 0.0) -> Surface:
        """Turned counter-clockwise, as seen from above, for a camera `tilt_deg` above the horizon."""

    @abstractmethod
    def lying(self, angle_deg: float, turned_over_deg: float = 0.0) -> Surface:
        """As a part lies under a top-down camera."""


def _resting(surface: Surface) -> Surface:
    low, high = surface.vertices.min(axis=0), surface.vertices.max(axis=0)
    return surface.moved(np.eye(3), -np.append((low + high)[:2] / 2, low[2]))


class MeshSubject(Subject):
    """A solid. `paint` holds for each vertex BGR, or a column and row of `texture`."""

    def __init__(
        self,
        vertices: np.ndarray,
        faces: np.ndarray,
        paint: np.ndarray,
        texture: np.ndarray | None = None,
        gloss: float = 0.25,
        lies_on_side: bool = False,
    ) -> None:
        faces = np.ascontiguousarray(faces, np.int64)
        corners = np.zeros((len(faces), 3, 6), np.float32)
        corners[..., :3] = _corner_normals(vertices, faces)
        corners[..., 3 : 3 + paint.shape[1]] = paint[faces]
        self._surface = _resting(Surface(vertices.astype(np.float64), faces, corners, texture))
        self._lying_turn = turn("xz", -90, 90) if lies_on_side else np.eye(3)
        middle = (0, 0, self._surface.vertices[:, 2].max() / 2)
        self.radius_mm = float(np.linalg.norm(self._surface.vertices - middle, axis=1).max())
        self.gloss = gloss

    def standing(self, angle_deg: float, tilt_deg: float, turned_over_deg: float = 0.0) -> Surface:
        return self._posed(turn("x", turned_over_deg), angle_deg)

    def lying(self, angle_deg: float, turned_over_deg: float = 0.0) -> Surface:
        return self._posed(turn("x", turned_over_deg) @ self._lying_turn, angle_deg)

    def _posed(self, laid: np.ndarray, angle_deg: float) -> Surface:
        return _resting(self._surface.moved(laid, np.zeros(3))).moved(turn("z", angle_deg), np.zeros(3))


def _corner_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Smooth normals, except across creases."""
    a, b, c = vertices[faces].transpose(1, 0, 2)
    flat = np.cross(b - a, c - a)
    smooth = np.zeros(vertices.shape)
    np.add.at(smooth, faces, flat[:, None])
    flat, smooth = (each / (np.linalg.norm(each, axis=1, keepdims=True) + 1e-12) for each in (flat, smooth))
    is_smooth = np.einsum("fck,fk->fc", smooth[faces], flat) > _CREASE_COSINE
    return np.where(is_smooth[..., None], smooth[faces], flat[:, None])


class CutOutSubject(Subject):
    """BGRA photos by (angle, tilt). The nearest is shown, puffed up to take light and cast shadows."""

    gloss = 0.1

    def __init__(self, photos: dict[tuple[float, float], np.ndarray]) -> None:
        self._photos = photos
        self._cushions: dict[tuple[float, float], Surface] = {}
        self._mm_per_px = _CUT_OUT_MM / max(max(photo.shape[:2]) for photo in photos.values())
        self.radius_mm = 0.6 * _CUT_OUT_MM

    def standing(self, angle_deg: float, tilt_deg: float, turned_over_deg: float = 0.0) -> Surface:
        upright = self._nearest(angle_deg, tilt_deg).moved(turn("z", turned_over_deg), np.zeros(3))
        facing = upright.moved(view_axes(tilt_deg).T, np.zeros(3))
        # The cushion reaches a little beyond the outline, which should touch the plate.
        return facing.moved(np.eye(3), np.array([0, 0, -facing.vertices[:, 2].min() - 0.05 * _CUT_OUT_MM]))

    def lying(self, angle_deg: float, turned_over_deg: float = 0.0) -> Surface:
        flat = _resting(self._nearest(turned_over_deg, 90).moved(view_axes(90).T, np.zeros(3)))
        return flat.moved(turn("z", angle_deg), np.zeros(3))

    def _nearest(self, angle_deg: float, tilt_deg: float) -> Surface:
        view = min(
            self._photos, key=lambda at: (abs(at[1] - tilt_deg), abs((at[0] - angle_deg + 180) % 360 - 180))
        )
        if view not in self._cushions:
            self._cushions[view] = _cushion(self._photos[view], self._mm_per_px)
        return self._cushions[view]


def _cushion(photo: np.ndarray, mm_per_px: float) -> Surface:
    """The photo on a closed surface that swells away from its outline; x is right, y down and z away."""
    step = max(1, max(photo.shape[:2]) // _CUT_OUT_CELLS)
    photo = np.pad(photo, ((2 * step, 2 * step), (2 * step, 2 * step), (0, 0)))
    opaque = photo[..., 3] > 127
    # Transparent pixels take the nearest opaque colour, or interpolation would darken the outline.
    _, nearest = cv2.distanceTransformWithLabels(
        (~opaque).astype(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    photo[..., :3] = photo[opaque][nearest - 1, :3]
    inside = cv2.distanceTransform(opaque.astype(np.uint8), cv2.DIST_L2, 3)
    swell = cv2.GaussianBlur(0.5 * np.sqrt(inside * (2 * inside.max() - inside)), (0, 0), step)[
        ::step, ::step
    ]
    rows, columns = np.indices(swell.shape) * step
    number = np.arange(swell.size).reshape(swell.shape)
    shown = cv2.dilate(photo[..., 3], np.ones((step + 2, step + 2), np.uint8), anchor=(1, 1))[::step, ::step]
    a, b, c, d = (
        corner[shown[:-1, :-1] > 0]
        for corner in (number[:-1, :-1], number[:-1, 1:], number[1:, :-1], number[1:, 1:])
    )
    faces = np.concatenate([np.stack([a, b, c], axis=1), np.stack([b, d, c], axis=1)])
    down, right = np.gradient(swell, step)
    # The photo has shading of its own, so the normals are flatter than the surface.
    values = np.stack([-right / 2, -down / 2, -np.ones_like(swell), columns, rows, rows * 0], axis=-1)
    front = np.stack([columns - photo.shape[1] / 2, rows - photo.shape[0] / 2, -swell], axis=-1).reshape(
        -1, 3
    )
    used, faces = np.unique(faces, return_inverse=True)
    faces, front = faces.reshape(-1, 3), front[used] * mm_per_px
    corners = values.reshape(-1, 6)[used][faces].astype(np.float32)
    half = Surface(front, faces, np.concatenate([corners, corners]), photo)
    return replace(
        half, vertices=np.vstack([front, front * (1, 1, -1)]), faces=np.vstack([faces, faces + len(front)])
    )
