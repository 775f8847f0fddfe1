"""What all readers share: opening label files, and reading their numbers and names."""

import json
import math
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import ElementTree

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
    default_name: str = "object"
    """For labels without a name, as .pts and most dlib files have."""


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
    except OSError as error:
        raise InputError(f"{place}: {error.strerror or error}.") from error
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
