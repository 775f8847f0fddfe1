"""What the pictures share: smooth lines, and tiles laid out with captions."""

from collections.abc import Sequence

import cv2
import numpy as np

PAPER, INK, ACCENT = (255, 255, 255), (45, 35, 30), (0, 160, 240)
Colour = tuple[int, int, int]
_SUBPIXEL_BITS = 4
_GAP_PX, _CAPTION_PX = 6, 20


def blank(width: int, height: int) -> np.ndarray:
    return np.full((height, width, 3), PAPER, np.uint8)


def as_colour(image: np.ndarray) -> np.ndarray:
    return np.asarray(cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)) if image.ndim == 2 else image[..., :3].copy()


def draw_lines(picture: np.ndarray, lines: np.ndarray, colour: Colour, width: float | np.ndarray) -> None:
    """Polylines [line, point, 2] in pixels; one that does not move is a dot. Those with NaN are left out."""
    for line, thickness in zip(lines, np.broadcast_to(width, len(lines)), strict=True):
        if np.isfinite(line).all():
            fixed = np.rint((line - 0.5) * (1 << _SUBPIXEL_BITS)).astype(np.int32)
            cv2.polylines(
                picture, [fixed], False, colour, max(1, round(thickness)), cv2.LINE_AA, _SUBPIXEL_BITS
            )


def draw_dots(picture: np.ndarray, points: np.ndarray, colour: Colour, width: float) -> None:
    draw_lines(picture, np.stack([points, points], axis=1), colour, width)


def close_up(
    image: np.ndarray, zoom: float, shift_px: np.ndarray, side_px: int, beyond: Colour
) -> np.ndarray:
    """A square picture in which the image's point p lies at `zoom * p + shift_px`."""
    if zoom < 1:  # warping alone would alias
        image = cv2.blur(image, (int(1 / zoom) | 1,) * 2)
    matrix = np.column_stack([zoom * np.eye(2), shift_px + (zoom - 1) / 2])
    return as_colour(
        cv2.warpAffine(image, matrix, (side_px, side_px), flags=cv2.INTER_CUBIC, borderValue=beyond)
    )


def captioned(tile: np.ndarray, text: str, scale: float = 0.45) -> np.ndarray:
    """The tile under a line of text."""
    strip = blank(tile.shape[1], round(_CAPTION_PX * scale / 0.45))
    cv2.putText(
        strip, text, (2, int(0.75 * len(strip))), cv2.FONT_HERSHEY_SIMPLEX, scale, INK, 1, cv2.LINE_AA
    )
    return np.vstack([strip, tile])


def sheet(tiles: Sequence[np.ndarray], columns: int, gap_px: int = _GAP_PX) -> np.ndarray:
    """Tiles in rows. Each row is as high as its highest."""
    width = max(tile.shape[1] for tile in tiles) + gap_px
    rows = []
    for start in range(0, len(tiles), columns):
        own = tiles[start : start + columns]
        rows.append(blank(min(columns, len(tiles)) * width + gap_px, max(map(len, own)) + gap_px))
        for column, tile in enumerate(own):
            left = gap_px + column * width
            rows[-1][: len(tile), left : left + tile.shape[1]] = tile
    return np.vstack([blank(rows[0].shape[1], gap_px), *rows])
