"""Pasting examples into scenes with exact labels. The finder learns from patches made of the same parts."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from engine.clutter import blob_outline
from engine.examples import Box, Example, ObjectExamples, View
from engine.grid import landmark_grid
from engine.lighting import photograph, random_colours, random_shading, relight
from engine.pixels import Atlas, Frame, packed, paste, turning, unpacked
from engine.sprites import Sprites

_LIGHT_STRENGTH = 1.55
"""Harsher than it looks natural: milder light costs accuracy on real photos."""
_SHAPE_PX = 96
_SHAPE_COUNT = 64


@cache
def _shapes() -> Atlas:
    """Shaded blobs, which serve as things in front of an object and as things that are not it."""
    rng, images = np.random.default_rng(0), []
    for _ in range(_SHAPE_COUNT):
        opacity = np.zeros((_SHAPE_PX, _SHAPE_PX), np.uint8)
        cv2.fillPoly(opacity, [np.int32(_SHAPE_PX * (0.5 + 0.4 * blob_outline(rng)))], 255, cv2.LINE_AA)
        height = cv2.GaussianBlur(np.float32(opacity), (0, 0), rng.uniform(3, 10))
        slope = cv2.Sobel(height, -1, 1, 0) * rng.uniform(0, 1) + height * rng.uniform(0, 0.4)
        images.append(cv2.merge([np.uint8(np.clip(130 + slope, 30, 255))] * 3 + [opacity]))
    return Atlas(images, octaves=4)


def random_shapes(
    rng: np.random.Generator, centres: np.ndarray, radii: np.ndarray, frame: Frame
) -> np.ndarray:
    """Packed patches with one shaded grey blob each."""
    count = len(centres)
    slim = np.stack([np.ones(count), 1 / rng.uniform(0.25, 1, count)], axis=1)[:, :, None]
    linear = turning(rng.uniform(0, 360, count)) @ (slim * turning(rng.uniform(0, 360, count)))
    linear *= (0.4 * _SHAPE_PX / radii)[:, None, None]
    matrices = frame.matrices(linear, centres, np.full(2, _SHAPE_PX / 2))
    return _shapes().cut(rng.integers(_SHAPE_COUNT, size=count), matrices, frame.size)


def light_objects(objects: np.ndarray, rng: np.random.Generator, grey: np.ndarray | bool = False) -> None:
    count = len(objects)
    relight(objects, random_colours(rng, count, _LIGHT_STRENGTH, grey), random_shading(rng, count, 1.0))


class Placed(NamedTuple):
    """The exact label of an object in a composed scene."""

    name: str
    box: Box
    """Of the whole object, hidden parts included."""
    mask: np.ndarray
    """The visible part: uint8, 0 or 255, of the scene's size."""
    visible_fraction: float
    landmarks: np.ndarray
    center: tuple[float, float]
    roll_deg: float
    view: View | None


def _unit_landmarks(example: Example) -> np.ndarray:
    """From the box's centre, in units of its longer side."""
    x, y, width, height = example.box
    nodes = landmark_grid(example.box, example.mask) if example.landmarks is None else example.landmarks
    return (nodes - (x + width / 2, y + height / 2)) / max(width, height)


def compose_scene(
    objects: Sequence[ObjectExamples],
    background: np.ndarray,
    rng: np.random.Generator,
    size: tuple[int, int] = (640, 480),
) -> tuple[np.ndarray, list[Placed]]:
    """A BGR scene of `size` (width, height) with one to four partly hidden objects, and their labels."""
    width, height = size
    zoom = max(width / background.shape[1], height / background.shape[0])
    cover = cv2.resize(background, np.ceil(np.multiply(background.shape[1::-1], zoom)).astype(int).tolist())
    scene = packed(cv2.cvtColor(cover[:height, :width], cv2.COLOR_BGR2BGRA))[None]
    upside_down = scene[:, ::-1, ::-1].copy()  # what the things in front are printed with
    frame, middle = Frame(size, (1, 1)), np.divide(size, 2)
    first, placed = np.zeros(1, np.int64), list[Placed]()

    def cover_with(colours: np.ndarray, shape: np.ndarray) -> bool:
        """Paste, unless that would leave less than half of some object in sight."""
        free = unpacked(shape)[0, ..., 3] < 128
        masks = [item.mask * free for item in placed]
        shares = [
            item.visible_fraction * np.count_nonzero(mask) / np.count_nonzero(item.mask)
            for item, mask in zip(placed, masks, strict=True)
        ]
        if free.all() or min(shares, default=1) < 0.5:
            return False
        paste(scene, first, colours, shape)
        placed[:] = [
            item._replace(mask=mask, visible_fraction=share)
            for item, mask, share in zip(placed, masks, shares, strict=True)
        ]
        return True

    for _ in range(rng.integers(1, 5)):
        subject = objects[int(rng.integers(len(objects)))]
        example = subject.examples[rng.integers(len(subject.examples))]
        longest_px = min(size) * rng.uniform(0.18, 0.5)
        sprites = Sprites([example], side_px=1.3 * longest_px)
        poses = sprites.random_poses(rng, 1, 180 if subject.top_down else 15, mirror=False)
        sides_px = longest_px / poses.box_size.max(axis=1)
        box_size = poses.box_size[0] * sides_px
        corner = rng.random(2) * (size - box_size)
        centres = corner + box_size / 2 - poses.box_centre * sides_px
        layer = sprites.cut(poses, sides_px, centres - middle, frame)
        light_objects(layer, rng)
        if not cover_with(layer, layer):
            continue
        mask = cv2.compare(unpacked(layer)[0, ..., 3], 128, cv2.CMP_GE)
        x, y, *sides = map(
            float, cv2.boundingRect(mask) if example.mask is not None else (*corner, *box_size)
        )
        nodes = _unit_landmarks(example) @ poses.linear[0].T * sides_px + centres
        box, centre, roll_deg = (
            (x, y, sides[0], sides[1]),
            tuple(centres[0].tolist()),
            float(poses.roll_deg[0]),
        )
        placed.append(Placed(subject.name, box, mask, 1.0, nodes, centre, roll_deg, example.view))
        if rng.random() < 0.4:
            spot = corner + box_size * rng.choice([0.05, 0.5, 0.95], (1, 2)) - middle
            cover_with(upside_down, random_shapes(rng, spot, longest_px * rng.uniform(0.2, 0.4, 1), frame))
    photograph(scene, rng)
    return cv2.cvtColor(unpacked(scene)[0], cv2.COLOR_BGRA2BGR), placed
