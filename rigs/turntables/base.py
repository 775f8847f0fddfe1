"""The contract of a turntable."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, Self

from pydantic import Field, model_validator

from rigs.device import Device, Section

AxisName = Literal["X", "Y", "Z", "A", "B", "C"]


class Axis(Section):
    """A motor and its gears."""

    gear_ratio: float = Field(default=1.0, ge=1e-3, le=1e4)
    """Turns of the motor per turn of the plate or arm."""
    reverse: bool = False
    speed_deg_s: float = Field(default=60.0, ge=0.1, le=1000)


class TiltAxis(Axis):
    axis: AxisName = "Y"
    speed_deg_s: float = Field(default=30.0, ge=0.1, le=1000)
    rest_deg: float = 0.0
    """Where the arm stands when the rig is opened."""
    min_deg: float = Field(default=0.0, ge=-90)
    max_deg: float = Field(default=90.0, le=180)

    @model_validator(mode="after")
    def _rests_within_reach(self) -> Self:
        if not self.min_deg <= self.rest_deg <= self.max_deg:
            raise ValueError("rest_deg must lie between min_deg and max_deg")
        return self


class Turntable(Device):
    """Angles count counter-clockwise, as seen from above, from where the plate stood when it was opened.

    They do not wrap: 360 is a full turn. A move returns when it has ended.
    """

    kind = "turntable"

    class Settings(Device.Settings):
        settle_s: float = Field(default=0.2, ge=0, le=60)
        """How long the object wobbles after a move."""

    angle_deg = 0.0
    arm_deg = 0.0
    """How far the arm has moved since the rig was opened."""
    _position_lost = False

    @property
    def arm(self) -> TiltAxis | None:
        return getattr(self.settings, "tilt", None)

    def turn_to(self, angle_deg: float) -> None:
        with self._moving(angle_deg):
            if angle_deg != self.angle_deg:
                self._turn(angle_deg)
            self.angle_deg = angle_deg

    def move_arm_to(self, arm_deg: float) -> None:
        if self.arm is None:
            raise self._error("it has no tilt axis.")
        with self._moving(arm_deg):
            if arm_deg != self.arm_deg:
                self._move_arm(arm_deg)
            self.arm_deg = arm_deg

    def pwm_output_count(self) -> int:
        """How many lamps the board can dim. Raises if dimming would not be safe."""
        return 0

    def set_pwm(self, output: int, level: float) -> None:
        """Set an output from 0 to 1. The turntable switches it off when it closes."""
        raise NotImplementedError

    def _turn(self, angle_deg: float) -> None:
        raise NotImplementedError

    def _move_arm(self, arm_deg: float) -> None:
        raise NotImplementedError

    @contextmanager
    def _moving(self, target_deg: float) -> Iterator[None]:
        self._check_open()
        if not math.isfinite(target_deg):
            raise self._error(f"{target_deg} is not an angle.")
        if self._position_lost:
            raise self._error("its angle is unknown since a move failed.")
        self._position_lost = True
        yield
        self._position_lost = False
