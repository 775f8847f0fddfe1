"""Stepper motors: the steps that a board counts, and those that the shafts really make."""

import math
from dataclasses import dataclass, replace

from firmware_sim.faults import Faults

Steps = tuple[int, ...]

_PREPARED_S = 0.037
"""A hold takes effect only after the steps that the board has already worked out."""


@dataclass(frozen=True)
class _Move:
    """Speeds are in whole moves per second."""

    target: Steps
    start_s: float
    phases: tuple[tuple[float, float, float], ...]
    """Duration, speed at the start, and acceleration."""
    length: float
    top_speed: float
    acceleration: float
    grip: float
    """The share of the move after which the table's motor stops following."""

    @property
    def end_s(self) -> float:
        return self.start_s + sum(duration_s for duration_s, _, _ in self.phases)

    def progress(self, now_s: float) -> tuple[float, float]:
        """The share covered, and the speed."""
        share, speed, left_s = 0.0, 0.0, max(0.0, now_s - self.start_s)
        for duration_s, start_speed, acceleration in self.phases:
            time_s = min(left_s, duration_s)
            share += start_speed * time_s + acceleration * time_s**2 / 2
            speed, left_s = start_speed + acceleration * time_s, left_s - time_s
            if left_s <= 0:
                break
        return min(share, 1.0), max(speed, 0.0)


class Motion:
    """Three axes that make one move at a time, with a trapezoid of speed."""

    def __init__(self, faults: Faults) -> None:
        self._faults = faults
        self._counted: Steps = (0, 0, 0)
        self._shaft: Steps = (0, 0, 0)
        self._move: _Move | None = None
        self._interrupted: tuple[Steps, float, float, float] | None = None
        self.held = False

    def start(self, now_s: float, target: Steps, length: float, speed: float, acceleration: float) -> None:
        """`length`, `speed` and `acceleration` are along the path, in the board's units."""
        self.halt(now_s)
        if target == self._counted:
            return
        speed, acceleration = speed / length, acceleration / length
        top = min(speed, math.sqrt(acceleration))
        ramp_s = top / acceleration
        phases = (ramp_s, 0.0, acceleration), (1 / top - ramp_s, top, 0.0), (ramp_s, top, -acceleration)
        slips = self._faults.strikes("slip") or self._faults.strikes("stall")
        grip = 0.5 if slips else 0.0 if self._faults.active("stall") else 1.0
        self._move = _Move(target, now_s, phases, length, speed, acceleration, grip)

    def end_s(self) -> float:
        return self._move.end_s if self._move else -math.inf

    def is_moving(self, now_s: float) -> bool:
        return now_s < self.end_s()

    def speed(self, now_s: float) -> float:
        return self._move.progress(now_s)[1] * self._move.length if self._move else 0.0

    def counted_steps(self, now_s: float) -> Steps:
        return self._after(self._counted, now_s, 1.0)

    def shaft_steps(self, now_s: float) -> Steps:
        return self._after(self._shaft, now_s, self._move.grip if self._move else 1.0)

    def _after(self, start: Steps, now_s: float, grip: float) -> Steps:
        if self._move is None:
            return start
        share = self._move.progress(now_s)[0]
        ways = [target - counted for target, counted in zip(self._move.target, self._counted, strict=True)]
        return tuple(at + round(way * min(share, grip)) for at, way in zip(start, ways, strict=True))

    def halt(self, now_s: float) -> None:
        """Stop dead."""
        self._shaft, self._counted = self.shaft_steps(now_s), self.counted_steps(now_s)
        self._move, self._interrupted, self.held = None, None, False

    def zero(self, now_s: float) -> None:
        self.halt(now_s)
        self._counted = (0, 0, 0)

    def hold(self, now_s: float) -> None:
        """Brake, and remember the rest of the move."""
        move = self._move
        if move and not self.held and self.is_moving(now_s):
            now_s += _PREPARED_S
            share, speed = move.progress(now_s)
            braking = (speed / move.acceleration, speed, -move.acceleration)
            so_far = (now_s - move.start_s, share / max(now_s - move.start_s, 1e-9), 0.0)
            self._move = replace(move, phases=(so_far, braking))
            rest = max(1e-6, 1 - self._move.progress(math.inf)[0]) * move.length
            self._interrupted = (
                move.target,
                rest,
                move.top_speed * move.length,
                move.acceleration * move.length,
            )
        self.held = True

    def resume(self, now_s: float) -> None:
        if self.held and not self.is_moving(now_s):
            self.held = False
            if self._interrupted:
                self.start(now_s, *self._interrupted)
