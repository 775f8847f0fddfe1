"""Drawing triangles: which part of a surface each pixel sees."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

import cv2
import numba
import numpy as np

from firmware_sim.scene.optics import Pinhole, to_light

_SAMPLES = 2
"""Samples per pixel, each way."""


@dataclass(frozen=True, eq=False)
class Surface:
    """Triangles with a colour."""

    vertices: np.ndarray
    faces: np.ndarray
    corners: np.ndarray
    """(faces, 3, 6) float32: a normal, then BGR from 0 to 255, or a column and row of `texture`."""
    texture: np.ndarray | None = None
    """BGRA, uint8."""
    rotation: np.ndarray = field(default_factory=lambda: np.eye(3))
    """Takes the normals in `corners` to the frame of `vertices`."""

    def moved(self, rotation: np.ndarray, shift_mm: np.ndarray) -> "Surface":
        return replace(
            self, vertices=self.vertices @ rotation.T + shift_mm, rotation=rotation @ self.rotation
        )


@dataclass(frozen=True, eq=False)
class Fragments:
    """The pixels that a surface covers, one row each."""

    rows: np.ndarray
    columns: np.ndarray
    coverage: np.ndarray
    albedo: np.ndarray
    points: np.ndarray
    normals: np.ndarray
    to_camera: np.ndarray

    def mask(self, size: tuple[int, int]) -> np.ndarray:
        mask = np.zeros(size[::-1], np.uint8)
        mask[self.rows, self.columns] = np.rint(255 * self.coverage)
        return mask

    def paint(self, light: np.ndarray, radiance: np.ndarray) -> None:
        """Lay the surface over the picture `light`."""
        behind = light[self.rows, self.columns]
        light[self.rows, self.columns] = behind + self.coverage[:, None] * (radiance - behind)


@numba.njit(nogil=True, fastmath=True)
def _fill(
    points: np.ndarray, faces: np.ndarray, corners: np.ndarray, nearness: np.ndarray, seen: np.ndarray
) -> None:
    """Keep in `nearness` the largest 1 / depth, and in `seen` that triangle's interpolated corner values."""
    height, width = nearness.shape
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        ax, ay, bx, by = points[a, 0], points[a, 1], points[b, 0], points[b, 1]
        cx, cy = points[c, 0], points[c, 1]
        area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay)
        if area == 0:
            continue
        for row in range(max(0, int(min(ay, by, cy) + 0.5)), min(height, int(max(ay, by, cy) + 0.5))):
            for column in range(max(0, int(min(ax, bx, cx) + 0.5)), min(width, int(max(ax, bx, cx) + 0.5))):
                x, y = column + 0.5, row + 0.5
                of_a = ((bx - x) * (cy - y) - (cx - x) * (by - y)) / area
                of_b = ((cx - x) * (ay - y) - (ax - x) * (cy - y)) / area
                of_c = 1 - of_a - of_b
                if min(of_a, of_b, of_c) < -1e-9:
                    continue
                of_a, of_b, of_c = of_a / points[a, 2], of_b / points[b, 2], of_c / points[c, 2]
                near = of_a + of_b + of_c
                if near > nearness[row, column]:
                    nearness[row, column] = near
                    for k in range(seen.shape[2]):
                        mixed = of_a * corners[face, 0, k] + of_b * corners[face, 1, k]
                        seen[row, column, k] = (mixed + of_c * corners[face, 2, k]) / near


with suppress(RuntimeError):  # there may be nowhere to write a cache
    _fill.enable_caching()


def nearness_map(surface: Surface, camera: Pinhole) -> np.ndarray:
    """1 / depth at each pixel, and 0 where the surface is not."""
    nearness = np.zeros(camera.size[::-1], np.float32)
    nothing = np.zeros((*nearness.shape, 0), np.float32)
    _fill(camera.project(surface.vertices), surface.faces, surface.corners, nearness, nothing)
    return nearness


def rasterise(surface: Surface, camera: Pinhole) -> Fragments:
    points = camera.project(surface.vertices)
    start = np.clip(np.floor(points[:, :2].min(axis=0)), 0, np.subtract(camera.size, 1)).astype(int)
    width, height = np.clip(np.ceil(points[:, :2].max(axis=0)), start + 1, camera.size).astype(int) - start
    points[:, :2] = (points[:, :2] - start) * _SAMPLES
    nearness = np.zeros((height * _SAMPLES, width * _SAMPLES), np.float32)
    seen = np.zeros((*nearness.shape, 6), np.float32)
    _fill(points, surface.faces, surface.corners, nearness, seen)

    def averaged(samples: np.ndarray) -> np.ndarray:
        return cv2.resize(samples, (width, height), interpolation=cv2.INTER_AREA).reshape(width * height, -1)

    hit = (nearness > 0).astype(np.float32)
    share = coverage = averaged(hit)
    if surface.texture is not None:
        texels = cv2.remap(
            surface.texture, seen[..., 3], seen[..., 4], cv2.INTER_LINEAR, None, cv2.BORDER_WRAP
        )
        seen[..., 3:] = texels[..., :3] * hit[..., None]
        coverage = averaged(hit * texels[..., 3] / 255)
    covered = np.flatnonzero(coverage)
    values = averaged(seen)[covered] / share[covered]
    rows, columns = covered // width + start[1], covered % width + start[0]
    rays = camera.rays(columns, rows)
    normals, to_camera = _unit(values[:, :3] @ surface.rotation.T.astype(np.float32)), _unit(-rays)
    normals[np.einsum("ij,ij->i", normals, to_camera) < -0.2] *= -1  # scans wind both ways
    points = camera.position.astype(np.float32) + rays * share[covered] / averaged(nearness)[covered]
    return Fragments(rows, columns, coverage[covered, 0], to_light(values[:, 3:]), points, normals, to_camera)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(np.einsum("ij,ij->i", vectors, vectors) + 1e-12)[:, None]
