"""The empty rig as one camera position sees it: plate, screen, bezel, table and room."""

from typing import NamedTuple

import cv2
import numpy as np

from firmware_sim.scene.optics import Pinhole, to_light, turn

_UP, _FRONT = (0, 0, 1), (0, -1, 0)
_TEXTURE_PX = 512
_PLATE_RADIUS = 1.25
_BEZEL = 0.13


class _Plane(NamedTuple):
    """Where each pixel's ray meets a plane."""

    x: np.ndarray
    y: np.ndarray
    z: np.ndarray
    depth: np.ndarray
    normal: tuple[int, int, int]


def mottling(rng: np.random.Generator, cells: tuple[int, int], size: tuple[int, int]) -> np.ndarray:
    """Smooth noise of about unit strength, with `cells` bumps across and down."""
    return cv2.resize(rng.standard_normal(cells[::-1], np.float32), size, interpolation=cv2.INTER_CUBIC)


def wood(rng: np.random.Generator, size: tuple[int, int]) -> np.ndarray:
    """The albedo of a wooden table top."""
    grain = 1 + 0.12 * mottling(rng, (5, 60), size) + 0.06 * mottling(rng, (24, 240), size)
    return np.maximum(grain, 0)[..., None] * np.array([0.13, 0.24, 0.38], np.float32)


class Stage:
    """What each pixel sees when nothing stands on the rig. Sizes are in units of `radius_mm`."""

    def __init__(self, camera: Pinhole, radius_mm: float, top_down: bool, plate_shade: float) -> None:
        self._origin, self._rays = (camera.position / radius_mm).astype(np.float32), camera.all_rays()
        shape, rng = self._rays.shape[:2], np.random.default_rng(7)
        self._depth = np.full(shape, np.inf, np.float32)
        self.normals, self._albedo = np.zeros((2, *shape, 3), np.float32)
        self._on_plate = np.zeros(shape, bool)
        self._plate_texture = _plate_texture(rng) * to_light(np.array(255 * plate_shade))

        wall = self._plane(1, 6.0)
        self._put(wall, _lookup(_room(rng), wall.x / 14 + 0.5, 0.8 - wall.z / 10))
        table = self._plane(2, -0.05 if top_down else -0.22)
        self._put(table, _lookup(wood(rng, (_TEXTURE_PX,) * 2), table.x / 9, table.y / 9))
        screen = self._plane(2, 0.0) if top_down else self._plane(1, 1.7)
        across, down = screen.x, -screen.y if top_down else 1.36 - screen.z
        half_size = (1.95, 1.42) if top_down else (2.45, 1.45)
        beyond = np.maximum(np.abs(across) - half_size[0], np.abs(down) - half_size[1])
        self._put(screen, np.float32(0.02), beyond < _BEZEL)
        self._screen_places = np.stack([across / half_size[0], down / half_size[1]], axis=-1) / 2 + 0.5
        if not top_down:
            self._put_plate()
        on_screen = (beyond < 0) & (self._depth == screen.depth)
        self.screen_share = cv2.GaussianBlur(on_screen.astype(np.float32), (3, 3), 0.5)[..., None]
        # The screen's pixel grid beats against the sensor's, and it dims when seen at a slant.
        moire = 1 + 0.05 * np.sin(46 * across + 9 * down**2) * np.sin(31 * down + 6 * across**2)
        slant = np.abs(self._rays[..., 2 if top_down else 1]) / np.linalg.norm(self._rays, axis=-1)
        self.screen_gain = self.screen_share * (0.85 * moire * slant)[..., None]
        self.points = (self._origin + self._rays * np.minimum(self._depth, 30)[..., None]) * radius_mm
        self._plate_places = self.points[..., :2] / (2 * _PLATE_RADIUS * radius_mm)
        self._albedo = cv2.GaussianBlur(self._albedo, (3, 3), 0.5)

    def albedo(self, angle_deg: float) -> np.ndarray:
        """The plate's scuffs and its index mark turn with it."""
        turning = np.hstack([turn("z", -angle_deg)[:2, :2], [[0.5], [0.5]]]) * _TEXTURE_PX
        plate = cv2.remap(
            self._plate_texture, cv2.transform(self._plate_places, turning), None, cv2.INTER_LINEAR
        )
        return cv2.copyTo(plate, self._on_plate.view(np.uint8), self._albedo.copy())

    def on_screen(self, picture: np.ndarray) -> np.ndarray:
        """The picture, in linear light, where the camera sees it."""
        small = to_light(cv2.resize(picture, self._depth.shape[::-1], interpolation=cv2.INTER_AREA))
        return _lookup(small, self._screen_places[..., 0], self._screen_places[..., 1])

    def _plane(self, axis: int, level: float) -> _Plane:
        """The plane that crosses the y axis (1) or the z axis (2) at `level`."""
        along = self._rays[..., axis]
        depth = (level - self._origin[axis]) / np.where(np.abs(along) < 1e-6, np.float32(1e-6), along)
        x, y, z = (self._origin[k] + self._rays[..., k] * depth for k in range(3))
        return _Plane(x, y, z, depth, _UP if axis == 2 else _FRONT)

    def _put(
        self, plane: _Plane, albedo: np.ndarray | np.float32, within: np.ndarray | bool = True
    ) -> np.ndarray:
        """Add a part of a plane, and return where it is seen."""
        seen = within & (plane.depth > 0) & (plane.depth < self._depth)
        np.copyto(self._depth, plane.depth, where=seen)
        np.copyto(self.normals, np.array(plane.normal, np.float32), where=seen[..., None])
        np.copyto(self._albedo, albedo, where=seen[..., None])
        return seen

    def _put_plate(self) -> None:
        for level in np.linspace(-0.2, 0, 9).tolist():  # a stack of discs makes its dark side
            disc = self._plane(2, level)._replace(normal=_FRONT if level else _UP)
            self._on_plate = self._put(disc, np.float32(0.05), disc.x**2 + disc.y**2 < _PLATE_RADIUS**2)


def _lookup(texture: np.ndarray, across: np.ndarray, down: np.ndarray) -> np.ndarray:
    columns, rows = np.clip(across, -9, 9) * texture.shape[1], np.clip(down, -9, 9) * texture.shape[0]
    return cv2.remap(texture, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def _plate_texture(rng: np.random.Generator) -> np.ndarray:
    size, middle = (_TEXTURE_PX,) * 2, _TEXTURE_PX // 2
    shade = 1 + 0.015 * mottling(rng, (9, 9), size) + 0.015 * mottling(rng, (120, 120), size)
    marks = np.zeros(size, np.uint8)
    for radius in (60, 130, 200):
        cv2.circle(marks, (middle, middle), radius, 50, 1, cv2.LINE_AA)
    for x, y in rng.integers(60, _TEXTURE_PX - 60, (14, 2)).tolist():
        cv2.line(
            marks,
            (x, y),
            (x + int(rng.integers(-30, 30)), y + int(rng.integers(-30, 30))),
            25,
            1,
            cv2.LINE_AA,
        )
    cv2.line(marks, (middle, 4), (middle, 22), 220, 5, cv2.LINE_AA)
    return cv2.cvtColor(shade * (1 - marks.astype(np.float32) / 255), cv2.COLOR_GRAY2BGR)


def _room(rng: np.random.Generator) -> np.ndarray:
    """A wall with shelves of books, out of focus."""
    wall = np.full((_TEXTURE_PX, _TEXTURE_PX, 3), (168, 178, 184), np.uint8)
    for shelf in range(90, _TEXTURE_PX, 90):
        for left in range(0, _TEXTURE_PX, 12):
            colour = rng.integers(50, 190, 3).tolist()
            cv2.rectangle(wall, (left, shelf - int(rng.integers(70))), (left + 10, shelf), colour, cv2.FILLED)
        wall[shelf : shelf + 7] = (60, 85, 120)
    return cv2.GaussianBlur(to_light(wall), (0, 0), 1.5)
