"""A calibrated camera, its file, and where a pixel lies on the work plane.

Plane coordinates are millimetres from the board's marked corner: x and y along its printed arrows, z up.
"""

import math
from functools import cached_property
from typing import Annotated, Literal, NamedTuple

import cv2
import numpy as np
from pydantic import BaseModel, Field

from acquisition.files import check_output, write_atomically
from acquisition.folders import PathName, as_path
from acquisition.versioned import read_versioned
from engine.errors import InputError

FORMAT_VERSION = 1

_Number = Annotated[float, Field(gt=-1e7, lt=1e7, allow_inf_nan=False)]
_Positive = Annotated[float, Field(gt=1, lt=1e7)]


class Place(NamedTuple):
    x_mm: float
    y_mm: float
    angle_deg: float
    """Counter-clockwise seen from above, from the plane's x axis to the learned picture's rightward axis."""


class Calibration(BaseModel, frozen=True, extra="forbid"):
    """The numbers follow OpenCV's camera model, in which a pixel's centre is its index."""

    format: Literal["bananarig-calibration"]
    version: int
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

    def to_image(self, points_mm: np.ndarray, heights_mm: np.ndarray | float = 0.0) -> np.ndarray:
        """The reverse of `to_plane`, for an array of any shape whose points are complex: x + iy."""
        places = np.stack(np.broadcast_arrays(points_mm.real, points_mm.imag, heights_mm), axis=-1)
        seen = places @ self._to_plane + self.translation_mm
        ideal = (seen[..., 0] + 1j * seen[..., 1]) / seen[..., 2]
        gain, shift = _lens_effect(ideal, self.distortion)
        (fx, fy), (cx, cy), bent = self.focal_px, self.principal_point_px, ideal * gain + shift
        return fx * bent.real + cx + 0.5 + 1j * (fy * bent.imag + cy + 0.5)

    def locate(self, center_px: tuple[float, float], roll_deg: float, height_mm: float = 0.0) -> Place | None:
        """Where a centre and roll in the image lie, at `height_mm` above the plane."""
        cos, sin = math.cos(math.radians(roll_deg)), math.sin(math.radians(roll_deg))
        offsets = np.array([(0, 0), (cos, -sin), (-sin, -cos)])
        center, right, up = self.to_plane(offsets + center_px, height_mm)
        right, up = right - center, up - center
        # Perspective shears the part's two axes; their mean is the rotation that the match measured.
        angle_deg = math.degrees(math.atan2(right[1] - up[0], right[0] + up[1]))
        return Place(float(center[0]), float(center[1]), angle_deg) if math.isfinite(angle_deg) else None

    def save(self, path: PathName, force: bool = False) -> None:
        path = as_path(path, "calibration file")
        check_output(path, force)
        write_atomically(path, self.model_dump_json(indent=2).encode() + b"\n")


def _lens_effect(ideal: np.ndarray, distortion: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The radial gain and the tangential shift of complex points."""
    k1, k2, p1, p2, k3 = distortion
    square, decentring = np.abs(ideal) ** 2, complex(p2, p1)
    gain = 1 + square * (k1 + square * (k2 + square * k3))
    return gain, 2 * square * decentring + ideal**2 * decentring.conjugate()


def _undistort(distorted: np.ndarray, distortion: tuple[float, ...]) -> np.ndarray:
    # OpenCV's undistortPoints stops after five rounds, pixels short behind a wide lens, and never says so.
    point = target = distorted[:, 0] + 1j * distorted[:, 1]
    with np.errstate(all="ignore"):
        for _ in range(100):
            gain, shift = _lens_effect(point, distortion)
            previous, point = point, (target - shift) / gain
            settled = np.abs(point - previous) < 1e-8
            if settled.all():
                break
    return np.where(settled[:, None], np.column_stack([point.real, point.imag]), np.nan)


def load_calibration(path: PathName) -> Calibration:
    """Read a file that `bananarig calibrate` wrote."""
    path = as_path(path, "calibration file")
    if not path.is_file():
        raise InputError(f"There is no calibration file {path}. `bananarig calibrate` makes one.")
    calibration = read_versioned(path, Calibration, FORMAT_VERSION, "`bananarig calibrate` makes a new one.")
    if calibration.camera_position_mm[2] <= 0:
        raise InputError(f"{path} puts the camera below the work plane. Calibrate again.")
    return calibration
