"""Small simulated rigs, and a check of a recording against what the simulated camera really saw."""

import hashlib
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import tomlkit

from acquisition.capture.planning import CaptureOptions
from acquisition.conditions import SCREEN_BACKDROPS, backdrop_picture
from acquisition.recording import Recording
from bananarig.capturing import capture
from firmware_sim.faults import Faults
from firmware_sim.scene import SceneSettings, load_subject
from firmware_sim.simulator import Hardware, Simulator

can = cache(load_subject)


@cache
def _screen_pictures():
    return {
        name: cv2.resize(backdrop_picture(name), (16, 9), interpolation=cv2.INTER_AREA)
        for name in SCREEN_BACKDROPS
    }


def _backdrop_name(picture):
    if picture.shape[0] == 2:
        return "light" if picture.mean() > 128 else "dark"
    small = cv2.resize(picture, (16, 9), interpolation=cv2.INTER_AREA)
    return min(_screen_pictures(), key=lambda name: cv2.absdiff(_screen_pictures()[name], small).sum())


def _fingerprint(image):
    return hashlib.sha1(np.ascontiguousarray(image)).digest()


class WatchedRig:
    """A simulator, its rig file, and the true state behind every frame that it has rendered."""

    def __init__(self, simulator, folder, timeout_s):
        self.simulator, self.world = simulator, simulator.world
        self.path, self.out = folder / "rig.toml", folder / "recording"
        self.content = simulator.rig_file()
        if "port" in self.content.get("turntable", {}):
            self.content["turntable"]["timeout_s"] = timeout_s
        self.save()
        self._states, render = {}, simulator.scene.render

        def watched(state):
            image = render(state)
            self._states[_fingerprint(image)] = state
            return image

        simulator.scene.render = watched

    def save(self):
        self.path.write_text(tomlkit.dumps(self.content))

    def capture(self, **options):
        return capture(self.path, "can", self.out, CaptureOptions(**options))

    def lamps_are_off(self):
        self.simulator.settle()
        return not any(self.world.lamp_targets)

    def check_frames(self, tolerance_deg=0.5):
        """Every stored frame shows its pose and condition. Returns the recording."""
        recording = Recording(self.out)
        for shot in recording.finished:
            frame = recording.frame(shot)
            state = self._states[_fingerprint(frame.read())]
            assert state.object_present == (shot.pose is not None), shot
            assert np.allclose(state.lamps, frame.condition.lamps, atol=0.03), (shot, state.lamps)
            assert frame.condition.backdrop in (
                None,
                state.screen is not None and _backdrop_name(state.screen),
            ), shot
            if recording.setup == "side-on":
                assert abs(state.tilt_deg - shot.tilt_deg) <= tolerance_deg, (shot, state.tilt_deg)
            if shot.pose is not None and (angle_deg := recording.plan.poses[shot.pose].angle_deg) is not None:
                assert abs((state.angle_deg - angle_deg + 180) % 360 - 180) <= tolerance_deg, (
                    shot,
                    state.angle_deg,
                )
        return recording


@contextmanager
def watched_rig(folder, *faults, subject=None, scene=None, timeout_s=3.0, real_time=False, **hardware):
    settings = replace(SceneSettings(size=(240, 180)), **(scene or {}))
    with Simulator(
        subject or can(), Hardware(**hardware, scene=settings), Faults(faults), real_time
    ) as simulator:
        yield WatchedRig(simulator, folder, timeout_s)
