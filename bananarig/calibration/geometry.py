"""A calibrated camera, its file, and where a pixel lies on the work plane.

Plane coordinates are millimetres from the board's marked corner: x and y along its printed arrows, z up.
"""

import math
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import cv2
import numpy as np
from pydantic import BaseModel, Field, ValidationError

from acquisition.files import check_output, write_atomically
from engine.errors import InputError

FORMAT_VERSION = 1
_MAX_FILE_BYTES = 2**16

_Number = Annotated[float, Field(gt=-1e7, lt=1e7, allow_inf_nan=False)]
_Positive = Annotated[float, Field(gt=1, lt=1e7)]


class Place(NamedTuple):
    x_mm: float
    y_mm: float
    angle_deg: float
    """Counter-clockwise seen from above, from the plane's x axis to the learned picture's rightward axis."""


class _Versioned(BaseModel, frozen=True):
    format: Literal["bananarig-calibration"]
    version: int


class Calibration(_Versioned, frozen=True, extra="forbid"):
    """The numbers follow OpenCV's camera model, in which a pixel's centre is its index."""

    image_size: tuple[Annotated[int, Field(gt=0)], Annotated[int, Field(gt=0)]]
    focal_px: tuple[_Positive, _Positive]
    principal_point_px: tuple[_Number, _Number]
    distortion: tuple[_Number, _Number, _Number, _Number, _Number]
    """k1, k2, p1, p2, k3."""
    rotation: tuple[_Number, _Number, _Number]
    """With `translation_mm`, from plane to camera coordinates; a Rodrigues vector."""
    translation_mm: tuple[_Number, _Number, _Number]
    error_px: _Number
    """Root mean square distance between the corners seen and the fit."""

    @cached_property
    def _to_plane(self) -> np.ndarray:
        return cv2.Rodrigues(np.array(self.rotation))[0].T

    @cached_property
    def camera_position_mm(self) -> np.ndarray:
        return -self._to_plane @ self.translation_mm

    @property
    def tilt_deg(self) -> float:
        """How far the camera is from looking straight down."""
        return math.degrees(math.acos(np.clip(-self._to_plane[2, 2], -1, 1)))

    def to_plane(self, points_px: np.ndarray, height_mm: float = 0.0) -> np.ndarray:
        """Where (n, 2) image points lie at that height above the plane; NaN where a ray never gets there."""
        target = (points_px - 0.5 - self.principal_point_px) / self.focal_px
        rays = np.column_stack([_undistort(target, self.distortion), np.ones(len(target))]) @ self._to_plane.T
        camera = self.camera_position_mm
        reach = (camera[2] - height_mm) / np.where(rays[:, 2] < -1e-6, -rays[:, 2], np.nan)
        return camera[:2] + np.where(reach > 0, reach, np.nan)[:, None] * rays[:, :2]

    def locate(self, center_px: tuple[float, float], roll_deg: float, height_mm: float = 0.0) -> Place | None:
        """A detection's place, for a part whose visible face is `height_mm` above the plane."""
        cos, sin = math.cos(math.radians(roll_deg)), math.sin(math.radians(roll_deg))
        offsets = np.array([(0, 0), (cos, -sin), (-sin, -cos)])
        center, right, up = self.to_plane(offsets + center_px, height_mm)
        right, up = right - center, up - center
        # Perspective shears the part's two axes; their mean is the rotation that the match measured.
        angle_deg = math.degrees(math.atan2(right[1] - up[0], right[0] + up[1]))
        return Place(float(center[0]), float(center[1]), angle_deg) if math.isfinite(angle_deg) else None

    def save(self, path: Path, force: bool = False) -> None:
        check_output(path, force)
        write_atomically(path, self.model_dump_json(indent=2).encode() + b"\n")


def _undistort(distorted: np.ndarray, distortion: tuple[float, ...]) -> np.ndarray:
    # OpenCV's undistortPoints stops after five rounds, pixels short behind a wide lens, and never says so.
    k1, k2, p1, p2, k3 = distortion
    target = distorted[:, 0] + 1j * distorted[:, 1]
    point, decentring = target, p2 + 1j * p1
    with np.errstate(all="ignore"):
        for _ in range(100):
            square = np.abs(point) ** 2
            tangential = 2 * square * decentring + point**2 * np.conj(decentring)
            previous, point = point, (target - tangential) / (1 + square * (k1 + square * (k2 + square * k3)))
            settled = np.abs(point - previous) < 1e-8
            if settled.all():
                break
    return np.where(settled[:, None], np.column_stack([point.real, point.imag]), np.nan)


def load_calibration(path: Path) -> Calibration:
    with path.open("rb") as file:
        text = file.read(_MAX_FILE_BYTES).decode("utf-8-sig", errors="replace")
    try:
        version = _Versioned.model_validate_json(text).version
        if version != FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {version}, and we read {FORMAT_VERSION}. Upgrade bananarig."
            )
        calibration = Calibration.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join([*map(str, first["loc"][:1]), first["msg"]])
        raise InputError(f"{path} is not a calibration from `bananarig calibrate` ({cause}).") from error
    if calibration.camera_position_mm[2] <= 0:
        raise InputError(f"{path} puts the camera below the work plane. Calibrate again.")
    return calibration
