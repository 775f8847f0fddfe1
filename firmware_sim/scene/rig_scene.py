"""A frame of the rig, from the physical state of its parts."""

import threading
from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from firmware_sim.scene.lighting import Light, Shaded
from firmware_sim.scene.optics import Pinhole, Sensor, to_light, turn, view_axes
from firmware_sim.scene.raster import Surface, rasterise
from firmware_sim.scene.stage import Stage
from firmware_sim.scene.subjects import Subject

_ROOM_COLOUR = (1.08, 1.02, 0.97)
_LAMP_COLOUR = (1.8, 1.88, 1.95)
_SPILL = 0.3
_BOUNCE = 0.4
_CLOTH = np.full((2, 2, 3), (150, 120, 95), np.uint8)
_SCREEN_OFF = np.zeros((2, 2, 3), np.uint8)


@dataclass(frozen=True)
class SceneSettings:
    """How the rig is built."""

    size: tuple[int, int] = (640, 480)
    top_down: bool = False
    lamp_count: int = 2
    has_screen: bool = True
    """Without one, a plain cloth hangs in its place."""
    screen_glows: bool = True
    """False for printed cards, which the lamps light and shadows fall on."""
    distance_radii: float = 6.0
    """How far away the camera is, in radii of the subject. It zooms to match."""
    off_center_mm: tuple[float, float] = (0.0, 0.0)
    drift_px: float = 0.0
    """How far the picture has crept from the empty rig's by the end of a turn."""
    plate_shade: float = 0.62
    """From 0 for black to 1 for white."""
    room_light: float = 0.42
    """The room's share of the light with all lamps on. The less it is, the deeper the shadows."""
    lamp_softness: float = 0.03
    """The width of a shadow's edge as a share of the subject's radius: 0.2 for a soft box."""
    noise: float = 1.0
    seed: int = 0


@dataclass(frozen=True, eq=False)
class RigState:
    """Where everything is at one moment."""

    angle_deg: float = 0.0
    """Of the plate or, top-down, of the part: counter-clockwise as seen from above."""
    tilt_deg: float = 0.0
    """The camera's height above the horizon. A top-down camera ignores it."""
    lamps: tuple[float, ...] = ()
    screen: np.ndarray | None = None
    """The BGR picture shown. It is remembered by identity, so do not change it in place."""
    object_present: bool = True
    turned_over_deg: float = 0.0
    """How far the object was rolled over before it was put down."""
    exposure: float = 1.0
    object_shift_mm: tuple[float, float] = (0.0, 0.0)
    camera_shift_px: tuple[float, float] = (0.0, 0.0)
    blur_px: float = 0.0


@dataclass(frozen=True, eq=False)
class _Position:
    """What stays the same while the camera does."""

    camera: Pinhole
    stage: Stage
    diffuse: list[np.ndarray]
    shadow_places: list[np.ndarray]


@dataclass(frozen=True, eq=False)
class _Pose:
    """What stays the same while only lamps and screen change."""

    albedo: np.ndarray
    diffuse: np.ndarray
    """How much of each light reaches the stage, and last, how much that bounces off the subject."""
    subject_colour: np.ndarray | float = 0.0
    subject: Shaded | None = None
    mirror: np.ndarray | None = None
    """How strongly each of the subject's fragments reflects the screen behind it."""


class Scene:
    """Renders the rig with `subject` on it. Several threads may share one."""

    def __init__(self, subject: Subject, settings: SceneSettings | None = None) -> None:
        self.subject = subject
        self.settings = settings = settings or SceneSettings()
        self._radius_mm = subject.radius_mm + float(np.hypot(*settings.off_center_mm))
        upright = subject.lying(0) if settings.top_down else subject.standing(0, 0)
        self._target = np.array([0, 0, upright.vertices[:, 2].max() / 2])
        self._lights = self._placed_lights()
        self._sensor = Sensor(settings.size, settings.noise, settings.seed)
        self._lock = threading.Lock()
        self._position = lru_cache(2)(self._new_position)
        self._pose = lru_cache(2)(self._new_pose)
        self._screens: dict[tuple[int, _Position], tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def render(self, state: RigState) -> np.ndarray:
        """The camera's BGR frame."""
        with self._lock:
            position, pose = self._arranged(state)
            picture = _SCREEN_OFF if state.screen is None else state.screen
            _, shown, halves = self._screen(picture if self.settings.has_screen else _CLOTH, position)
            colours = self._light_colours(state.lamps, halves)
            bounced = _BOUNCE * pose.subject_colour * (colours[0] + 0.4 * colours[1:].sum(axis=0))
            sources = np.vstack([colours, bounced]).astype(np.float32)
            light = (pose.diffuse.reshape(-1, len(sources)) @ sources).reshape(pose.albedo.shape)
            light = light * pose.albedo + shown if self._glows else light * (pose.albedo + shown)
            if pose.subject is not None:
                fragments, radiance = pose.subject.fragments, pose.subject.radiance(colours)
                if self._glows:
                    radiance += pose.mirror * shown[fragments.rows, fragments.columns]
                fragments.paint(light, radiance)
            return self._sensor.develop(self._shifted(light, state), state.exposure, state.blur_px)

    def true_mask(self, state: RigState) -> np.ndarray:
        """How much of each pixel the object covers, from 0 to 255. For tests and benchmarks alone."""
        with self._lock:
            subject = self._arranged(state)[1].subject
        if subject is None:
            return np.zeros(self.settings.size[::-1], np.uint8)
        return self._shifted(subject.fragments.mask(self.settings.size), state)

    @property
    def _glows(self) -> bool:
        return self.settings.has_screen and self.settings.screen_glows

    def _arranged(self, state: RigState) -> tuple[_Position, _Pose]:
        position = self._position(90.0 if self.settings.top_down else state.tilt_deg)
        placing = (state.turned_over_deg, *state.object_shift_mm) if state.object_present else None
        return position, self._pose(position, state.angle_deg, state.tilt_deg, placing)

    def _placed_lights(self) -> list[Light]:
        """The room, the screen's left and right halves, then the lamps from left to right."""
        sphere, count = (self._target, 1.35 * self._radius_mm), self.settings.lamp_count
        halves = [(-90, -25), (90, -25)] if self.settings.top_down else [(-145, 22), (145, 22)]
        spread = 100 if self.settings.top_down else 48
        azimuths = np.linspace(-spread, spread, count) if count > 1 else [-30] * count
        return [
            Light(0, 90, *sphere, softness=0.08, ambient=True),
            *(Light(*half, *sphere, softness=0.1) for half in halves),
            *(
                Light(azimuth, 50 if self.settings.top_down else 36, *sphere, self.settings.lamp_softness)
                for azimuth in azimuths
            ),
        ]

    def _light_colours(self, levels: tuple[float, ...], screen_halves: np.ndarray) -> np.ndarray:
        count = self.settings.lamp_count
        share = self.settings.room_light if count else 1.0
        lamps = np.zeros((count, 3))
        lamps[: len(levels)] = np.outer(levels[:count], _LAMP_COLOUR) * (1 - share) / max(count, 1)
        room = np.multiply(_ROOM_COLOUR, share)
        return np.vstack([room, screen_halves * _SPILL * (1 if self._glows else 0.3), lamps]).astype(
            np.float32
        )

    def _new_position(self, tilt_deg: float) -> _Position:
        size, distance_mm = self.settings.size, self.settings.distance_radii * self._radius_mm
        px_per_mm = 0.33 * min(size) / self._radius_mm
        camera = Pinhole.facing(self._target, view_axes(tilt_deg), distance_mm, px_per_mm, size)
        stage = Stage(camera, self._radius_mm, self.settings.top_down, self.settings.plate_shade)
        diffuse = [light.diffuse(stage.normals) for light in self._lights]
        return _Position(camera, stage, diffuse, [light.places(stage.points) for light in self._lights])

    def _new_pose(
        self, position: _Position, angle_deg: float, tilt_deg: float, placing: tuple[float, ...] | None
    ) -> _Pose:
        albedo = position.stage.albedo(angle_deg)
        if placing is None:
            return _Pose(albedo, cv2.merge([*position.diffuse, np.zeros_like(position.diffuse[0])]))
        surface = self._surface(angle_deg, tilt_deg, *placing)
        maps = [light.shadow_map(surface) for light in self._lights]
        diffuse = [
            unshadowed * light.reaching_ground(shadow_map, places)
            for light, shadow_map, unshadowed, places in zip(
                self._lights, maps, position.diffuse, position.shadow_places, strict=True
            )
        ]
        fragments, gloss = rasterise(surface, position.camera), self.subject.gloss
        grazing = 1 - np.abs(np.einsum("ij,ij->i", fragments.normals, fragments.to_camera))
        subject = Shaded.of(fragments, self._lights, maps, gloss)
        diffuse.append(position.diffuse[0] - diffuse[0])  # the subject stands where it hides the room
        colour = fragments.albedo.sum(axis=0) / max(1, len(fragments.albedo))
        return _Pose(albedo, cv2.merge(diffuse), colour, subject, gloss * grazing[:, None] ** 5)

    def _surface(
        self, angle_deg: float, tilt_deg: float, turned_over_deg: float, *shift_mm: float
    ) -> Surface:
        if self.settings.top_down:
            surface = self.subject.lying(angle_deg, turned_over_deg)
        else:
            surface = self.subject.standing(angle_deg, tilt_deg, turned_over_deg)
        offset = np.append(np.add(self.settings.off_center_mm, shift_mm), 0)
        return replace(surface, vertices=surface.vertices + turn("z", angle_deg) @ offset)

    def _screen(self, picture: np.ndarray, position: _Position) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The picture (held to keep its id unique), how the camera sees it, and its halves' colours."""
        key, stage = (id(picture), position), position.stage
        if key not in self._screens:
            if len(self._screens) > 6:
                del self._screens[next(iter(self._screens))]
            shown = stage.on_screen(picture) * (
                stage.screen_gain if self._glows else 0.85 * stage.screen_share
            )
            halves = cv2.resize(to_light(picture[::4, ::4]), (2, 1), interpolation=cv2.INTER_AREA)[0]
            self._screens[key] = picture, shown, halves
        return self._screens[key]

    def _shifted(self, image: np.ndarray, state: RigState) -> np.ndarray:
        crept_px = self.settings.drift_px * state.object_present * (0.3 + 0.7 * (state.angle_deg % 360) / 360)
        x, y = np.add(state.camera_shift_px, (0.8 * crept_px, 0.6 * crept_px))
        if x == y == 0:
            return image
        return cv2.warpAffine(
            image, np.array([[1, 0, x], [0, 1, y]]), self.settings.size, borderMode=cv2.BORDER_REFLECT
        )
