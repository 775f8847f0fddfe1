"""Taking the frames that a recording still lacks."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from acquisition.capture.arm import Arm
from acquisition.capture.looks import Look, something_moved
from acquisition.capture.photographer import Photographer
from acquisition.capture.planning import Lap, Stop, route
from acquisition.capture.plate import AngleLost, Plate
from acquisition.capture.progress import Progress
from acquisition.conditions import Condition
from acquisition.plan import Plan, Shot
from acquisition.recording import Recording
from rigs.errors import DeviceError, RigError
from rigs.person import Chore
from rigs.rig import Rig

Details = dict[str, object]


class Capture:
    """One run of a plan on an open rig."""

    def __init__(self, rig: Rig, plan: Plan, name: str, progress: Progress) -> None:
        self._rig, self._plan, self._name, self._progress = rig, plan, name, progress
        self._person = rig.bench.person
        self._photographer = Photographer(rig, progress.show)
        self._arm = Arm(rig, self._photographer)
        motor = rig.turntable if rig.file.has_motor else None
        self._plate = motor and Plate(motor, self._photographer, self._person)
        self._settle_s = rig.turntable.settings.settle_s if rig.turntable else 0.2
        self._laps = route(plan, rig.file)
        self._placed: int | str | None = None
        """The round in which the object was put down, or "empty"; None while unknown."""
        # PNG encoding overlaps the wait for the next frame.
        self._writer = ThreadPoolExecutor(1, "frame writer")
        self._writing: Future[None] | None = None

    def start(self, create: Callable[[Details], Recording]) -> Recording:
        """Take the whole plan. `create` makes the recording once the camera's settings are known."""
        self._prepare(self._laps[0][0].shots[0])
        # The plan's first condition is its most evenly lit.
        held = self._photographer.lock_camera()
        self._photographer.glance()
        self._recording = create({"camera": held, "frame_size": self._photographer.image.shape[1::-1]})
        return self._run()

    def resume(self, recording: Recording) -> Recording:
        self._recording = recording
        for leftover in recording.path.glob("frames/.*.part"):  # what a killed process had in hand
            leftover.unlink()
        todo = [stop for lap in self._laps for stop in lap if self._missing(stop)]
        self._photographer.lock_camera(_camera_values(recording))
        self._find_place(todo[0])
        return self._run()

    def _run(self) -> Recording:
        self._progress.begin(len(self._recording.finished), len(self._plan.shots()))
        try:
            for lap in self._laps:
                if any(map(self._missing, lap)):
                    self._take_lap(lap)
        finally:
            self._writer.shutdown()
        self._arm.park()
        return self._recording

    def _take_lap(self, lap: Lap) -> None:
        first_shot = lap[0].shots[0]
        turned_by_motor = self._plate is not None and len(lap) > 1
        unchanged_is_explained = False
        try:
            for stop in lap:
                if not (shots := self._missing(stop)):
                    continue
                follows_a_move = turned_by_motor and stop is not lap[0] and len(shots) == len(stop.shots)
                if not self._arrive(shots[0], follows_a_move and not unchanged_is_explained) and self._plate:
                    if not self._plate.looks_round:
                        self._plate.check_turning()
                        self._check_return(first_shot)
                    unchanged_is_explained = True
                    self._arrive(shots[0], False)
                for shot in shots:
                    if shot is not shots[0]:
                        self._photographer.take(self._condition(shot))
                    self._photographer.accept(self._condition(shot))
                    image = self._photographer.image
                    # The last frame waits for this check, so that a complete lap is always a checked one.
                    if turned_by_motor and stop is lap[-1] and shot is shots[-1]:
                        self._check_return(first_shot)
                    self._store(shot, image)
            self._finish_writing()
        except AngleLost as error:
            self._finish_writing()
            self._recording.discard(shot for stop in lap[1:] for shot in stop.shots)
            raise AngleLost(
                f"{error} This turn's frames, but for its first pose, have been taken back."
            ) from error

    def _arrive(self, shot: Shot, expect_motion: bool) -> bool:
        """Bring about `shot` and look at it. False if an expected turn left the picture as it was."""
        self._progress.wait_while_paused()
        photographer, condition = self._photographer, self._condition(shot)
        was_occupied = self._placed != "empty"
        self._prepare(shot)
        before = photographer.reference(condition)
        if shot.pose is not None and self._plate:
            self._plate.go_to(self._angle_deg(shot))
        if self._rig.file.setup == "top-down" and shot.pose is not None and before is not None:
            photographer.rehearse(condition)  # the lamps show only on the part, which lies differently now
        look = photographer.arrive(condition, self._settle_s, expect_motion)
        if not self._rig.turntable:
            photographer.forget_references()
        moved = before is None or something_moved(before, look)
        if not moved and shot.pose is None and was_occupied:
            raise RigError(
                "The picture is the same as with the object. Take it away, or use --no-empty-frames."
            )
        if not moved and shot.pose is not None and self._rig.turntable and not self._plate:
            self._confirm_hand_turn()
            photographer.glance()
        if self._plate and expect_motion and before is not None:
            self._plate.seen_turning |= moved
        return moved or not expect_motion

    def _confirm_hand_turn(self) -> None:
        if not self._person.confirm(
            "The picture is the same as before. Has the plate been turned?", "did-it-turn"
        ):
            raise DeviceError("The plate was not turned as asked.")

    def _prepare(self, shot: Shot) -> None:
        """Everything but the plate's motor, with a single call on the person."""
        table = self._rig.turntable
        with self._person.one_errand():
            self._place(shot)
            self._arm.ask_for(shot.tilt_deg, len(self._plan.tilts_deg) > 1)
            if table and table.by_hand and shot.pose is not None:
                table.turn_to(table.angle_deg + (self._angle_deg(shot) - table.angle_deg) % 360)
            self._photographer.apply(self._condition(shot))
        self._arm.drive_to(shot.tilt_deg)
        self._photographer.use_viewpoint(shot.tilt_deg)

    def _place(self, shot: Shot) -> None:
        wanted = "empty" if shot.pose is None else self._plan.poses[shot.pose].round_index
        if wanted == self._placed:
            return
        is_top_down, name = self._rig.file.setup == "top-down", self._name
        if wanted == "empty":
            self._person.ask_to(
                Chore(f"Take {name} out of the picture, without touching the camera.", "remove")
            )
        elif self._placed in (None, "empty"):
            where = "on the screen" if is_top_down else "on the plate" if self._rig.turntable else "in view"
            self._person.ask_to(Chore(f"Put {name} {where}.", "place"))
        if wanted and wanted != "empty" and not self._rig.turntable:
            text = (
                f"Turn {name} over, to another way that it can lie."
                if is_top_down
                else "Next pose: hold still."
            )
            self._person.ask_to(Chore(text, "pose", wanted))
        self._placed = wanted

    def _check_return(self, first_shot: Shot) -> None:
        assert self._plate
        self._finish_writing()
        self._photographer.apply(self._condition(first_shot))
        self._plate.check_return(self._angle_deg(first_shot), self._recorded_look(first_shot))

    def _find_place(self, stop: Stop) -> None:
        """A reopened rig knows neither angle nor tilt. The frames that go with `stop` tell both."""
        plan, file = self._plan, self._rig.file
        related = [shot for shot in self._recording.finished if file.arm or shot.tilt_deg == stop.tilt_deg]
        if not related:
            return
        last = related[-1]
        with self._person.one_errand():
            self._photographer.apply(self._condition(last))
        self._photographer.glance(1.0)
        if list(self._photographer.image.shape[1::-1]) != self._recording.details.get("frame_size"):
            raise self._refusal("the camera's frames have another size")
        reference = self._recorded_look(last)
        if not self._arm.find(reference, last.tilt_deg):
            raise self._refusal("the camera has been moved")
        self._photographer.use_viewpoint(last.tilt_deg)
        if stop.pose is None or last.pose is None:
            return
        self._placed = plan.poses[last.pose].round_index
        if self._plate:
            self._photographer.rehearse(self._condition(last))
            step_deg = 360 * len(plan.tilts_deg) / len(plan.poses)
            if not self._plate.find(reference, self._angle_deg(last), step_deg):
                raise self._refusal("the object has been moved: no angle of the plate gives the last frame")
            self._photographer.accept(self._condition(last))
            return
        if table := self._rig.turntable:
            table.angle_deg = self._angle_deg(last)
        if something_moved(reference, self._photographer.look.aligned_to(reference)):
            # A hand cannot put it back to the pixel, so a pose that was begun is taken anew.
            self._recording.discard(stop.shots)
            if table:
                table.angle_deg = angle_deg = self._angle_deg(stop.shots[0])
                self._person.ask_to(Chore(f"See that the plate stands at {angle_deg:g}°.", "turn", angle_deg))
            else:
                self._placed = None

    def _refusal(self, reason: str) -> RigError:
        return RigError(
            f"{self._recording.path} cannot be resumed, because {reason}. Put things back as they were, or "
            "start again with --force."
        )

    def _store(self, shot: Shot, image: np.ndarray) -> None:
        self._finish_writing()
        self._writing = self._writer.submit(self._recording.add, shot, image)
        pose = None if shot.pose is None else self._plan.poses[shot.pose]
        self._progress.advance(pose)

    def _finish_writing(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def _missing(self, stop: Stop) -> list[Shot]:
        return [shot for shot in stop.shots if shot not in self._recording.finished]

    def _recorded_look(self, shot: Shot) -> Look:
        return Look(self._recording.frame(shot).read())

    def _condition(self, shot: Shot) -> Condition:
        return self._plan.conditions[shot.condition]

    def _angle_deg(self, shot: Shot) -> float:
        return 0.0 if shot.pose is None else self._plan.poses[shot.pose].angle_deg or 0.0


def _camera_values(recording: Recording) -> dict[str, float]:
    values = recording.details.get("camera")
    return {k: v for k, v in values.items() if isinstance(v, int | float)} if isinstance(values, dict) else {}
