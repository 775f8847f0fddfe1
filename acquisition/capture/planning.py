"""From a rig and a few options to a plan, the order in which to take it, and the time that will take."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from acquisition.conditions import BackdropKind, Condition, default_conditions
from acquisition.plan import MAX_POSES, Plan, Pose, Setup, Shot, full_turn
from engine.errors import InputError
from rigs.rig_file import RigFile

DEFAULT_STEP_DEG = 15.0
_DEFAULT_POSES = {"side-on": 5, "top-down": 2}
_FRAME_S, _REHEARSAL_S, _CHORE_S = 0.19, 4.0, 4.0
_USUAL_ACCELERATION_DEG_S2 = 180


@dataclass(frozen=True)
class CaptureOptions:
    """What is left out takes its default or, on resuming, the recording's own value."""

    step_deg: float | None = None
    tilts_deg: tuple[float, ...] | None = None
    poses: int | None = None
    """How often the object is posed by hand, on a rig without a turntable."""
    setup: Setup | None = None
    """Chooses the simulated rig's set-up. A rig file states its own."""
    empty_frames: bool = True
    resume: bool = False
    preview_port: int | None = None


@dataclass(frozen=True)
class Stop:
    """Frames taken in one go, while nothing moves."""

    shots: tuple[Shot, ...]

    @property
    def pose(self) -> int | None:
        return self.shots[0].pose

    @property
    def tilt_deg(self) -> float:
        return self.shots[0].tilt_deg


Lap = list[Stop]
"""All the poses of one camera position, or a single stop of the empty rig."""


def make_plan(rig: RigFile, options: CaptureOptions) -> Plan:
    tilts_deg = _tilts(rig, options)
    if rig.turntable and options.poses is not None:
        raise InputError("--poses is for a rig without a turntable. With one, use --step.")
    if not rig.turntable and options.step_deg is not None:
        raise InputError("--step needs a turntable, and this rig has none. Use --poses.")
    angles_deg = full_turn(DEFAULT_STEP_DEG if options.step_deg is None else options.step_deg)
    usual_count = len(angles_deg) if rig.turntable else _DEFAULT_POSES[rig.setup]
    count = usual_count if options.poses is None else options.poses
    if not 1 <= count * len(tilts_deg) <= MAX_POSES:
        raise InputError(f"A plan needs from 1 to {MAX_POSES:,} poses, not {count * len(tilts_deg):,}.")

    def pose(position: int, index: int) -> Pose:
        tilt_deg = tilts_deg[position]
        if rig.turntable:  # with the camera moved by hand, the object comes off between heights
            return Pose(
                angle_deg=angles_deg[index], tilt_deg=tilt_deg, round_index=0 if rig.arm else position
            )
        angle_deg = 0.0 if rig.setup == "top-down" else None
        return Pose(angle_deg=angle_deg, tilt_deg=tilt_deg, round_index=position * count + index)

    poses = tuple(pose(position, index) for position in range(len(tilts_deg)) for index in range(count))
    return Plan(poses=poses, conditions=rig_conditions(rig), empty_frames=options.empty_frames)


def rig_conditions(rig: RigFile) -> tuple[Condition, ...]:
    kind: BackdropKind = "none" if not rig.backdrop else "manual" if rig.backdrop.driver.by_hand else "screen"
    return default_conditions(len(rig.lamp_names), kind, dimmable=not any(rig.lamps_by_hand))


def _tilts(rig: RigFile, options: CaptureOptions) -> tuple[float, ...]:
    if rig.setup == "top-down":
        if options.tilts_deg:
            raise InputError("--tilts does not apply to a top-down rig, whose camera looks straight down.")
        return (90.0,)
    tilts_deg = options.tilts_deg or (rig.arm.rest_deg if rig.arm else 0.0,)
    lowest, highest = (rig.arm.min_deg, rig.arm.max_deg) if rig.arm else (-90, 90)
    if not all(lowest <= tilt_deg <= highest for tilt_deg in tilts_deg):
        raise InputError(f"This rig's tilts must lie from {lowest:g}° to {highest:g}°.")
    if len(set(tilts_deg)) < len(tilts_deg):
        raise InputError("A tilt is listed twice.")
    return tuple(map(float, tilts_deg))


def route(plan: Plan, rig: RigFile) -> list[Lap]:
    """The plan's frames in the order that needs the person least.

    Each stop begins with the condition that the last one ended on. A motor returns to its angles exactly, so
    it makes a lap for each setting of what is changed by hand, instead of asking at every pose.
    """
    groups: dict[object, list[int]] = {}
    for index, condition in enumerate(plan.conditions):
        groups.setdefault(_by_hand(condition, rig) if rig.has_motor else None, []).append(index)
    poses_at: dict[float, list[int]] = {}
    for index, pose in enumerate(plan.poses):
        poses_at.setdefault(pose.tilt_deg, []).append(index)

    def stop(pose: int | None, tilt_deg: float, conditions: list[int]) -> Stop:
        shots = tuple(Shot(pose, condition, tilt_deg) for condition in conditions)
        conditions.reverse()
        return Stop(shots)

    def laps(tilts_deg: list[float]) -> Iterator[Lap]:
        for conditions in groups.values():
            for tilt_deg in tilts_deg:
                yield [stop(pose, tilt_deg, conditions) for pose in poses_at[tilt_deg]]
        for conditions in reversed(groups.values()) if plan.empty_frames else ():
            for tilt_deg in tilts_deg:
                yield [stop(None, tilt_deg, conditions)]

    stages = [plan.tilts_deg] if rig.arm else [[tilt_deg] for tilt_deg in plan.tilts_deg]
    return [lap for tilts_deg in stages for lap in laps(tilts_deg)]


def _by_hand(condition: Condition, rig: RigFile) -> tuple[object, ...]:
    lamps = [level for level, by_hand in zip(condition.lamps, rig.lamps_by_hand, strict=True) if by_hand]
    return (condition.backdrop if rig.backdrop and rig.backdrop.driver.by_hand else None, *lamps)


def count_prompts(plan: Plan, rig: RigFile) -> int:
    """How often the person is called."""

    def state(shot: Shot) -> tuple[object, ...]:
        placing = shot.pose is None if rig.has_motor else shot.pose
        return placing, None if rig.arm else shot.tilt_deg, _by_hand(plan.conditions[shot.condition], rig)

    return sum(1 for _ in groupby((s for lap in route(plan, rig) for stop in lap for s in stop.shots), state))


def estimate_s(plan: Plan, rig: RigFile) -> float:
    """For a camera of 30 frames a second, lamps that react at once, and a brisk person."""
    total_s = len(plan.shots()) * _FRAME_S + len(plan.tilts_deg) * _REHEARSAL_S
    for lap in route(plan, rig) if rig.turntable and rig.has_motor else ():
        if len(lap) > 1 and rig.turntable:
            step_deg, settings = 360 / len(lap), rig.turntable.settings
            speed = min(
                getattr(settings, "speed_deg_s", 60), math.sqrt(step_deg * _USUAL_ACCELERATION_DEG_S2)
            )
            total_s += len(lap) * (step_deg / speed + speed / _USUAL_ACCELERATION_DEG_S2 + settings.settle_s)
    return total_s + count_prompts(plan, rig) * _CHORE_S


def describe_plan(plan: Plan, rig: RigFile) -> str:
    minutes, seconds = divmod(round(estimate_s(plan, rig)), 60)
    empty = len(plan.shots()) - len(plan.poses) * len(plan.conditions)
    return (
        f"{len(plan.poses)} poses × {len(plan.conditions)} conditions + {empty} of the empty rig = "
        f"{len(plan.shots())} frames\n"
        f"Prompts: {count_prompts(plan, rig)}\n"
        f"Estimated time: {minutes} min {seconds} s"
    )
