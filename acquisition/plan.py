"""A plan is data: poses × conditions. It can be counted, timed and saved with no hardware present."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from acquisition.conditions import Condition
from engine.errors import InputError

Setup = Literal["side-on", "top-down"]

MAX_POSES = 100_000
MAX_CONDITIONS = 256


class Frozen(BaseModel):
    """A validated value that refuses unknown keys and NaN."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Pose(Frozen):
    """How the object stands before the camera. It keeps still while the conditions change."""

    angle_deg: float | None = None
    """Where the turntable stands; None if nobody knows."""
    tilt_deg: float = 0.0
    """The camera's height above the horizontal. Poses of one tilt share a camera position."""
    round_index: int = Field(default=0, ge=0)
    """Goes up whenever the object is put down anew. Angles are comparable only within a round."""


class Shot(NamedTuple):
    """One frame of a plan."""

    pose: int | None
    """An index into the plan's poses; None for a frame of the empty rig."""
    condition: int
    """An index into the plan's conditions."""
    tilt_deg: float


class Plan(Frozen):
    """Every pose under every condition, and the empty rig under every condition at each tilt."""

    poses: tuple[Pose, ...] = Field(min_length=1, max_length=MAX_POSES)
    conditions: tuple[Condition, ...] = Field(default=(Condition(),), min_length=1, max_length=MAX_CONDITIONS)
    empty_frames: bool = True

    @property
    def tilts_deg(self) -> list[float]:
        return list(dict.fromkeys(pose.tilt_deg for pose in self.poses))

    def pose_shots(self, pose: int) -> list[Shot]:
        return [Shot(pose, index, self.poses[pose].tilt_deg) for index in range(len(self.conditions))]

    def empty_shots(self, tilt_deg: float) -> list[Shot]:
        return [Shot(None, index, tilt_deg) for index in range(len(self.conditions)) if self.empty_frames]

    def shots(self) -> list[Shot]:
        """Every frame, in reading order. A capture takes them in the order that suits its rig."""
        empty = [shot for tilt_deg in self.tilts_deg for shot in self.empty_shots(tilt_deg)]
        return empty + [shot for pose in range(len(self.poses)) for shot in self.pose_shots(pose)]


def full_turn(step_deg: float) -> Sequence[float]:
    """Angles from 0 up to, but without, 360."""
    if not 0.1 <= step_deg <= 360:
        raise InputError(f"The step must be from 0.1° to 360°, not {step_deg}°.")
    return [round(index * step_deg, 6) for index in range(math.ceil(360 / step_deg - 1e-6))]
