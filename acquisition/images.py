"""Reading pictures and videos as users save them, and writing pictures.

Whatever the file holds, callers get upright BGR uint8.
"""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from acquisition.files import write_atomically
from acquisition.folders import list_files
from engine.errors import InputError
from rigs.cameras.stream import for_opencv

MAX_PIXELS = 120_000_000
"""Above any camera's normal output. Checked against the file's header, before decoding."""

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM", "GIF")
_WRITABLE = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp"}
# HEIC is listed so that such photos are refused by name rather than passed over.
IMAGE_SUFFIXES = _WRITABLE | {".jfif", ".ppm", ".pgm", ".pnm", ".gif", ".heic", ".heif"}
VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".mts", ".ogv"}

Size = tuple[int, int]
"""Width and height in pixels."""

# Pillow warns from 89 megapixels on; MAX_PIXELS is the limit here.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def list_images(folder: Path, recursive: bool = False) -> list[Path]:
    return list_files(folder, IMAGE_SUFFIXES, recursive)


def _too_large(path: Path) -> InputError:
    return InputError(f"{path} is larger than the limit of {MAX_PIXELS // 10**6} megapixels. Shrink it.")


@contextmanager
def _opened(path: Path, content: bytes | None) -> Iterator[Image.Image]:
    try:
        with Image.open(path if content is None else io.BytesIO(content), formats=_FORMATS) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise _too_large(path)
            yield picture
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise _too_large(path) from error
    except UnidentifiedImageError as error:
        raise InputError(f"{path} is not a JPEG, PNG, BMP, TIFF, WebP, PNM or GIF image.") from error
    except (OSError, ValueError, SyntaxError, EOFError, TypeError) as error:
        cause = getattr(error, "strerror", None) or f"the image is damaged ({error})"
        raise InputError(f"Cannot read {path}: {cause}.") from error


def image_header(path: Path, content: bytes | None = None) -> tuple[Size, int]:
    """The upright size and the EXIF orientation (1 to 8; from 5 on the sides swap), without decoding."""
    with _opened(path, content) as picture:
        # The PNG reader's own getexif decodes the whole picture.
        orientation = Image.Image.getexif(picture).get(ExifTags.Base.Orientation, 1)
        orientation = int(orientation) if orientation in range(1, 9) else 1
        swapped = orientation > 4 and picture.format != "TIFF"  # a TIFF reports its upright size
        return (picture.height, picture.width) if swapped else picture.size, orientation


def _to_8_bits(pixels: np.ndarray) -> np.ndarray:
    """Machine-vision cameras store 10 or 12 bits unscaled in 16, which would come out nearly black."""
    pixels = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0).clip(0)
    peak = float(pixels.max())
    white = next((level for level in (1, 255, 1023, 4095, 65535) if peak <= level), peak)
    return cv2.convertScaleAbs(pixels, alpha=255 / white)


def _has_deep_colour(picture: Image.Image) -> bool:
    """Pillow keeps only the upper byte of 16-bit colour."""
    return picture.mode == "RGB" and any(";16" in str(tile.args) for tile in getattr(picture, "tile", ()))


def read_image_and_alpha(
    path: Path, content: bytes | None = None, max_side_px: int | None = None
) -> tuple[np.ndarray, np.ndarray | None]:
    """The colours, and the straight alpha if the file has any. `content` stands in for the file's bytes."""
    alpha = None
    with _opened(path, content) as picture:
        if max_side_px:  # a JPEG decodes much faster at a fraction of its size
            zoom = max_side_px / max(picture.size)
            picture.draft(None, (max(1, int(picture.width * zoom)), max(1, int(picture.height * zoom))))
        deep_colour = _has_deep_colour(picture) and picture.format != "BMP"
        picture.load()
        ImageOps.exif_transpose(picture, in_place=True)
        if deep_colour:
            encoded = np.frombuffer(content or path.read_bytes(), np.uint8)
            deep = cv2.imdecode(encoded, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
            if deep is None:
                raise ValueError("its 16-bit colours cannot be decoded")
            image = _to_8_bits(deep)
        elif picture.mode[0] in "IF":
            image = cv2.cvtColor(_to_8_bits(np.asarray(picture)), cv2.COLOR_GRAY2BGR)
        elif picture.has_transparency_data:
            pixels = np.asarray(picture.convert("RGBA"))
            image, alpha = cv2.cvtColor(pixels, cv2.COLOR_RGBA2BGR), pixels[..., 3].copy()
        else:
            pixels = np.asarray(picture if picture.mode in ("RGB", "L") else picture.convert("RGB"))
            image = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR if pixels.ndim == 3 else cv2.COLOR_GRAY2BGR)
    if max_side_px:
        return shrink(image, max_side_px), None if alpha is None else shrink(alpha, max_side_px)
    return image, alpha


def read_image(path: Path, content: bytes | None = None, max_side_px: int | None = None) -> np.ndarray:
    """The picture as it is seen: transparent parts turn mid-grey, since their hidden colours mean nothing."""
    image, alpha = read_image_and_alpha(path, content, max_side_px)
    if alpha is None or alpha.min() == 255:
        return image
    opacity = alpha.astype(np.float32) / 255
    return cv2.blendLinear(image, np.full_like(image, 128), opacity, 1 - opacity)


def shrink(image: np.ndarray, max_side_px: int) -> np.ndarray:
    """The image with its longer side no more than `max_side_px`."""
    zoom = max_side_px / max(image.shape[:2])
    if zoom >= 1:
        return image
    size = max(1, round(image.shape[1] * zoom)), max(1, round(image.shape[0] * zoom))
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def check_picture_name(path: Path) -> None:
    """Refuse a name that `write_image` cannot serve, before any work is done."""
    if path.suffix.lower() not in _WRITABLE:
        raise InputError(f"{path}: a picture's name must end in one of {', '.join(sorted(_WRITABLE))}.")


def write_image(path: Path, image: np.ndarray) -> None:
    """Write grey, BGR or BGRA atomically, in the format that the suffix names."""
    check_picture_name(path)
    done, encoded = cv2.imencode(path.suffix.lower(), image)
    if not done:
        raise InputError(f"{path}: this format cannot hold {image.shape[1]} × {image.shape[0]} pixels.")
    write_atomically(path, encoded.tobytes())


def video_frames(path: Path) -> Iterator[np.ndarray]:
    """The frames of a video file, upright, one at a time."""
    if not path.is_file():
        raise InputError(f"{path} is not a file.")
    # An absolute path cannot be mistaken for a URL or a device.
    video = cv2.VideoCapture(for_opencv(str(path.absolute())))
    try:
        if video.get(cv2.CAP_PROP_FRAME_WIDTH) * video.get(cv2.CAP_PROP_FRAME_HEIGHT) > MAX_PIXELS:
            raise _too_large(path)
        more, frame = video.read()
        if not more:
            raise InputError(f"{path} is not a readable video: it is empty, cut short or of another type.")
        while more:
            yield frame
            more, frame = video.read()
    finally:
        video.release()
