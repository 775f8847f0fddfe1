"""The frames of the empty rig, brought into line with those of a pose."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from acquisition.labelling.masking.screen import swing_strength, typical_swing
from acquisition.labelling.masking.stack import Groups, Stack

LEAST_SCREEN_SWING = 0.04
"""In linear light. A backdrop that changes the picture by less is taken to be out of sight."""
_SAMPLES_ALONG_SIDE = 80
_LEAST_SHIFT_PX = 0.12
_LEAST_CORNERS = 8
_MOST_ROLL_RAD = 0.02
_LEAST_GAIN_CHANGE = 0.005


class Matched(NamedTuple):
    """The empty rig as the camera would have seen it at the time of a pose."""

    frames: list[np.ndarray]
    noise_levels: float
    """The standard deviation of a frame's 8-bit values."""
    screen_swing: float
    """How much a change of backdrop changes the screen, in linear light."""


class EmptyRig:
    """One camera position's frames without the object, one per condition."""

    def __init__(self, frames: Sequence[np.ndarray], groups: Groups) -> None:
        self._frames = list(frames)
        self._step = max(1, max(frames[0].shape) // _SAMPLES_ALONG_SIDE)
        swing = swing_strength(Stack.of([self._sampled(frame) for frame in frames], groups).swing)
        self._screen_swing = max(typical_swing(swing), LEAST_SCREEN_SWING)
        self._beside_screen = swing < 0.2 * self._screen_swing
        self._grey = _grey(frames)
        self._corners = cv2.goodFeaturesToTrack(self._grey, 150, 0.005, 3 * self._step, blockSize=7)

    def matched(self, frames: Sequence[np.ndarray]) -> Matched:
        """Follow the camera's drift, and any change of its exposure or white balance."""
        empty, motion = self._frames, self._motion(frames)
        if motion is not None:
            size = self._grey.shape[::-1]
            empty = [cv2.warpAffine(frame, motion, size, borderMode=cv2.BORDER_REPLICATE) for frame in empty]
        exposed, differences = [], []
        for before, now in zip(empty, frames, strict=True):
            old, new = self._sampled(before).astype(np.float32), self._sampled(now).astype(np.float32)
            gain = self._gain(old, new)
            changed = np.abs(gain - 1).max() > _LEAST_GAIN_CHANGE
            exposed.append(cv2.transform(before, np.diag(gain)) if changed else before)
            differences.append(np.abs(new - gain * old).mean(axis=2))
        # The lower quartile holds neither object nor shadow. For noise alone it is 0.77 standard deviations.
        return Matched(exposed, max(0.5, float(np.quantile(differences, 0.25)) / 0.77), self._screen_swing)

    def _sampled(self, frame: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(frame[:: self._step, :: self._step])

    def _gain(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Per channel, preferably from beside the screen, whose own brightness may drift."""
        telling = (old.min(axis=2) > 25) & (old.max(axis=2) < 250)
        if (telling & self._beside_screen).mean() > 0.1:
            telling &= self._beside_screen
        return np.array(
            [_most_common_ratio(new[telling, channel], old[telling, channel]) for channel in range(3)]
        )

    def _motion(self, frames: Sequence[np.ndarray]) -> np.ndarray | None:
        if self._corners is None:
            return None
        grey = _grey(frames)
        grey = cv2.convertScaleAbs(
            grey, alpha=_most_common_ratio(self._sampled(self._grey), self._sampled(grey))
        )
        moved, found, _ = cv2.calcOpticalFlowPyrLK(
            self._grey, grey, self._corners, None, winSize=(17, 17), maxLevel=2
        )
        before, after = self._corners[found == 1], moved[found == 1]
        if len(before) < _LEAST_CORNERS:
            return None
        motion, agreeing = cv2.estimateAffinePartial2D(before, after, ransacReprojThreshold=0.5)
        # Marks on the plate agree on a motion too, but they turn far more than a drifting camera.
        if motion is None or agreeing.sum() < _LEAST_CORNERS or abs(motion[0, 1]) > _MOST_ROLL_RAD:
            return None
        shifts = before @ motion[:, :2].T + motion[:, 2] - before
        return motion if np.abs(shifts).max() > _LEAST_SHIFT_PX else None


def _grey(frames: Sequence[np.ndarray]) -> np.ndarray:
    first, last = (cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in (frames[0], frames[-1]))
    return cv2.addWeighted(first, 0.5, last, 0.5, 0)


def _most_common_ratio(above: np.ndarray, below: np.ndarray) -> float:
    """The mean of the densest quarter: unlike the median, it holds when object and shadows fill the view."""
    if not above.size:
        return 1.0
    ordered, count = np.sort(np.log((above + 0.5) / (below + 0.5)), axis=None), above.size // 4
    start = np.argmin(ordered[count:] - ordered[: len(ordered) - count])
    return float(np.exp(ordered[start : start + count + 1].mean()))
