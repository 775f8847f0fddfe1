"""LED strips on a WLED controller, over its USB port. Each segment is one lamp."""

import json
import time
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from rigs.errors import DeviceTimeout
from rigs.lights.base import Lights, distinct
from rigs.serial_link import SerialLink, SerialSettings

_BOOT_S = 3.0
_RETRY_S = 0.5


class _Segment(BaseModel):
    id: int


class _State(BaseModel):
    seg: list[_Segment]


class Reply(BaseModel):
    state: _State | None = None
    error: int | None = None


def parse_reply(line: str) -> Reply | None:
    try:
        return Reply.model_validate_json(line)
    except ValidationError:
        return None


class WledLights(Lights):
    class Settings(SerialSettings, Lights.Settings):
        segments: Annotated[list[Annotated[int, Field(ge=0, le=63)]], AfterValidator(distinct)] = Field(
            default=[0], min_length=1
        )

        @property
        def lamp_names(self) -> list[str]:
            return [f"WLED segment {segment}" for segment in self.segments]

    def _open(self) -> None:
        self._link = SerialLink(self.name, self.settings)
        deadline_s = time.monotonic() + _BOOT_S + self.settings.timeout_s
        with self._link.closing_on_failure():
            while time.monotonic() < deadline_s:
                self._link.write(b"v")
                if any("WLED " in line for line in self._link.lines(_RETRY_S)):
                    return
            raise DeviceTimeout(
                f"{self.name}: no answer to the request for its version. WLED's serial port is dead if its "
                "pins (GPIO 1 and 3) drive LEDs."
            )

    def _set(self, levels: tuple[float, ...]) -> None:
        # Brightness, unlike colour, has no gamma by default. "tt" skips the fade; "v" asks for a reply.
        segments = [
            {"id": segment, "on": level > 0, "bri": max(1, round(level * 255)), "fx": 0, "col": [[255] * 3]}
            for segment, level in zip(self.settings.segments, levels, strict=True)
        ]
        request = {"on": any(levels), "bri": 255, "tt": 0, "seg": segments, "v": True}
        for _ in range(3):
            self._link.write(json.dumps(request, separators=(",", ":")).encode() + b"\n")
            reply = next(filter(None, map(parse_reply, self._link.lines(self.settings.timeout_s))), None)
            if reply and reply.state:
                missing = set(self.settings.segments) - {segment.id for segment in reply.state.seg}
                if missing:
                    raise self._error(f"there is no segment {min(missing)}. Add it on WLED's own page.")
                return
            time.sleep(0.1)
        problem = f"it answers with error {reply.error}" if reply else "it does not answer"
        raise DeviceTimeout(f"{self.name}: after three tries to set the lamps, {problem}.")

    def _close(self) -> None:
        try:
            super()._close()
        finally:
            self._link.close()
