"""horus-fw 0.2, the Ciclop scanner's fork of GRBL 0.9."""

from typing import ClassVar

from firmware_sim.boards.base import Program, Rejected, words
from firmware_sim.boards.grbl import Grbl
from firmware_sim.world import World

_SETTINGS: dict[int, tuple[float, str]] = {
    0: (10, "step pulse, usec"),
    1: (25, "step idle delay, msec"),
    2: (0, "step port invert mask:{:08b}"),
    3: (6, "dir port invert mask:{:08b}"),
    4: (0, "step enable invert, bool"),
    5: (0, "limit pins invert, bool"),
    6: (0, "probe pin invert, bool"),
    10: (3, "status report mask:{:08b}"),
    11: (0.02, "junction deviation, deg"),
    12: (0.002, "arc tolerance, deg"),
    13: (0, "report inches, bool"),
    14: (1, "auto start, bool"),
    20: (0, "soft limits, bool"),
    21: (0, "hard limits, bool"),
    22: (0, "homing pull-off, mm"),
    **{100 + index: (3200 / 360, f"{axis}, step/deg") for index, axis in enumerate("xyz")},
    **{110 + index: (180.0, f"{axis} max rate, deg/sec") for index, axis in enumerate("xyz")},
    **{120 + index: (180.0, f"{axis} accel, deg/sec^2") for index, axis in enumerate("xyz")},
    **{130 + index: (1080.0, f"{axis} max travel, deg") for index, axis in enumerate("xyz")},
}
_ERRORS = {
    1: "Expected command letter",
    2: "Bad number format",
    3: "Invalid statement",
    4: "Value < 0",
    5: "Setting disabled",
    8: "Not idle",
    9: "Alarm lock",
    11: "Line overflow",
    22: "Undefined feed rate",
}


class Horus(Grbl):
    banner = "Horus 0.2 ['$' for help]"
    chatter = "[Enabled]"
    stock_settings = {number: value for number, (value, _) in _SETTINGS.items()}  # noqa: RUF012
    unlock_hint = "['$H'|'$X' to unlock]"
    unlocked = "[Caution: Unlocked]"
    alarms: ClassVar[dict[int, str]] = {
        1: "ALARM: Hard limit",
        2: "ALARM: Soft limit",
        3: "ALARM: Abort during cycle",
    }

    def __init__(self, world: World, pwm_lamps: bool = False) -> None:
        super().__init__(world, pwm_lamps=False, settings={})

    def _answer(self, line: str) -> Program:
        if len(line) > self.line_limit:
            self._say_error(11)
            line = line[self.line_limit + 1 :][: self.line_limit]  # the rest counts as a line of its own
        if line:
            yield from super()._answer(line)

    def _say_error(self, number: int) -> None:
        self._say(f"error: {_ERRORS.get(number, 'Unsupported command')}")

    def _identity(self) -> list[str]:
        return ["[0.2:]"]

    def _parser_state(self) -> str:
        return f"[G{int(not self._rapid)} G54 T0 F{self._feed:.0f}.]"

    def _setting_line(self, number: int) -> str:
        return f"{super()._setting_line(number)} ({_SETTINGS[number][1].format(int(self.settings[number]))})"

    def _gcode(self, line: str) -> Program:
        values = dict(words(line))
        if values.keys() - set("GMXFT") or values.get("G", 1) not in (1, 50):
            raise Rejected(20)
        if values.get("M", 17) not in (17, 18, 50, 70, 71):
            raise Rejected(20)
        if values.get("F", 0) < 0:
            raise Rejected(4)
        self._feed = values.get("F", self._feed)
        if values.get("M") == 50:
            self._say("0")
        if values.get("G") == 50:
            self.world.motion.zero(self.world.now_s)
            self._position = [0.0] * 3
        elif "X" in values:
            if not self._feed:
                raise Rejected(22)
            if not self._accepts_move():
                raise Rejected(20)
            self._rapid = False
            yield from self._move([values["X"], 0.0, 0.0], self._feed, rate_unit_s=1)
            yield from self._finish_motion()

    def _report(self) -> str:
        state = {"Hold:1": "Hold", "Hold:0": "Queue"}.get(self._state(), self._state())
        position = self._coordinates(self._machine_position())
        return f"<{state},MPos:{position},WPos:{position}>"
