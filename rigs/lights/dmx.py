"""Lamps on an Enttec DMX USB Pro or a compatible interface."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from rigs.errors import DeviceTimeout
from rigs.lights.base import MAX_LAMPS, Lights, distinct
from rigs.serial_link import SerialLink, SerialSettings

_START, _END = 0x7E, 0xE7
_SEND_DMX, _SERIAL_NUMBER = 6, 10
_MAX_PAYLOAD = 600
_FEWEST_CHANNELS = 24
_PROBES = 8  # interfaces built on an Arduino are deaf for 2 s after opening

_Channel = Annotated[int, Field(ge=1, le=512)]
_Lamp = Annotated[
    list[_Channel],
    Field(min_length=1),
    BeforeValidator(lambda given: given if isinstance(given, list) else [given]),
]


def encode_message(label: int, payload: bytes = b"") -> bytes:
    return bytes([_START, label]) + len(payload).to_bytes(2, "little") + payload + bytes([_END])


class MessageDecoder:
    """Finds (label, payload) messages among noise. They have no escaping, so it goes by their length."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[tuple[int, bytes]]:
        messages, buffer = [], self._buffer
        buffer += data
        while len(buffer) >= 5:
            length = int.from_bytes(buffer[2:4], "little")
            plausible = buffer[0] == _START and length <= _MAX_PAYLOAD
            if plausible and len(buffer) < length + 5:
                break
            if plausible and buffer[length + 4] == _END:
                messages.append((buffer[1], bytes(buffer[4 : length + 4])))
                del buffer[: length + 5]
            else:
                del buffer[0]
        return messages


class DmxLights(Lights):
    class Settings(SerialSettings, Lights.Settings):
        channels: list[_Lamp] = Field(min_length=1, max_length=MAX_LAMPS)
        """One entry per lamp: its channel, or a list of channels that dim together."""
        fixed: dict[_Channel, Annotated[int, Field(ge=0, le=255)]] = Field(default_factory=dict)
        """Channels that hold a value while any lamp is on, such as a master dimmer."""

        @model_validator(mode="after")
        def _channels_differ(self) -> Self:
            distinct([*self.fixed, *(channel for lamp in self.channels for channel in lamp)])
            return self

        @property
        def lamp_names(self) -> list[str]:
            return [f"DMX channel {'+'.join(map(str, lamp))}" for lamp in self.channels]

    def _open(self) -> None:
        self._link = SerialLink(self.name, self.settings)
        with self._link.closing_on_failure():
            self._probe()  # only now, since a request can interrupt the output

    def _probe(self) -> None:
        for _ in range(_PROBES):
            decoder = MessageDecoder()
            self._link.write(encode_message(_SERIAL_NUMBER))
            for data in self._link.chunks(self.settings.timeout_s / _PROBES):
                if any(label == _SERIAL_NUMBER for label, _ in decoder.feed(data)):
                    return
        raise DeviceTimeout(
            f"{self.name}: no answer to the request for its serial number. Is it a DMX USB Pro? "
            "An Open DMX USB does not work."
        )

    def _set(self, levels: tuple[float, ...]) -> None:
        values = {channel: value * any(levels) for channel, value in self.settings.fixed.items()}
        for lamp, level in zip(self.settings.channels, levels, strict=True):
            values |= dict.fromkeys(lamp, round(level * 255))
        # Slot 0 is the start code, which is 0 for dimmer levels.
        slots = bytes(values.get(slot, 0) for slot in range(max(_FEWEST_CHANNELS, *values) + 1))
        self._link.write(encode_message(_SEND_DMX, slots))

    def _close(self) -> None:
        try:
            super()._close()
        finally:
            self._link.close()
