"""What turntables on G-code boards share: one line in flight, absolute moves, and retries."""

from typing import Self

from pydantic import model_validator

from rigs.errors import DeviceTimeout
from rigs.serial_link import SerialLink, SerialSettings
from rigs.turntables.base import Axis, AxisName, TiltAxis, Turntable

BOOT_S = 2.5


class TwoAxisSettings(SerialSettings, Axis, Turntable.Settings):
    axis: AxisName = "X"
    tilt: TiltAxis | None = None

    @model_validator(mode="after")
    def _axes_differ(self) -> Self:
        if self.tilt and self.tilt.axis == self.axis:
            raise ValueError(f"the plate and the tilt cannot both be on axis {self.axis}")
        return self


class GcodeTurntable(Turntable):
    def _open(self) -> None:
        self._link = SerialLink(self.name, self.settings)
        self._origin: dict[str, float] = {}
        with self._link.closing_on_failure():
            self._connect()

    def _close(self) -> None:
        try:
            if not self._link.lost:
                self._shut_down()
        finally:
            self._link.close()

    def _turn(self, angle_deg: float) -> None:
        self._move_axis(getattr(self.settings, "axis", "X"), self.settings, self.angle_deg, angle_deg)

    def _move_arm(self, arm_deg: float) -> None:
        self._move_axis(self.settings.tilt.axis, self.settings.tilt, self.arm_deg, arm_deg)

    def _move_axis(self, name: str, axis: Axis, from_deg: float, to_deg: float) -> None:
        if name not in self._origin:
            raise self._error(f"the board has no axis {name}. It has {', '.join(self._origin)}.")
        units_per_deg = axis.gear_ratio * self._units_per_motor_deg(name)
        target = self._origin[name] + to_deg * units_per_deg * (-1 if axis.reverse else 1)
        self._move(name, target, abs(to_deg - from_deg) * units_per_deg, axis.speed_deg_s * units_per_deg)

    def _units_per_motor_deg(self, axis: str) -> float:
        return 1.0

    def _command(self, line: str, duration_s: float = 0.0) -> list[str]:
        """Send a line, and return what the board said before its `ok`.

        Every line that we send can safely run twice, so after a lost or garbled reply it is sent again.
        """
        for _ in range(3):
            self._link.write(line.encode() + b"\n")
            said = self._await_ok(line, duration_s + self.settings.timeout_s)
            if said is not None:
                return said
            self._resynchronise(line)
        raise self._timeout(
            f"`{line}` was sent three times and never answered. Check the cable and the baud rate."
        )

    def _timeout(self, problem: str) -> DeviceTimeout:
        return DeviceTimeout(f"{self.name}: {problem}")

    def _restarted(self) -> Exception:
        return self._error("the board restarted, so the angle is lost. Check its power supply and USB cable.")

    def _connect(self) -> None:
        """Get the board ready, and fill in `_origin`."""
        raise NotImplementedError

    def _move(self, axis: str, target: float, distance: float, speed_per_s: float) -> None:
        """Move, wait, and check the arrival. The arguments are in the board's units."""
        raise NotImplementedError

    def _await_ok(self, line: str, timeout_s: float) -> list[str] | None:
        """None if no answer came."""
        raise NotImplementedError

    def _resynchronise(self, line: str) -> None:
        """Make sure that the board is at rest and owes no reply, or say what state it is in."""
        raise NotImplementedError

    def _shut_down(self) -> None:
        raise NotImplementedError
