"""Fitting the lens and the work plane to views of the board (Zhang's method, as OpenCV has it)."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from bananarig.calibration.board import BoardView
from bananarig.calibration.geometry import FORMAT_VERSION, Calibration
from engine.errors import InputError

_MIN_VIEWS = 5
_MIN_COVERAGE = 0.4
_MIN_TILT_SPREAD_DEG = 15
_MAX_ERROR_OF_DIAGONAL = 0.001
_SUNKEN_OF_DISTANCE = 0.03


class _Lens(NamedTuple):
    error_px: float
    matrix: np.ndarray
    distortion: np.ndarray
    rotations: Sequence[np.ndarray]
    translations: Sequence[np.ndarray]
    view_errors_px: np.ndarray


def coverage(views: Sequence[BoardView]) -> float:
    """The share of the picture that the corners span. Beyond it the lens is only extrapolated."""
    hull = cv2.convexHull(np.concatenate([view.points_px for view in views]))
    return float(cv2.contourArea(hull) / np.prod(views[0].image_size))


def fit(
    views: Sequence[BoardView],
    plane: BoardView,
    square_mm: float,
    thickness_mm: float = 0.0,
    plane_is_certain: bool = False,
) -> Calibration:
    """Calibrate from `views` at any poses and `plane`, in which the board lies on the work plane.

    Views that would give a plausible but wrong calibration are refused.
    """
    views = [plane, *views]
    if len({view.image_size for view in views}) > 1:
        raise InputError("The views differ in size. Take them all with one camera, at one resolution.")
    if len(views) < _MIN_VIEWS:
        raise InputError(
            f"The board shows in {len(views)} different views; at least {_MIN_VIEWS} are needed."
        )
    lens = _fit_lens(views, square_mm)
    blurred = lens.view_errors_px > max(0.5, 3 * np.median(lens.view_errors_px))
    if blurred[1:].any():
        views = [plane, *(view for view, bad in zip(views[1:], blurred[1:], strict=True) if not bad)]
        lens = _fit_lens(views, square_mm)
    _check_lens(lens, views)
    if not plane_is_certain:
        _check_plane_is_lowest(lens, views, square_mm)
    up = cv2.Rodrigues(lens.rotations[0])[0][:, 2]
    return Calibration(
        format="bananarig-calibration",
        version=FORMAT_VERSION,
        image_size=plane.image_size,
        focal_px=lens.matrix.diagonal()[:2].tolist(),
        principal_point_px=lens.matrix[:2, 2].tolist(),
        distortion=lens.distortion.ravel().tolist(),
        rotation=lens.rotations[0].ravel().tolist(),
        translation_mm=(lens.translations[0].ravel() - thickness_mm * up).tolist(),
        error_px=lens.error_px,
    )


def _on_board_mm(view: BoardView, square_mm: float) -> np.ndarray:
    return np.pad(view.points_squares * np.float32(square_mm), ((0, 0), (0, 1)))


def _fit_lens(views: Sequence[BoardView], square_mm: float) -> _Lens:
    # The third radial term runs wild beyond the corners seen, so it is free only if they fill the picture.
    flags = 0 if coverage(views) > 0.8 else cv2.CALIB_FIX_K3
    on_board, seen = [_on_board_mm(view, square_mm) for view in views], [view.points_px for view in views]
    try:
        error_px, matrix, distortion, rotations, translations, _, _, errors = cv2.calibrateCameraExtended(
            on_board, seen, views[0].image_size, None, None, flags=flags
        )
    except cv2.error as error:
        raise InputError(
            "No lens fits these views. Show more of the board, tilted in several ways."
        ) from error
    return _Lens(error_px, matrix, distortion, rotations, translations, errors.ravel())


def _check_lens(lens: _Lens, views: Sequence[BoardView]) -> None:
    worst_px = np.max(lens.view_errors_px)
    if not worst_px < _MAX_ERROR_OF_DIAGONAL * max(1000, np.hypot(*views[0].image_size)):
        raise InputError(
            f"The fit misses the corners by up to {worst_px:.1f} px. Glue the board to something flat, "
            "hold it still, and lock the camera's focus and zoom."
        )
    normals = np.array([cv2.Rodrigues(rotation)[0][:, 2] for rotation in lens.rotations])
    if (normals @ normals.T).min() > np.cos(np.radians(_MIN_TILT_SPREAD_DEG)):
        raise InputError(
            "The board faces the same way in every view. Tilt it by 20° to 40° in several of them."
        )
    if coverage(views) < _MIN_COVERAGE:
        raise InputError(
            f"The board has covered only {coverage(views):.0%} of the picture. Show it near the corners too."
        )


def _check_plane_is_lowest(lens: _Lens, views: Sequence[BoardView], square_mm: float) -> None:
    """No board can be held beneath the table, so a view that others sink through was not taken on it."""
    up, origin = cv2.Rodrigues(lens.rotations[0])[0][:, 2], lens.translations[0].ravel()
    lowest_mm = min(
        ((_on_board_mm(view, square_mm) @ cv2.Rodrigues(rotation)[0].T + shift.ravel() - origin) @ up).min()
        for view, rotation, shift in zip(views, lens.rotations, lens.translations, strict=True)
    )
    if lowest_mm < -_SUNKEN_OF_DISTANCE * abs(origin @ up):
        raise InputError(
            f"The last view does not seem to show the board on the work plane: other views reach "
            f"{-lowest_mm:.0f} mm beneath it. Name the photo that does with --plane PHOTO."
        )
