"""The precision-recall curves, and a sheet of the worst mistakes."""

from collections.abc import Sequence

import cv2
import numpy as np

from bananarig.evaluation.scoring import Case, ObjectScore
from bananarig.pictures.sheets import INK, blank, captioned, close_up, sheet

_FAINT = (228, 228, 228)
_MISS, _FALSE, _LABEL = (0, 160, 255), (50, 50, 230), (80, 190, 60)
_CURVES = (
    (178, 114, 0),
    (0, 94, 213),
    (115, 158, 0),
    (167, 121, 204),
    (0, 159, 230),
    (233, 180, 86),
    (0, 0, 0),
)
_PLOT_PX, _MARGIN_PX, _LINE_PX = 480, 64, 24
_TILE_PX, _COLUMNS, _ROWS = 192, 6, 3


def _text(canvas: np.ndarray, text: str, x: int, y: int, scale: float = 0.5) -> None:
    cv2.putText(canvas, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, scale, INK, 1, cv2.LINE_AA)


def curve_picture(scores: Sequence[ObjectScore], threshold: float) -> np.ndarray:
    """Precision over recall for each object, with a dot where the threshold lies."""
    height = 2 * _MARGIN_PX + max(_PLOT_PX, _LINE_PX * (len(scores) + 2))
    canvas = blank(_PLOT_PX + _MARGIN_PX + 340, height)

    def at(recall: float, precision: float) -> tuple[int, int]:
        return round(_MARGIN_PX + recall * _PLOT_PX), round(_MARGIN_PX + (1 - precision) * _PLOT_PX)

    for level in np.linspace(0, 1, 6):
        cv2.line(canvas, at(level, 0), at(level, 1), _FAINT)
        cv2.line(canvas, at(0, level), at(1, level), _FAINT)
        _text(canvas, f"{level:.1f}", *at(level - 0.02, -0.045))
        _text(canvas, f"{level:.1f}", *at(-0.07, level - 0.01))
    _text(canvas, "recall", *at(0.45, -0.1), 0.6)
    _text(canvas, "precision", *at(-0.07, 1.05), 0.6)
    left, top = at(1.06, 0.98)
    for index, score in enumerate(scores):
        colour, y = _CURVES[index % len(_CURVES)], top + index * _LINE_PX
        if len(score.curve):
            points = [at(0, score.curve[0, 2]), *(at(*row) for row in score.curve[:, 1:])]
            cv2.polylines(canvas, [np.array(points)], False, colour, 2, cv2.LINE_AA)
        if np.isfinite(score.precision + score.recall):
            cv2.circle(canvas, at(score.recall, score.precision), 6, colour, -1, cv2.LINE_AA)
        cv2.line(canvas, (left, y - 5), (left + 20, y - 5), colour, 3)
        figure = f"AP50 {score.ap50:.3f}" if score.label_count else "no labels"
        _text(canvas, f"{figure}  {score.name}", left + 30, y)
    _text(canvas, f"dots: threshold {threshold:g}", left, top + (len(scores) + 1) * _LINE_PX)
    return canvas


def _tile(name: str, case: Case, colour: tuple[int, int, int]) -> np.ndarray:
    """The box with its surroundings, and a caption."""
    x, y, width, height = case.box
    side = min(max(1.8 * max(width, height), 16), 2 * max(case.image.size))
    left, top, zoom = x + (width - side) / 2, y + (height - side) / 2, _TILE_PX / side
    picture = close_up(case.image.read(), zoom, -zoom * np.array([left, top]), _TILE_PX, _FAINT)
    labelled = [(label.box, _LABEL) for label in case.image.labels if label.name == name]
    for box, ink in [*labelled, (case.box, colour)]:
        near = (np.array(box[:2]) - (left, top)) * zoom
        corners = np.clip([near, near + np.array(box[2:]) * zoom], -9, _TILE_PX + 9).astype(int).tolist()
        cv2.rectangle(picture, *corners, ink, 2)
    return captioned(captioned(picture, case.image.path.name[-24:]), f"{case.score:.2f}  {name}")


def _section(title: str, cases: list[tuple[str, Case]], colour: tuple[int, int, int]) -> np.ndarray:
    tiles = [_tile(name, case, colour) for name, case in cases[: _COLUMNS * _ROWS]]
    title += f": the worst {len(tiles)} of {len(cases)}" if cases else ": none"
    tiles += [blank(_TILE_PX, 1)] * (_COLUMNS - len(tiles))  # room for the title
    return captioned(sheet(tiles, _COLUMNS), title, 0.7)


def mistakes_picture(scores: Sequence[ObjectScore]) -> np.ndarray:
    """The labels with the lowest scores, and the false matches with the highest."""
    misses = sorted(((s.name, case) for s in scores for case in s.misses), key=lambda pair: pair[1].score)
    false = sorted(
        ((s.name, case) for s in scores for case in s.false_matches), key=lambda pair: -pair[1].score
    )
    return sheet(
        [_section("Misses", misses, _MISS), _section("False matches (labels in green)", false, _FALSE)], 1
    )
