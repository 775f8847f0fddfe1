"""A turntable on GRBL 1.1, grblHAL or FluidNC. The board's stored settings are read, never written."""

import logging
import time
from contextlib import suppress
from typing import ClassVar

from pydantic import Field

from rigs.errors import DeviceError
from rigs.turntables.gcode import BOOT_S, GcodeTurntable, TwoAxisSettings
from rigs.turntables.grbl_replies import Alarm, Banner, Ok, Refusal, Status, parse_reply, parse_settings

_AXES = "XYZABC"
_POLL_S = 0.2
_MAX_OVERRUN_S = 60
_STEPS_PER_UNIT, _MAX_RATE, _ACCELERATION = 100, 110, 120
_IDLE_HOLD, _INCHES, _SOFT_LIMITS, _FULL_SPINDLE, _LASER_MODE = 1, 13, 20, 30, 32

_log = logging.getLogger(__name__)


class GrblFamily(GcodeTurntable):
    """The link, as all descendants of GRBL speak it."""

    _firmwares: ClassVar[tuple[str, ...]]
    _rate_unit_s: ClassVar[float]
    """Feed rates are per this many seconds."""

    def _wake(self) -> None:
        """Bring the board to rest with fresh modes, and read its settings."""
        self._offset: tuple[float, ...] | None = None
        if not self._await_banner(BOOT_S):
            self._stop_and_reset()
            self._await_banner(self.settings.timeout_s)  # FluidNC's owner may have changed it
        state = self._status(self.settings.timeout_s).state
        if state.startswith("Alarm") and not self.settings.unlock:
            raise self._error(
                "the board is locked by an alarm, as it is at start when homing is on ($22=1). If the rig "
                "is free to move, set `unlock = true` in the rig file."
            )
        if state.startswith("Alarm"):
            self._command("$X")
        self._board = parse_settings(self._command("$$"))
        if self._board.get(_SOFT_LIMITS):
            raise self._error("soft limits are on, and would stop the plate. Send `$20=0` to the board.")

    def _await_banner(self, timeout_s: float) -> bool:
        for line in self._link.lines(timeout_s):
            reply = parse_reply(line)
            firmware = reply.firmware if isinstance(reply, Banner) else line.partition(" ")[0]
            if firmware in self._firmwares:
                return True
            if other := {"Horus": "ciclop", "Grbl": "grbl", "GrblHAL": "grbl", "Marlin": "marlin"}.get(
                firmware
            ):
                raise self._error(f'the board runs {firmware}. Set `driver = "{other}"` in the rig file.')
        return False

    def _read(self, line: str) -> Ok | Refusal | Status | None:
        reply = parse_reply(line)
        if isinstance(reply, Banner):
            raise self._restarted()
        if isinstance(reply, Alarm):
            raise self._error(f"the board reports {reply.meaning}. The angle is lost. Clear the cause first.")
        if isinstance(reply, Status):
            self._offset = reply.coordinates.get("WCO", self._offset)
        return reply

    def _await_ok(self, line: str, timeout_s: float) -> list[str] | None:
        said: list[str] = []
        for text in self._link.lines(timeout_s):
            reply = self._read(text)
            if isinstance(reply, Ok):
                return said
            if isinstance(reply, Refusal):
                raise self._error(f"the board refused `{line}` with {reply.meaning}.")
            if len(said) < 1000:
                said.append(text)
        return None

    def _status(self, timeout_s: float) -> Status:
        for _ in range(2):  # a `?` that meets a reset is lost
            self._link.write(b"?")
            for text in self._link.lines(timeout_s / 2):
                if isinstance(reply := self._read(text), Status):
                    return reply
        raise self._timeout(
            f"the board did not answer in {timeout_s:g} s. Is it powered, and are `port` and `baud` right?"
        )

    def _await_rest(self, moving_states: tuple[str, ...], patience_s: float, timeout_s: float) -> Status:
        deadline_s = time.monotonic() + patience_s
        while (status := self._status(timeout_s)).state in moving_states and time.monotonic() < deadline_s:
            time.sleep(_POLL_S)
        return status

    def _resynchronise(self, line: str) -> None:
        state = self._await_rest(("Run",), _MAX_OVERRUN_S, self.settings.timeout_s).state
        if state != "Idle":
            advice = " Is its hold button pressed?" if state.startswith(("Hold", "Queue", "Door")) else ""
            raise self._timeout(f"`{line}` got no answer, and the board is in state {state}.{advice}")
        for text in self._link.lines(_POLL_S):  # an `ok` that was only late
            self._read(text)

    def _position(self) -> tuple[str, dict[str, float]]:
        """The state, and the work position by axis."""
        for _ in range(32):  # the offset comes with every 30th report at the latest
            status = self._status(self.settings.timeout_s)
            position = status.coordinates.get("WPos")
            if position is None and self._offset is not None:
                position = tuple(
                    a - b for a, b in zip(status.coordinates["MPos"], self._offset, strict=False)
                )
            if position is not None:
                scale = 25.4 if self._board.get(_INCHES) else 1.0
                return status.state, {axis: at * scale for axis, at in zip(_AXES, position, strict=False)}
        raise self._error("the board's status reports never give the work offset (WCO).")

    def _setting(self, first: int, axis: str, default: float) -> float:
        value = self._board.get(first + _AXES.index(axis), 0)
        return value if value > 0 else default

    def _duration_s(self, axis: str, distance: float, speed_per_s: float) -> float:
        speed_per_s = min(speed_per_s, self._setting(_MAX_RATE, axis, 1e9) / self._rate_unit_s)
        return distance / speed_per_s + speed_per_s / self._setting(_ACCELERATION, axis, 10)

    def _check_arrival(self, axis: str, target: float) -> None:
        """An aborted move is answered `ok` too."""
        state, position = self._position()
        at = position.get(axis, float("nan"))
        if state != "Idle" or not abs(at - target) <= 1 / self._setting(_STEPS_PER_UNIT, axis, 5) + 0.004:
            raise self._error(f"the move to {axis}{target:.3f} ended in state {state} at {axis}{at:.3f}.")

    def _stop_and_reset(self) -> None:
        """Braking first keeps the position and avoids an alarm. The reset also switches the PWM pin off."""
        try:
            self._link.write(b"!")
            with suppress(DeviceError):  # after a limit alarm the board hears nothing but the reset
                self._await_rest(("Run", "Hold:1", "Hold"), patience_s=3, timeout_s=1)
        finally:
            self._link.write(b"\x18")

    def _shut_down(self) -> None:
        self._stop_and_reset()
        self._await_banner(1)  # some systems drop unsent bytes when a port closes


class GrblTurntable(GrblFamily):
    _firmwares = ("Grbl", "GrblHAL")
    _rate_unit_s = 60

    class Settings(TwoAxisSettings):
        steps_per_turn: float | None = Field(default=None, ge=1, le=1e7)
        """Of the motors, with microsteps. Without it, one of the board's units is one degree of the motor."""
        unlock: bool = False

    def _connect(self) -> None:
        self._wake()
        self._command("G21 G90")
        self._origin = self._position()[1]
        if self.arm and self._board.get(_IDLE_HOLD, 255) != 255:
            _log.warning("%s: the motors go slack at rest, so the arm may sink. Send `$1=255`.", self.name)

    def _units_per_motor_deg(self, axis: str) -> float:
        if self.settings.steps_per_turn is None:
            return 1.0
        steps_per_unit = self._setting(_STEPS_PER_UNIT, axis, 0)
        if not steps_per_unit:
            raise self._error(f"the board does not list the steps of axis {axis}. Remove `steps_per_turn`.")
        return self.settings.steps_per_turn / 360 / steps_per_unit

    def _move(self, axis: str, target: float, distance: float, speed_per_s: float) -> None:
        self._command(f"G1 {axis}{target:.4f} F{speed_per_s * 60:.3f}")
        self._command("G4 P0", self._duration_s(axis, distance, speed_per_s))
        self._check_arrival(axis, target)

    def pwm_output_count(self) -> int:
        if self._board.get(_LASER_MODE):
            raise self._error(
                "the board is in laser mode ($32=1), so its PWM pin will not be used for a lamp."
            )
        return 1

    def set_pwm(self, output: int, level: float) -> None:
        self._command(f"M3 S{level * self._board.get(_FULL_SPINDLE, 1000):.1f}" if level else "M5")
