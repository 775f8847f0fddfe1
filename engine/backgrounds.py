"""Pictures without the object, and an endless supply of different views of them."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from engine.clutter import clutter_image
from engine.cores import parallel_map
from engine.examples import ObjectExamples
from engine.lighting import random_colours, relight
from engine.pixels import Atlas, Frame, turning

_LEAST_OBJECT_PX, _MOST_OBJECT_PX = 24, 400
"""How large an object would be in a view. Wide views are calm, which suits learning better than busy ones."""
MAX_PHOTOS = 240
_PHOTO_PX = 480
_CLUTTER_PX = 288
_STRETCH = 0.45
"""The spread of a view's stretch, as a logarithm."""
_OWN_WEIGHT, _GIVEN_WEIGHT, _CLUTTER_WEIGHT = 0.7, 1.4, 1.6
"""How often views come from each kind of picture, given enough of it."""


def _shrunk(photo: np.ndarray, side_px: float) -> tuple[np.ndarray, float]:
    zoom = max(
        min(1.0, side_px / min(photo.shape[:2]), 2 * side_px / max(photo.shape[:2])), 1 / min(photo.shape[:2])
    )
    # Area averaging is slow at odd ratios, and not needed for mild ones.
    method = cv2.INTER_AREA if zoom < 0.55 else cv2.INTER_LINEAR
    return cv2.resize(photo, None, fx=zoom, fy=zoom, interpolation=method), zoom


def evenly(items: Sequence, limit: int) -> list:
    """At most `limit` items, spread over the whole sequence."""
    return [items[i] for i in np.linspace(0, len(items) - 1, min(limit, len(items))).round().astype(int)]


def _own_photos(subject: ObjectExamples, rng: np.random.Generator) -> list[tuple[np.ndarray, float]]:
    """The photos of boxed examples with the object painted over, and its size in them.

    They show the very place where the object will be looked for.
    """
    photos, paint = [], clutter_image(rng, (_CLUTTER_PX, _CLUTTER_PX))
    for example in evenly(subject.examples, 40):
        side_px = max(example.box[2:])
        if example.image.shape[0] * example.image.shape[1] < 5 * side_px**2:
            continue
        photo, zoom = _shrunk(example.image, _PHOTO_PX)
        for box in (example.box, *example.other_boxes):
            x, y, width, height = np.array(box) * zoom
            hole = photo[
                max(0, int(y)) : max(0, int(y + height) + 1), max(0, int(x)) : max(0, int(x + width) + 1)
            ]
            if hole.size:
                start = rng.integers(_CLUTTER_PX // 2, size=2)
                patch = paint[start[0] :, start[1] :][: hole.shape[0], : hole.shape[1]]
                hole[:] = cv2.resize(patch, hole.shape[1::-1])
        photos.append((photo, side_px * zoom))
    return photos


class Views(NamedTuple):
    """Views into backgrounds: which picture, where in it, and in what light."""

    image: np.ndarray
    linear: np.ndarray
    """[view, 2, 2]: from the units of a frame, in which an object is 1 long, to the picture's pixels."""
    centres: np.ndarray
    colours: np.ndarray
    grey: np.ndarray

    def parts(self, which: np.ndarray, centres: np.ndarray, sides: np.ndarray) -> "Views":
        """Views of what lies at `centres` within some of these, and is `sides` long."""
        linear = self.linear[which]
        moved = self.centres[which] + (linear @ centres[..., None])[..., 0]
        return Views(
            self.image[which], linear * sides[:, None, None], moved, self.colours[which], self.grey[which]
        )


class Backgrounds:
    """The user's negatives, the examples' own photos, and generated clutter in the object's colours."""

    def __init__(
        self,
        subject: ObjectExamples,
        photos: Sequence[np.ndarray],
        palette: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        given = [_shrunk(photo, _PHOTO_PX)[0] for photo in evenly([*photos, *subject.negatives], MAX_PHOTOS)]
        own = _own_photos(subject, rng)
        # Boxed photos miss some sides, and those look much like clutter in the object's colours.
        borrowing = 0.3 if subject.examples[0].mask is None else 0.7
        seeds = rng.spawn(56 if len(given) > 40 else 90)
        clutter = parallel_map(
            lambda seed: clutter_image(
                seed, (_CLUTTER_PX, _CLUTTER_PX), palette if seed.random() < borrowing else None
            ),
            seeds,
        )
        groups = [
            (len(own), _OWN_WEIGHT * min(1, len(own) / 8)),
            (len(given), _GIVEN_WEIGHT * min(1, len(given) / 40)),
            (len(clutter), _CLUTTER_WEIGHT),
        ]
        shares = np.concatenate([np.full(count, share / max(count, 1)) for count, share in groups])
        self._shares = shares / shares.sum()
        self._object_px = np.pad([side_px for _, side_px in own], (0, len(given) + len(clutter)))
        self.atlas = Atlas([photo for photo, _ in own] + given + clutter, octaves=3)

    def random_views(self, rng: np.random.Generator, frame: Frame, grey: np.ndarray) -> Views:
        """One view for each entry of `grey`, flipped, turned and recoloured to multiply the pictures."""
        count, extent = len(grey), np.divide(frame.size, frame.zoom)
        image = rng.choice(len(self._shares), count, p=self._shares)
        sizes, object_px = self.atlas.sizes[image], self._object_px[image]
        natural = (object_px > 0) & (rng.random(count) < 0.7)  # the object's own place, as it will be seen
        widest = np.clip((sizes / extent).min(axis=1) * 1.2, _LEAST_OBJECT_PX, _MOST_OBJECT_PX)
        side_px = widest * (_LEAST_OBJECT_PX / widest) ** (rng.random(count) ** 3)
        side_px = np.where(natural, object_px * np.exp(rng.normal(0, 0.3, count)), side_px)
        upright = natural | (rng.random(count) < 0.5)
        turn = np.where(
            upright, rng.normal(0, 3, count), 90 * rng.integers(4, size=count) + rng.normal(0, 20, count)
        )
        linear = turning(turn) * side_px[:, None, None]
        linear[:, :, 0] *= np.where(natural, 1, rng.choice([-1, 1], count))[:, None]
        # Streets, shelves and poles make long lines, which other pictures get by stretching.
        stretch = np.exp(rng.normal(0, _STRETCH, count) * (~natural & (rng.random(count) < 0.5)))
        linear *= (
            np.column_stack([stretch, 1 / stretch])[:, None]
            / np.maximum(stretch, 1 / stretch)[:, None, None] ** 0.5
        )
        slack = np.maximum(sizes - 0.8 * extent * side_px[:, None], 0)
        centres = sizes / 2 + slack * rng.uniform(-0.5, 0.5, (count, 2))
        colours = random_colours(rng, count, 1.1, grey)
        swapped = np.flatnonzero(~natural & (rng.random(count) < 0.2))
        colours[swapped, :, :3] = colours[swapped][:, :, rng.permutation(3)]
        harsh = ~natural & (rng.random(count) < 0.25)  # as in print, or under hard light
        contrast = np.where(harsh, rng.uniform(1.5, 4, count), 1)[:, None]
        colours[:, :, :4] *= contrast[..., None]
        colours[:, :, 3] += (1 - contrast) * rng.uniform(60, 150, (count, 1))
        return Views(image, linear, centres, colours, grey)

    def cut(self, views: Views, frame: Frame) -> np.ndarray:
        patches = self.atlas.cut(
            views.image, frame.matrices(views.linear, np.zeros(2), views.centres), frame.size
        )
        relight(patches, views.colours, np.zeros((len(patches), 6), np.float32))
        return patches
