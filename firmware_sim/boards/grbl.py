"""GRBL 1.1h, and its relatives grblHAL and FluidNC."""

import math
import re
from collections.abc import Callable
from typing import ClassVar

from firmware_sim.boards.base import AXES, GcodeBoard, Program, Rejected, words
from firmware_sim.world import World

STOCK_SETTINGS: dict[int, float] = {
    **{0: 10, 1: 25, 2: 0, 3: 0, 4: 0, 5: 0, 6: 0, 10: 1, 11: 0.01, 12: 0.002, 13: 0, 20: 0, 21: 0, 22: 0},
    **{23: 0, 24: 25.0, 25: 500.0, 26: 250, 27: 1.0, 30: 1000, 31: 0, 32: 0},
    **{
        base + axis: value
        for base, value in {100: 250.0, 110: 500.0, 120: 10.0, 130: 200.0}.items()
        for axis in range(3)
    },
}
"""Whole numbers are those that the firmware prints without decimals."""
TURNTABLE_SETTINGS: dict[int, float] = {
    **{1: 255, 100: 8.889, 101: 8.889, 110: 3600.0, 111: 3600.0, 120: 180.0, 121: 180.0}
}
_G_GROUPS = {
    0: "axes",
    1: "axes",
    92: "axes",
    4: "dwell",
    21: "units",
    90: "distance",
    91: "distance",
    94: "feed",
}


class Grbl(GcodeBoard):
    banner = "Grbl 1.1h ['$' for help]"
    chatter = "[MSG:Pgm End]"
    stock_settings = STOCK_SETTINGS
    line_limit = 79
    unlock_hint = "[MSG:'$H'|'$X' to unlock]"
    unlocked = "[MSG:Caution: Unlocked]"
    alarms: ClassVar[dict[int, str]] = {number: f"ALARM:{number}" for number in (1, 2, 3, 9)}

    def __init__(
        self, world: World, pwm_lamps: bool = False, settings: dict[int, float] | None = None
    ) -> None:
        self.settings = self.stock_settings | (TURNTABLE_SETTINGS if settings is None else settings)
        self.limit_closed = False
        self._watched_until_s = 0.0
        self._locked = self._deaf = self._owes_reply = False
        self._forget_modes()
        super().__init__(world, pwm_lamps)

    def receive(self, data: bytes) -> None:
        now_s, motion = self.world.now_s, self.world.motion
        for byte in data:
            if byte == 0x18:
                self.soft_reset()
            elif self._deaf or byte >= 0x80:
                continue
            elif byte == ord("?"):
                self._say(self._report())
                self._watched_until_s = motion.end_s()
            elif byte == ord("!"):
                self.feed_hold()
            elif byte == ord("~"):
                motion.resume(now_s)
            elif len(self._received) < self.receive_buffer_bytes:
                self._received.append(byte)
        self.run()

    def run(self) -> None:
        super().run()
        motion = self.world.motion
        # A host that polls, or has asked for a hold, is waiting for the motion to end.
        if (motion.held or self._watched_until_s == motion.end_s()) and motion.is_moving(self.world.now_s):
            self._until_s = min(self._until_s, motion.end_s())

    def feed_hold(self) -> None:
        if not self._locked:
            self.world.motion.hold(self.world.now_s)

    def soft_reset(self) -> None:
        was_moving = self.world.motion.is_moving(self.world.now_s)
        self.world.motion.halt(self.world.now_s)
        self._planned_fault = None
        self._switch_to(self._restart(3 if was_moving else None))

    def hit_limit(self) -> None:
        self.world.motion.halt(self.world.now_s)
        self._switch_to(self._critical_alarm(1))

    def _mid_move_faults(self) -> dict[str, Callable[[], None]]:
        return super()._mid_move_faults() | {
            "abort": self.soft_reset,
            "limit": self.hit_limit,
            "feed-hold": self.feed_hold,
            "halt": self._hang,
        }

    def _hang(self) -> None:
        self.world.motion.halt(self.world.now_s)
        self._deaf = True
        self._switch_to(self._silence())

    def _forget_modes(self) -> None:
        self._rapid, self._relative, self._feed = True, False, 0.0
        self._spindle_mode, self._spindle_speed = 5, 0.0
        self._offset = [0.0] * 3
        self._reports_until_offset = self._reports_until_overrides = 0

    def _boot(self) -> Program:
        self._locked = bool(self.settings[22]) or self.world.faults.active("boots-locked")
        self._owes_reply = False
        yield from self._main_loop()

    def _restart(self, alarm: int | None) -> Program:
        if alarm:
            self._locked = self._deaf = True
            self._say(self.alarms[alarm])
            yield from self._pause(0.5)
        if self._owes_reply:
            self._owes_reply = False
            self._say("ok")  # the interrupted line is answered as though it had succeeded
        yield from self._main_loop()

    def _critical_alarm(self, alarm: int) -> Program:
        self._locked = self._deaf = True
        self._say(self.alarms[alarm])
        yield from self._pause(0.5)
        self._say("[MSG:Reset to continue]")
        yield from self._silence()

    def _main_loop(self) -> Program:
        self._forget_modes()
        self._set_pwm(0, 0)
        self._deaf = False
        self._position = self._machine_position()
        self._say("", self.banner)
        if self.limit_closed and self.settings[21]:
            self._say("[MSG:Check Limits]")
        if self._locked:
            self._say(self.unlock_hint)
        while True:
            text = yield from self._read_line()
            while self.world.motion.held:
                yield math.inf
            self._owes_reply = True
            yield from self._answer(re.sub(r"\([^)]*\)?|;.*|[\x00- /]", "", text).upper())
            self._owes_reply = False

    def _answer(self, line: str) -> Program:
        try:
            if len(line) > self.line_limit:
                raise Rejected(11)
            if line.startswith("$"):
                yield from self._system_command(line[1:])
            elif line and self._locked:
                raise Rejected(9)
            else:
                yield from self._gcode(line)
        except Rejected as error:
            self._say_error(error.args[0])
        else:
            self._say_ok()

    def _say_error(self, number: int) -> None:
        self._say(f"error:{number}")

    def _system_command(self, command: str) -> Program:
        if command == "":
            self._say("[HLP:$$ $# $G $I $N $x=val $Nx=line $J=line $SLP $C $X $H ~ ! ? ctrl-x]")
        elif command == "G":
            self._say(self._parser_state())
        elif command == "X":
            if self._locked:
                self._say(self.unlocked)
            self._locked = False
        elif self.world.motion.is_moving(self.world.now_s):
            raise Rejected(8)
        elif command == "$":
            self._say(*map(self._setting_line, self.settings))
        elif command == "I":
            self._say(*self._identity())
        elif command == "H":
            if not self.settings[22]:
                raise Rejected(5)
            self._deaf = True  # a table has no switch on Z, which homes first
            yield from self._pause(1.5 * self.settings[132] / self.settings[25] * 60 + 0.83)
            yield from self._restart(9)
        else:
            self._store_setting(command)

    def _identity(self) -> list[str]:
        return ["[VER:1.1h.20190830:]", "[OPT:V,15,128]"]

    def _parser_state(self) -> str:
        modes = f"G{int(not self._rapid)} G54 G17 G21 G{90 + self._relative} G94 M{self._spindle_mode} M9 T0"
        return f"[GC:{modes} F{self._feed:.0f} S{self._spindle_speed:.0f}]"

    def _setting_line(self, number: int) -> str:
        return f"${number}={self.settings[number]:.{3 * isinstance(self.stock_settings[number], float)}f}"

    def _store_setting(self, command: str) -> None:
        key, _, text = command.partition("=")
        (_, number), *rest = words(f"N{key}")
        if rest or not text:
            raise Rejected(3)
        value = next(words(f"V{text}"))[1]
        if value < 0 or (value == 0 and 100 <= number < 130):
            raise Rejected(4)
        if number not in self.settings:
            raise Rejected(3)
        if number == 20 and value and not self.settings[22]:
            raise Rejected(10)
        self.settings[int(number)] = value

    def _parse(self, line: str) -> tuple[dict[str, int], dict[str, float]]:
        """The line's commands by group, and its values by letter."""
        commands: dict[str, int] = {}
        values: dict[str, float] = {}
        for letter, value in words(line):
            if letter == "M" and (value > 255 or value % 1):
                raise Rejected(23)
            if letter in "GM":
                group = (
                    _G_GROUPS.get(int(value)) if letter == "G" else "spindle" if value in (3, 4, 5) else None
                )
                if group is None:
                    raise Rejected(20)
                if group in commands:
                    raise Rejected(24 if group == "axes" else 21)
                commands[group] = int(value)
            elif letter not in "FPS" + AXES:
                raise Rejected(20)
            elif letter in values:
                raise Rejected(25)
            elif letter in "FPS" and value < 0:
                raise Rejected(4)
            else:
                values[letter] = value
        if ("dwell" in commands) != ("P" in values):
            raise Rejected(28 if "dwell" in commands else 36)
        return commands, values

    def _gcode(self, line: str) -> Program:
        commands, values = self._parse(line)
        given = {index: values[axis] for index, axis in enumerate(AXES) if axis in values}
        rapid = {0: True, 1: False}.get(commands.get("axes", -1), self._rapid)
        moves = bool(given) and commands.get("axes") != 92
        if moves and not rapid and not values.get("F", self._feed):
            raise Rejected(22)
        if moves and not self._accepts_move():
            raise Rejected(15)
        self._rapid, self._feed = rapid, values.get("F", self._feed)
        self._relative = commands.get("distance", 90 + self._relative) == 91
        if "spindle" in commands or "S" in values:
            yield from self._finish_motion()
            self._spindle_mode = commands.get("spindle", self._spindle_mode)
            self._spindle_speed = values.get("S", self._spindle_speed)
            self._reports_until_overrides = 0
        dark = self._spindle_mode == 5 or (self.settings[32] and (self._rapid or self._spindle_mode == 4))
        self._set_pwm(0, 0 if dark else min(1, self._spindle_speed / max(1, self.settings[30])))
        if "dwell" in commands:
            yield from self._finish_motion()
            yield from self._pause(values["P"])
        if moves:
            base = self._position if self._relative else self._offset
            target = [
                base[axis] + given[axis] if axis in given else self._position[axis] for axis in range(3)
            ]
            yield from self._move(target, math.inf if rapid else self._feed / 60, rate_unit_s=60)
        elif given:
            self._offset = [self._position[a] - given[a] if a in given else self._offset[a] for a in range(3)]
            self._reports_until_offset = 0

    def _move(self, target: list[float], speed: float, rate_unit_s: float) -> Program:
        if self.settings[20] and any(not -self.settings[130 + a] <= target[a] <= 0 for a in range(3)):
            yield from self._critical_alarm(2)
        yield from self._finish_motion()  # our planner holds a single move
        way = [abs(to - at) for to, at in zip(target, self._position, strict=True)]
        self._position, length = target, math.hypot(*way)
        if length:
            used = [axis for axis in range(3) if way[axis]]
            speed = min(speed, *(self.settings[110 + a] / rate_unit_s * length / way[a] for a in used))
            acceleration = min(self.settings[120 + a] * length / way[a] for a in used)
            steps = tuple(round(target[axis] * self.settings[100 + axis]) for axis in range(3))
            self._start_move(steps, length, speed, acceleration)

    def _machine_position(self) -> list[float]:
        steps = self.world.motion.counted_steps(self.world.now_s)
        return [steps[axis] / self.settings[100 + axis] for axis in range(3)]

    def _coordinates(self, values: list[float]) -> str:
        return ",".join(f"{value / 25.4:.4f}" if self.settings[13] else f"{value:.3f}" for value in values)

    def _state(self) -> str:
        moving, held = self.world.motion.is_moving(self.world.now_s), self.world.motion.held
        return "Alarm" if self._locked else f"Hold:{int(moving)}" if held else "Run" if moving else "Idle"

    def _report(self) -> str:
        state, position, mask = self._state(), self._machine_position(), int(self.settings[10])
        work = [at - offset for at, offset in zip(position, self._offset, strict=True)]
        fields = [
            state,
            f"MPos:{self._coordinates(position)}" if mask & 1 else f"WPos:{self._coordinates(work)}",
        ]
        if mask & 2:
            fields.append("Bf:15,128")
        spindle_on = self._spindle_mode != 5
        fields.append(
            f"FS:{self.world.motion.speed(self.world.now_s) * 60:.0f},{self._spindle_speed * spindle_on:.0f}"
        )
        busy = state.startswith(("Run", "Hold"))
        self._reports_until_offset -= 1
        if self._reports_until_offset < 0:
            fields.append(f"WCO:{self._coordinates(self._offset)}")
            self._reports_until_offset = 29 if busy else 9
            self._reports_until_overrides = max(1, self._reports_until_overrides)
        self._reports_until_overrides -= 1
        if self._reports_until_overrides < 0:
            fields.append("Ov:100,100,100" + "|A:S" * spindle_on)
            self._reports_until_overrides = 19 if busy else 9
        return f"<{'|'.join(fields)}>"


class GrblHal(Grbl):
    """After an error, it refuses further G-code until an empty line or a `$` command."""

    banner = "GrblHAL 1.1f ['$' or '$HELP' for help]"
    line_limit = 256
    receive_buffer_bytes = 1024

    def receive(self, data: bytes) -> None:
        super().receive(data.replace(b"\r\n", b"\n"))

    def _forget_modes(self) -> None:
        super()._forget_modes()
        self._last_error = 0

    def _answer(self, line: str) -> Program:
        if self._last_error and line and not line.startswith("$"):
            self._say_error(self._last_error)
        else:
            self._last_error = 0
            yield from super()._answer(line)

    def _say_error(self, number: int) -> None:
        self._last_error = number
        super()._say_error(number)

    def _state(self) -> str:
        return super()._state().replace("Alarm", "Alarm:11")


class FluidNc(Grbl):
    """Its axes are set up in a file, so `$$` lists little and `$100=` is refused."""

    banner = "Grbl 3.9 [FluidNC v3.9.1 (wifi) '$' for help]"
    line_limit = 254
    receive_buffer_bytes = 256

    def receive(self, data: bytes) -> None:
        super().receive(data.replace(b"\r\n", b"\n"))

    def _boot(self) -> Program:
        self._say("[MSG:INFO: FluidNC v3.9.1]", "[MSG:INFO: Axis count 3]")
        yield from super()._boot()

    def _system_command(self, command: str) -> Program:
        if command == "$":
            self._say(
                *(self._setting_line(n) for n in self.settings if n in (10, 20, 21, 22, 30, 32) or n >= 100)
            )
        elif re.match(r"1[0-9][0-9]=", command):
            raise Rejected(162)
        else:
            yield from super()._system_command(command)

    def _say_error(self, number: int) -> None:
        super()._say_error(number)
        self._say("[MSG:ERR: Bad GCode]")
