"""The request socket: an image in, its detections out."""

import itertools
import threading
import time
from collections.abc import Callable

import zmq

from bananarig.live import messages
from bananarig.live.messages import Json
from engine.errors import InputError
from rigs.closable import Closable
from rigs.zeromq import wire
from rigs.zeromq.endpoint import Endpoint
from rigs.zeromq.inbox import Frame
from rigs.zeromq.keys import Security
from rigs.zeromq.receiver import split_request

_BARE_IMAGE_HEADER = b'{"msg": "request"}'


class RequestServer(Closable):
    """Answers every request, good or bad, since a REQ client can do nothing else until it has its reply."""

    def __init__(self, address: str, security: Security) -> None:
        self._endpoint = Endpoint(zmq.ROUTER, address, bind=True, security=security)
        self.address = self._endpoint.address
        self._numbers = itertools.count()

    def serve(
        self, answer: Callable[[Frame], Json], reject: Callable[[str, str], None], stop: threading.Event
    ) -> None:
        while not stop.is_set():
            parts = self._endpoint.receive(0.1)
            if parts is None:
                continue
            route, request = split_request(parts)
            try:
                reply = answer(self._frame(request))
            except (wire.BadMessage, InputError) as error:
                reject(self.address, str(error))
                reply = {"version": messages.VERSION, "error": str(error)}
            self._endpoint.send([*route, messages.encode(reply)])

    def _frame(self, request: list[memoryview]) -> Frame:
        received_at = time.time()
        message = wire.parse([_BARE_IMAGE_HEADER, *request] if len(request) == 1 else request)
        header, number = message.header, next(self._numbers)
        return Frame(
            source=self.address,
            camera=header.camera,
            number=number if header.frame is None else header.frame,
            captured_at=header.captured_at or received_at,
            received_at=received_at,
            image=message.decode(),
        )

    def close(self) -> None:
        self._endpoint.close()
