"""Cameras that send by themselves, and therefore need a simulator that runs in real time."""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import zmq

from firmware_sim.faults import Faults

_FRAME_S = 1 / 15
_JUNK = ([b"junk"], [b"{", b""], [b'{"msg": "sim", "dtype": "uint8", "shape": [9, 9, 3]}', b"too short"])


def _jpeg(image: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()


class MjpegCamera:
    """An IP camera. OpenCV reads it through FFmpeg, as it does RTSP."""

    def __init__(self, look: Callable[[], np.ndarray], faults: Faults) -> None:
        closing = self._closing = threading.Event()

        class Stream(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                self.send_response(200)
                self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
                self.end_headers()
                with suppress(OSError):
                    while not (
                        closing.wait(_FRAME_S)
                        or faults.active("camera-lost")
                        or faults.strikes("camera-glitch")
                    ):
                        jpeg = _jpeg(look())
                        head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                        self.wfile.write(head.encode() + jpeg + b"\r\n")

            def log_message(self, format: str, *args: object) -> None:
                """A camera does not write on our terminal."""

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Stream)
        self.source = f"http://127.0.0.1:{self._server.server_port}/video.mjpg"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def close(self) -> None:
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()


class ZeroMqCamera:
    """A Raspberry Pi that publishes frames in imagezmq's format."""

    def __init__(self, look: Callable[[], np.ndarray], faults: Faults) -> None:
        self._look, self._faults = look, faults
        self._socket: zmq.Socket = zmq.Context.instance().socket(zmq.PUB)
        self.source = f"tcp://127.0.0.1:{self._socket.bind_to_random_port('tcp://127.0.0.1')}"
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _run(self) -> None:
        while not self._closing.wait(1.0 if self._faults.strikes("camera-glitch") else _FRAME_S):
            for junk in _JUNK if self._faults.active("zeromq-junk") else ():
                self._socket.send_multipart(junk)
            if not self._faults.active("camera-lost"):
                self._socket.send_multipart([json.dumps({"msg": "sim"}).encode(), _jpeg(self._look())])

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._socket.close(linger=0)
