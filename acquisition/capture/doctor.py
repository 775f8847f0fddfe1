"""Trying every device of a rig, and judging each by what the camera sees."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any, Literal, NamedTuple

import cv2
import numpy as np

from acquisition.capture.arm import Arm
from acquisition.capture.looks import Look, something_moved
from acquisition.capture.photographer import Photographer, Response
from acquisition.capture.planning import rig_conditions
from acquisition.capture.plate import Plate
from acquisition.conditions import MANUAL_BACKDROPS, SCREEN_BACKDROPS
from acquisition.images import shrink
from rigs.errors import DeviceError, RigError
from rigs.person import Chore
from rigs.rig import Rig, open_bench
from rigs.rig_file import Entry, RigFile

_MAX_EDGE_WIDTH_PX = 6.0
_MAX_CLIPPED_SHARE = 0.02
_DARKEST_HIGHLIGHT = 70
_MAX_FLICKER = 0.01
_MAX_DRIFT = 0.02
_DRIFT_S = 5.0


class Finding(NamedTuple):
    verdict: Literal["ok", "warning", "fault"]
    subject: str
    text: str


Verdict = tuple[bool, str]
"""Whether all is well, and what was seen. A fault is raised instead."""


def examine(file: RigFile) -> Iterator[Finding]:
    """A device that cannot be opened does not keep the others from being tried."""
    with open_bench(file) as bench, ExitStack() as devices, ExitStack() as motors:
        findings: list[Finding] = []

        def opened(entry: Entry | None, stack: ExitStack) -> Any:
            try:
                device = entry and stack.enter_context(entry.open(bench))
            except RigError as error:
                findings.append(Finding("fault", entry.driver.kind if entry else "", str(error)))
                return None
            if device:
                findings.append(Finding("ok", device.kind, f"{device.name} is open"))
            return device

        camera = opened(file.camera, devices)
        bench.turntable = opened(file.turntable, motors)
        lights = [opened(entry, devices) for entry in file.lights]
        backdrop = opened(file.backdrop, devices)
        yield from findings
        if all(finding.verdict == "ok" for finding in findings):
            yield from _Examination(Rig(file, bench, camera, bench.turntable, lights, backdrop)).run()


class _Examination:
    def __init__(self, rig: Rig) -> None:
        self._rig, self._photographer = rig, Photographer(rig)
        self._arm = Arm(rig, self._photographer)
        self._conditions = rig_conditions(rig.file)
        self._screen: np.ndarray | None = None

    def run(self) -> Iterator[Finding]:
        rig = self._rig
        with rig.bench.person.one_errand():
            rig.bench.person.ask_to(
                Chore("Put an object with print on it where the camera sees it.", "place")
            )
            self._arm.ask_for(0.0, several_tilts=False)
            self._photographer.apply(self._conditions[0])
        checks: list[tuple[str, Callable[[], Verdict]]] = [("camera settings", self._lock)]
        checks += [("sharpness", self._sharpness), ("flicker", self._flicker)]
        checks += [(name, partial(self._lamp, lamp)) for lamp, name in enumerate(rig.file.lamp_names)]
        if rig.backdrop:
            checks.append(("backdrop", self._backdrop))
        if rig.backdrop and not rig.backdrop.by_hand:
            checks.append(("screen brightness", self._screen_drift))
        checks.append(("exposure", self._clipping))
        if rig.turntable:
            checks.append(("turntable", self._turn))
        if rig.file.arm:
            checks.append(("tilt", self._tilt))
        for subject, check in checks:
            try:
                is_well, text = check()
            except RigError as error:
                yield Finding("fault", subject, str(error))
                if rig.camera.name in str(error):
                    return
            else:
                yield Finding("ok" if is_well else "warning", subject, text)

    def _even_light(self) -> np.ndarray:
        with self._rig.bench.person.one_errand():
            self._photographer.apply(self._conditions[0])
        self._photographer.glance(1.2)
        return self._photographer.image

    def _lock(self) -> Verdict:
        held = self._rig.camera.lock()
        height, width = self._even_light().shape[:2]
        locked = ", ".join(f"{name.replace('_', ' ')} {value:g}" for name, value in held.items())
        if "exposure" not in held:
            return (
                False,
                f"{width} × {height}; the exposure cannot be locked from here. Fix it in the camera.",
            )
        return True, f"{width} × {height}; locked at {locked}"

    def _sharpness(self) -> Verdict:
        grey = cv2.cvtColor(shrink(self._photographer.image, 640), cv2.COLOR_BGR2GRAY).astype(np.float32)
        height, width = grey.shape
        grey = grey[height // 5 : -height // 5, width // 4 : -width // 4]
        slope = cv2.magnitude(*(cv2.Sobel(grey, cv2.CV_32F, x, 1 - x, scale=1 / 8) for x in (0, 1)))
        steepest = slope >= np.quantile(slope, 0.99)
        rise = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((15, 15), np.uint8))
        width_px = float(np.median(rise[steepest] / (slope[steepest] + 1e-3)))
        if rise[steepest].mean() < 15:
            return False, "there are no edges to judge by. Is the object in the middle of the picture?"
        advice = (
            "" if width_px <= _MAX_EDGE_WIDTH_PX else ": blurred. Focus on the object, and clean the lens."
        )
        return not advice, f"edges are {width_px:.1f} px wide{advice}"

    def _flicker(self) -> Verdict:
        # By bands of rows, since a rolling shutter turns flicker into stripes that cancel over the frame.
        frames = (self._rig.camera.next_frame() for _ in range(12))
        bands = np.array([cv2.resize(f.mean(axis=2), (1, 16), interpolation=cv2.INTER_AREA) for f in frames])
        swing = float(np.median(bands.std(axis=0) / (bands.mean(axis=0) + 1)))
        advice = " The light flickers. Use an exposure of 10 ms or a multiple (8.3 ms on 60 Hz), or DC lamps."
        return swing <= _MAX_FLICKER, f"brightness varies by {swing:.1%}." + advice * (swing > _MAX_FLICKER)

    def _lamp(self, lamp: int) -> Verdict:
        return _described(self._photographer.try_lamp(lamp, self._conditions[0]))

    def _backdrop(self) -> Verdict:
        assert self._rig.backdrop
        names = MANUAL_BACKDROPS if self._rig.backdrop.by_hand else SCREEN_BACKDROPS[:2]
        self._even_light()
        response = self._photographer.try_backdrop(self._conditions[0], names)
        self._screen = response.cells
        return _described(response)

    def _screen_drift(self) -> Verdict:
        if self._screen is None:
            return False, "not measured, since the screen was not seen"
        self._even_light()

        def brightness() -> float:
            """Over several frames, which evens out flicker."""
            frames = (self._rig.camera.next_frame() for _ in range(12))
            return float(np.mean([Look(frame).colour[self._screen].mean() for frame in frames]))

        first = brightness()
        self._rig.camera.fresh_frame(_DRIFT_S)
        drift = brightness() / (first + 1e-3) - 1
        advice = " Switch off its automatic brightness and dimming." * (abs(drift) > _MAX_DRIFT)
        return not advice, f"it changed by {drift:+.1%} in {_DRIFT_S:g} s.{advice}"

    def _clipping(self) -> Verdict:
        image = self._even_light()
        height, width = image.shape[:2]
        middle = cv2.cvtColor(image[height // 5 : -height // 5, width // 4 : -width // 4], cv2.COLOR_BGR2GRAY)
        clipped = float((middle >= 250).mean())
        if clipped > _MAX_CLIPPED_SHARE:
            return (
                False,
                f"{clipped:.0%} of the middle is clipped to white. Lower `exposure`, or dim the light.",
            )
        if np.quantile(middle, 0.99) < _DARKEST_HIGHLIGHT:
            return False, "the picture is too dark. Raise `exposure`, or add light."
        return True, f"{clipped:.1%} of the middle is clipped"

    def _turn(self) -> Verdict:
        table, photographer = self._rig.turntable, self._photographer
        assert table
        first = photographer.glance()
        if table.by_hand:
            table.turn_to(90)
            if not something_moved(first, photographer.glance(table.settings.settle_s)):
                raise DeviceError("a quarter turn did not change the picture. Does the camera see the plate?")
            return True, "a quarter turn changes the picture"
        plate = Plate(table, photographer, self._rig.bench.person)
        plate.check_turning()
        if plate.looks_round:
            return (
                False,
                "the object looks the same from all sides, so the turn cannot be checked. Use another.",
            )
        plate.check_return(0.0, first)
        return True, "it turns, and a full turn comes back to the start"

    def _tilt(self) -> Verdict:
        limits, first = self._rig.file.arm, self._photographer.glance()
        self._arm.drive_to(
            min(limits.rest_deg + 10, limits.max_deg)
            if limits.max_deg > limits.rest_deg
            else max(limits.rest_deg - 10, limits.min_deg)
        )
        self._arm.drive_to(limits.rest_deg)
        if something_moved(first, self._photographer.look.aligned_to(first)):
            return False, "the arm moves, but does not come back exactly. Tighten it, or raise its current."
        return True, "the arm moves, and comes back to the start"


def _described(response: Response) -> Verdict:
    return True, f"it changes {response.cells.mean():.0%} of the picture, after {response.lag_s:.2f} s"
