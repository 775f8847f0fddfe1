"""The robot's side: reading the live loop's detections, and asking it about single images."""

import json
from collections.abc import Iterator

import numpy as np
import zmq

from acquisition.folders import PathName, as_path
from bananarig.live.messages import TOPIC, VERSION, Json
from engine.errors import InputError
from rigs.closable import Closable
from rigs.errors import DeviceTimeout, RigError
from rigs.zeromq import wire
from rigs.zeromq.endpoint import Endpoint
from rigs.zeromq.keys import Security
from rigs.zeromq.sender import Requester


def _security(keys: PathName | None) -> Security:
    return Security(None if keys is None else as_path(keys, "keys folder"))


def _seconds(timeout_s: float) -> float:
    if not isinstance(timeout_s, int | float | np.number):
        raise InputError(f"The timeout must be a number of seconds, not {timeout_s!r}.")
    return float(timeout_s)


def _decode(text: bytes, address: str) -> Json:
    try:
        message = json.loads(text)
        version = message["version"]
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise RigError(f"{address} does not send bananarig's detections. Is it the right port?") from error
    if version != VERSION:
        raise RigError(
            f"{address} speaks protocol version {version}, and we read {VERSION}. Upgrade bananarig."
        )
    return message


class Subscriber(Closable):
    """Reads what `bananarig live --publish ADDRESS` sends, one dict per frame. Either side may start first.

    `keys` is this machine's folder from `bananarig keys`.
    """

    def __init__(self, address: str, keys: PathName | None = None) -> None:
        self._endpoint = Endpoint(zmq.SUB, address, bind=False, security=_security(keys), queue_length=1000)

    def receive(self, timeout_s: float = 5.0, *, fresh: bool = False) -> Json | None:
        """The next message, or None after the timeout.

        With `fresh`, skip everything published before this call: what a robot wants after a move.
        """
        if fresh:
            self._endpoint.reconnect()  # draining would not do: a full queue keeps the oldest messages
        parts = self._endpoint.receive(_seconds(timeout_s))
        if parts is None:
            return None
        return _decode(bytes(parts[-1]) if parts[0] == TOPIC else b"", self._endpoint.address)

    def __iter__(self) -> Iterator[Json]:
        """Every message in order, without end."""
        while True:
            if (message := self.receive()) is not None:
                yield message

    def close(self) -> None:
        self._endpoint.close()


class DetectionClient(Closable):
    """Asks `bananarig live --serve ADDRESS` for the detections in an image."""

    def __init__(self, address: str, keys: PathName | None = None) -> None:
        self._requester = Requester(address, _security(keys))

    def detect(self, image: np.ndarray, camera: str = "request", timeout_s: float = 10.0) -> Json:
        """The message for a grey or BGR uint8 image. `camera` chooses among several calibrations."""
        if not isinstance(image, np.ndarray):
            raise InputError(f"The image must be a numpy array, not {type(image).__name__}.")
        # The server would cut the link for a huge message, and leave us waiting without a cause.
        if image.dtype != np.uint8 or image.nbytes > wire.MAX_IMAGE_BYTES:
            raise InputError(
                f"The image must be uint8 and at most {wire.MAX_IMAGE_BYTES >> 20} MiB, "
                f"not {image.dtype} of shape {image.shape}."
            )
        address = self._requester.address
        reply = self._requester.request(wire.encode(camera, image), _seconds(timeout_s))
        if reply is None:
            raise DeviceTimeout(f"{address}: no reply in {timeout_s:g} s. Is it served, and with these keys?")
        message = _decode(reply, address)
        if "error" in message:
            raise InputError(f"{address} refused the image: {message['error']}")
        return message

    def close(self) -> None:
        self._requester.close()
