"""Pasting examples into scenes: small patches for the finder to learn from, and whole labelled pictures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from engine.backgrounds import Backgrounds
from engine.clutter import blob_outline
from engine.examples import Box, ObjectExamples, View
from engine.grid import landmark_grid
from engine.lighting import photograph, random_colours, random_shading, relight
from engine.pixels import Atlas, packed, paste, placing, turning, unpacked
from engine.sprites import Poses, Sprites

import os
E=lambda k,d: float(os.environ.get(k,d))
_SHAPE_PX = 96


@cache
def _shapes() -> Atlas:
    """Shaded blobs, which serve as things in front of an object and as things that are not it."""
    rng, images = np.random.default_rng(0), []
    for _ in range(64):
        opacity = np.zeros((_SHAPE_PX, _SHAPE_PX), np.uint8)
        cv2.fillPoly(opacity, [np.int32(_SHAPE_PX * (0.5 + 0.4 * blob_outline(rng)))], 255, cv2.LINE_AA)
        height = cv2.GaussianBlur(np.float32(opacity), (0, 0), rng.uniform(3, 10))
        slope = cv2.Sobel(height, -1, 1, 0) * rng.uniform(0, 1) + height * rng.uniform(0, 0.4)
        images.append(cv2.merge([np.uint8(np.clip(130 + slope, 30, 255))] * 3 + [opacity]))
    return Atlas(images, octaves=4)


def _random_shapes(rng: np.random.Generator, centres: np.ndarray, radii_px: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    count = len(centres)
    slim = np.stack([np.ones(count), 1 / rng.uniform(0.25, 1, count)], axis=1)[:, :, None]
    linear = turning(rng.uniform(0, 360, count)) @ (slim * turning(rng.uniform(0, 360, count)))
    linear *= (0.4 * _SHAPE_PX / radii_px)[:, None, None]
    return _shapes().cut(rng.integers(64, size=count), placing(linear, centres, np.full(2, _SHAPE_PX / 2)), size)


def _lit_objects(
    rng: np.random.Generator,
    sprites: Sprites,
    poses: Poses,
    sides_px: np.ndarray,
    centres: np.ndarray,
    size: tuple[int, int],
    grey: np.ndarray | bool = False,
    in_context: np.ndarray | bool = False,
) -> np.ndarray:
    objects, count = sprites.cut(poses, sides_px, centres, size, in_context), len(centres)
    relight(objects, random_colours(rng, count, E("LS",1.2), grey), random_shading(rng, count, E("SH",1.0)))
    return objects


@dataclass
class Patches:
    """Packed square patches, each with an object and where it lies."""

    pixels: np.ndarray
    grey: np.ndarray
    poses: Poses
    sides_px: np.ndarray
    centres: np.ndarray

    @property
    def box_centres(self) -> np.ndarray:
        return self.centres + self.poses.box_centre * self.sides_px[:, None]

    @property
    def box_sizes(self) -> np.ndarray:
        return self.poses.box_size * self.sides_px[:, None]


@dataclass(frozen=True)
class Studio:
    """Makes patches of one object, and of things like it, in varied surroundings."""

    sprites: Sprites
    backgrounds: Backgrounds
    max_roll_deg: float
    mirror: bool

    def random_grey(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Which patches lose their colour: a share like the examples', and some more for grey cameras."""
        return rng.random(count) < 0.12 + self.sprites.grey.mean()

    def objects(
        self, rng: np.random.Generator, size_px: int, box_sides_px: np.ndarray, offsets_px: np.ndarray, forged: bool = False
    ) -> Patches:
        """Patches whose object's box has these longer sides, and lies this far from the centre.

        A `forged` object keeps its outline, but has another print or colour.
        """
        count, size = len(offsets_px), (size_px, size_px)
        poses = self.sprites.random_poses(rng, count, self.max_roll_deg, self.mirror, stretch=E("ST",0.04))
        sides_px = box_sides_px / poses.box_size.max(axis=1)
        centres = size_px / 2 + offsets_px - poses.box_centre * sides_px[:, None]
        grey = self.sprites.grey[poses.sprite] | (rng.random(count) < 0.12)
        pixels = self._background(rng, size_px, grey)
        objects = _lit_objects(rng, self.sprites, poses, sides_px, centres, size, grey, rng.random(count) < E("CX",0.5))
        patches = Patches(pixels, grey, poses, sides_px, centres)
        paste(pixels, np.arange(count), self._forgeries(rng, objects, grey) if forged else objects, objects)
        for share in (E("O1",0.45), E("O2",0.15)):
            which = np.flatnonzero(rng.random(count) < share)
            angles = rng.uniform(0, 2 * np.pi, len(which))
            reach = patches.box_sizes[which] * rng.uniform(0.3, 0.75, (len(which), 1))
            spots = patches.box_centres[which] + reach * np.stack([np.cos(angles), np.sin(angles)], axis=1)
            radii_px = np.sqrt(patches.box_sizes[which].prod(axis=1)) * rng.uniform(0.25, E("OR",0.7), len(which))
            self._add_things(rng, pixels, grey, which, spots, radii_px)
        _cut_by_border(rng, patches)
        photograph(pixels, rng)
        return patches

    def things(self, rng: np.random.Generator, count: int, size_px: int, side_px: float) -> tuple[np.ndarray, np.ndarray]:
        """Patches, and which are grey, with some other compact thing where the object would be."""
        grey = self.random_grey(rng, count)
        pixels = self._background(rng, size_px, grey)
        for spread in (0.08, 0.3):
            spots = size_px / 2 + rng.normal(0, spread * side_px, (count, 2))
            self._add_things(rng, pixels, grey, np.arange(count), spots, side_px * rng.uniform(0.35, 0.8 - spread, count))
        photograph(pixels, rng)
        return pixels, grey

    def _background(self, rng: np.random.Generator, size_px: int, grey: np.ndarray) -> np.ndarray:
        return self.backgrounds.cut(self.backgrounds.random_views(rng, size_px, grey), size_px)

    def _forgeries(self, rng: np.random.Generator, objects: np.ndarray, grey: np.ndarray) -> np.ndarray:
        return self._background(rng, objects.shape[1], grey)

    def _add_things(
        self, rng: np.random.Generator, pixels: np.ndarray, grey: np.ndarray, which: np.ndarray, spots: np.ndarray, radii_px: np.ndarray
    ) -> None:
        """Paste blobs: some printed with a background, some of one shaded colour."""
        size_px, count = pixels.shape[1], len(which)
        shapes = _random_shapes(rng, spots, radii_px, (size_px, size_px))
        printed, plain = np.s_[: count * 3 // 5], np.s_[count * 3 // 5 :]
        paste(pixels, which[printed], self._background(rng, size_px, grey[which[printed]]), shapes[printed])
        paints = np.zeros((len(which[plain]), 3, 5), np.float32)
        hues = rng.uniform(0.15, 1.2, (len(paints), 1)) * np.exp(rng.normal(0, 0.6, (len(paints), 3)) * rng.random((len(paints), 1)))
        paints[:, :, 1] = np.where(grey[which[plain], None], hues[:, :1], hues)
        relight(shapes[plain], paints, random_shading(rng, len(paints), 1.0))
        paste(pixels, which[plain], shapes[plain], shapes[plain])


def _cut_by_border(rng: np.random.Generator, patches: Patches) -> None:
    """Let the image end within some objects; beyond it a search sees the last row or column repeated."""
    centres, sizes, last = patches.box_centres, patches.box_sizes, patches.pixels.shape[1] - 1
    for n in np.flatnonzero(rng.random(len(centres)) < 0.08):
        axis, sign = rng.integers(2), rng.choice([-1, 1])
        lines = patches.pixels[n] if axis else patches.pixels[n].T
        edge = min(max(int(centres[n, axis] + sign * sizes[n, axis] * rng.uniform(0.1, 0.55)), 0), last)
        lines[edge::sign] = lines[edge]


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


def compose_scene(
    objects: Sequence[ObjectExamples], background: np.ndarray, rng: np.random.Generator, size: tuple[int, int] = (640, 480)
) -> tuple[np.ndarray, list[Placed]]:
    """A BGR scene of `size` (width, height) with one to four objects, partly hiding each other, and their labels."""
    width, height = size
    zoom = max(width / background.shape[1], height / background.shape[0])
    cover = cv2.resize(background, np.ceil(np.multiply(background.shape[1::-1], zoom)).astype(int).tolist())
    scene = packed(cv2.cvtColor(cover[:height, :width], cv2.COLOR_BGR2BGRA))[None]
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
        placed[:] = [item._replace(mask=mask, visible_fraction=share) for item, mask, share in zip(placed, masks, shares, strict=True)]
        return True

    for _ in range(rng.integers(1, 5)):
        subject = objects[rng.integers(len(objects))]
        example = subject.examples[rng.integers(len(subject.examples))]
        longest_px = min(size) * rng.uniform(0.18, 0.5)
        sprites = Sprites([example], side_px=1.3 * longest_px)
        poses = sprites.random_poses(rng, 1, 180 if subject.top_down else 15, mirror=False)
        sides_px = longest_px / poses.box_size.max(axis=1)
        box_size = poses.box_size[0] * sides_px
        corner = rng.random(2) * (size - box_size)
        centres = corner + box_size / 2 - poses.box_centre * sides_px
        layer = _lit_objects(rng, sprites, poses, sides_px, centres, size)
        if not cover_with(layer, layer):
            continue
        x, y, *sides = example.box
        nodes = landmark_grid(example.box, example.mask) if example.landmarks is None else example.landmarks
        nodes = (nodes - (x + sides[0] / 2, y + sides[1] / 2)) / max(sides) @ poses.linear[0].T * sides_px + centres
        mask = cv2.compare(unpacked(layer)[0, ..., 3], 128, cv2.CMP_GE)
        box = tuple(map(float, cv2.boundingRect(mask) if example.mask is not None else (*corner, *box_size)))
        placed.append(Placed(subject.name, box, mask, 1.0, nodes, tuple(centres[0].tolist()), float(poses.roll_deg[0]), example.view))  # type: ignore[arg-type]
        if rng.random() < 0.4:
            spot = corner + box_size * rng.choice([0.05, 0.5, 0.95], 2)
            shape = _random_shapes(rng, spot[None], np.array([longest_px * rng.uniform(0.2, 0.4)]), size)
            cover_with(packed(cv2.cvtColor(cover[:height, :width][::-1, ::-1], cv2.COLOR_BGR2BGRA))[None], shape)
    photograph(scene, rng)
    return cv2.cvtColor(unpacked(scene)[0], cv2.COLOR_BGRA2BGR), placed
