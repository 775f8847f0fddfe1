"""A serial port over TCP, which pyserial opens as `socket://` on every system."""

import socket
import time

from firmware_sim.boards.base import Board

# pyserial throws away what arrives while it opens a port, so a banner must wait, as a real one does.
_BOOT_S = 0.05
_SLOW_BOOT_S = 2.0


class SerialPort:
    """Carries bytes between a board and the newest host to connect. Connecting counts as opening the port."""

    def __init__(self, board: Board) -> None:
        self.board = board
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setblocking(False)
        self.url = f"socket://127.0.0.1:{self._listener.getsockname()[1]}"
        self._host: socket.socket | None = None
        self.boots_at_s: float | None = None
        """In real time, like the host's patience."""

    def sockets(self) -> list[socket.socket]:
        return [self._listener] + ([self._host] if self._host else [])

    def serve(self) -> None:
        """Pass on whatever has arrived, without waiting."""
        faults = self.board.world.faults
        while data := self._read():
            if self.boots_at_s is not None and faults.active("slow-boot"):
                continue
            self._boot()
            self.board.receive(data)
        try:
            host = self._listener.accept()[0]
        except (BlockingIOError, ConnectionError):
            pass
        else:
            self._hang_up()
            host.setblocking(False)
            host.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._host = host
            self.boots_at_s = time.monotonic() + (_SLOW_BOOT_S if faults.active("slow-boot") else _BOOT_S)
        if self.boots_at_s is not None and time.monotonic() >= self.boots_at_s:
            self._boot()

    def flush(self) -> None:
        faults = self.board.world.faults
        data = bytes(self.board.output)
        self.board.output.clear()
        if faults.active(self.board.unplug_fault):
            self._hang_up()
        if self._host is None or not data:
            return
        size = max(3, len(data) // 8) if faults.active("split-output") else len(data)
        try:
            for start in range(0, len(data), size):
                if start:
                    time.sleep(0.001)
                self._host.sendall(data[start : start + size])
        except OSError:
            self._hang_up()

    def close(self) -> None:
        self._hang_up()
        self._listener.close()

    def _boot(self) -> None:
        if self.boots_at_s is not None:
            self.boots_at_s = None
            self.board.output.clear()
            self.board.port_opened()

    def _read(self) -> bytes:
        try:
            data = self._host.recv(4096) if self._host else b""
        except BlockingIOError:
            return b""
        except OSError:
            data = b""
        if not data:
            self._hang_up()
        return data

    def _hang_up(self) -> None:
        if self._host:
            self._host.close()
        self._host = None
