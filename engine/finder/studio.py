"""Patches to learn from: the object, and things that are not it, in varied surroundings.

Lengths are in units of the object size that a patch is cut for, and points count from its centre.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from engine.backgrounds import Backgrounds
from engine.cores import parallel_map
from engine.jit import kernel
from engine.lighting import photograph, random_shading, relight
from engine.pixels import Frame, packed, paste, unpacked
from engine.scenes import light_objects, random_shapes
from engine.sprites import Poses, Sprites

Result = TypeVar("Result")

_OWN_COLOUR_SHARE = 0.5
"""Of plain decoys. A boxed object has them in front instead: a side that its photos miss may be plain."""
_SHIFTED_SHARE = 0.25
_GREY_SHARE = 0.12
"""Of patches that lose their colour, so that a grey camera works too."""


def in_batches(
    make: Callable[[np.random.Generator, int], Result],
    count: float,
    rng: np.random.Generator,
    size: int = 200,
) -> list[Result]:
    """Make about `count` things, `size` at a time on all cores. Their number changes nothing."""
    return parallel_map(lambda seed: make(seed, size), rng.spawn(max(1, round(count / size))))


class Patches(NamedTuple):
    """Packed patches, each with an object and where it lies."""

    pixels: np.ndarray
    grey: np.ndarray
    poses: Poses
    sides: np.ndarray
    centres: np.ndarray


@dataclass(frozen=True)
class Studio:
    sprites: Sprites
    backgrounds: Backgrounds
    max_roll_deg: float
    mirror: bool
    rivals: Sprites | None
    """Other objects of the model, and past false matches."""

    @cached_property
    def extent(self) -> np.ndarray:
        """The width and height that nearly all boxes stay within, as shares of their longer side."""
        sizes = self.sprites.random_poses(
            np.random.default_rng(0), 500, self.max_roll_deg, self.mirror
        ).box_size
        return np.percentile(sizes / sizes.max(axis=1, keepdims=True), 90, axis=0)

    def random_grey(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return (rng.random(count) < _GREY_SHARE) | (rng.random(count) < self.sprites.grey.mean())

    def objects(
        self,
        rng: np.random.Generator,
        frame: Frame,
        box_sides: np.ndarray,
        box_centres: np.ndarray,
        forged: bool = False,
    ) -> Patches:
        """Patches with the object's box at these centres and longer sides.

        A `forged` object keeps its outline and surroundings, but is filled with something else.
        """
        count, everyone = len(box_sides), np.arange(len(box_sides))
        stretch = 0.075 - 0.035 * self.sprites.masked.mean()  # boxed photos leave more views unseen
        poses = self.sprites.random_poses(rng, count, self.max_roll_deg, self.mirror, stretch)
        sides = box_sides / poses.box_size.max(axis=1)
        centres, box_sizes = box_centres - poses.box_centre * sides[:, None], poses.box_size * sides[:, None]
        grey = self.sprites.grey[poses.sprite] | (rng.random(count) < _GREY_SHARE)
        pixels = self._background(rng, frame, grey)
        prints = pixels.copy()
        objects = self.sprites.cut(poses, sides, centres, frame, in_context=rng.random(count) < 0.5)
        self._fake_other_sides(rng, frame, objects, poses, sides, centres)
        light_objects(objects, rng, grey)
        paste(pixels, everyone, objects, objects)
        if forged:
            # A cut-out may keep its rim, like another can under the same lid.
            inner = np.where(self.sprites.masked[poses.sprite], rng.uniform(0.78, 1.1, count).clip(max=1), 1)
            forgeries = self._other_prints(rng, frame, objects, grey)
            paste(pixels, everyone, forgeries, self.sprites.cut(poses, sides * inner, centres, frame))
        own_share = _OWN_COLOUR_SHARE * (1 - self.sprites.masked.mean())
        for share in (0.6, 0.35):  # things in front
            which = np.flatnonzero(rng.random(count) < share)
            spots = box_centres[which] + box_sizes[which] * _random_offsets(
                rng, rng.uniform(0.3, 0.75, len(which))
            )
            radii = np.sqrt(box_sizes[which].prod(axis=1)) * rng.uniform(0.25, 0.75, len(which))
            self._add_things(rng, frame, pixels, prints, grey, which, spots, radii, own_share)
        _cut_by_border(rng, pixels, frame.to_pixels(box_centres), box_sizes * frame.zoom)
        photograph(pixels, rng)
        return Patches(pixels, grey, poses, sides, centres)

    def decoys(self, rng: np.random.Generator, count: int, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
        """Patches that a search must not report although something is there, and which of them are grey."""
        share = count // 3
        sides, centres = np.exp(rng.normal(0, 0.1, share)), rng.normal(0, 0.05, (share, 2)) * self.extent
        parts = [
            self._near_misses(rng, share, frame),
            self._things(rng, share, frame),
            self.objects(rng, frame, sides, centres, forged=True)[:2],
        ]
        if self.rivals is not None:
            parts.append(replace(self, sprites=self.rivals).objects(rng, frame, sides[::2], centres[::2])[:2])
        pixels, grey = zip(*parts, strict=True)
        return np.concatenate(pixels), np.concatenate(grey)

    def _fake_other_sides(
        self,
        rng: np.random.Generator,
        frame: Frame,
        objects: np.ndarray,
        poses: Poses,
        sides: np.ndarray,
        centres: np.ndarray,
    ) -> None:
        """A few boxed photos seldom show every side, so move the print about within the outline."""
        count, boxed = len(sides), ~self.sprites.masked[poses.sprite]
        if not boxed.any():
            return
        box_centres, box_sizes = centres + poses.box_centre * sides[:, None], poses.box_size * sides[:, None]
        upright = np.clip(self.extent[1] / self.extent[0] - 0.5, 0, 1)  # a wide object is no cylinder
        turns = rng.normal(0, 0.36, count).clip(-0.48, 0.48) * upright * boxed
        _turn(objects, frame.to_pixels(box_centres)[:, 0], box_sizes[:, 0] * frame.zoom[0] * 0.55, turns)

        which = np.flatnonzero(boxed & (rng.random(count) < _SHIFTED_SHARE))
        shifts = box_sizes * _random_offsets(rng, rng.uniform(0.2, 0.45, count))
        radii = np.sqrt(box_sizes.prod(axis=1)) * rng.uniform(0.25, 0.45, count)
        shifted, opacity = (
            self.sprites.cut(poses, sides, centres + shifts, frame),
            unpacked(objects)[..., 3].copy(),
        )
        blobs = random_shapes(rng, (box_centres + 0.7 * shifts)[which], radii[which], frame)
        paste(objects, which, shifted[which], blobs)
        unpacked(objects)[..., 3] = opacity

    def _other_prints(
        self, rng: np.random.Generator, frame: Frame, objects: np.ndarray, grey: np.ndarray
    ) -> np.ndarray:
        """Backgrounds; or for some colourful objects, their own print in other colours."""
        prints, order = self._background(rng, frame, grey), [[1, 2, 0, 3], [2, 0, 1, 3]][rng.integers(2)]
        palette = self.sprites.palette.astype(float)
        if np.abs(palette - palette[:, order[:3]]).mean() > 0.35 * palette.mean() + 5:
            which = np.flatnonzero(~grey & (rng.random(len(grey)) < 0.3))
            prints[which] = packed(unpacked(objects[which])[..., order])
        return prints

    def _near_misses(
        self, rng: np.random.Generator, count: int, frame: Frame
    ) -> tuple[np.ndarray, np.ndarray]:
        """The object too far off centre, or too small or large."""
        octaves = rng.choice([-1.1, 0, 0, 0, 0.9], count)
        sides = 2 ** (octaves + rng.normal(0, 0.15, count))
        distances = np.where(octaves == 0, rng.uniform(0.6, 0.95, count), rng.uniform(0, 0.45, count))
        centres = _random_offsets(rng, distances * np.maximum(sides, 0.7)) * self.extent
        return self.objects(rng, frame, sides, centres)[:2]

    def _things(self, rng: np.random.Generator, count: int, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
        """Some other compact thing where the object would be."""
        grey = self.random_grey(rng, count)
        pixels = self._background(rng, frame, grey)
        prints = pixels.copy()
        for spread in (0.08, 0.3):
            spots, radii = rng.normal(0, spread, (count, 2)), rng.uniform(0.35, 0.8 - spread, count)
            self._add_things(
                rng,
                frame,
                pixels,
                prints,
                grey,
                np.arange(count),
                spots,
                radii,
                _OWN_COLOUR_SHARE * self.sprites.masked.mean(),
            )
        photograph(pixels, rng)
        return pixels, grey

    def _background(self, rng: np.random.Generator, frame: Frame, grey: np.ndarray) -> np.ndarray:
        return self.backgrounds.cut(self.backgrounds.random_views(rng, frame, grey), frame)

    def _add_things(
        self,
        rng: np.random.Generator,
        frame: Frame,
        pixels: np.ndarray,
        prints: np.ndarray,
        grey: np.ndarray,
        which: np.ndarray,
        spots: np.ndarray,
        radii: np.ndarray,
        own_share: float,
    ) -> None:
        """Paste blobs: some with one of the `prints`, some of one shaded colour."""
        shapes = random_shapes(rng, spots, radii, frame)
        printed, plain = np.split(which, [len(which) * 3 // 5])
        paste(pixels, printed, prints[_alike(rng, grey)[printed]], shapes[: len(printed)])
        shapes, count = shapes[len(printed) :], len(plain)
        hues = rng.uniform(0.15, 1.5, (count, 1)) * np.exp(
            rng.normal(0, 0.7, (count, 3)) * rng.random((count, 1))
        )
        own = rng.random(count) < own_share
        palette = self.sprites.palette[rng.integers(len(self.sprites.palette), size=count)]
        hues[own] = (palette / 160 * np.exp(rng.normal(0, 0.3, (count, 1))))[own]
        paints = np.zeros((count, 3, 5), np.float32)
        paints[:, :, 1] = np.where(grey[plain, None], hues[:, :1], hues)
        relight(shapes, paints, random_shading(rng, count, 1.0))
        paste(pixels, plain, shapes, shapes)


@kernel
def _turn(patches: np.ndarray, centres_px: np.ndarray, radii_px: np.ndarray, turns: np.ndarray) -> None:
    """Move each patch's columns as the print on an upright cylinder moves when it turns by a small angle."""
    _, rows, columns = patches.shape
    sources = np.empty(columns, np.uint64)
    for n in np.flatnonzero(turns):
        for x in range(columns):
            depth = np.sqrt(max(radii_px[n] ** 2 - (x + 0.5 - centres_px[n]) ** 2, 0))
            sources[x] = min(max(round(x + turns[n] * depth), 0), columns - 1)
        before = patches[n].copy()
        for y in range(rows):
            for x in range(columns):
                patches[n, y, x] = before[y, sources[x]]


def _alike(rng: np.random.Generator, grey: np.ndarray) -> np.ndarray:
    """For each patch another, which is grey if it is."""
    others = np.arange(len(grey))
    for kind in (grey, ~grey):
        others[kind] = rng.permutation(others[kind])
    return others


def _random_offsets(rng: np.random.Generator, distances: np.ndarray) -> np.ndarray:
    angles = rng.uniform(0, 2 * np.pi, len(distances))
    return distances[:, None] * np.stack([np.cos(angles), np.sin(angles)], axis=1)


def _cut_by_border(
    rng: np.random.Generator, pixels: np.ndarray, centres_px: np.ndarray, sizes_px: np.ndarray
) -> None:
    """Let the image end within some objects; beyond it a search sees the last row or column repeated."""
    for n in np.flatnonzero(rng.random(len(pixels)) < 0.08):
        axis, sign = rng.integers(2), 2 * rng.integers(2) - 1
        lines = pixels[n] if axis else pixels[n].T
        edge = int(centres_px[n, axis] + sign * sizes_px[n, axis] * rng.uniform(0.1, 0.55))
        edge = min(max(edge, 0), len(lines) - 1)
        lines[edge::sign] = lines[edge]
