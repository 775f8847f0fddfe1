"""One socket, opened safely: loopback or keys, bounded queues, and a link that mends itself."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

import zmq
from zmq.utils.monitor import recv_monitor_message

from rigs.closable import Closable
from rigs.errors import RigError
from rigs.zeromq.address import Address
from rigs.zeromq.keys import LOOPBACK_ONLY, KeyFolder, Security, admitting_clients
from rigs.zeromq.wire import MAX_IMAGE_BYTES, Part

# ZeroMQ hangs up on a larger part without a word. Below this we can still count the message and answer it.
MAX_PART_BYTES = 2 * MAX_IMAGE_BYTES
_RETRY_GRACE_S = 0.5
_LONGEST_POLL_S = 0.1
_JOIN_S = 0.3  # a waiting subscriber knocks every 0.1 to 0.2 s
_FLUSH_MS = 500


class Endpoint(Closable):
    """A bound or connected socket with a context of its own. Use it from one thread at a time."""

    def __init__(
        self,
        kind: int,
        address: str,
        *,
        bind: bool,
        security: Security = LOOPBACK_ONLY,
        queue_length: int = 8,
        on_broken_link: Callable[[], None] = lambda: None,
    ) -> None:
        where = Address.parse(address)
        if bind:
            security.check_listening(where)
        elif where.host == "*" or where.port == 0:
            raise RigError(f"Cannot connect to {address}: name the other side's host and port.")
        keys = KeyFolder(security.keys) if security.keys else None
        self._on_broken_link = on_broken_link
        self._lost_at: float | None = None
        with ExitStack() as stack:
            self.context = zmq.Context()
            stack.callback(self.context.destroy)
            self.context.setsockopt(zmq.LINGER, 0)
            self.socket = self._new_socket(kind, where, queue_length)
            if keys is not None:
                keys.apply(self.socket)
                if keys.is_server:
                    stack.enter_context(admitting_clients(self.context, keys))
            self.poller = zmq.Poller()
            self.poller.register(self.socket, zmq.POLLIN)
            self._monitor = None
            if not bind and kind == zmq.SUB:
                self._monitor = self.socket.get_monitor_socket(
                    zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED
                )
                self.poller.register(self._monitor, zmq.POLLIN)
                stack.callback(self.socket.disable_monitor)
            try:
                (self.socket.bind if bind else self.socket.connect)(str(where))
            except zmq.ZMQError as error:
                verb = "listen on" if bind else "connect to"
                raise RigError(f"Cannot {verb} {where}: {zmq.strerror(error.errno or 0)}.") from error
            self.address = self.socket.getsockopt_string(zmq.LAST_ENDPOINT) if bind else str(where)
            """With the real port, where port 0 was asked for."""
            self._opened_s = time.monotonic()
            self._cleanup = stack.pop_all()

    def _new_socket(self, kind: int, where: Address, queue_length: int) -> zmq.Socket:
        socket: zmq.Socket = self.context.socket(kind)
        socket.hwm = queue_length
        socket.maxmsgsize = MAX_PART_BYTES
        socket.ipv6 = where.host.startswith("[")
        # A peer that loses power sends no goodbye; only probes reveal that it has gone.
        socket.tcp_keepalive, socket.tcp_keepalive_idle = 1, 3
        socket.tcp_keepalive_intvl, socket.tcp_keepalive_cnt = 1, 5
        if kind == zmq.SUB:
            socket.subscribe(b"")
        if kind == zmq.PUB:
            socket.linger = _FLUSH_MS  # the last messages of a video must still go out
        return socket

    def wait_for_subscribers(self) -> None:
        """Give those who started before us time to connect: they miss whatever is published earlier."""
        time.sleep(max(0, self._opened_s + _JOIN_S - time.monotonic()))

    def send(self, parts: Sequence[Part]) -> None:
        """Queue a message, or drop it if there is no room. Never waits."""
        with suppress(zmq.Again):
            self.socket.send_multipart(parts, zmq.NOBLOCK, copy=False)

    def receive(self, timeout_s: float) -> list[memoryview] | None:
        """The next message; None after the timeout, or when another socket in `poller` has one."""
        deadline = time.monotonic() + timeout_s
        while True:
            wait_s = min(max(0.0, deadline - time.monotonic()), _LONGEST_POLL_S)
            ready = dict(self.poller.poll(round(1000 * wait_s)))
            if self._monitor is not None and ready.pop(self._monitor, 0):
                lost = recv_monitor_message(self._monitor)["event"] == zmq.EVENT_DISCONNECTED
                self._lost_at = time.monotonic() if lost else None
            elif self._lost_at is not None and time.monotonic() > self._lost_at + _RETRY_GRACE_S:
                # ZeroMQ retries after an ordinary hang-up, but never after a breach of the protocol.
                self._on_broken_link()
                self.reconnect()
                continue
            if self.socket in ready:
                return [part.buffer for part in self.socket.recv_multipart(copy=False)]
            if ready or not time.monotonic() < deadline:  # so that NaN ends the wait too
                return None

    def reconnect(self) -> None:
        """Start the connection afresh, forgetting whatever was queued."""
        self._lost_at = None
        with suppress(zmq.ZMQError):  # ZeroMQ may have given up the connection already
            self.socket.disconnect(self.address)
        self.socket.connect(self.address)

    def close(self) -> None:
        self._cleanup.close()
