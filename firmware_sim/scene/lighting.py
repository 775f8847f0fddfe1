"""Distant lights: how they shade a surface, and the shadows that it casts."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from firmware_sim.scene.optics import Pinhole, view_axes
from firmware_sim.scene.raster import Fragments, Surface, nearness_map

_SHADOW_MAP_PX = 192
_DISTANCE_RADII = 50


class Light:
    """A light that shines on the sphere of `radius_mm` about `target`.

    `softness` is the width of its shadows' edges as a share of that radius. An `ambient` light stands for the
    whole room: it reaches every side, and only the part that comes from above is shadowed.
    """

    def __init__(
        self,
        azimuth_deg: float,
        elevation_deg: float,
        target: np.ndarray,
        radius_mm: float,
        softness: float = 0.03,
        ambient: bool = False,
    ) -> None:
        axes, px_per_mm = view_axes(elevation_deg, azimuth_deg), _SHADOW_MAP_PX / (2 * radius_mm)
        self.direction = -axes[2].astype(np.float32)
        self.ambient = ambient
        self._eye = Pinhole.facing(
            target, axes, _DISTANCE_RADII * radius_mm, px_per_mm, (_SHADOW_MAP_PX,) * 2
        )
        self._px_per_mm = px_per_mm
        self._blur_px = softness * _SHADOW_MAP_PX / 2

    def shadow_map(self, surface: Surface) -> np.ndarray:
        return nearness_map(surface, self._eye)

    def places(self, points: np.ndarray) -> np.ndarray:
        """Where points lie in the shadow map, as `cv2.remap` wants it."""
        return (self._eye.project(points)[..., :2] - 0.5).astype(np.float32)

    def diffuse(self, normals: np.ndarray) -> np.ndarray:
        facing = normals @ self.direction
        return 0.88 + 0.12 * facing if self.ambient else np.maximum(facing, 0)

    def reaching_ground(self, shadow_map: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The share of this light that gets past the surface, to `places` behind it."""
        blocked = (shadow_map > 0).astype(np.float32)
        sharp = cv2.GaussianBlur(blocked, (0, 0), 0.4 * self._blur_px)
        soft = cv2.GaussianBlur(blocked, (0, 0), self._blur_px)
        if self.ambient:
            blocked = 0.25 * sharp + 0.4 * soft
        else:  # a shadow's edge softens with the height of what casts it
            blocked = soft + np.linspace(0, 1, _SHADOW_MAP_PX, dtype=np.float32)[:, None] * (sharp - soft)
        return cv2.remap(1 - blocked, places, None, cv2.INTER_LINEAR, borderValue=1)

    def reaching_surface(self, shadow_map: np.ndarray, fragments: Fragments) -> np.ndarray | float:
        """The share of this light that the surface does not keep from itself."""
        if self.ambient:
            return 1.0
        # Looking up a point slightly off the surface keeps it from shadowing itself.
        seen = self._eye.project(fragments.points + fragments.normals * (2 / self._px_per_mm))
        columns, rows = np.clip(seen[:, :2], 0, _SHADOW_MAP_PX - 1).astype(np.intp).T
        behind_px = (seen[:, 2] - 1 / np.maximum(shadow_map[rows, columns], 1e-12)) * self._px_per_mm
        return np.clip(1.15 - behind_px / 14, 0.15, 1)


@dataclass(frozen=True, eq=False)
class Shaded:
    """A surface's response to each light, from which any mix of them is quickly made."""

    fragments: Fragments
    diffuse: np.ndarray
    specular: np.ndarray

    @classmethod
    def of(
        cls,
        fragments: Fragments,
        lights: Sequence[Light],
        shadow_maps: Sequence[np.ndarray] | None,
        gloss: float,
    ) -> "Shaded":
        diffuse, specular = np.zeros((2, len(fragments.rows), len(lights)), np.float32)
        towards_camera = np.einsum("ij,ij->i", fragments.normals, fragments.to_camera)
        for index, light in enumerate(lights):
            reaching = light.reaching_surface(shadow_maps[index], fragments) if shadow_maps else 1.0
            diffuse[:, index] = reaching * light.diffuse(fragments.normals)
            if not light.ambient:
                mirrored = 2 * towards_camera * (fragments.normals @ light.direction)
                mirrored -= fragments.to_camera @ light.direction
                specular[:, index] = 0.6 * gloss * reaching * np.exp(np.maximum(14 * (mirrored - 1), -30))
        return cls(fragments, diffuse, specular)

    def radiance(self, colours: np.ndarray) -> np.ndarray:
        """The light that leaves each fragment, given each light's BGR strength."""
        return self.fragments.albedo * (self.diffuse @ colours) + self.specular @ colours
