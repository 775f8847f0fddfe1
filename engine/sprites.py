"""Examples made ready for pasting: cut out, with the outline from which any pose's box follows."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from engine.examples import Example
from engine.pixels import Atlas, Frame, turning

OUTLINE_POINTS = 48
_ANGLES = np.linspace(0, 2 * np.pi, OUTLINE_POINTS, endpoint=False)
_DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1)


def outline_of(mask: np.ndarray | None, centre: np.ndarray, size: np.ndarray) -> np.ndarray:
    """The outermost point in each direction, from `centre`. Without a mask: the ellipse in its box."""
    if mask is None:
        return _DIRECTIONS * size / 2
    contours, _ = cv2.findContours(
        np.uint8(mask >= mask.max() / 2), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    points = cv2.convexHull(np.concatenate(contours)).reshape(-1, 2) + 0.5 - centre
    return points[np.argmax(_DIRECTIONS @ points.T, axis=1)] + _DIRECTIONS / 2


def _crop(example: Example, margin: float, side_px: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The example's surroundings as BGRA, transparent beyond the photo, and its box's centre and size."""
    x, y, width, height = example.box
    reach, zoom = margin * max(width, height), min(1.0, side_px / max(width, height))
    left, top = max(0, int(x - reach)), max(0, int(y - reach))
    window = np.s_[top : int(y + height + reach) + 2, left : int(x + width + reach) + 2]
    crop = cv2.cvtColor(example.image[window], cv2.COLOR_BGR2BGRA)
    if example.mask is not None:
        crop[..., 3] = example.mask[window]
    zoom = max(zoom, 1 / min(crop.shape[:2]))
    crop = cv2.resize(crop, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    border = 8  # stays transparent in the smaller octaves, which sampling repeats outwards
    framed = cv2.copyMakeBorder(crop, *[border] * 4, cv2.BORDER_REPLICATE)
    framed[..., 3] = np.pad(crop[..., 3], border)
    centre = np.array([x + width / 2 - left, y + height / 2 - top]) * zoom + border
    return framed, centre, np.array([width, height]) * zoom


def bleed(sprite: np.ndarray) -> None:
    """Spread the object's colours over its rim and beyond, so that no backdrop shows in a pasted outline."""
    solid = cv2.erode(cv2.compare(sprite[..., 3], 250, cv2.CMP_GE), None)
    inside = cv2.bitwise_and(sprite, sprite, mask=solid)
    spread = cv2.boxFilter(inside, cv2.CV_32F, (9, 9))
    rim = (sprite[..., 3] < 250) & (spread[..., 3] > 0)
    nearby = spread[rim]
    sprite[rim, :3] = np.minimum(255 * nearby[:, :3] / nearby[:, 3:], 255)


def _feathered(sprite: np.ndarray, centre: np.ndarray, size: np.ndarray) -> np.ndarray:
    """A boxed object has no outline: keep the box with rounded corners, and fade out around it."""
    x = np.abs(np.arange(sprite.shape[1], dtype=np.float32) + 0.5 - centre[0]) / (size[0] / 2)
    y = np.abs(np.arange(sprite.shape[0], dtype=np.float32) + 0.5 - centre[1]) / (size[1] / 2)
    radius = np.sqrt(np.sqrt(x**4 + y[:, None] ** 4))
    result = sprite.copy()
    result[..., 3] = sprite[..., 3] * np.clip((1.13 - radius) / 0.14, 0, 1)
    return result


@dataclass
class Poses:
    """How some sprites lie. Lengths are in units of each sprite's longer side, from its box's centre."""

    sprite: np.ndarray
    roll_deg: np.ndarray
    mirrored: np.ndarray
    linear: np.ndarray
    """[pose, 2, 2]: mirror, stretch and roll together."""
    box_centre: np.ndarray
    box_size: np.ndarray


class Sprites:
    """One object's examples, at most `side_px` long, in an atlas."""

    def __init__(self, examples: Sequence[Example], side_px: float) -> None:
        images, centres, sizes, outlines, in_context = [], [], [], [], []
        for example in examples:
            sprite, centre, size = _crop(example, 0.5 if example.mask is None else 0.02, side_px)
            outlines.append(outline_of(None if example.mask is None else sprite[..., 3], centre, size))
            if example.mask is None:
                in_context.append(sprite)
                sprite = _feathered(sprite, centre, size)
            else:
                bleed(sprite)
            images.append(sprite)
            centres.append(centre)
            sizes.append(size)
        self.atlas = Atlas(images + in_context, octaves=4)
        self.centres, self.sides_px = np.array(centres), np.max(sizes, axis=1)
        self.outlines = np.array(outlines) / self.sides_px[:, None, None]
        self.masked = np.array([example.mask is not None for example in examples])
        self.in_context = np.where(
            self.masked, np.arange(len(images)), len(images) + np.cumsum(~self.masked) - 1
        )
        """For a boxed example, the atlas image that keeps its surroundings."""
        self.grey = np.array(list(map(self.atlas.is_grey, range(len(images)))))
        self.palette = np.concatenate([_opaque_colours(image) for image in images[:: len(images) // 24 + 1]])

    def __len__(self) -> int:
        return len(self.centres)

    def random_poses(
        self, rng: np.random.Generator, count: int, max_roll_deg: float, mirror: bool, stretch: float = 0.0
    ) -> Poses:
        """`stretch` is the spread of a random distortion that stands in for views between the examples."""
        sprite, roll_deg = rng.integers(len(self), size=count), rng.uniform(-1, 1, count) * max_roll_deg
        mirrored = mirror & (rng.random(count) < 0.5)
        wider, shear = rng.normal(0, stretch, (2, count))
        flip = np.where(mirrored, -1.0, 1.0)
        distortion = np.array([[flip * np.exp(wider), shear], [flip * shear, np.exp(-wider)]]).transpose(
            2, 0, 1
        )
        linear = turning(roll_deg) @ distortion
        outline = self.outlines[sprite] @ linear.transpose(0, 2, 1)
        low, high = outline.min(axis=1), outline.max(axis=1)
        return Poses(sprite, roll_deg, mirrored, linear, (low + high) / 2, high - low)

    def cut(
        self,
        poses: Poses,
        sides: np.ndarray,
        centres: np.ndarray,
        frame: Frame,
        in_context: np.ndarray | bool = False,
    ) -> np.ndarray:
        """Packed patches, with each sprite `sides` long before posing, and centred on `centres`."""
        linear = np.linalg.inv(poses.linear) * (self.sides_px[poses.sprite] / sides)[:, None, None]
        images = np.where(in_context, self.in_context[poses.sprite], poses.sprite)
        return self.atlas.cut(images, frame.matrices(linear, centres, self.centres[poses.sprite]), frame.size)


def _opaque_colours(sprite: np.ndarray) -> np.ndarray:
    colours = sprite[sprite[..., 3] >= sprite[..., 3].max() / 2, :3]
    return colours[:: len(colours) // 100 + 1]
