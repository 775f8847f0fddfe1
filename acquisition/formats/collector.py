"""Collects what the readers find into a data set: locates the images and checks the labels against them."""

import logging
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from acquisition.dataset import Dataset, Label, LabelledImage
from acquisition.formats.reading import ReadOptions, box_corners, entry, number
from acquisition.images import Size, image_header, list_images
from acquisition.masks import Mask, points_box
from engine.examples import Box

OVERHANG_TOLERANCE = 0.02
"""The share of a box that may lie outside its image, through rounding, without a warning."""
MAX_LANDMARKS = 1000

log = logging.getLogger(__name__)


class ImageFinder:
    """Finds the images that label files name, also after a data set has moved or changed system."""

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, list[Path]]] = {}
        self._folders_given: dict[tuple[Path, Path], PurePosixPath] = {}

    def _listing(self, folder: Path) -> dict[str, list[Path]]:
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            for path in list_images(folder):
                for key in (path.name, path.stem):
                    listing.setdefault(unicodedata.normalize("NFC", key).casefold(), []).append(path)
        return self._listings[folder]

    def find(self, label_file: Path, *names: str) -> Path:
        """The first name that is found. It may have backslashes, another case, no suffix or lost folders."""
        for name in names:
            if found := self._search(label_file, name):
                return found
        raise ValueError(f"the image {max(names, key=len)} is missing")

    def _search(self, label_file: Path, name: str) -> Path | None:
        given = PurePosixPath(name.strip().replace("\\", "/"))
        here = label_file.parent
        if given.suffix and (here / given).is_file():
            return here / given
        above = here.absolute().parent
        split = label_file.stem.rpartition("_")[2]  # instances_val2017.json goes with val2017/
        roots = [here, here / "images", here / "data", above / "JPEGImages", above / "images"]
        roots += [above / split, above / "images" / split, above]
        key = unicodedata.normalize("NFC", given.name).casefold()
        for start in range(len(given.parts)):
            for root in roots:
                found = self._listing(root.joinpath(*given.parts[start:-1])).get(key, [])
                if len(found) > 1:
                    raise ValueError(f"{name} could be {found[0]} or {found[1]}")
                if found:
                    other = self._folders_given.setdefault((label_file, found[0]), given.parent)
                    if other != given.parent:
                        raise ValueError(f"{found[0]} could stand for {name} or for {other / given.name}")
                    return found[0]
        return None


def _upright(array: np.ndarray, orientation: int) -> np.ndarray:
    array = array.T if orientation > 4 else array
    return array[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


@dataclass(frozen=True)
class _Turned:
    stored: Mask
    orientation: int

    def draw(self, size: Size) -> np.ndarray:
        pixels = self.stored.draw((size[1], size[0]) if self.orientation > 4 else size)
        return np.ascontiguousarray(_upright(pixels, self.orientation))


def _turned(label: Label, orientation: int, size: Size) -> Label:
    """Carry a label from the stored pixels to the upright image."""
    flipped = [orientation in (2, 3, 6, 7), orientation in (3, 4, 7, 8)]

    def moved(points: np.ndarray) -> np.ndarray:
        points = points[:, ::-1] if orientation > 4 else points
        return np.where(flipped, size - points, points)

    return replace(
        label,
        box=points_box(moved(box_corners(label.box))),
        mask=label.mask and _Turned(label.mask, orientation),
        landmarks=None if label.landmarks is None else moved(label.landmarks),
    )


def _check_box(box: Box, image: LabelledImage) -> None:
    x, y, width, height = box
    described = f"the box x={x:g} y={y:g} width={width:g} height={height:g}"
    if min(width, height) <= 0:
        raise ValueError(f"{described} has no area")
    if image.share_inside(box) == 0:
        raise ValueError(f"{described} lies outside {image.path.name} ({image.size[0]} × {image.size[1]})")


def labelled_size(path: Path, declared: tuple[Any, Any], content: bytes | None = None) -> Size:
    """The size of the picture that the labeller saw: the upright one, or else the stored one."""
    size, orientation = image_header(path, content)
    width, height = (number(side or 0) for side in declared)
    if not (width and height) or (width, height) == size:
        return size
    if orientation > 4 and (height, width) == size:
        return size[1], size[0]
    raise ValueError(f"{path.name} is {size[0]} × {size[1]}, but was labelled as {width:g} × {height:g}")


class Collector:
    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self.dataset = Dataset()
        self.find = ImageFinder().find
        self._landmark_indices: dict[str, dict[str, int]] = {}
        self._warnings: dict[str, list[str]] = {}

    def warn(self, label_file: Path, where: str, problem: str) -> None:
        self._warnings.setdefault(problem, []).append(f"{label_file}, {where}")

    def named_landmarks(self, name: str, points: Mapping[str, Any]) -> np.ndarray | None:
        """Points as an array in which a landmark's name has the same row in every image."""
        if not points:
            return None
        indices = self._landmark_indices.setdefault(name, {})
        rows = [indices.setdefault(point, len(indices)) for point in points]
        if len(indices) > MAX_LANDMARKS:
            raise ValueError(f"{name} has more than the limit of {MAX_LANDMARKS} landmarks")
        landmarks = np.full((len(indices), 2), np.nan)
        landmarks[rows] = list(points.values())
        return landmarks

    def add(
        self,
        label_file: Path,
        path: Path,
        labels: list[Label],
        declared: tuple[Any, Any] = (None, None),
        stored_pixels: bool = False,
        content: bytes | None = None,
    ) -> LabelledImage:
        """Check labels against their image, and turn them upright if they were made on its stored pixels.

        That is so if the format says it, or if the `declared` size is the stored and not the upright one.
        """
        size, orientation = image_header(path, content)
        if (labelled_size(path, declared, content) != size or stored_pixels) and orientation > 1:
            labels = [_turned(label, orientation, size) for label in labels]
        image = LabelledImage(path, size, labels)
        for label in labels:
            with entry(label_file, label.entry):
                _check_box(label.box, image)
                self._check_landmarks(label)
            if not label.crowd and image.share_inside(label.box) < 1 - OVERHANG_TOLERANCE:
                problem = "the box reaches outside its image, and is taken as an object cut by the border"
                self.warn(label_file, label.entry, problem)
        self.dataset.add(image)
        return image

    def _check_landmarks(self, label: Label) -> None:
        if label.landmarks is not None and label.name not in self._landmark_indices:
            count = len(label.landmarks)
            names = self.dataset.landmark_names.setdefault(label.name, tuple(map(str, range(1, count + 1))))
            if count != len(names):
                raise ValueError(f"it has {count} landmarks, but {label.name} has {len(names)}")

    def finish(self) -> Dataset:
        orders = {}
        for name, indices in self._landmark_indices.items():
            numbered = all(point.isdecimal() for point in indices)  # dlib lists "10" before "2"
            names = self.dataset.landmark_names[name] = tuple(
                sorted(indices, key=float) if numbered else indices
            )
            orders[name] = [indices[point] for point in names]
        for image in self.dataset.images:
            for index, label in enumerate(image.labels):
                if label.landmarks is not None and label.name in orders:
                    padded = np.full((len(orders[label.name]), 2), np.nan)
                    padded[: len(label.landmarks)] = label.landmarks
                    image.labels[index] = replace(label, landmarks=padded[orders[label.name]])
        for problem, places in self._warnings.items():
            more = f" (and {len(places) - 1} more)" if len(places) > 1 else ""
            log.warning("%s%s: %s.", places[0], more, problem)
        return self.dataset
