"""The subject away from the rig: moving, turning and changing size in front of clutter."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from firmware_sim.scene.lighting import Light, Shaded
from firmware_sim.scene.optics import Pinhole, Sensor, to_light, turn, view_axes
from firmware_sim.scene.raster import rasterise
from firmware_sim.scene.stage import mottling, wood
from firmware_sim.scene.subjects import Subject

_FRAMES_PER_PLACE = 60
_WORDS = ("TEA", "rice", "OATS", "No.7", "Salt", "COCOA", "milk", "JAM", "500 g", "Beans", "OIL", "soap")


class Sighting(NamedTuple):
    image: np.ndarray
    box: tuple[int, int, int, int]
    """The true x, y, width and height, for measuring."""


def wandering_frames(
    subject: Subject, size: tuple[int, int] = (640, 480), seed: int = 0, step: int = 1
) -> Iterator[Sighting]:
    """Frames without end, smooth at 30 a second; `step` skips ahead. The shelves change every 60 frames.

    The subject's longer side stays between a fifth and a half of the picture's shorter side.
    """
    sensor, radius_mm = Sensor(size, seed=seed), subject.radius_mm
    phases = np.random.default_rng(seed).uniform(0, 2 * np.pi, 8)
    middle = np.array([0, 0, subject.standing(0, 0).vertices[:, 2].max() / 2])
    lights = [Light(0, 90, middle, radius_mm, ambient=True), Light(-25, 35, middle, radius_mm)]
    place = None
    for number in itertools.count(0, step):
        if place != (place := number // _FRAMES_PER_PLACE):
            shelves = _shelves(np.random.default_rng([seed, place]), (size[0] * 5 // 4, size[1]))
        x, y, zoom, tilt, roll, glow, tint, pan = np.sin(
            number / np.array([47, 31, 59, 71, 37, 43, 83, 90]) + phases
        )
        tilt_deg, radius_px = 6 + 6 * tilt, min(size) * (0.19 + 0.05 * zoom)
        axes, px_per_mm = turn("z", 8 * roll) @ view_axes(tilt_deg), radius_px / radius_mm
        aside_px = np.multiply((x, y), np.divide(size, 2) - 1.15 * radius_px)
        # The picture shifts rather than the camera, so the subject is seen from the same side everywhere.
        side_px = int(2.3 * radius_px)
        camera = Pinhole.facing(middle, axes, 8 * radius_mm, px_per_mm, (side_px, side_px))
        fragments = rasterise(subject.standing(2.0 * number, tilt_deg), camera)
        colours = np.array([[0.55, 0.55, 0.55], [0.5 - 0.08 * tint, 0.5, 0.5 + 0.08 * tint]], np.float32)
        radiance = Shaded.of(fragments, lights, None, subject.gloss).radiance(colours)
        left, top = np.clip(aside_px + np.subtract(size, side_px) / 2, 0, np.subtract(size, side_px)).astype(
            int
        )
        light = shelves[:, int((pan + 1) / 8 * size[0]) :][:, : size[0]].copy()
        fragments.paint(light[top:, left:], radiance)
        box_x, box_y, width, height = cv2.boundingRect(fragments.mask(camera.size) >> 7)
        box = int(left + box_x), int(top + box_y), width, height
        yield Sighting(sensor.develop(light, exposure=0.95 + 0.2 * glow), box)


def _shelves(rng: np.random.Generator, size: tuple[int, int]) -> np.ndarray:
    """A pantry in linear light: rows of printed boxes, tins and jars."""
    width, height, row_px = 1000, 600, 200
    light = np.full((height, width, 3), rng.uniform(0.15, 0.45) * rng.uniform(0.8, 1.1, 3), np.float32)
    light *= np.linspace(0.35, 1, row_px, dtype=np.float32)[np.arange(height) % row_px, None, None]
    for floor in range(row_px - 18, height, row_px):
        light[floor : floor + 18] = 1.3 * wood(rng, (width, 18))
        left = int(rng.integers(20))
        while left < width:
            goods = _goods(rng, (int(rng.integers(45, 130)), int(rng.integers(70, 172))))[:, : width - left]
            light[floor - len(goods) : floor, left + 7 : left + goods.shape[1] + 7] *= 0.5
            light[floor - len(goods) : floor, left : left + goods.shape[1]] = goods
            left += goods.shape[1] + int(rng.integers(3, 30))
    light *= np.maximum(1 + 0.15 * mottling(rng, (4, 3), (width, height)), 0.3)[..., None]
    return cv2.resize(light, size, interpolation=cv2.INTER_AREA)


def _goods(rng: np.random.Generator, size: tuple[int, int]) -> np.ndarray:
    width, height = size
    ground, band, emblem = (0.65 * rng.integers(0, 256, (3, 3)) + rng.integers(0, 90, (3, 1))).tolist()
    face = np.full((height, width, 3), ground, np.uint8)
    top = int(rng.integers(height))
    cv2.rectangle(face, (0, top), (width, top + int(rng.integers(8, 50))), band, cv2.FILLED)
    reach = rng.integers(8, width // 2, 2).tolist()
    cv2.ellipse(face, (width // 2, height * 3 // 5), reach, 0, 0, 360, emblem, cv2.FILLED, cv2.LINE_AA)
    word, ink = str(rng.choice(_WORDS)), (25, 25, 25) if sum(ground) > 400 else (240, 240, 240)
    scale = 0.8 * width / cv2.getTextSize(word, cv2.FONT_HERSHEY_DUPLEX, 1, 2)[0][0]
    cv2.putText(face, word, (width // 10, height // 3), cv2.FONT_HERSHEY_DUPLEX, scale, ink, 2, cv2.LINE_AA)
    if rng.random() < 0.5:
        return to_light(face)
    face[:7] = face[-4:] = 185  # a tin has rims, and is round
    return to_light(face) * np.sin(np.linspace(0.4, 2.9, width, dtype=np.float32))[:, None]
