"""The frames of the empty rig, brought into line with those of a pose."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from acquisition.labelling.stack import GAMMA, Groups, Stack

_SAMPLES_ALONG_SIDE = 80
_LEAST_SHIFT_PX = 0.12
_LEAST_SCREEN_SWING = 0.04
"""In linear light. A backdrop that changes the picture by less is taken to be out of sight."""


class Matched(NamedTuple):
    """The empty rig as the camera would have seen it at the time of a pose."""

    frames: list[np.ndarray]
    noise_levels: float
    """The standard deviation of a frame's 8-bit values."""


class EmptyRig:
    """One camera position's frames without the object, one per condition."""

    def __init__(self, frames: Sequence[np.ndarray], groups: Groups) -> None:
        self._frames = list(frames)
        self._step = max(1, max(frames[0].shape) // _SAMPLES_ALONG_SIDE)
        samples = Stack.of([self._sampled(frame) for frame in frames], groups)
        swing = swing_strength(samples)
        self.screen_swing = max(screen_swing(swing), _LEAST_SCREEN_SWING)
        """How much a change of backdrop changes the screen."""
        self._beside_screen = swing < 0.2 * self.screen_swing
        self._grey = _grey(frames)
        self._corners = cv2.goodFeaturesToTrack(self._grey, 150, 0.005, 3 * self._step, blockSize=7)

    def matched(self, frames: Sequence[np.ndarray]) -> Matched:
        """Follow the camera's drift and any change of its exposure or white balance."""
        empty, motion = self._frames, self._motion(frames)
        if motion is not None:
            size = self._grey.shape[::-1]
            empty = [cv2.warpAffine(frame, motion, size, borderMode=cv2.BORDER_REPLICATE) for frame in empty]
        exposed, differences = [], []
        for before, now in zip(empty, frames, strict=True):
            old, new = self._sampled(before).astype(np.float32), self._sampled(now).astype(np.float32)
            telling = self._beside_screen & (old.min(axis=2) > 25) & (old.max(axis=2) < 250)
            if telling.mean() < 0.1:
                telling = (old.min(axis=2) > 25) & (old.max(axis=2) < 250)
            gain = np.ones(3)
            if telling.any():
                gain = np.exp(
                    [_most_common(ratios) for ratios in np.log((new[telling] + 0.5) / (old[telling] + 0.5)).T]
                )
            exposed.append(
                cv2.transform(before, np.diag(gain)) if np.abs(gain - 1).max() > 0.01 / GAMMA else before
            )
            differences.append(np.abs(new - gain * old).mean(axis=2))
        # The lower quartile holds neither object nor shadow. For noise alone it is 0.77 standard deviations.
        return Matched(exposed, max(0.5, float(np.quantile(differences, 0.25)) / 0.77))

    def _sampled(self, frame: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(frame[:: self._step, :: self._step])

    def _motion(self, frames: Sequence[np.ndarray]) -> np.ndarray | None:
        if self._corners is None or len(self._corners) < 8:
            return None
        grey = _grey(frames)
        grey = cv2.convertScaleAbs(
            grey,
            alpha=1
            / np.exp(
                _most_common(np.log((self._sampled(grey) + 1.0) / (self._sampled(self._grey) + 1.0)).ravel())
            ),
        )
        moved, found, _ = cv2.calcOpticalFlowPyrLK(
            self._grey, grey, self._corners, None, winSize=(17, 17), maxLevel=2
        )
        before, after = self._corners[found == 1], moved[found == 1]
        if len(before) < 8:
            return None
        motion, agreeing = cv2.estimateAffinePartial2D(before, after, ransacReprojThreshold=0.5)
        if motion is None or agreeing.sum() < 8:
            return None
        shifts = before @ motion[:, :2].T + motion[:, 2] - before
        # What turns with the plate agrees on a motion too, but a far larger one than a camera's drift.
        if (
            abs(motion[0, 1]) > 0.02
            or (np.linalg.norm(after - before, axis=1) < 0.3).sum() > 0.7 * agreeing.sum() > 0
            and np.abs(shifts).max() > 1
        ):
            return None
        return motion if np.abs(shifts).max() > _LEAST_SHIFT_PX else None


def swing_strength(stack: Stack) -> np.ndarray:
    """The root mean square change of each pixel with the backdrop."""
    return np.sqrt(np.einsum("pcyx,pcyx->yx", stack.swing, stack.swing) / max(1, 3 * len(stack.swing)))


def screen_swing(strength: np.ndarray) -> float:
    """The swing that is typical of the screen, which may fill as little as a hundredth of the picture."""
    return float(np.median(strength[strength >= 0.4 * np.quantile(strength, 0.995)]))


def _grey(frames: Sequence[np.ndarray]) -> np.ndarray:
    first, last = (cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in (frames[0], frames[-1]))
    return cv2.addWeighted(first, 0.5, last, 0.5, 0)


def _most_common(values: np.ndarray) -> float:
    """The middle of the densest quarter: unlike the median, it holds when object and shadows fill the view."""
    ordered, count = np.sort(values), len(values) // 4
    start = np.argmin(ordered[count:] - ordered[: len(ordered) - count])
    return float(ordered[start : start + count + 1].mean())
