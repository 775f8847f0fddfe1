"""Pictures of labels: a frame with its mask, box and grid, and a sheet of a whole recording."""

from pathlib import Path

import cv2
import numpy as np

from acquisition.formats.reading import box_corners
from acquisition.labelling.recordings import Labelled, label_recording
from acquisition.labelling.store import PoseLabel
from acquisition.recording import Recording
from bananarig.pictures.sheets import INK, PAPER, Colour, captioned, close_up, draw_dots, draw_lines, sheet
from engine.backgrounds import evenly
from engine.grid import NODES_ALONG_LONGER_SIDE

_KEPT, _LEFT_OUT = (60, 214, 255), (95, 95, 255)
_TILE_PX, _COLUMNS, _MOST_TILES = 240, 6, 24


def draw_label(
    labelled: Labelled, label: PoseLabel, frame: int, side_px: int, marked: bool = True
) -> np.ndarray:
    """A square around the object in one of the pose's frames. What the mask leaves out is dimmed."""
    x, y, width, height = label.box if label.found else (0, 0, *label.size)
    zoom = side_px / (1.25 * max(width, height))
    shift = side_px / 2 - zoom * np.array([x + width / 2, y + height / 2])
    picture = close_up(labelled.frames(label)[frame].read(), zoom, shift, side_px, INK)
    if not (marked and label.found):
        return picture
    if label.mask:
        mask = close_up(label.mask.draw(label.size), zoom, shift, side_px, (0, 0, 0))[..., 0]
        inside = mask.astype(np.float32) / 255
        grey = cv2.cvtColor(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
        picture = cv2.blendLinear(picture, cv2.addWeighted(picture, 0.22, grey, 0.2, 0), inside, 1 - inside)
        outlines = cv2.findContours(mask >> 7, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
        cv2.drawContours(picture, outlines, -1, PAPER, 1, cv2.LINE_AA)
    colour = _KEPT if labelled.is_kept(label) else _LEFT_OUT
    draw_lines(picture, box_corners(label.box)[None, [0, 1, 2, 3, 0]] * zoom + shift, colour, 2)
    _draw_grid(picture, label.grid * zoom + shift, colour)
    return picture


def _draw_grid(picture: np.ndarray, nodes: np.ndarray, colour: Colour) -> None:
    rows, drawn = nodes.reshape(NODES_ALONG_LONGER_SIDE, -1, 2), picture.copy()
    for lines in rows, rows.swapaxes(0, 1):
        draw_lines(drawn, np.stack([lines[:-1], lines[1:]], axis=2).reshape(-1, 2, 2), PAPER, 1)
    cv2.addWeighted(picture, 0.6, drawn, 0.4, 0, picture)
    width_px = 3 + len(picture) / 125
    draw_dots(picture, nodes, INK, width_px + 2)
    draw_dots(picture, nodes, colour, width_px)


def recording_sheet(path: Path) -> np.ndarray:
    """A BGR picture of up to 24 poses, spread over the recording, with mask, box and grid."""
    labelled, tiles = label_recording(Recording(path)), []
    for place, label in enumerate(evenly(labelled.labels, _MOST_TILES)):
        frame = (place + place // _COLUMNS) % len(labelled.recording.plan.conditions)
        verdict = f"quality {label.quality:.2f}" if labelled.is_kept(label) else "left out"
        caption = f"{labelled.title(label)}  {verdict}".replace("°", "")  # OpenCV 4 draws ASCII alone
        tiles.append(captioned(draw_label(labelled, label, frame, _TILE_PX), caption, 0.38))
    return sheet(tiles, _COLUMNS)
