"""A camera on another machine that runs `bananarig camera`, or any imagezmq sender."""

import time

import numpy as np
from pydantic import Field

from rigs.cameras.base import Camera
from rigs.device import RigPath
from rigs.errors import DeviceTimeout
from rigs.zeromq.keys import Security
from rigs.zeromq.receiver import FrameReceiver


class RemoteCamera(Camera):
    class Settings(Camera.Settings):
        source: str
        keys: RigPath | None = None
        insecure: bool = False
        latency_s: float = Field(default=0.2, ge=0, le=30)
        """How old its frames are when they arrive. The sender's clock cannot be trusted to tell."""
        timeout_s: float = Field(default=10.0, ge=0.1, le=600)

    def _open(self) -> None:
        self._receiver = FrameReceiver(
            self.settings.source, Security(self.settings.keys, self.settings.insecure)
        )
        self.name = f"camera {self._receiver.source}"
        self._sender: str | None = None

    def _skip(self, duration_s: float) -> None:
        # A sender that waits for our replies gets rid of its own old frames only while we keep taking them.
        end_s = time.monotonic() + duration_s + self.settings.latency_s
        while time.monotonic() < end_s:
            self._read()
        self._read()

    def _read(self) -> np.ndarray:
        frame, inbox = self._receiver.receive(self.settings.timeout_s), self._receiver.inbox
        if frame is None:
            junk = f" {inbox.rejected} messages were dropped; the last: {inbox.last_rejection}." * bool(
                inbox.rejected
            )
            raise DeviceTimeout(
                f"{self.name}: no frame in {self.settings.timeout_s:g} s. "
                f"Is `bananarig camera` running there?{junk}"
            )
        if self._sender not in (None, frame.camera):
            raise self._error(f"both {self._sender!r} and {frame.camera!r} send to it. A rig has one camera.")
        self._sender = frame.camera
        return np.array(frame.image)

    def _close(self) -> None:
        self._receiver.close()
