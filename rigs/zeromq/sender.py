"""Sending frames to any imagezmq receiver."""

import time

import numpy as np
import zmq

from rigs.closable import Closable
from rigs.errors import RigError
from rigs.zeromq import wire
from rigs.zeromq.address import HUB_PREFIX
from rigs.zeromq.endpoint import Endpoint
from rigs.zeromq.keys import LOOPBACK_ONLY, Security

_MAX_NAME_LENGTH = 300  # fits a header however it is escaped


class Requester(Endpoint):
    """A REQ socket that survives a lost reply and a restart of the other side."""

    def __init__(self, address: str, security: Security = LOOPBACK_ONLY) -> None:
        super().__init__(zmq.REQ, address, bind=False, security=security)
        self.socket.req_relaxed = self.socket.req_correlate = 1

    def request(self, parts: list[bytes], timeout_s: float) -> bytes | None:
        """The reply, or None after the timeout."""
        self.send(parts)
        reply = self.receive(timeout_s)
        if reply is None:
            self.reconnect()  # or the request would be delivered later, stale
            return None
        return bytes(reply[0])


class FrameSender(Closable):
    """Binds `tcp://…` and publishes, or sends to the hub at `hub:tcp://…`. Raw, unless given a quality."""

    def __init__(
        self,
        address: str,
        camera: str,
        *,
        jpeg_quality: int | None = None,
        security: Security = LOOPBACK_ONLY,
    ) -> None:
        if len(camera) > _MAX_NAME_LENGTH:
            raise RigError(
                f"The camera's name is longer than {_MAX_NAME_LENGTH} characters. Shorten it with --name."
            )
        # Receivers drop a header that is not UTF-8, as a name from the command line may be.
        self._camera, self._jpeg_quality = camera.encode(errors="replace").decode(), jpeg_quality
        self._count = 0
        self._endpoint: Endpoint
        if address.startswith(HUB_PREFIX):
            self._endpoint = Requester(address.removeprefix(HUB_PREFIX), security)
            self.address = HUB_PREFIX + self._endpoint.address
        else:
            self._endpoint = Endpoint(zmq.PUB, address, bind=True, security=security)
            self.address = self._endpoint.address

    def wait_for_subscribers(self) -> None:
        self._endpoint.wait_for_subscribers()

    def send(self, image: np.ndarray, captured_at: float | None = None, timeout_s: float = 5.0) -> bool:
        """Send the next frame, numbered from 0. False if a hub did not take it in time."""
        parts = wire.encode(
            self._camera,
            image,
            frame=self._count,
            captured_at=captured_at or time.time(),
            jpeg_quality=self._jpeg_quality,
        )
        self._count += 1
        if not isinstance(self._endpoint, Requester):
            self._endpoint.send(parts)
            return True
        reply = self._endpoint.request(parts, timeout_s)
        if reply is not None and reply.startswith(b"ERROR: "):
            raise wire.BadMessage(
                f"{self.address} refused the frame: {reply[7:300].decode(errors='replace')}"
            )
        return reply is not None

    def close(self) -> None:
        self._endpoint.close()
