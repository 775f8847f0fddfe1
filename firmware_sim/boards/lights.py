"""Lamp controllers: the Enttec DMX USB Pro and WLED."""

import json
from typing import Any

from firmware_sim.boards.base import Board
from firmware_sim.world import World


class DmxUsbPro(Board):
    """Lamp 1 listens on channel 1, and so on. The last frame stays in force after the port closes."""

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self._received = bytearray()

    def receive(self, data: bytes) -> None:
        buffer = self._received
        buffer += data
        while True:
            del buffer[: buffer.find(0x7E) if 0x7E in buffer else len(buffer)]
            if len(buffer) < 4:
                return
            length = int.from_bytes(buffer[2:4], "little")
            if length <= 600 and len(buffer) < length + 5:
                return
            if length <= 600 and buffer[length + 4] == 0xE7:
                self._handle(buffer[1], bytes(buffer[4 : length + 4]))
                del buffer[: length + 5]
            else:
                del buffer[0]

    def _handle(self, label: int, payload: bytes) -> None:
        if label == 6 and 25 <= len(payload) <= 513 and payload[0] == 0:
            for lamp, value in enumerate(payload[1:]):
                self.world.set_lamp(lamp, value / 255)
        elif label == 10:
            self.output += bytes([0x7E, 10, 4, 0, 0xE7, 0x7E, 0x34, 0x02, 0xE7])  # no escaping, on purpose
        elif label == 3:
            self.output += bytes([0x7E, 3, 5, 0, 44, 1, 9, 1, 40, 0xE7])


class Wled(Board):
    """A strip with one segment per lamp."""

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self._received = b""
        self._state: dict[str, Any] = {"on": False, "bri": 128}
        self._segments = [
            {"id": index, "on": True, "bri": 255, "fx": 0, "col": [[255, 160, 0]]}
            for index in range(len(world.lamp_targets))
        ]

    def port_opened(self) -> None:
        self._received = b""
        self.output += b"Ada\r\n"

    def receive(self, data: bytes) -> None:
        self._received += data
        while self._received:
            if self._received.startswith(b"{"):
                text, end, rest = self._received.partition(b"\n")
                if not end:
                    return
                self._received = rest
                try:
                    self._apply(json.loads(text))
                except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
                    continue  # bad JSON gets no reply
            else:
                if self._received.startswith(b"v"):
                    self.output += b"WLED 2412040\r\n"
                self._received = self._received[1:]

    def _apply(self, request: dict[str, Any]) -> None:
        self._state |= {key: request[key] for key in self._state.keys() & request.keys()}
        for position, change in enumerate(request.get("seg", [])):
            if 0 <= (index := change.get("id", position)) < len(self._segments):
                self._segments[index] |= change
        state: dict[str, Any] = self._state | {"seg": self._segments}
        for segment in state["seg"]:
            colour = sum((value / 255) ** 2.8 for value in segment["col"][0][:3]) / 3
            level = state["on"] * segment["on"] * state["bri"] / 255 * segment["bri"] / 255 * colour
            self.world.set_lamp(segment["id"], level, fade_s=request.get("tt", 7.5) / 10)
        if request.get("v"):
            self.output += json.dumps({"state": state, "info": {"ver": "0.15.0"}}).encode() + b"\r\n"
