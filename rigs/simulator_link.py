"""The line to a simulator, for what has no wire protocol: its time, its person and its USB camera."""

import json
from typing import Any

import numpy as np
import zmq

from rigs.errors import DeviceError, DeviceTimeout

_FIRST_REPLY_S = 5
_REPLY_S = 60


class SimulatorLink:
    def __init__(self, port: int) -> None:
        self._name = f"simulator on port {port}"
        self._socket: zmq.Socket = zmq.Context.instance().socket(zmq.REQ)
        # Ctrl-C may leave a request unanswered, and closing the rig must still be able to send its own.
        self._socket.setsockopt(zmq.REQ_RELAXED, 1)
        self._socket.setsockopt(zmq.REQ_CORRELATE, 1)
        self._socket.connect(f"tcp://127.0.0.1:{port}")
        self._patience_s = _FIRST_REPLY_S

    def call(self, name: str, *arguments: Any) -> Any:
        self._socket.send_json([name, *arguments])
        if not self._socket.poll(self._patience_s * 1000):
            self._patience_s = 0
            raise DeviceTimeout(f"The {self._name} does not answer. Is `bananarig sim` still running?")
        self._patience_s = _REPLY_S
        header, *pixels = self._socket.recv_multipart()
        reply = json.loads(header)
        if "error" in reply:
            raise DeviceError(f"{self._name}: {reply['error']}")
        return np.frombuffer(pixels[0], np.uint8).reshape(reply["result"]) if pixels else reply["result"]

    def now_s(self) -> float:
        return self.call("now")

    def close(self) -> None:
        self._socket.close(linger=0)
