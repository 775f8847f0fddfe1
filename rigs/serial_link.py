"""A serial port on which every wait has a deadline and every failure is a `DeviceError`."""

import errno
import socket
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import serial
from pydantic import Field

from rigs.device import Device
from rigs.errors import DeviceError

MAX_LINE_BYTES = 2**16
_POLL_S = 0.05


class SerialSettings(Device.Settings):
    port: str = Field(min_length=1, max_length=500)
    baud: int = Field(default=115200, ge=300, le=4_000_000)
    timeout_s: float = Field(default=3.0, ge=0.1, le=600)
    """How long a reply may take, on top of the time that a move needs."""


class LineDecoder:
    """Turns bytes, however they were cut up, into lines. Of an endless line it keeps the start."""

    def __init__(self) -> None:
        self._partial = bytearray()

    def feed(self, data: bytes) -> list[str]:
        lines = []
        for index, piece in enumerate(data.split(b"\n")):
            if index:
                lines.append(self._partial.decode("ascii", "replace").strip())
                self._partial.clear()
            self._partial += piece[: MAX_LINE_BYTES - len(self._partial)]
        return [line for line in lines if line]


class SerialLink:
    def __init__(self, name: str, settings: SerialSettings) -> None:
        self._name = name
        self._decoder = LineDecoder()
        self._lines: deque[str] = deque()
        self.lost = False
        try:
            self._port = serial.serial_for_url(
                settings.port,
                settings.baud,
                timeout=_POLL_S,
                write_timeout=settings.timeout_s,
                exclusive=True,
            )
        except Exception as error:  # pyserial's URL handlers and termios each raise their own kinds
            advice = {
                errno.EACCES: "Add yourself to the group that owns the port, usually dialout.",
                errno.EAGAIN: "Another program is using it.",
                errno.EBUSY: "Another program is using it.",
            }.get(getattr(error, "errno", 0), "Is it plugged in? `bananarig init` lists the ports.")
            raise DeviceError(f"{name}: the port cannot be opened ({error}). {advice}") from error
        if network := getattr(self._port, "_socket", None):
            # On socket://, a message that follows an unanswered one would otherwise be held back for 40 ms.
            network.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def write(self, data: bytes) -> None:
        with self._watching_for_loss():
            self._port.write(data)

    def chunks(self, timeout_s: float) -> Iterator[bytes]:
        """What arrives within the timeout, as it arrives."""
        deadline_s = time.monotonic() + timeout_s
        last_try = False
        while not last_try:
            last_try = time.monotonic() >= deadline_s
            data = bytearray()
            with self._watching_for_loss():
                data += self._port.read(1)
                while data and len(data) < 4096 and (waiting := self._port.in_waiting):
                    data += self._port.read(waiting)
            yield bytes(data)

    def lines(self, timeout_s: float) -> Iterator[str]:
        """The lines that arrive within the timeout. Those that the caller does not take stay for later."""
        chunks = self.chunks(timeout_s)
        while True:
            while self._lines:
                yield self._lines.popleft()
            if (data := next(chunks, None)) is None:
                return
            self._lines.extend(self._decoder.feed(data))

    def close(self) -> None:
        with suppress(OSError):
            self._port.close()

    @contextmanager
    def closing_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.close()
            raise

    @contextmanager
    def _watching_for_loss(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.lost = True
            raise DeviceError(f"{self._name}: the connection was lost ({error}). Check its cable.") from error
