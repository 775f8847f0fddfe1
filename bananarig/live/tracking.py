"""Following detections from frame to frame: identities, smoothed boxes, and where to look next."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from engine.detection import Detection
from engine.examples import Box

WEAK_SHARE = 0.5
"""A match with this share of the threshold cannot start a track, but it can carry a proven one on."""

_SCORE_DECAY = 0.95
_PROVEN_SIGHTINGS = 3
# A track is forgotten only after both, so that neither a fast nor a slow camera loses it early.
_MEMORY_FRAMES, _MEMORY_S = 30, 1.5
_MAX_HIDDEN_TRACKS = 200


@dataclass(frozen=True)
class Sighting:
    """A tracked object in one frame."""

    track: int
    box: Box
    """Smoothed."""
    score: float
    """The detection's score, or the track's earlier score while that fades, whichever is higher."""
    detection: Detection


def _center_and_size(box: Box) -> np.ndarray:
    x, y, width, height = box
    return np.array([x + width / 2, y + height / 2, width, height])


class Track:
    """An alpha-beta filter on a box. Time counts in the camera's frames, lengths in pixels."""

    def __init__(self, identity: int, detection: Detection, now_s: float) -> None:
        self.identity = identity
        self.detection = detection
        self.score = detection.score
        self.state = _center_and_size(detection.box)
        self.sightings = 1
        self.missed = 0
        self.seen_s = now_s
        self._velocity = np.zeros(2)
        self.frames_since_seen = 0

    @property
    def side(self) -> float:
        return max(self.state[2], self.state[3], 1.0)

    def advance(self, frames: int) -> None:
        self.state[:2] += self._velocity * frames
        self.frames_since_seen += frames
        self.score *= _SCORE_DECAY

    def correct(self, detection: Detection, now_s: float) -> None:
        error = _center_and_size(detection.box) - self.state
        # Small errors are jitter and get smoothed; large ones are motion, and the box must not lag behind it.
        gain = np.minimum(1.0, 0.3 + 5 * np.abs(error) / self.side)
        self.state += gain * error
        self.sightings += 1
        self._velocity += 0.5 * gain[:2] ** 2 * error[:2] / max(1, self.frames_since_seen)
        self.detection, self.score = detection, max(self.score, detection.score)
        self.missed, self.seen_s, self.frames_since_seen = 0, now_s, 0

    def miss(self) -> None:
        self.missed += 1
        self._velocity *= 0.95  # the longer it is hidden, the less its last speed says

    def sighting(self, image_size: tuple[int, int]) -> Sighting:
        left, top = np.maximum(self.state[:2] - self.state[2:] / 2, 0).tolist()
        right, bottom = np.minimum(self.state[:2] + self.state[2:] / 2, image_size).tolist()
        box = left, top, max(0.0, right - left), max(0.0, bottom - top)
        return Sighting(self.identity, box, self.score, self.detection)


class Tracker:
    """The tracks of one camera. `identities` is shared, so that no two cameras use the same number."""

    def __init__(self, identities: Iterator[int]) -> None:
        self.tracks: list[Track] = []
        self._identities = identities

    def advance(self, frames: int) -> None:
        """Move every track to where it should be, so many of the camera's frames later."""
        for track in self.tracks:
            track.advance(frames)

    def update(
        self, detections: Sequence[Detection], threshold: float, image_size: tuple[int, int], now_s: float
    ) -> list[Sighting]:
        """Take in a frame's detections, weak ones included, and return what to report, best first.

        A hidden object keeps its track but is not reported: a robot must not reach for a guess.
        """
        strong = [found for found in detections if found.score >= threshold]
        weak = [found for found in detections if WEAK_SHARE * threshold <= found.score < threshold]
        matches = _match(self.tracks, strong, are_strong=True)
        new = [found for found in strong if found not in matches.values()]
        proven = [t for t in self.tracks if t not in matches and t.sightings >= _PROVEN_SIGHTINGS]
        matches |= _match(proven, weak, are_strong=False)
        for track in self.tracks:
            if track in matches:
                track.correct(matches[track], now_s)
            else:
                track.miss()
        seen = [*matches, *(Track(next(self._identities), found, now_s) for found in new)]
        hidden = [
            track
            for track in self.tracks
            if track.missed and (track.missed <= _MEMORY_FRAMES or now_s - track.seen_s <= _MEMORY_S)
        ]
        self.tracks = seen + hidden[:_MAX_HIDDEN_TRACKS]
        reported = [track.sighting(image_size) for track in seen if track.score >= threshold]
        return sorted(reported, key=lambda sighting: -sighting.score)


def _match(tracks: list[Track], detections: list[Detection], are_strong: bool) -> dict[Track, Detection]:
    """Pair tracks with detections of their object, by least total distance from where they were expected."""
    if not tracks or not detections:
        return {}
    expected = np.array([(*track.state[:2], track.side, track.frames_since_seen) for track in tracks])
    observed = np.array([_center_and_size(found.box) for found in detections])
    sides, unseen = expected[:, 2:3], expected[:, 3:4]
    distance = np.linalg.norm(expected[:, None, :2] - observed[None, :, :2], axis=2) / sides
    size_change = np.abs(np.log(np.maximum(observed[:, 2:].max(axis=1), 1) / sides))
    reach, size_ratio = (np.minimum(0.85 + 0.15 * unseen, 2.5), 1.7) if are_strong else (0.35, 1.3)
    same_object = np.array([[t.detection.name == found.name for found in detections] for t in tracks])
    possible = same_object & (distance <= reach) & (size_change <= np.log(size_ratio))
    # Merit falls off steeply, so that a row of like parts cannot shift its identities by one.
    merit = np.exp(-3 * (distance / reach + size_change)) / (1 + 0.1 * unseen)
    # A false alarm's track must not win the real object from the track that has long followed it.
    trust = np.minimum([track.sightings for track in tracks], 2 * _PROVEN_SIGHTINGS)
    merit *= possible * np.outer(trust, [0.1 + found.score for found in detections])
    rows, columns = linear_sum_assignment(merit, maximize=True)
    return {tracks[r]: detections[c] for r, c in zip(rows, columns, strict=True) if possible[r, c]}
