"""Any camera that OpenCV opens: an index or device path, a video file, or a URL such as RTSP."""

import logging
import time
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pydantic import Field, ValidationInfo, field_validator

from rigs.cameras.base import Camera
from rigs.cameras.controls import CONTROL_NAMES, Controls
from rigs.cameras.stream import REOPEN_PAUSE_S, VideoStream, describe, open_capture
from rigs.device import Bench, beside_rig_file
from rigs.errors import DeviceError

_REOPENS = 3
_USUAL_BUFFERS = 4
_ADAPT_S = 0.7
_GAMMA = 2.2

_log = logging.getLogger(__name__)


class OpenCvSettings(Camera.Settings):
    source: int | str = 0
    width: int | None = Field(default=None, ge=32, le=16384)
    height: int | None = Field(default=None, ge=32, le=16384)
    exposure: float | None = None
    focus: float | None = None
    white_balance: float | None = None
    latency_s: float = Field(default=0.5, ge=0, le=30)
    """How old a network camera's frames are when they arrive."""
    timeout_s: float = Field(default=10.0, ge=0.1, le=600)

    @field_validator("source", mode="before")
    @classmethod
    def _understood(cls, source: Any, info: ValidationInfo) -> int | str:
        if str(source).isdecimal() and len(str(source)) < 4:
            return int(source)
        if not isinstance(source, str) or not source.isprintable() or not source:
            raise ValueError("it must be a camera's number, a file or a URL")
        return source if "://" in source else str(beside_rig_file(Path(source), info))


class OpenCvCamera(Camera):
    """Stands for whichever of the two drivers below suits the source."""

    Settings = OpenCvSettings

    def __new__(cls, settings: OpenCvSettings, bench: Bench | None = None) -> "OpenCvCamera":
        is_local = isinstance(settings.source, int) or settings.source.startswith("/dev/")
        return super().__new__((UsbCamera if is_local else StreamCamera) if cls is OpenCvCamera else cls)


class UsbCamera(OpenCvCamera):
    """Its queue of old frames has a known length, so counting is enough to get past them."""

    def _open(self) -> None:
        self.name = describe(self.settings.source)
        self._held: dict[str, float] = {}
        self._connect()
        wanted = self.settings.width, self.settings.height
        size = self._capture.get(cv2.CAP_PROP_FRAME_WIDTH), self._capture.get(cv2.CAP_PROP_FRAME_HEIGHT)
        if any(asked not in (None, given) for asked, given in zip(wanted, size, strict=True)):
            _log.warning("%s: the size in the rig file is not on offer; using %d × %d.", self.name, *size)

    def _new_capture(self) -> Any:
        return open_capture(self.settings.source, self.settings.timeout_s)

    def _connect(self) -> None:
        capture = self._capture = self._new_capture()
        self._controls = Controls(capture)
        size = {
            cv2.CAP_PROP_FRAME_WIDTH: self.settings.width,
            cv2.CAP_PROP_FRAME_HEIGHT: self.settings.height,
        }
        if any(size.values()):
            # Uncompressed formats are slow at large sizes. V4L2 wants the format first, DirectShow last.
            compressed = (cv2.CAP_PROP_FOURCC, cv2.VideoWriter_fourcc(*"MJPG"))
            for key, value in [compressed, *size.items(), compressed]:
                if value:
                    capture.set(key, value)
        capture.set(cv2.CAP_PROP_BUFFERSIZE, 2)  # with a single buffer, every second frame is lost
        self._buffers = 2 if capture.get(cv2.CAP_PROP_BUFFERSIZE) == 2 else _USUAL_BUFFERS
        if self._held:
            self._controls.hold(self._held)

    def lock(self, values: dict[str, float] | None = None) -> dict[str, float]:
        given = {name: getattr(self.settings, name) for name in CONTROL_NAMES}
        values = {name: value for name, value in given.items() if value is not None} | (values or {})
        automatic = self.fresh_frame(_ADAPT_S).mean()
        self._held = self._controls.hold(values)
        # Many cameras hide the exposure that they chose, and jump to an old one when switched to manual.
        for _ in range(5 if "exposure" in self._held and "exposure" not in values else 0):
            factor = float(np.clip((automatic + 1) / (self.fresh_frame(0.1).mean() + 1), 0.5, 2)) ** _GAMMA
            exposure = self._controls.scaled_exposure(self._held["exposure"], factor)
            if 0.85 < factor < 1.18 or exposure == self._held["exposure"]:
                break
            self._held = self._controls.hold(self._held | {"exposure": exposure})
        for name, value in values.items():
            if self._held.get(name) != value:
                _log.warning(
                    "%s: %s is %s, not %g.", self.name, name, self._held.get(name, "automatic"), value
                )
        return self._held

    def _skip(self, duration_s: float) -> None:
        # Grabbing throughout, unlike sleeping, also empties a queue that is longer than the camera admits.
        end_s = self.bench.now_s() + duration_s
        while duration_s and self.bench.now_s() < end_s:
            self._grab()
        for _ in range(self._buffers + 1):
            self._grab()

    def _read(self) -> np.ndarray:
        for _ in range(_REOPENS):
            self._grab()
            succeeded, frame = self._capture.retrieve()
            if succeeded:
                return frame
        raise self._error("its frames cannot be decoded. Try a smaller size or another USB port.")

    def _grab(self) -> None:
        if self._capture.grab():
            return
        for _ in range(_REOPENS):
            self._capture.release()
            time.sleep(REOPEN_PAUSE_S)
            try:
                self._connect()
            except DeviceError:
                continue
            if all(self._capture.grab() for _ in range(10)):  # the first frames are often dark
                _log.warning("%s was lost, and has been reopened.", self.name)
                return
        raise self._error(f"it was lost, and {_REOPENS} tries to reopen it failed. Check its cable.")

    def _close(self) -> None:
        self._controls.release(list(self._held))
        self._capture.release()


class StreamCamera(OpenCvCamera):
    """A network's buffers have no known length, so a thread keeps them empty."""

    def _open(self) -> None:
        settings = self.settings
        self._stream = VideoStream(settings.source, loop=True, reopens=_REOPENS, timeout_s=settings.timeout_s)
        self.name = self._stream.name
        self._last_number = -1

    def _skip(self, duration_s: float) -> None:
        time.sleep(duration_s + (0 if self._stream.is_file else self.settings.latency_s))
        # The frame after the newest may already be on its way.
        self._last_number = self._stream.newest.number + 1 if self._stream.newest else 0

    def _read(self) -> np.ndarray:
        frame = self._stream.read(self._last_number, self.settings.timeout_s)
        if frame is None:
            raise self._error("its stream has ended.")
        self._last_number = frame.number
        return frame.image

    def _close(self) -> None:
        self._stream.close()
