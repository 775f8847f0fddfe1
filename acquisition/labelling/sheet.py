"""Pictures of labels: a frame with its mask, box and grid, and a sheet of a whole recording."""

from pathlib import Path

import cv2
import numpy as np

from acquisition.images import read_image
from acquisition.labelling.recordings import Labelled, label_recording
from acquisition.labelling.store import PoseLabel
from acquisition.recording import Recording
from engine.grid import NODES_ALONG_LONGER_SIDE

_PAPER, _WHITE, _GREY = (32, 27, 24), (245, 245, 245), (165, 158, 152)
_YELLOW, _RED, _BLACK = (60, 214, 255), (95, 95, 255), (15, 15, 15)
_TILE_PX, _CAPTION_PX, _GAP_PX, _COLUMNS, _MOST_TILES = 240, 26, 8, 6, 24
_FRACTION_BITS = 4


def draw_label(
    labelled: Labelled, label: PoseLabel, frame: int, side_px: int, marked: bool = True
) -> np.ndarray:
    """A square around the object in one of the pose's frames. What the mask leaves out is dimmed."""
    x, y, width, height = label.box if label.found else (0, 0, *label.size)
    zoom = side_px / (1.25 * max(width, height))
    shift = side_px / 2 - zoom * np.array([x + width / 2, y + height / 2])

    def fitted(pixels: np.ndarray, border: tuple[int, ...]) -> np.ndarray:
        if zoom < 1:  # warping alone would alias
            size = np.maximum(1, np.rint(np.multiply(label.size, zoom))).astype(int)
            pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
        scale = zoom * np.divide(label.size, pixels.shape[1::-1])
        warp = np.column_stack([np.diag(scale), shift + (scale - 1) / 2])
        return cv2.warpAffine(pixels, warp, (side_px, side_px), borderValue=border)

    picture = fitted(read_image(labelled.frames(label)[frame].path), _PAPER)
    if not (marked and label.found):
        return picture
    if label.mask:
        mask = fitted(label.mask.draw(label.size), (0,))
        inside = mask.astype(np.float32) / 255
        grey = cv2.cvtColor(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
        picture = cv2.blendLinear(picture, cv2.addWeighted(picture, 0.22, grey, 0.2, 0), inside, 1 - inside)
        outlines = cv2.findContours(mask >> 7, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
        cv2.drawContours(picture, outlines, -1, _WHITE, 1, cv2.LINE_AA)
    corners = np.array([(x, y), (x + width, y), (x + width, y + height), (x, y + height)])
    colour = _YELLOW if labelled.is_kept(label) else _RED
    cv2.polylines(
        picture,
        [_fixed(corners * zoom + shift)],
        True,
        colour,
        1 + side_px // 600,
        cv2.LINE_AA,
        _FRACTION_BITS,
    )
    _draw_grid(picture, label.grid * zoom + shift, colour)
    return picture


def _fixed(points: np.ndarray) -> np.ndarray:
    return np.rint((points - 0.5) * 2**_FRACTION_BITS).astype(np.int32)


def _draw_grid(picture: np.ndarray, nodes: np.ndarray, colour: tuple[int, int, int]) -> None:
    rows = nodes.reshape(NODES_ALONG_LONGER_SIDE, -1, 2)
    links = [
        np.stack([lines[:-1], lines[1:]], axis=2).reshape(-1, 2, 2) for lines in (rows, rows.swapaxes(0, 1))
    ]
    drawn = picture.copy()
    present = [_fixed(link) for link in np.concatenate(links) if np.isfinite(link).all()]
    cv2.polylines(drawn, present, False, _WHITE, 1, cv2.LINE_AA, _FRACTION_BITS)
    cv2.addWeighted(picture, 0.6, drawn, 0.4, 0, picture)
    radius_px = 1.5 + len(picture) / 250
    for node in _fixed(nodes[np.isfinite(nodes[:, 0])]).tolist():
        for ring_px, ink in ((1.2, _BLACK), (0, colour)):
            radius = round((radius_px + ring_px) * 2**_FRACTION_BITS)
            cv2.circle(picture, node, radius, ink, cv2.FILLED, cv2.LINE_AA, _FRACTION_BITS)


def recording_sheet(path: Path) -> np.ndarray:
    """A BGR picture of up to 24 poses, spread over the recording, with mask, box and grid."""
    labelled = label_recording(Recording(path))
    chosen = np.unique(np.linspace(0, len(labelled.labels) - 1, _MOST_TILES).round().astype(int))
    columns, rows = min(_COLUMNS, len(chosen)), -(-len(chosen) // _COLUMNS)
    across_px, down_px = _TILE_PX + _GAP_PX, _TILE_PX + _CAPTION_PX + _GAP_PX
    sheet = np.full((rows * down_px + _GAP_PX, columns * across_px + _GAP_PX, 3), _PAPER, np.uint8)
    for place, index in enumerate(chosen):
        label = labelled.labels[index]
        left, top = _GAP_PX + place % columns * across_px, _GAP_PX + place // columns * down_px
        frame = (place + place // columns) % len(labelled.recording.plan.conditions)
        sheet[top : top + _TILE_PX, left : left + _TILE_PX] = draw_label(labelled, label, frame, _TILE_PX)
        kept = labelled.is_kept(label)
        # OpenCV 4 draws ASCII alone.
        caption = labelled.title(label).replace("°", "") + (
            f"  quality {label.quality:.2f}" if kept else "  left out"
        )
        origin = left + 2, top + _TILE_PX + 17
        cv2.putText(
            sheet, caption, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.38, _GREY if kept else _RED, 1, cv2.LINE_AA
        )
    return sheet
