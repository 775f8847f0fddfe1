"""Giving live detections their millimetres, and withholding them where they would be wrong."""

import logging
from collections.abc import Mapping, Sequence

from bananarig.calibration.geometry import Calibration
from bananarig.calibration.placing import place_part
from bananarig.live.messages import Json
from bananarig.model import Model
from engine.detection import Detection
from engine.errors import InputError
from rigs.zeromq.inbox import Frame

log = logging.getLogger(__name__)


class Locator:
    """Calibrations by camera name and heights by object name. The key None stands for any."""

    def __init__(
        self, calibrations: Mapping[str | None, Calibration], heights_mm: Mapping[str | None, float]
    ) -> None:
        self.problem = ""
        """Why millimetres were last withheld."""
        self._calibrations, self._heights_mm = calibrations, heights_mm
        self._only_camera: tuple[str, str] | None = None
        self._several_cameras = False
        if None in calibrations and len(calibrations) > 1:
            raise InputError("With several calibrations, name each one's camera: --calibration CAMERA=FILE.")
        lowest_mm = min(calibration.camera_position_mm[2] for calibration in calibrations.values())
        if max(heights_mm.values(), default=0) >= lowest_mm:
            raise InputError(f"--height reaches the camera, which is {lowest_mm:.0f} mm above the plane.")

    def check_names(self, names: Sequence[str]) -> None:
        """A height is never assumed: a wrong one gives a wrong place, and nothing would show it."""
        for name in self._heights_mm:
            if name is not None and name not in names:
                raise InputError(f"--height names {name!r}, but the model holds: {', '.join(names)}.")
        missing = [name for name in names if name not in self._heights_mm]
        if missing and None not in self._heights_mm:
            raise InputError(
                f"How far above the work plane is the visible face of {', '.join(missing)}? "
                "Give --height NAME=MM, or --height MM for all parts; 0 is right for a flat label."
            )

    def millimetres(
        self, frame: Frame, model: Model, detections: list[Detection], is_request: bool
    ) -> list[Json]:
        """For each detection, the keys to add to its message."""
        calibration = self._calibration(frame, is_request)
        return [self._keys(calibration, frame, model, found) if calibration else {} for found in detections]

    def _keys(self, calibration: Calibration, frame: Frame, model: Model, found: Detection) -> Json:
        height_mm = self._heights_mm.get(found.name, self._heights_mm.get(None))
        if height_mm is None:  # the object came with a reloaded model
            self._withhold(f"{found.name} has no --height")
            return {}
        place = place_part(calibration, model, frame.image, found, height_mm)
        if place is None:
            return {}
        return {key: round(float(value), 3) for key, value in place._asdict().items()} | {
            "height_mm": height_mm
        }

    def _calibration(self, frame: Frame, is_request: bool) -> Calibration | None:
        calibration = self._calibrations.get(frame.camera, self._calibrations.get(None))
        if calibration is None:
            return None
        if None in self._calibrations and not is_request:
            self._only_camera = self._only_camera or (frame.source, frame.camera)
            self._several_cameras |= self._only_camera != (frame.source, frame.camera)
            if self._several_cameras:
                self._withhold(
                    "there are several cameras. Name the calibrated one: --calibration CAMERA=FILE"
                )
                return None
        if frame.image.shape[1::-1] != calibration.image_size:
            width, height = calibration.image_size
            self._withhold(f"the calibration is for frames of {width} × {height} pixels, and these are not")
            return None
        return calibration

    def _withhold(self, reason: str) -> None:
        problem = f"No millimetres: {reason}."
        if not self.problem:
            log.warning("%s", problem)
        self.problem = problem
