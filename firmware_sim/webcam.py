"""A USB camera as OpenCV shows it on Linux, with its queue of old frames and its automatic exposure."""

import math
from collections import deque

import cv2

from firmware_sim.scene import RigState
from firmware_sim.world import World

FRAME_S = 1 / 30
_USUAL_EXPOSURE = 156


class Webcam:
    """Fills its buffers as time passes, and drops new frames while they are full."""

    def __init__(self, world: World, size: tuple[int, int]) -> None:
        self._world = world
        self._properties: dict[int, float] = {
            cv2.CAP_PROP_FRAME_WIDTH: size[0],
            cv2.CAP_PROP_FRAME_HEIGHT: size[1],
            cv2.CAP_PROP_FPS: 30,
            cv2.CAP_PROP_BUFFERSIZE: 4,
            cv2.CAP_PROP_AUTO_EXPOSURE: 3,
            cv2.CAP_PROP_EXPOSURE: _USUAL_EXPOSURE,
            cv2.CAP_PROP_AUTOFOCUS: 1,
            cv2.CAP_PROP_FOCUS: 30,
            cv2.CAP_PROP_AUTO_WB: 1,
            cv2.CAP_PROP_WB_TEMPERATURE: 4600,
        }
        self._is_open = False
        self._queue: deque[tuple[float, RigState]] = deque()
        self._last_frame = -1
        self.grabbed: RigState | None = None

    def open(self) -> bool:
        self._queue.clear()
        self._is_open = not self._world.faults.active("camera-lost")
        return self._is_open

    def get(self, key: int) -> float:
        return self._properties.get(key, -1)

    def set(self, key: int, value: float) -> bool:
        fixed = key in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FPS)
        if key in self._properties and not fixed and not self._world.faults.active("camera-ignores-settings"):
            self._properties[key] = round(value)
        return key in self._properties

    def next_event_s(self) -> float:
        """When the next exposure starts."""
        buffers = (
            12 if self._world.faults.active("stale-frames") else self._properties[cv2.CAP_PROP_BUFFERSIZE]
        )
        if not self._is_open or len(self._queue) >= max(1, min(buffers, 12)):
            return math.inf
        return max(self._last_frame + 1, math.ceil(self._world.now_s / FRAME_S - 1e-6)) * FRAME_S

    def run(self) -> None:
        if self.next_event_s() <= self._world.now_s + 1e-9:
            self._last_frame = round(self._world.now_s / FRAME_S)
            self._queue.append((self._world.now_s + FRAME_S, self._world.state(self._exposure())))

    def ready_s(self) -> float | None:
        """When `grab` has a frame to give; None if the camera is gone."""
        faults = self._world.faults
        if faults.active("camera-lost") or faults.strikes("camera-glitch"):
            self._is_open = False
        if not self._is_open:
            return None
        return self._queue[0][0] if self._queue else self.next_event_s() + FRAME_S

    def grab(self) -> None:
        self.grabbed = self._queue.popleft()[1]

    def _exposure(self) -> float:
        if self._properties[cv2.CAP_PROP_AUTO_EXPOSURE] == 1:
            return self._properties[cv2.CAP_PROP_EXPOSURE] / _USUAL_EXPOSURE
        levels = self._world.lamp_targets or (0.6,)
        return (1.15 - 0.25 * sum(levels) / len(levels)) * (1 + 0.03 * math.sin(self._world.now_s / 5))
