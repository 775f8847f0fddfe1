"""Searching one camera's frames: all of the image now and then, and in between only near known objects."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bananarig.live.tracking import WEAK_SHARE, Sighting, Track, Tracker
from bananarig.model import Model
from engine.boxes import overlap
from engine.detection import Detection
from engine.errors import InputError
from engine.search import search as search_image
from rigs.zeromq.inbox import Frame

FULL_SCAN_EVERY = 3
"""In frames handled: this is how late a new object can be reported."""

_SLOW_CAMERA_S = 0.1
_WINDOW_SIDES = 1.9
_PLACES_PER_WINDOW = 3
_SIZE_STEP = 1.25
_SCORE_DROP = 0.15
_MAX_FRAME_GAP = 10


@dataclass(frozen=True)
class Search:
    """What to look for, as in `Model.detect`."""

    min_size: float | None = None
    max_size: float | None = None
    threshold: float = 0.5

    def __post_init__(self) -> None:
        if not 0 <= self.threshold <= 1:
            raise InputError(f"The threshold must lie from 0 to 1, not at {self.threshold}.")
        if self.min_size is not None and self.max_size is not None and self.min_size > self.max_size:
            raise InputError(f"--min-size {self.min_size:g} is above --max-size {self.max_size:g}.")


class Follower:
    """Finds and tracks objects in the frames of one camera."""

    def __init__(self, identities: Iterator[int], phase: int = 0) -> None:
        """Cameras of different `phase` make their full scans on different frames, which evens the load."""
        self._phase = phase % FULL_SCAN_EVERY
        self.scanned_fully = True
        """Whether the last search covered the whole frame."""
        self._tracker = Tracker(identities)
        self._size = (0, 0)
        self._number = 0
        self._received_at = 0.0
        self._near_searches = 0
        self._full_scan_s = 0.0
        self._shown: list[Track] = []

    def find(self, model: Model, frame: Frame, search: Search) -> list[Detection]:
        """The frame's detections, with the weak ones that may carry a track on."""
        size = frame.image.shape[1], frame.image.shape[0]
        if size != self._size:
            self._tracker.tracks, self._shown = [], []
        gap = max(frame.number - self._number, 1)
        self._tracker.advance(min(gap, _MAX_FRAME_GAP))
        interval_s = (frame.received_at - self._received_at) / gap
        there_is_time = interval_s >= max(_SLOW_CAMERA_S, 3 * self._full_scan_s)
        self._size, self._number, self._received_at = size, frame.number, frame.received_at
        found = None
        if self._near_searches < FULL_SCAN_EVERY - 1 and not there_is_time:
            found = self._find_near_tracks(model, frame.image, search)
        self.scanned_fully = found is None
        self._near_searches = 0 if found is None else self._near_searches + 1
        if found is not None:
            self._near_searches, self._phase = self._near_searches + self._phase, 0
        if found is None:
            started_s = time.perf_counter()
            found = model.detect(frame.image, search.min_size, search.max_size, WEAK_SHARE * search.threshold)
            self._full_scan_s = time.perf_counter() - started_s
        return found

    def track(self, detections: list[Detection], threshold: float) -> list[Sighting]:
        """What to report of the detections that `find` just gave."""
        sightings = self._tracker.update(detections, threshold, self._size, self._received_at)
        shown = {sighting.track for sighting in sightings}
        # One that vanished a moment ago stays listed, so that full scans catch it the moment it is back.
        self._shown = [
            track
            for track in self._tracker.tracks
            if track.identity in shown or (track.missed and track.score >= threshold)
        ]
        return sightings

    def _find_near_tracks(self, model: Model, image: np.ndarray, search: Search) -> list[Detection] | None:
        """None where a full scan is due: nothing is known, something is lost, or little would be saved."""
        window_area = sum((_WINDOW_SIDES * track.side) ** 2 for track in self._shown)
        if not 0 < window_area < 0.5 * math.prod(self._size):
            return None
        if any(track.missed or track.detection.name not in model.names for track in self._shown):
            return None
        found: list[Detection] = []
        for track in self._shown:
            near = self._find_near(track, model, image, search)
            if near is None or near.score < track.detection.score - _SCORE_DROP:
                return None  # it may be another of the model's objects, which only a full scan would tell
            if any(overlap(np.array(near.box), np.array(other.box)) > 0.5 for other in found):
                return None  # two tracks claim one object
            found.append(near)
        return found

    def _find_near(self, track: Track, model: Model, image: np.ndarray, search: Search) -> Detection | None:
        center, reach = track.state[:2], _WINDOW_SIDES * track.side / 2
        if (center < track.state[2:] / 2 + 1).any() or (center + track.state[2:] / 2 + 1 > self._size).any():
            return None  # a box cut by the border does not tell the object's size
        smallest = max(track.side / _SIZE_STEP, search.min_size or min(self._size) / 10)
        largest = min(track.side * _SIZE_STEP, search.max_size or min(self._size))
        if smallest > largest:
            return None
        left, top = np.maximum(center - reach, 0).astype(int).tolist()
        right, bottom = (center + reach).astype(int).tolist()
        window = image[top:bottom, left:right]
        detectors = [model.detectors[track.detection.name]]
        candidates = search_image(detectors, window, smallest, largest, search.threshold, _PLACES_PER_WINDOW)
        expected = center - (left, top)
        found = min(candidates, key=lambda found: math.dist(found.center, expected), default=None)
        if found is None or math.dist(found.center, expected) > 0.35 * track.side:
            return None  # so far out, the window may have cut it
        x, y, width, height = found.box
        return replace(
            found,
            box=(x + left, y + top, width, height),
            center=(found.center[0] + left, found.center[1] + top),
            landmarks=found.landmarks + np.array([left, top]),
        )
