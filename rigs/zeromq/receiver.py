"""Receiving frames from imagezmq senders."""

import threading
from contextlib import suppress
from functools import partial

import zmq

from rigs.closable import Closable
from rigs.zeromq import wire
from rigs.zeromq.address import HUB_PREFIX
from rigs.zeromq.endpoint import Endpoint
from rigs.zeromq.inbox import Arrival, Frame, Inbox
from rigs.zeromq.keys import LOOPBACK_ONLY, Security

_MAX_ROUTE_PARTS = 8


def split_request(parts: list[memoryview]) -> tuple[list[bytes], list[memoryview]]:
    """Part what a ROUTER socket received into the route, which must head the reply, and the request."""
    empty = (index for index, part in enumerate(parts[:_MAX_ROUTE_PARTS]) if len(part) == 0)
    end = next(empty, 0) + 1
    return [bytes(part) for part in parts[:end]], parts[end:]


class FrameReceiver(Closable):
    """Subscribes to a publisher at `tcp://…`, or binds `hub:tcp://…` and answers REQ senders.

    A thread keeps the socket drained, so the inbox always holds the newest frame. A REQ sender gets its reply
    when its frame is taken: it is slowed to the consumer's pace, and loses nothing.
    """

    def __init__(self, source: str, security: Security = LOOPBACK_ONLY, inbox: Inbox | None = None) -> None:
        self.inbox = inbox or Inbox()
        self._is_hub = source.startswith(HUB_PREFIX)
        self._endpoint = Endpoint(
            zmq.ROUTER if self._is_hub else zmq.SUB,
            source.removeprefix(HUB_PREFIX),
            bind=self._is_hub,
            security=security,
            on_broken_link=lambda: self.inbox.reject(
                self.source, "the link was cut by an oversized message, or by keys that do not match"
            ),
        )
        self.source = (HUB_PREFIX if self._is_hub else "") + self._endpoint.address
        """With the real port, where port 0 was asked for."""
        # Only one thread may touch a socket, so replies reach it through a pipe.
        self._replies_in = self._endpoint.context.socket(zmq.PULL)
        self._replies_in.bind("inproc://replies")
        self._replies_out = self._endpoint.context.socket(zmq.PUSH)
        self._replies_out.connect("inproc://replies")
        self._endpoint.poller.register(self._replies_in, zmq.POLLIN)
        self._reply_lock = threading.Lock()
        self._closed = False
        self._thread = threading.Thread(target=self._run, name=self.source, daemon=True)
        self._thread.start()

    def receive(self, timeout_s: float) -> Frame | None:
        """The newest frame not yet taken, or None after the timeout."""
        return self.inbox.take(timeout_s)

    def _run(self) -> None:
        while not self._closed:
            parts = self._endpoint.receive(0.1)
            while self._is_hub and self._replies_in.poll(0):
                self._endpoint.send(self._replies_in.recv_multipart())
            if parts is not None:
                self._accept(*(split_request(parts) if self._is_hub else ([], parts)))

    def _accept(self, route: list[bytes], parts: list[memoryview]) -> None:
        try:
            message = wire.parse(parts)
        except wire.BadMessage as error:
            self.inbox.reject(self.source, str(error))
            self._reply(route, f"ERROR: {error}".encode())
            return
        header, release = message.header, partial(self._reply, route, b"OK")
        self.inbox.put(
            Arrival(self.source, header.camera, message.decode, header.frame, header.captured_at, release)
        )

    def _reply(self, route: list[bytes], text: bytes) -> None:
        with self._reply_lock, suppress(zmq.Again):
            if self._is_hub and not self._closed:
                self._replies_out.send_multipart([*route, text], zmq.NOBLOCK)

    def close(self) -> None:
        with self._reply_lock:
            self._closed = True
        self._thread.join()
        self._endpoint.close()
