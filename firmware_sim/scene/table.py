"""A robot's view: a camera with a distorting lens above a work table, with parts or a printed sheet on it.

The table is the plane z = 0, with the origin at its middle, x to the right and y up in the picture.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from firmware_sim.scene.lighting import Light, Shaded
from firmware_sim.scene.optics import Pinhole, Sensor, to_light, turn, view_axes
from firmware_sim.scene.raster import Fragments, Surface, rasterise
from firmware_sim.scene.stage import mottling
from firmware_sim.scene.subjects import MeshSubject, Subject

_MARGIN = 1.2
"""The ideal picture is this much larger than the real one, since barrel distortion pulls its corners in."""


class Part(NamedTuple):
    """x and y name the middle of the part's bounding box at angle 0; it turns counter-clockwise about it."""

    subject: Subject
    x_mm: float
    y_mm: float
    angle_deg: float


class Sheet(NamedTuple):
    """A flat BGR picture. Unturned, it lies on the table and looks upright to the camera."""

    picture: np.ndarray
    size_mm: tuple[float, float]
    center_mm: tuple[float, float, float] = (0, 0, 0)
    turns_deg: tuple[float, float, float] = (0, 0, 0)
    """About the table's x, y and z axes, in that order."""


class TableScene:
    """`distortion` holds OpenCV's k1, k2, p1 and p2."""

    def __init__(
        self,
        size: tuple[int, int] = (1280, 960),
        table_mm: float = 300.0,
        height_mm: float = 600.0,
        lean_deg: float = 3.0,
        distortion: tuple[float, float, float, float] = (-0.22, 0.08, 0.001, -0.0005),
        seed: int = 0,
    ) -> None:
        ideal_size = round(size[0] * _MARGIN), round(size[1] * _MARGIN)
        px_per_mm = min(size) / (1.1 * table_mm)
        self._camera = Pinhole.facing(np.zeros(3), view_axes(90 - lean_deg), height_mm, px_per_mm, ideal_size)
        self.focal_px = self._camera.focal_px
        lens, ideal = (
            np.array([[self.focal_px, 0, (width - 1) / 2], [0, self.focal_px, (height - 1) / 2], [0, 0, 1]])
            for width, height in (size, ideal_size)
        )
        pixels = np.indices(size, np.float32).T.reshape(-1, 1, 2)
        self._through_lens = cv2.undistortPoints(pixels, lens, np.array(distortion), P=ideal).reshape(
            *size[::-1], 2
        )
        rng = np.random.default_rng(seed)
        mat = 1 + 0.05 * mottling(rng, (12, 9), ideal_size) + 0.05 * mottling(rng, (300, 220), ideal_size)
        self._mat = mat[..., None] * np.array([0.2, 0.22, 0.19], np.float32)
        self._sensor = Sensor(size, seed=seed)

    def render(self, parts: Sequence[Part] = (), sheet: Sheet | None = None) -> np.ndarray:
        """The camera's BGR frame."""
        light = self._mat.copy()
        if sheet:
            self._lay_sheet(light, sheet)
        colours = np.array([[0.5] * 3, [0.35] * 3, [0.35] * 3], np.float32)
        shaded = [self._light_part(light, part, colours) for part in parts]
        for each in shaded:
            each.fragments.paint(light, each.radiance(colours))
        return self._sensor.develop(self._distorted(light))

    def true_mask(self, part: Part) -> np.ndarray:
        return self._distorted(self._placed(part)[1].mask(self._camera.size))

    def _distorted(self, image: np.ndarray) -> np.ndarray:
        return cv2.remap(image, self._through_lens, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    def _placed(self, part: Part) -> tuple[Surface, Fragments]:
        surface = part.subject.lying(part.angle_deg).moved(np.eye(3), np.array([part.x_mm, part.y_mm, 0]))
        return surface, rasterise(surface, self._camera)

    def _light_part(self, light: np.ndarray, part: Part, colours: np.ndarray) -> Shaded:
        """Shade the part, and darken `light` by its shadows."""
        surface, fragments = self._placed(part)
        middle = np.array([part.x_mm, part.y_mm, surface.vertices[:, 2].max() / 2])
        sphere = middle, 1.35 * part.subject.radius_mm
        lights = [Light(0, 90, *sphere, 0.08, ambient=True), Light(-60, 58, *sphere), Light(130, 58, *sphere)]
        maps = [each.shadow_map(surface) for each in lights]
        column, row, depth_mm = self._camera.project(middle)
        reach_px = 2 * sphere[1] * self.focal_px / depth_mm
        near = np.s_[
            max(0, int(row - reach_px)) : int(row + reach_px),
            max(0, int(column - reach_px)) : int(column + reach_px),
        ]
        rays = self._camera.rays(
            *np.meshgrid(np.arange(light.shape[1])[near[1]], np.arange(len(light))[near[0]])
        )
        ground = self._camera.position - rays * self._camera.position[2] / rays[..., 2:]
        reaching = [
            each.reaching_ground(shadows, each.places(ground))
            for each, shadows in zip(lights, maps, strict=True)
        ]
        light[near] *= np.stack(reaching, axis=-1) @ (colours / colours.sum(axis=0))
        return Shaded.of(fragments, lights, maps, part.subject.gloss)

    def _lay_sheet(self, light: np.ndarray, sheet: Sheet) -> None:
        signs = np.array([(-1, 1), (1, 1), (1, -1), (-1, -1)])
        corners = np.pad(signs * sheet.size_mm / 2, ((0, 0), (0, 1))) @ turn("xyz", *sheet.turns_deg).T
        seen = self._camera.project(corners + sheet.center_mm)[:, :2]
        # Shrunk to about the size at which it is seen, the picture warps without aliasing.
        zoom = min(1, 1.3 * np.linalg.norm(seen[0] - seen[2]) / np.hypot(*sheet.picture.shape[:2]))
        size = np.rint(np.multiply(sheet.picture.shape[1::-1], zoom)).astype(int)
        paper = cv2.resize(0.03 + 0.75 * to_light(sheet.picture), size, interpolation=cv2.INTER_AREA)
        own = (signs * (1, -1) + 1) / 2 * size
        warp = cv2.getPerspectiveTransform((own - 0.5).astype(np.float32), (seen - 0.5).astype(np.float32))
        cv2.warpPerspective(paper, warp, self._camera.size, light, cv2.INTER_LINEAR, cv2.BORDER_TRANSPARENT)


def flat_part(
    outline_mm: Sequence[tuple[float, float]], height_mm: float, bgr: tuple[int, int, int]
) -> MeshSubject:
    """A part cut from plate. Every corner of `outline_mm` must be in sight of the first."""
    count = len(outline_mm)
    vertices = np.array([(x, y, z) for z in (0, height_mm) for x, y in outline_mm], float)
    top = [(count, count + corner, count + corner + 1) for corner in range(1, count - 1)]
    edges = [(corner, (corner + 1) % count) for corner in range(count)]
    sides = [face for a, b in edges for face in ((a, b, count + b), (a, count + b, count + a))]
    faces = np.array(top + sides)
    # Vertices of its own keep each face flat.
    return MeshSubject(
        vertices[faces.ravel()], np.arange(faces.size).reshape(-1, 3), np.full((faces.size, 3), bgr)
    )
