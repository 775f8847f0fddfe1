"""A camera, video file or URL, read without pause so that no old frame waits in a buffer."""

import sys
import threading
import time
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from rigs.closable import Closable
from rigs.errors import DeviceError, DeviceTimeout, RigError

REOPEN_PAUSE_S = 0.5
MAX_PIXELS = 120_000_000


class VideoFrame(NamedTuple):
    image: np.ndarray
    """BGR, uint8."""
    number: int
    """Counts from 0, and includes the frames that nobody fetched."""
    unix_time_s: float


def describe(source: int | str) -> str:
    """The source's name for messages, without the password that an RTSP address often holds."""
    if isinstance(source, str) and "://" in source:
        scheme, _, rest = source.partition("://")
        return f"camera {scheme}://{rest.rpartition('@')[2].partition('?')[0]}"
    return f"camera {source}"


def for_opencv(source: int | str) -> int | str:
    """Refuse a name with bytes that are not UTF-8, on which OpenCV crashes the process."""
    if str(source).encode(errors="replace").decode() != str(source):
        raise RigError(f"{describe(source)}: its path is not UTF-8 text. Rename the file or its folder.")
    return source


def open_capture(source: int | str, timeout_s: float) -> Any:
    """Open a `cv2.VideoCapture`, or say why not."""
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # our message replaces OpenCV's dozen
    if isinstance(source, int) or source.startswith("/dev/"):
        # DirectShow, unlike Windows' default backend, lets us choose the format and the white balance.
        capture = cv2.VideoCapture(
            for_opencv(source), cv2.CAP_DSHOW if sys.platform == "win32" else cv2.CAP_ANY
        )
        advice = "Is it plugged in, and not in use by another program? `bananarig init` lists cameras."
    else:
        is_url = "://" in source
        if not is_url and not Path(source).is_file():
            raise DeviceError(f"{describe(source)}: there is no such file.")
        timeout_ms = int(timeout_s * 1000)  # only the constructor takes these in time
        limits = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, timeout_ms, cv2.CAP_PROP_READ_TIMEOUT_MSEC, timeout_ms]
        name = source if is_url else str(Path(source).resolve())
        capture = cv2.VideoCapture(for_opencv(name), cv2.CAP_FFMPEG, limits)
        advice = "Check the address and the password." if is_url else "Is it a video?"
    if not capture.isOpened():
        raise DeviceError(f"{describe(source)} cannot be opened. {advice}")
    if capture.get(cv2.CAP_PROP_FRAME_WIDTH) * capture.get(cv2.CAP_PROP_FRAME_HEIGHT) > MAX_PIXELS:
        capture.release()
        raise DeviceError(
            f"{describe(source)}: its frames exceed the limit of {MAX_PIXELS // 10**6} megapixels."
        )
    return capture


class VideoStream(Closable):
    """Keeps the newest frame of a camera index, a device path, a video file or a URL.

    A file plays at its own frame rate, once unless `loop` is set. A lost camera is reopened up to `reopens`
    times in a row, or for ever if that is None.
    """

    def __init__(
        self,
        source: int | str,
        *,
        loop: bool = False,
        reopens: int | None = None,
        timeout_s: float = 10.0,
    ) -> None:
        source = int(source) if isinstance(source, str) and source.isdecimal() and len(source) < 5 else source
        self.name = describe(source)
        self.is_file = isinstance(source, str) and "://" not in source and Path(source).is_file()
        self._open = lambda: open_capture(source, timeout_s)
        self._loop, self._reopens = loop, reopens
        self.newest: VideoFrame | None = None
        self.ended = False
        """The file is over, the camera is lost for good, or the stream was closed."""
        self._error: DeviceError | None = None
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, args=[self._open()], name=self.name, daemon=True)
        self._thread.start()

    def read(self, after: int = -1, timeout_s: float = 10.0) -> VideoFrame | None:
        """The newest frame, once there is one numbered above `after`. None at the end of a file."""

        def arrived() -> bool:
            return self.newest is not None and self.newest.number > after

        with self._changed:
            if not self._changed.wait_for(lambda: arrived() or self.ended, timeout_s):
                raise DeviceTimeout(f"{self.name}: no frame in {timeout_s:g} s. Is it still connected?")
            if self._error and not arrived():
                raise self._error
            return self.newest if arrived() else None

    def close(self) -> None:
        self._closing.set()
        self._thread.join(2)  # a read from a dead camera can block for longer; the thread then tidies up

    def _run(self, capture: Any) -> None:
        failures = 0
        while True:
            failures = 0 if capture is not None and self._play(capture) else failures + 1
            if self.is_file and failures:
                self._error = DeviceError(f"{self.name}: the file holds no frame that can be read.")
            elif self._reopens is not None and failures > self._reopens:
                self._error = DeviceError(
                    f"{self.name} was lost, and {self._reopens} tries to reopen it failed. Check its cable."
                )
            finished = self._error or (self.is_file and not self._loop)
            if finished or self._closing.wait(0 if self.is_file else REOPEN_PAUSE_S):
                break
            try:
                capture = self._open()
            except DeviceError:
                capture = None
        with self._changed:
            self.ended = True
            self._changed.notify_all()

    def _play(self, capture: Any) -> bool:
        """Publish frames until a read fails. False if there was none."""
        rate_hz = capture.get(cv2.CAP_PROP_FPS) if self.is_file else 0
        interval_s = (1 / rate_hz if 0.1 <= rate_hz <= 1000 else 1 / 30) if self.is_file else 0
        due_s, before = time.monotonic(), self.newest
        try:
            while not self._closing.wait(max(0, due_s - time.monotonic())):
                succeeded, image = capture.read()
                if not succeeded:
                    break
                with self._changed:
                    self.newest = VideoFrame(image, self.newest.number + 1 if self.newest else 0, time.time())
                    self._changed.notify_all()
                due_s = max(due_s + interval_s, time.monotonic() - interval_s)
        except cv2.error:
            pass  # a corrupt frame counts as a failed read
        finally:
            capture.release()
        return self.newest is not before
