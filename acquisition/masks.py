"""Masks in the compact forms that label files use. They become pixels only when asked."""

import zlib
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np
from pycocotools import mask as coco_masks

from acquisition.images import Size
from engine.examples import Box


class Mask(Protocol):
    def draw(self, size: Size) -> np.ndarray:
        """Opacity from 0 to 255 in an image of this size."""


def mask_box(mask: np.ndarray) -> Box:
    """The box around what is at least half opaque; all zeros if nothing is."""
    x, y, width, height = cv2.boundingRect((mask >= 128).view(np.uint8))
    return float(x), float(y), float(width), float(height)


def points_box(points: np.ndarray) -> Box:
    """The box around (count, 2) points, ignoring NaN."""
    (left, top), (right, bottom) = np.nanmin(points, axis=0).tolist(), np.nanmax(points, axis=0).tolist()
    return left, top, right - left, bottom - top


@dataclass(frozen=True)
class Patch:
    """Compressed pixels and their place in the image."""

    left: int
    top: int
    shape: tuple[int, ...]
    packed: bytes

    @classmethod
    def of(cls, pixels: np.ndarray, left: int = 0, top: int = 0) -> "Patch":
        x, y, width, height = cv2.boundingRect(pixels)
        part = pixels[y : y + height, x : x + width]
        return cls(left + x, top + y, part.shape, zlib.compress(part.tobytes(), 1))

    def draw(self, size: Size) -> np.ndarray:
        canvas = np.zeros(size[::-1], np.uint8)
        part = np.frombuffer(zlib.decompress(self.packed), np.uint8).reshape(self.shape)
        part = part[max(0, -self.top) :, max(0, -self.left) :]
        target = canvas[max(0, self.top) :, max(0, self.left) :][: part.shape[0], : part.shape[1]]
        target[:] = part[: target.shape[0], : target.shape[1]]
        return canvas


@dataclass(frozen=True, eq=False)
class Polygons:
    """Rings of (count, 2) points on pixel edges, filled as pycocotools does."""

    rings: tuple[np.ndarray, ...]

    def draw(self, size: Size) -> np.ndarray:
        # pycocotools allocates by the outline's length, which a stray vertex would make huge.
        rings = [ring.clip(-np.array(size), 2 * np.array(size)).ravel().tolist() for ring in self.rings]
        merged = coco_masks.merge(coco_masks.frPyObjects(rings, size[1], size[0]))
        return Runs.from_text(merged["counts"].decode()).draw(size)


@dataclass(frozen=True, eq=False)
class Runs:
    """COCO's run lengths: down the columns, background first."""

    lengths: np.ndarray

    @classmethod
    def from_text(cls, text: str) -> "Runs":
        """Unpack COCO's string form, which pycocotools would read without checking its bounds.

        A number is little-endian groups of 5 bits, offset by 48; bit 6 says that a group follows, and the
        last group's bit 5 is the sign. From the fourth on, a number is relative to the second before it.
        """
        codes = np.frombuffer(text.encode(), np.uint8).astype(np.int64) - 48
        if not len(codes) or codes.min() < 0 or codes.max() > 63 or codes[-1] & 32:
            raise ValueError("the mask's run lengths are damaged")
        ends = np.flatnonzero(codes & 32 == 0)
        groups = np.diff(ends, prepend=-1)
        starts = ends - groups + 1
        shifts = 5 * (np.arange(len(codes)) - np.repeat(starts, groups))
        lengths = np.add.reduceat((codes & 31) << shifts, starts) - ((codes[ends] >> 4 & 1) << 5 * groups)
        lengths[1::2], lengths[2::2] = lengths[1::2].cumsum(), lengths[2::2].cumsum()
        return cls(lengths)

    def fill(self, shape: tuple[int, int]) -> np.ndarray:
        """The runs laid along the rows of an array."""
        self.check(shape[0] * shape[1])
        return np.repeat(np.resize(np.array([0, 255], np.uint8), len(self.lengths)), self.lengths).reshape(
            shape
        )

    def check(self, pixel_count: int) -> None:
        if ((self.lengths < 0) | (self.lengths > pixel_count)).any() or self.lengths.sum() != pixel_count:
            raise ValueError(f"the mask's run lengths do not add up to its {pixel_count} pixels")

    def draw(self, size: Size) -> np.ndarray:
        return cv2.transpose(self.fill(size))


@dataclass(frozen=True)
class Union:
    """An object drawn in several parts."""

    parts: tuple[Mask, ...]

    def draw(self, size: Size) -> np.ndarray:
        canvas = np.zeros(size[::-1], np.uint8)
        for part in self.parts:
            np.maximum(canvas, part.draw(size), out=canvas)
        return canvas
