"""False matches that a person pointed out, kept beside the model for its next `learn`."""

import re
import time
import uuid
import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from acquisition.images import shrink, write_image
from engine.examples import Box

MAX_CROP_PX = 256


def negatives_folder(model_path: Path, name: str) -> Path:
    """Where the false matches of one object lie. Per object, since a false can may be a true bottle."""
    readable = re.sub(r"[^\w-]", "_", name)[:40]
    checksum = zlib.crc32(name.encode())  # tells apart names that a file system would not
    return model_path.with_name(f"{model_path.name}.negatives") / f"{readable}-{checksum:08x}"


def false_match_crop(image: np.ndarray, box: Box, others: Iterable[Box]) -> np.ndarray:
    """A square of twice the box's longer side around it, cut to the image.

    Outside the box, `others` are painted over: they may be true objects, which must not become negatives.
    """
    x, y, width, height = box
    side = max(width, height, 1)
    left, top = max(0, int(x + width / 2 - side)), max(0, int(y + height / 2 - side))
    original = image[top : int(y + height / 2 + side) + 1, left : int(x + width / 2 + side) + 1]

    def region(of: Box) -> tuple[slice, slice]:
        x0, y0, x1, y1 = np.maximum(0, [of[0] - left, of[1] - top, of[0] + of[2] - left, of[1] + of[3] - top])
        return slice(int(y0), round(y1)), slice(int(x0), round(x1))

    crop = original.copy()
    for other in others:
        crop[region(other)] = 128
    crop[region(box)] = original[region(box)]
    return shrink(crop, MAX_CROP_PX)


def save_negative(model_path: Path, name: str, crop: np.ndarray) -> Path:
    path = negatives_folder(model_path, name) / f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:8]}.png"
    write_image(path, crop)
    return path
