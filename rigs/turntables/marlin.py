"""A turntable on a 3D printer's board."""

import re
import time
from collections.abc import Iterator

from rigs.turntables.gcode import BOOT_S, GcodeTurntable, TwoAxisSettings

_MAX_BUSY_S = 300
_BUSY_INTERVAL_S = 2
_OPTIONAL = ("M211 S0", "M18 S0")
"""Lift the software endstops, and keep the motors powered. Some builds lack these commands."""


def parse_position(line: str) -> dict[str, float]:
    """The target by axis from an answer to M114; empty for any other line."""
    found = re.findall(r"([XYZABC]):(-?[0-9]{1,12}\.[0-9]+)", line.partition("Count")[0])
    return {axis: float(value) for axis, value in found} if line.startswith("X:") else {}


def _is_ok(line: str) -> bool:
    return line.partition(" ")[0] == "ok"


class MarlinTurntable(GcodeTurntable):
    class Settings(TwoAxisSettings):
        unlock: bool = False

    def _connect(self) -> None:
        self._pwm_used: set[int] = set()
        self._halted = False
        # Boards with native USB do not restart, and so do not greet.
        any(line.endswith("start") for line in self._link.lines(BOOT_S))
        self._link.write(b"M115\n")
        if not any("FIRMWARE_NAME:" in line for line in self._link.lines(self.settings.timeout_s)):
            raise self._timeout(
                "no answer to M115. Is the board powered, and is `baud` right? Marlin often uses 250000."
            )
        self._await_ok("M115", self.settings.timeout_s)
        for line in ("M999",) * self.settings.unlock + _OPTIONAL + ("G90",):
            self._command(line)
        self._origin = self._target()

    def _lines(self, timeout_s: float) -> Iterator[str]:
        """The timeout starts anew whenever the board says that it is busy."""
        deadline_s = time.monotonic() + timeout_s + _MAX_BUSY_S
        while time.monotonic() < deadline_s:
            for line in self._link.lines(timeout_s):
                if line.endswith("start") and ":" not in line:
                    raise self._restarted()
                if line.startswith("Error:") or "Printer stopped" in line:
                    self._halted = "halted" in line
                    advice = (
                        "Reset the board." if self._halted else "`unlock = true` in the rig file sends M999."
                    )
                    raise self._error(f"the board reports `{line[:120]}` {advice}")
                if line.startswith("echo:busy"):
                    timeout_s = self.settings.timeout_s + _BUSY_INTERVAL_S
                    break
                yield line
            else:
                return

    def _await_ok(self, line: str, timeout_s: float) -> list[str] | None:
        said: list[str] = []
        for text in self._lines(timeout_s):
            if not _is_ok(text):
                said = [*said[-99:], text]
            elif line not in _OPTIONAL and any("Unknown command" in earlier for earlier in said):
                raise self._error(f"the board refused `{line}` as an unknown command.")
            else:
                return said
        return None

    def _resynchronise(self, line: str) -> None:
        self._link.write(b"M114\n")
        if not any(map(parse_position, self._lines(self.settings.timeout_s))):
            self._halted = True
            raise self._timeout(f"the board has been silent since `{line}`. Check its power, and reset it.")
        self._await_ok("M114", self.settings.timeout_s)

    def _target(self) -> dict[str, float]:
        position = next(filter(None, map(parse_position, self._command("M114"))), None)
        if position is None:
            raise self._error("the answer to M114 holds no position.")
        return position

    def _move(self, axis: str, target: float, distance: float, speed_per_s: float) -> None:
        said = self._command(f"G1 {axis}{target:.4f} F{speed_per_s * 60:.3f}")
        self._command("M400", distance / speed_per_s + 1)
        at = self._target().get(axis, float("nan"))
        if not abs(at - target) <= 0.011:
            cause = f"It said `{said[-1][:80]}`." if said else "Do its software endstops allow that?"
            raise self._error(f"the move to {axis}{target:.2f} ended at {axis}{at:.2f}. {cause}")

    def pwm_output_count(self) -> int:
        return 8

    def set_pwm(self, output: int, level: float) -> None:
        self._pwm_used.add(output)
        self._command(f"M106 P{output} S{round(level * 255)}")

    def _shut_down(self) -> None:
        if self._halted:
            return
        # All at once: an interrupted move may still owe a reply, and the lamps must not depend on it.
        lines = ["M410", *(f"M107 P{output}" for output in sorted(self._pwm_used)), "M211 S1", "M18"]
        self._link.write("".join(line + "\n" for line in lines).encode())
        self._resynchronise("M18")
