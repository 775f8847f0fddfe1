"""The camera's height, whether a motor or a person changes it."""

from acquisition.capture.looks import Look, camera_moved, distance, something_moved
from acquisition.capture.photographer import Photographer
from rigs.errors import DeviceError
from rigs.person import Chore
from rigs.rig import Rig

_SETTLE_S = 0.5


class Arm:
    def __init__(self, rig: Rig, photographer: Photographer) -> None:
        self._rig, self._photographer = rig, photographer
        self._table = rig.turntable if rig.file.arm else None
        self.tilt_deg: float | None = None
        self._opened_at_deg = rig.file.arm.rest_deg if rig.file.arm else 0.0

    def ask_for(self, tilt_deg: float, several_tilts: bool) -> None:
        """The person's share of getting to `tilt_deg`."""
        if self._table and self.tilt_deg is None:
            self.tilt_deg = rest_deg = self._rig.file.arm.rest_deg
            self._rig.bench.person.ask_to(
                Chore(f"See that the arm is at rest, at {rest_deg:g}°.", "tilt", rest_deg)
            )
        elif not self._table and tilt_deg != self.tilt_deg:
            self.tilt_deg = tilt_deg
            if self._rig.file.setup == "side-on" and (several_tilts or tilt_deg):
                text = f"Set the camera {tilt_deg:g}° above the horizontal."
                self._rig.bench.person.ask_to(Chore(text, "tilt", tilt_deg))

    def drive_to(self, tilt_deg: float) -> None:
        """The motor's share, checked through the camera."""
        if self._table is None or self.tilt_deg is None or tilt_deg == self.tilt_deg:
            return
        start_deg, before = self.tilt_deg, self._photographer.glance()
        after = self._look_from(tilt_deg)
        stalled = abs(tilt_deg - start_deg) >= 2 and not something_moved(before, after)
        # An arm cannot go full circle, so lost steps are found by going back, and forth once more.
        if stalled or any(
            camera_moved(look, self._look_from(at)) for look, at in ((before, start_deg), (after, tilt_deg))
        ):
            raise DeviceError(
                f"{self._table.name}: the pictures show that the arm is not where the board says, so its "
                "motor has stalled or lost steps. Check its power and its current limit."
            )

    def find(self, reference: Look, tilt_deg: float) -> bool:
        """Get back to where `reference` was taken, or say that the camera is elsewhere.

        Searching blindly could drive the arm into its stop, so a lost arm is put at rest by the person.
        """
        if not camera_moved(reference, self._photographer.glance()):
            self.tilt_deg = self._opened_at_deg = tilt_deg
            return True
        if self._table is None:
            return False
        self.ask_for(tilt_deg, True)
        limits, step_deg = self._rig.file.arm, 2.0
        best = distance(reference, self._look_from(tilt_deg)), tilt_deg
        while step_deg > 0.1:
            around = (
                min(limits.max_deg, max(limits.min_deg, best[1] + way)) for way in (-step_deg, step_deg)
            )
            best = min(best, *[(distance(reference, self._look_from(at)), at) for at in around])
            step_deg /= 2
        self._opened_at_deg += tilt_deg - best[1]
        return not camera_moved(reference, self._look_from(tilt_deg))

    def park(self) -> None:
        if self._table and self.tilt_deg is not None:
            self._table.move_arm_to(self._rig.file.arm.rest_deg - self._opened_at_deg)

    def _look_from(self, tilt_deg: float) -> Look:
        assert self._table
        self._table.move_arm_to(tilt_deg - self._opened_at_deg)
        self.tilt_deg = tilt_deg
        return self._photographer.glance_after_move(_SETTLE_S)
