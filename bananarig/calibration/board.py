"""The ChArUco board: the sheet to print, and finding its corners in a picture."""

import io
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from acquisition.files import check_output_file, write_atomically
from acquisition.images import shrink
from acquisition.kinds import BOARD
from engine.errors import InputError

COLUMNS, ROWS = 10, 7
SQUARE_MM = 25
SHEET_MM = (279, 210)
"""Fits on both A4 and Letter. The board lies in its middle."""
PX_PER_MM = 12

_MIN_CORNERS = 12
_SEARCH_PX = 1600

_BOARD = cv2.aruco.CharucoBoard(
    (COLUMNS, ROWS), 1.0, 0.66, cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
)
# OpenCV counts from the top left, downwards. Our y points up, so that z points at the camera.
_CORNERS = np.array([(x, ROWS - y) for x, y, _ in _BOARD.getChessboardCorners()], np.float32)


@dataclass(frozen=True, eq=False)
class BoardView:
    """The board's inner corners in one picture."""

    image_size: tuple[int, int]
    indices: np.ndarray
    points_px: np.ndarray
    """(count, 2), in OpenCV's convention: a pixel's centre is its index."""

    @property
    def points_squares(self) -> np.ndarray:
        """The same corners on the board, in squares from its origin."""
        return _CORNERS[self.indices]

    def distance_px(self, other: "BoardView") -> float:
        """How far the corners that both views show have moved, on average."""
        _, mine, theirs = np.intersect1d(self.indices, other.indices, return_indices=True)
        moves = np.linalg.norm(self.points_px[mine] - other.points_px[theirs], axis=1)
        return float(moves.mean()) if len(moves) else np.inf


def find_board(image: np.ndarray) -> BoardView | None:
    """The board in a BGR picture; None if too little of it shows."""
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    if min(grey.shape) < 64:
        return None
    small = shrink(grey, _SEARCH_PX)
    corners, indices, _, _ = cv2.aruco.CharucoDetector(_BOARD).detectBoard(small)
    if indices is None or len(indices) < _MIN_CORNERS:
        return None
    rough = ((corners.reshape(-1, 2) + 0.5) * len(grey) / len(small) - 0.5).astype(np.float32)
    # Refine at full size, in a window that stops short of the markers. This also makes the result the same
    # in every OpenCV, some of which place ChArUco corners half a pixel off.
    square_px = np.sort(np.linalg.norm(rough[:, None] - rough, axis=2), axis=1)[:, 1].min()
    reach = max(2, int(0.13 * square_px))
    until = cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 50, 1e-3
    points = cv2.cornerSubPix(grey, rough, (reach, reach), (-1, -1), until).reshape(-1, 2)
    return BoardView((grey.shape[1], grey.shape[0]), indices.ravel(), points)


def board_sheet() -> Image.Image:
    """The whole sheet in grey, at PX_PER_MM."""
    sheet = Image.new("L", (SHEET_MM[0] * PX_PER_MM, SHEET_MM[1] * PX_PER_MM), 255)
    width, height = COLUMNS * SQUARE_MM * PX_PER_MM, ROWS * SQUARE_MM * PX_PER_MM
    left, top = (sheet.width - width) // 2, (sheet.height - height) // 2
    sheet.paste(Image.fromarray(_BOARD.generateImage((width, height))), (left, top))
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(4 * PX_PER_MM)

    def at(x_mm: float, y_mm: float) -> tuple[float, float]:
        return left + x_mm * PX_PER_MM, top + height - y_mm * PX_PER_MM

    pen.line([at(0, -5), at(30, -5)], 0, 5)
    pen.polygon([at(34, -5), at(29, -3.5), at(29, -6.5)], 0)
    pen.line([at(-5, 0), at(-5, 30)], 0, 5)
    pen.polygon([at(-5, 34), at(-3.5, 29), at(-6.5, 29)], 0)
    pen.line([at(-4, -4), at(0, 0)], 0, 3)  # the origin is the board's corner, not the letter
    for text, place in ("0", at(-6, -6)), ("x", at(38, -5)), ("y", at(-5, 39)):
        pen.text(place, text, 0, font, anchor="mm")
    note = f"bananarig  |  Print at 100 %. The {COLUMNS} squares must measure {COLUMNS * SQUARE_MM} mm."
    pen.text(at(COLUMNS * SQUARE_MM, -5), note, 0, font, anchor="rm")
    return sheet


def write_board(path: Path, force: bool) -> None:
    """Write the sheet as PDF or PNG, with its true size."""
    kind = path.suffix.lower().lstrip(".")
    if kind not in ("pdf", "png"):
        raise InputError(f"{path}: the board's name must end in .pdf or .png.")
    check_output_file(path, force, BOARD)
    content, dpi = io.BytesIO(), 25.4 * PX_PER_MM
    # In two tones a PDF keeps its edges sharp; grey would be stored as JPEG.
    board_sheet().convert("1", dither=Image.Dither.NONE).save(content, kind, dpi=(dpi, dpi))
    write_atomically(path, content.getvalue())
