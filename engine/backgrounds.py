"""Pictures without the object, and an endless supply of different views of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from engine.clutter import clutter_image
from engine.examples import ObjectExamples
from engine.lighting import random_colours, relight
from engine.pixels import Atlas, placing, turning

import os
MAX_PHOTOS = 240
_PHOTO_PX = 480
_CLUTTER_PX = 288


def _shrunk(photo: np.ndarray, side_px: float) -> tuple[np.ndarray, float]:
    zoom = max(min(1.0, side_px / min(photo.shape[:2]), 2 * side_px / max(photo.shape[:2])), 1 / min(photo.shape[:2]))
    # Area averaging is slow at odd ratios, and not needed for mild ones.
    method = cv2.INTER_AREA if zoom < 0.55 else cv2.INTER_LINEAR
    return cv2.resize(photo, None, fx=zoom, fy=zoom, interpolation=method), zoom


def evenly(items: Sequence, limit: int) -> list:
    """At most `limit` items, spread over the whole sequence."""
    return [items[i] for i in np.linspace(0, len(items) - 1, min(limit, len(items))).round().astype(int)]


def _own_photos(subject: ObjectExamples, rng: np.random.Generator) -> list[np.ndarray]:
    """The photos of boxed examples with the object painted over: the place where it will be looked for."""
    photos, paint = [], clutter_image(rng, (_PHOTO_PX, _PHOTO_PX))
    for example in evenly(subject.examples, 40):
        if example.image.shape[0] * example.image.shape[1] < 5 * max(example.box[2:]) ** 2:
            continue
        photo, zoom = _shrunk(example.image, _PHOTO_PX)
        for box in (example.box, *example.other_boxes):
            x, y, width, height = np.array(box) * zoom
            hole = photo[max(0, int(y)) : max(0, int(y + height) + 1), max(0, int(x)) : max(0, int(x + width) + 1)]
            if hole.size:
                start = rng.integers(_PHOTO_PX // 2, size=2)
                patch = paint[start[0] :, start[1] :][: 2 * hole.shape[0], : 2 * hole.shape[1]]
                hole[:] = cv2.resize(patch, hole.shape[1::-1])
        photos.append(photo)
    return photos


@dataclass
class Views:
    """Views into backgrounds: which picture, where in it, and in what light."""

    image: np.ndarray
    matrices: np.ndarray
    colours: np.ndarray
    grey: np.ndarray

    def inside(self, which: np.ndarray, matrices: np.ndarray) -> "Views":
        """Parts of some of these views; `matrices` take a part's points to its view's."""
        outer = self.matrices[which]
        combined = outer[:, :, :2] @ matrices
        combined[:, :, 2] += outer[:, :, 2]
        return Views(self.image[which], combined, self.colours[which], self.grey[which])


class Backgrounds:
    """The user's negatives, the examples' own photos, and generated clutter in the object's colours."""

    def __init__(
        self, subject: ObjectExamples, photos: Sequence[np.ndarray], palette: np.ndarray, rng: np.random.Generator
    ) -> None:
        given = [_shrunk(photo, _PHOTO_PX)[0] for photo in evenly([*photos, *subject.negatives], MAX_PHOTOS)]
        own = _own_photos(subject, rng)
        size = (_CLUTTER_PX, _CLUTTER_PX)
        clutter = [clutter_image(rng, size, palette if i % 3 else None) for i in range(40 if len(given) > 40 else 90)]
        groups = [(given, float(os.environ.get("GV",2.0)) * min(1.0, len(given) / 40)), (own, 0.5 * min(1.0, len(own) / 8)), (clutter, 1.0)]
        shares = np.concatenate([np.full(len(group), share / max(len(group), 1)) for group, share in groups])
        self._shares = shares / shares.sum()
        self.atlas = Atlas(given + own + clutter, octaves=3)

    def random_views(self, rng: np.random.Generator, size_px: int, grey: np.ndarray) -> Views:
        """One square view for each entry of `grey`, flipped, turned and recoloured to multiply the pictures."""
        count = len(grey)
        image = rng.choice(len(self._shares), count, p=self._shares)
        sizes = self.atlas.sizes[image]
        widest = np.clip(sizes.min(axis=1) / size_px, 0.7, 4)
        step = widest * (0.7 / widest) ** (rng.random(count) ** 1.5)
        turn = np.where(rng.random(count) < 0.6, rng.normal(0, 3, count), 90 * rng.integers(4, size=count) + rng.normal(0, 15, count))
        linear = turning(turn) * step[:, None, None]
        linear[:, :, 0] *= rng.choice([-1, 1], (count, 1))
        slack = np.maximum(sizes - 0.9 * size_px * step[:, None], 0)
        centres = sizes / 2 + slack * rng.uniform(-0.5, 0.5, (count, 2))
        colours = random_colours(rng, count, 1.1, grey)
        swapped = np.flatnonzero(rng.random(count) < 0.2)
        colours[swapped, :, :3] = colours[swapped][:, :, rng.permutation(3)]
        return Views(image, placing(linear, np.full(2, size_px / 2), centres), colours, grey)

    def cut(self, views: Views, size_px: int) -> np.ndarray:
        patches = self.atlas.cut(views.image, views.matrices, (size_px, size_px))
        relight(patches, views.colours, np.zeros((len(patches), 6), np.float32))
        return patches
