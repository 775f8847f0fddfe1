"""Detections drawn on their image."""

import unicodedata
from collections.abc import Iterable

import cv2
import numpy as np

from bananarig.model import Model
from engine.detection import Detection

_COLOURS = [(40, 215, 255), (255, 190, 70), (120, 230, 90), (200, 120, 255), (60, 140, 255), (230, 230, 90)]
_SUBPIXEL_BITS = 4


def _fixed(points: np.ndarray) -> np.ndarray:
    return np.round((points - 0.5) * (1 << _SUBPIXEL_BITS)).astype(np.int32)


def draw_caption(
    picture: np.ndarray, text: str, corner: tuple[int, int], colour: tuple[int, ...], zoom: float = 1
) -> None:
    """Dark text on a coloured tab whose lower left is at `corner`, moved into the picture if need be."""
    text = unicodedata.normalize("NFC", text)
    (width, height), descent = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.5 * zoom, 1)
    left, bottom = max(0, min(corner[0], picture.shape[1] - width - 6)), max(corner[1], height + descent + 2)
    cv2.rectangle(
        picture, (left, bottom - height - descent - 2), (left + width + 6, bottom), colour, cv2.FILLED
    )
    cv2.putText(
        picture,
        text,
        (left + 3, bottom - descent),
        cv2.FONT_HERSHEY_SIMPLEX,
        0.5 * zoom,
        (20, 20, 20),
        round(zoom),
        cv2.LINE_AA,
    )


def draw_detections(image: np.ndarray, detections: Iterable[Detection], model: Model) -> np.ndarray:
    """A BGR copy of the image with each detection's box, name, score, landmarks and matched line drawing."""
    picture = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image[..., :3].copy()
    zoom = max(1.0, max(picture.shape[:2]) / 900)
    for found in reversed(list(detections)):
        colour, line = _COLOURS[model.names.index(found.name) % len(_COLOURS)], round(zoom)
        strokes = [_fixed(stroke) for stroke in model.line_drawing(found)]
        cv2.polylines(picture, strokes, False, (255, 255, 255), line, cv2.LINE_AA, _SUBPIXEL_BITS)
        for point in _fixed(found.landmarks[np.isfinite(found.landmarks).all(axis=1)]).tolist():
            cv2.circle(
                picture, point, 2 * line << _SUBPIXEL_BITS, colour, cv2.FILLED, cv2.LINE_AA, _SUBPIXEL_BITS
            )
        x, y, width, height = map(round, found.box)
        cv2.rectangle(picture, (x, y), (x + width, y + height), colour, 2 * line)
        draw_caption(picture, f"{found.name} {found.score:.2f}", (x - line, y), colour, zoom)
    return picture
