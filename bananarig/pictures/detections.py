"""Detections drawn on their image."""

from collections.abc import Iterable

import cv2
import numpy as np

from bananarig.model import Model
from bananarig.pictures.sheets import as_colour, draw_dots, draw_lines
from engine.detection import Detection
from engine.search import checked_image

_COLOURS = [(40, 215, 255), (255, 190, 70), (120, 230, 90), (200, 120, 255), (60, 140, 255), (230, 230, 90)]


def _draw_caption(
    picture: np.ndarray, text: str, corner: tuple[int, int], colour: tuple[int, ...], zoom: float = 1
) -> None:
    """Dark text on a coloured tab whose lower left is at `corner`, moved into the picture if need be."""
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
    picture = as_colour(checked_image(image))
    zoom = max(1.0, max(picture.shape[:2]) / 900)
    for found in reversed(list(detections)):
        strokes = np.array(model.line_drawing(found))
        colour, line = _COLOURS[model.names.index(found.name) % len(_COLOURS)], round(zoom)
        draw_lines(picture, strokes, (255, 255, 255), line)
        draw_dots(picture, found.landmarks, colour, 4 * line)
        x, y, width, height = map(round, found.box)
        cv2.rectangle(picture, (x, y), (x + width, y + height), colour, 2 * line)
        _draw_caption(picture, f"{found.name} {found.score:.2f}", (x - line, y), colour, zoom)
    return picture
