"""Taking frames that show the condition they are filed under.

No lamp says when it has finished fading, and a camera's delay is unknown. So each lamp and the backdrop are
first tried alone, to learn how long they take and which part of the picture they change. A frame must then
agree, in each of those parts, with the frame of the same condition at the previous pose.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from acquisition.capture.looks import Look, camera_moved, is_steady, moved_cells, relit_cells, something_moved
from acquisition.conditions import SCREEN_BACKDROPS, Condition, backdrop_picture
from acquisition.images import list_images, read_image
from engine.errors import InputError
from rigs.errors import DeviceError
from rigs.rig import Rig

PATIENCE_S = 3.0
_STEADY_S = 0.2
_MARGIN_S = 0.1
_FEWEST_CELLS = 40
_BACKDROP = -1

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Response:
    """What the camera saw a lamp or the backdrop do."""

    lag_s: float
    cells: np.ndarray


@dataclass
class _Viewpoint:
    """What is known about one camera position."""

    responses: dict[int, Response] = field(default_factory=dict)
    """By lamp, and under `_BACKDROP`."""
    references: dict[Condition, Look] = field(default_factory=dict)
    rehearsed: bool = False


class Photographer:
    def __init__(self, rig: Rig, on_frame: Callable[[np.ndarray], None] = lambda image: None) -> None:
        self._rig, self._on_frame, self._now_s = rig, on_frame, rig.bench.now_s
        self._photos = _backdrop_photos(rig)
        self._viewpoints: dict[float, _Viewpoint] = {}
        self._view = _Viewpoint()
        self._condition: Condition | None = None
        self._ready_at_s = 0.0
        self._unmoved: np.ndarray | None = None
        self._tolerance = 1.0
        self._restless = False
        self.image: np.ndarray
        """The frame behind the latest look."""
        self.look: Look

    def lock_camera(self, values: dict[str, float] | None = None) -> dict[str, float]:
        held = self._rig.camera.lock(values)
        if "exposure" not in held:
            name = self._rig.camera.name
            _log.warning(
                "%s: the exposure cannot be locked from here. If it is automatic, masks suffer.", name
            )
        return held

    def use_viewpoint(self, tilt_deg: float) -> None:
        self._view = self._viewpoints.setdefault(tilt_deg, _Viewpoint())

    def reference(self, condition: Condition) -> Look | None:
        return self._view.references.get(condition)

    def forget_references(self) -> None:
        self._view.references.clear()

    def apply(self, condition: Condition) -> None:
        """Send the commands, or ask the person. The picture follows later."""
        responses = self._view.responses
        lag_s = max((responses[key].lag_s for key in self._changes(condition) if key in responses), default=0)
        self._rig.set_lamps(condition.lamps)
        if self._rig.backdrop and (name := condition.backdrop):
            self._rig.backdrop.show(name, lambda: backdrop_picture(name, photos=self._photos))
        self._condition = condition
        if lag_s:
            self._ready_at_s = self._now_s() + lag_s

    def glance(self, after_s: float = 0.0) -> Look:
        """The picture once it has come to rest, unchecked."""
        self._fresh(after_s)
        deadline_s = self._now_s() + PATIENCE_S
        while not self._restless:
            before = self.look
            if is_steady(before, self._keep(self._rig.camera.next_frame())):
                break
            if self._now_s() > deadline_s:
                self._restless = True
                _log.warning("The picture does not come to rest: something moves, or the light flickers.")
        return self.look

    def glance_after_move(self, settle_s: float) -> Look:
        """The quickest device's lag is mostly the camera's, so it applies to moves too."""
        return self.glance(settle_s + min((each.lag_s for each in self._view.responses.values()), default=0))

    def arrive(self, condition: Condition, settle_s: float, expect_motion: bool) -> Look:
        """The first frame after a move, under the condition that has been applied."""
        self.glance_after_move(settle_s)
        if not self._view.rehearsed:
            self.rehearse(condition)
        before = self.reference(condition)
        self._unmoved = None
        if before is not None:
            deadline_s = self._now_s() + PATIENCE_S / 2
            while expect_motion and not something_moved(before, self.look) and self._now_s() < deadline_s:
                self.glance(_STEADY_S)
            spread = cv2.dilate(moved_cells(before, self.look).astype(np.uint8), np.ones((5, 5), np.uint8))
            self._unmoved = spread == 0
            self._insist(condition, lambda: self._agrees_with(before))
            if camera_moved(before, self.look):
                raise DeviceError(
                    f"{self._rig.camera.name} has been moved since the last pose. Put it back exactly and "
                    "use --resume, or start again with --force."
                )
        return self.look

    def take(self, condition: Condition) -> Look:
        """A further frame of the same pose."""
        before, changes = self.look, self._changes(condition)
        with self._rig.bench.person.one_errand():
            self.apply(condition)
        reference = self.reference(condition) if self._unmoved is not None else None
        if any(key not in self._view.responses for key in changes):
            self._await_person(before)
        elif reference is None:
            self.glance(_MARGIN_S)
            self._insist(condition, lambda: self._differs_from(before, changes))
        else:
            self._fresh()
            self._insist(condition, lambda: self._agrees_with(reference))
        return self.look

    def accept(self, condition: Condition) -> None:
        """The latest frame is being stored, and becomes the measure for the next pose."""
        self._view.references[condition] = self.look

    def rehearse(self, condition: Condition) -> None:
        """Try each device that needs no person, then return to `condition`."""
        file, responses = self._rig.file, self._view.responses
        for lamp, by_hand in enumerate(file.lamps_by_hand):
            if not by_hand:
                responses[lamp] = self.try_lamp(lamp, condition)
        if file.backdrop and not file.backdrop.driver.by_hand:
            responses[_BACKDROP] = self.try_backdrop(condition, SCREEN_BACKDROPS[:2])
        self._view.rehearsed = True
        self.apply(condition)
        self.glance(_MARGIN_S)

    def try_lamp(self, lamp: int, condition: Condition) -> Response:
        by_hand = self._rig.file.lamps_by_hand
        dark = [level * manual for level, manual in zip(condition.lamps, by_hand, strict=True)]
        off, on = (
            Condition(backdrop=condition.backdrop, lamps=(*dark[:lamp], level, *dark[lamp + 1 :]))
            for level in (0, 1)
        )
        problem = "does not change the picture. Is it powered, set to that address, and aimed at the object?"
        return self._respond(off, on, f"{self._rig.file.lamp_names[lamp]} {problem}")

    def try_backdrop(self, condition: Condition, names: Sequence[str]) -> Response:
        first, second = (Condition(backdrop=name, lamps=condition.lamps) for name in names)
        return self._respond(
            first, second, "The backdrop does not change the picture. Does the camera see it?"
        )

    def _respond(self, first: Condition, second: Condition, problem: str) -> Response:
        lag_before_s = 0.0
        if first != self._condition:
            lag_before_s = self._watch(first, PATIENCE_S / 2)[0]
        lag_s, cells = self._watch(second, PATIENCE_S)
        if np.count_nonzero(cells) < _FEWEST_CELLS:
            raise DeviceError(problem)
        return Response(max(lag_s, min(lag_before_s, 2 * lag_s)), cells)

    def _watch(self, condition: Condition, patience_s: float) -> tuple[float, np.ndarray]:
        """Change to `condition`. Returns how long the picture took to settle, and where it changed."""
        before = self._fresh()
        with self._rig.bench.person.one_errand():
            self.apply(condition)
        self._ready_at_s = start_s = self._now_s()
        since_s, steady = start_s, self._fresh()
        while True:
            cells = relit_cells(before, self.look, 5, 0.02)
            now_s = self._now_s()
            has_changed = np.count_nonzero(cells) >= _FEWEST_CELLS
            if has_changed and now_s - since_s >= _STEADY_S:
                return since_s - start_s, cells
            if now_s - start_s > patience_s * (2 if has_changed else 1):
                return 0.0, cells
            if not is_steady(steady, self._fresh()):
                since_s, steady = now_s, self.look

    def _await_person(self, before: Look) -> None:
        for _ in range(2):
            if np.count_nonzero(relit_cells(before, self.glance(_STEADY_S), 5, 0.02)) >= _FEWEST_CELLS:
                return
            self.glance(PATIENCE_S / 2)
        raise DeviceError(
            "The picture did not change. Was the lamp switched, or the backdrop swapped, as asked?"
        )

    def _insist(self, condition: Condition, is_right: Callable[[], bool]) -> None:
        if is_right():
            return
        deadline_s = self._now_s() + PATIENCE_S
        while self._now_s() < deadline_s:
            self.glance(_STEADY_S)
            if is_right():
                break
        else:
            self.rehearse(condition)  # names the device if one has failed
            _log.warning("The brightness has changed by itself. Keep daylight out, and lock the exposure.")
            self._tolerance *= 1.5
            return
        self.rehearse(condition)  # something has become slower than it was

    def _agrees_with(self, reference: Look) -> bool:
        wrong = relit_cells(reference, self.look, 3 * self._tolerance, 0.06 * self._tolerance)
        regions = (response.cells & self._unmoved for response in self._view.responses.values())
        return all(
            wrong[cells].mean() < 0.25 for cells in regions if np.count_nonzero(cells) >= _FEWEST_CELLS
        )

    def _differs_from(self, before: Look, changes: list[int]) -> bool:
        changed = relit_cells(before, self.look, 3)
        keys = [_BACKDROP] if _BACKDROP in changes else changes
        return not keys or any(changed[self._view.responses[key].cells].mean() > 0.2 for key in keys)

    def _changes(self, condition: Condition) -> list[int]:
        old = self._condition
        lamps = [
            lamp for lamp, level in enumerate(condition.lamps) if old is None or level != old.lamps[lamp]
        ]
        return lamps + [_BACKDROP] * (condition.backdrop != (old and old.backdrop))

    def _fresh(self, after_s: float = 0.0) -> Look:
        return self._keep(self._rig.camera.fresh_frame(after_s + max(0.0, self._ready_at_s - self._now_s())))

    def _keep(self, image: np.ndarray) -> Look:
        self.image, self.look = image, Look(image)
        self._on_frame(image)
        return self.look


def _backdrop_photos(rig: Rig) -> list[np.ndarray]:
    folder = getattr(rig.backdrop and rig.backdrop.settings, "photos", None)
    if folder is None:
        return []
    paths = list_images(folder)
    if not paths:
        raise InputError(f"The backdrop's `photos` must be a folder with images, and {folder} is not.")
    return [read_image(path, max_side_px=1920) for path in paths[:2]]
