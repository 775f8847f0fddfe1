"""imagezmq's messages, with no I/O: a JSON header, then raw pixels or a compressed image."""

import io
import json
import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal

import cv2
import numpy as np
from PIL import Image, JpegImagePlugin, PngImagePlugin
from pydantic import BaseModel, Field, JsonValue, ValidationError

from rigs.errors import RigError

MAX_HEADER_BYTES = 4096
MAX_IMAGE_BYTES = 128 * 2**20
MAX_PIXELS = 40_000_000
_MAX_METADATA_BYTES = 2**20  # Pillow would search a broken JPEG to its end, byte by byte

Part = bytes | memoryview


class BadMessage(RigError):
    """A peer sent something that is not an image within our limits."""


class Header(BaseModel, frozen=True, strict=True):
    """imagezmq's three keys, and two of our own that its receivers ignore."""

    msg: JsonValue
    dtype: Literal["uint8"] | None = None
    shape: Annotated[list[Annotated[int, Field(ge=1)]], Field(min_length=2, max_length=3)] | None = None
    frame: Annotated[int, Field(ge=0, lt=2**53)] | None = None
    captured_at: Annotated[float, Field(ge=0, lt=1e11, allow_inf_nan=False)] | None = None

    @property
    def camera(self) -> str:
        return self.msg if isinstance(self.msg, str) else json.dumps(self.msg)


@dataclass(frozen=True)
class ImageMessage:
    """A checked message. Decoding is a step of its own, since most frames of a fast sender are skipped."""

    header: Header
    payload: Part = field(repr=False)

    def decode(self) -> np.ndarray:
        """The pixels, as BGR uint8."""
        data = np.frombuffer(self.payload, np.uint8)
        if self.header.shape is None:
            image = cv2.imdecode(data, cv2.IMREAD_COLOR)
            if image is None:
                raise BadMessage("the compressed image is damaged")
            return image
        image = data.reshape(*self.header.shape[:2], -1)
        if image.shape[2] == 3:
            return image
        return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR if image.shape[2] == 1 else cv2.COLOR_BGRA2BGR)


def encode(
    camera: str,
    image: np.ndarray,
    *,
    jpeg_quality: int | None = None,
    frame: int | None = None,
    captured_at: float | None = None,
) -> list[bytes]:
    """The two parts of a message: raw pixels, unless a JPEG quality is given."""
    header: dict[str, object] = {"msg": camera, "frame": frame, "captured_at": captured_at}
    if jpeg_quality is None:
        header |= {"dtype": str(image.dtype), "shape": image.shape}
        payload = image.tobytes()
    else:
        done, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, jpeg_quality])
        if not done:
            raise RigError(f"A JPEG cannot hold {image.shape[1]} × {image.shape[0]} pixels. Use --raw.")
        payload = jpeg.tobytes()
    return [json.dumps({key: value for key, value in header.items() if value is not None}).encode(), payload]


def parse(parts: Sequence[Part]) -> ImageMessage:
    """Check everything that can be checked without decoding, or raise BadMessage."""
    if len(parts) != 2:
        raise BadMessage(f"expected 2 parts, a JSON header and an image, but got {len(parts)}")
    text, payload = parts
    if len(text) > MAX_HEADER_BYTES:
        raise BadMessage(f"the header has {len(text)} bytes; the limit is {MAX_HEADER_BYTES}")
    if len(payload) > MAX_IMAGE_BYTES:
        raise BadMessage(f"the image has {len(payload)} bytes; the limit is {MAX_IMAGE_BYTES}")
    try:
        header = Header.model_validate_json(bytes(text))
    except ValidationError as error:
        first = error.errors()[0]
        raise BadMessage(f"{' '.join(['header', *map(str, first['loc'][:1])])}: {first['msg']}") from error
    if header.shape is None and header.dtype is None:
        width, height = _compressed_size(bytes(payload))
    else:
        width, height = _raw_size(header, len(payload))
    if width * height > MAX_PIXELS:
        raise BadMessage(f"the image has {width} × {height} pixels; the limit is {MAX_PIXELS:,}")
    return ImageMessage(header, payload)


def _raw_size(header: Header, byte_count: int) -> tuple[int, int]:
    if header.shape is None or header.dtype is None:
        raise BadMessage("a raw image's header needs both dtype and shape")
    if header.shape[2:] not in ([], [1], [3], [4]):
        raise BadMessage("a raw image needs 1, 3 or 4 channels")
    if math.prod(header.shape) != byte_count:
        raise BadMessage(f"the header's shape does not match the image's {byte_count} bytes")
    return header.shape[1], header.shape[0]


def _compressed_size(data: bytes) -> tuple[int, int]:
    # A few kilobytes can claim gigabytes of pixels, so read the size before anything is decoded.
    is_png = data.startswith(b"\x89PNG")
    file = io.BytesIO(data[:_MAX_METADATA_BYTES])
    try:
        size = (PngImagePlugin.PngImageFile if is_png else JpegImagePlugin.JpegImageFile)(file).size
    except Image.DecompressionBombError as error:
        raise BadMessage(f"the image has far too many pixels; the limit is {MAX_PIXELS:,}") from error
    except (OSError, SyntaxError, ValueError, struct.error) as error:
        raise BadMessage("the image is neither JPEG nor PNG, and the header gives no shape") from error
    if data.rfind(b"IEND" if is_png else b"\xff\xd9") < file.tell():
        raise BadMessage("the compressed image is cut short")
    return size
