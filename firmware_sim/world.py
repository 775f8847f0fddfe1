"""The physical state of the simulated rig, which the devices change and the camera sees."""

import math
from dataclasses import dataclass

import numpy as np

from firmware_sim.faults import Faults
from firmware_sim.motion import Motion
from firmware_sim.scene import RigState

STEPS_PER_DEG = 3200 / 360


@dataclass(frozen=True)
class _Fade:
    start_s: float = 0.0
    duration_s: float = 0.0
    before: float = 0.0
    after: float = 0.0

    def level(self, now_s: float) -> float:
        share = min(1.0, max(0.0, (now_s - self.start_s + 1e-9) / (self.duration_s + 1e-9)))
        return self.before + share * (self.after - self.before)


class World:
    """Time stands still here until the simulator moves `now_s` on."""

    def __init__(self, lamp_count: int = 2, faults: Faults | None = None, gear_ratio: float = 1.0) -> None:
        self.now_s = 0.0
        self.faults = faults or Faults()
        self.motion = Motion(self.faults)
        self._gear_ratio = gear_ratio
        self.hand_angle_deg = 0.0
        """What a person has turned the plate by, on top of the motor's share."""
        self.hand_tilt_deg = 0.0
        self.object_present = True
        self.turned_over_deg = 0.0
        self.object_shift_mm = (0.0, 0.0)
        self._lamps = [_Fade()] * lamp_count
        self._old_picture: np.ndarray | None = None
        self._picture: np.ndarray | None = None
        self._picture_from_s = 0.0

    @property
    def angle_deg(self) -> float:
        gear_ratio = self._gear_ratio / (0.96 if self.faults.active("wrong-gear") else 1)
        return self.hand_angle_deg + self.motion.shaft_steps(self.now_s)[0] / STEPS_PER_DEG / gear_ratio

    @property
    def tilt_deg(self) -> float:
        return self.hand_tilt_deg + self.motion.shaft_steps(self.now_s)[1] / STEPS_PER_DEG

    @property
    def lamp_targets(self) -> tuple[float, ...]:
        """The levels that the lamps have been told, whether or not they are there yet."""
        return tuple(fade.after for fade in self._lamps)

    def set_lamp(self, index: int, level: float, fade_s: float = 0.0) -> None:
        if index >= len(self._lamps) or level == self._lamps[index].after:
            return
        delay_s, fade_s = (0.3, 0.75) if self.faults.active("light-lag") else (0.025, fade_s)
        self._lamps[index] = _Fade(self.now_s + delay_s, fade_s, self._lamps[index].level(self.now_s), level)

    def show(self, picture: np.ndarray) -> None:
        if not self.faults.active("screen-freezes"):
            self._old_picture, self._picture = self._shown(), picture
            self._picture_from_s = self.now_s + (0.4 if self.faults.active("screen-lag") else 0.02)

    def _shown(self) -> np.ndarray | None:
        return self._picture if self.now_s >= self._picture_from_s else self._old_picture

    def state(self, exposure: float = 1.0) -> RigState:
        """What a camera would see at this moment."""
        active = self.faults.active
        lamps = [fade.level(self.now_s) for fade in self._lamps]
        if lamps and active("lamp-dies"):
            lamps[0] = 0.0
        if active("flicker"):
            exposure *= 1 + 0.12 * math.sin(2 * math.pi * 100 * self.now_s)  # mains, beating with the frames
        screen = self._shown()
        if screen is not None and active("screen-drift"):
            screen = (screen * (0.6 + 0.4 * math.exp((self._picture_from_s - self.now_s) / 8))).astype(
                np.uint8
            )
        return RigState(
            angle_deg=round(self.angle_deg % 360, 6),
            tilt_deg=round(self.tilt_deg, 6),
            lamps=tuple(lamps),
            screen=screen,
            object_present=self.object_present,
            turned_over_deg=self.turned_over_deg,
            exposure=exposure * (4 if active("overexposed") else 1),
            object_shift_mm=self.object_shift_mm,
            camera_shift_px=(14.0, -9.0) if active("camera-bumped") else (0.0, 0.0),
            blur_px=4.0 if active("blur") else 0.0,
        )
