"""What the loop remembers of each camera: its tracks, its last result and its timings."""

import statistics
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from bananarig.live.messages import Json
from bananarig.live.search import Follower
from bananarig.live.tracking import Sighting
from bananarig.model import Model
from rigs.zeromq.inbox import Frame

_WINDOW_S = 2.0


class Stages(NamedTuple):
    """Seconds that a frame spent in each stage. Their sum is its latency, from arrival to publishing."""

    wait: float
    decode: float
    detect: float
    track: float
    publish: float


@dataclass(frozen=True)
class Result:
    """A handled frame."""

    frame: Frame
    model: Model
    sightings: list[Sighting]
    message: Json


class CameraState:
    """Written by the loop. Other threads may read it: each field changes in one step."""

    def __init__(self, number: int, identities: Iterator[int]) -> None:
        self.number = number
        self.follower = Follower(identities, phase=number - 1)
        self.result: Result | None = None
        self.handled_s = time.monotonic()
        self._timings: deque[tuple[float, Stages]] = deque(maxlen=240)

    def record(self, result: Result, stages: Stages) -> None:
        self.handled_s = time.monotonic()
        self._timings.append((self.handled_s, stages))
        self.result = result

    def figures(self) -> Json:
        """Frame rate, median latency and mean time per stage over the last seconds."""
        timings, now_s = self._timings.copy(), time.monotonic()
        recent = [entry for entry in timings if entry[0] > now_s - _WINDOW_S]
        if len(recent) < 2:
            recent = list(timings)[-2:]  # a slow camera has figures too
        stages = [stages for _, stages in recent]
        span_s = max(recent[-1][0], now_s - _WINDOW_S) - recent[0][0]
        return {
            "rate_hz": (len(recent) - 1) / span_s if span_s > 0 else 0.0,
            "latency_ms": 1000 * statistics.median(map(sum, stages)),
            "stages_ms": {
                name: 1000 * statistics.fmean(values)
                for name, values in zip(Stages._fields, zip(*stages, strict=True), strict=True)
            },
            "silent_s": now_s - self.handled_s,
        }
