"""Marlin 2, as on a 3D printer's board with the table on X and the arm on Y."""

import math
from collections.abc import Callable

from firmware_sim.boards.base import AXES, GcodeBoard, Program, Rejected, words
from firmware_sim.world import STEPS_PER_DEG

_BED_SIZE = 220.0
_ACCELERATION = 180.0
_BUSY_INTERVAL_S = 2.0


class Marlin(GcodeBoard):
    line_end = b"\n"
    chatter = "echo:busy: processing"

    def _mid_move_faults(self) -> dict[str, Callable[[], None]]:
        return super()._mid_move_faults() | {"halt": self._kill, "limit": self._kill, "abort": self._stop}

    def _kill(self) -> None:
        self.world.motion.halt(self.world.now_s)
        self._pwm_off()
        self._say("Error:Printer halted. kill() called!")
        self._switch_to(self._silence())

    def _stop(self) -> None:
        self.world.motion.halt(self.world.now_s)
        self._stopped = True
        self._say("Error:Printer stopped due to errors. Fix the error and use M999 to restart.")

    def _pwm_off(self) -> None:
        for fan in range(len(self.world.lamp_targets)):
            self._set_pwm(fan, 0)

    def _boot(self) -> Program:
        self._position = [0.0] * 3
        self._relative, self._endstops, self._feed = False, True, 1500.0
        self._stopped = self.world.faults.active("boots-locked")
        self._pwm_off()
        self._say("start", "Marlin 2.1.2.4", "echo: Free Memory: 2741  PlannerBufferBytes: 1232")
        while True:
            text = yield from self._read_line()
            line = text[:95].partition(";")[0].strip()
            if line:
                try:
                    yield from self._run(line)
                except Rejected:
                    self._say(f'echo:Unknown command: "{line}"')
                self._say_ok("ok P15 B3")

    def _run(self, line: str) -> Program:
        (letter, number), *rest = words(line.replace(" ", ""))
        command, values = f"{letter}{number:g}", dict(rest)
        if command in ("G0", "G1"):
            yield from self._move(values)
        elif command in ("G90", "G91"):
            self._relative = command == "G91"
        elif command == "M400":
            yield from self._finish_motion()
        elif command == "M410":
            self.world.motion.halt(self.world.now_s)
            self._position = [
                steps / STEPS_PER_DEG for steps in self.world.motion.counted_steps(self.world.now_s)
            ]
        elif command == "M114":
            counts = self.world.motion.counted_steps(self.world.now_s)
            target = " ".join(f"{axis}:{at:.2f}" for axis, at in zip(AXES, self._position, strict=True))
            self._say(f"{target} E:0.00 Count X:{counts[0]} Y:{counts[1]} Z:{counts[2]}")
        elif command == "M115":
            self._say(
                "FIRMWARE_NAME:Marlin 2.1.2.4 PROTOCOL_VERSION:1.0 MACHINE_TYPE:3D Printer", "Cap:EEPROM:0"
            )
        elif command == "M211":
            self._endstops = bool(values.get("S", self._endstops))
        elif command in ("M106", "M107"):
            yield from self._finish_motion()
            level = min(1.0, max(0.0, values.get("S", 255) / 255)) if command == "M106" else 0.0
            self._set_pwm(abs(int(values.get("P", 0))), level)
        elif command == "M999":
            self._stopped = False
        elif command not in ("M17", "M18"):
            raise Rejected(20)

    def _finish_motion(self) -> Program:
        while (left_s := self.world.motion.end_s() - self.world.now_s) > 0:
            yield from self._pause(min(left_s + 1e-9, _BUSY_INTERVAL_S))
            if left_s > _BUSY_INTERVAL_S:
                self._say(self.chatter)

    def _move(self, values: dict[str, float]) -> Program:
        if self._stopped:
            self._say("Error:Printer stopped due to errors. Fix the error and use M999 to restart.")
            return
        if not self._accepts_move():
            raise Rejected(20)
        yield from self._finish_motion()
        self._feed = values["F"] if values.get("F", 0) > 0 else self._feed
        target = [
            values[axis] + at * self._relative if axis in values else at
            for axis, at in zip(AXES, self._position, strict=True)
        ]
        if self._endstops:
            target = [min(max(at, 0.0), _BED_SIZE) for at in target]
        length, self._position = math.dist(target, self._position), target
        self._start_move(
            tuple(round(at * STEPS_PER_DEG) for at in target), length, self._feed / 60, _ACCELERATION
        )
