"""What all readers share: opening label files, finding their images, and checking the labels."""

import json
import math
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import ElementTree

from acquisition.dataset import Label, LabelledImage
from acquisition.images import Size, image_header, list_images
from acquisition.masks import Mask, points_box
from engine.errors import InputError
from engine.examples import Box

MAX_FILE_BYTES = 512 * 2**20
MAX_COORDINATE = 1e7


@dataclass(frozen=True)
class ReadOptions:
    """What a label file cannot say about itself."""

    zero_based: bool = False
    """Pascal VOC and .pts count pixels from 1, but some tools write them from 0."""
    yolo_task: str | None = None
    """detect, segment, pose or obb; by default told from data.yaml and the rows."""
    columns: dict[str, str] = field(default_factory=dict)
    """For CSV: the header of the column that holds image, name, xmin and so on."""


@contextmanager
def entry(path: Path, where: str = "") -> Iterator[None]:
    """Turn whatever goes wrong with one entry of a label file into a message that names both."""
    place = f"{path}, {where}" if where else str(path)
    try:
        yield
    except InputError as error:
        if str(error).startswith(str(path)):
            raise
        raise InputError(f"{place}: {error}") from error
    except KeyError as error:
        raise InputError(f"{place}: {error} is missing.") from error
    except UnicodeError as error:
        raise InputError(f"{place}: the file is not UTF-8 text. Save it as UTF-8.") from error
    except (json.JSONDecodeError, ParseError) as error:
        raise InputError(f"{place}: the file is damaged or cut short ({error}).") from error
    except ValueError as error:
        raise InputError(f"{place}: {error}.") from error
    except (TypeError, AttributeError, LookupError, OverflowError, RecursionError) as error:
        raise InputError(f"{place}: not laid out as the format demands ({error}).") from error


def read_bytes(path: Path) -> bytes:
    size = path.stat().st_size
    if size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MB for a label file.")
    return path.read_bytes()


def read_text(path: Path) -> str:
    with entry(path):
        return read_bytes(path).decode("utf-8-sig")


def read_json(path: Path) -> Any:
    with entry(path):
        return json.loads(read_bytes(path))


def read_xml(path: Path) -> Element:
    with entry(path):
        return ElementTree.fromstring(read_bytes(path).lstrip())


def number(value: Any) -> float:
    try:
        result = float(value)
    except (TypeError, ValueError):
        raise ValueError(f"{value!r:.40} is not a number") from None
    if not (math.isfinite(result) and abs(result) <= MAX_COORDINATE):
        raise ValueError(f"{value!r:.40} is not a usable number")
    return result


def numbers(values: Sequence[Any], per_row: int) -> np.ndarray:
    """A flat list as rows of finite numbers."""
    if isinstance(values, str) or len(values) % per_row:
        raise ValueError(f"expected numbers in groups of {per_row}, not {values!r:.60}")
    return np.array([number(value) for value in values]).reshape(-1, per_row)


def is_true(value: Any) -> bool:
    return str(value).strip().lower() in ("1", "1.0", "true", "yes")


def object_name(text: Any) -> str:
    """Composed accents, so that a name is the same whether it was typed or comes from a macOS folder."""
    name = unicodedata.normalize("NFC", "" if text is None else str(text)).strip()
    if not name:
        raise ValueError("the object has no name")
    name.encode()  # JSON can spell half a surrogate pair, which could not be printed
    return name


def corner_box(left: Any, top: Any, right: Any, bottom: Any) -> Box:
    x, y = number(left), number(top)
    return x, y, number(right) - x, number(bottom) - y


def box_corners(box: Box, clockwise_rad: float = 0.0) -> np.ndarray:
    """The corners of a box turned about its centre, clockwise on screen from the top left."""
    half = np.array(box[2:]) / 2
    cos, sin = math.cos(clockwise_rad), math.sin(clockwise_rad)
    return (half * [[-1, -1], [1, -1], [1, 1], [-1, 1]]) @ [[cos, sin], [-sin, cos]] + box[:2] + half


class ImageFinder:
    """Finds the images that label files name, also after a data set has moved or changed system."""

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, list[Path]]] = {}

    def _listing(self, folder: Path) -> dict[str, list[Path]]:
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            for path in list_images(folder):
                for key in (path.name, path.stem):
                    listing.setdefault(unicodedata.normalize("NFC", key).casefold(), []).append(path)
        return self._listings[folder]

    def find(self, label_file: Path, name: str) -> Path:
        """`name` may have backslashes, another letter case, no suffix, or folders that are gone."""
        given = PurePosixPath(name.strip().replace("\\", "/"))
        here = label_file.parent
        if (here / given).is_file():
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
                    return found[0]
        raise ValueError(f"the image {name} is missing")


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


def labelled_image(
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
    width, height = (number(side or 0) for side in declared)
    if width and height and (width, height) != size:
        if orientation < 5 or (height, width) != size:
            raise ValueError(f"{path.name} is {size[0]} × {size[1]}, but labelled as {width:g} × {height:g}")
        stored_pixels = True
    if stored_pixels and orientation > 1:
        labels = [_turned(label, orientation, size) for label in labels]
    image = LabelledImage(path, size, labels)
    for label in labels:
        with entry(label_file, label.entry):
            _check_box(label.box, image)
    return image
