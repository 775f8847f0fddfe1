"""How far the object reaches in a frame, judged by its colours.

A filter or a detector holds on to the object's print, which slides off when the object turns.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy import ndimage

from engine.examples import Example

_SIDE = 32
"""The box's sides in a patch, which shows three times as much."""
_MIDDLE = slice(_SIDE, 2 * _SIDE)
_CORE = slice(5 * _SIDE // 4, 7 * _SIDE // 4)
_REACH = 12
"""How far an edge may move, in the patch."""
_BINS = 20


def _bins_around(frame: np.ndarray, box: np.ndarray) -> np.ndarray:
    step = box[2:] / _SIDE
    matrix = np.column_stack([np.diag(step), box[:2] - step * (_SIDE - 0.5) - 0.5])
    patch = cv2.warpAffine(frame, matrix, (3 * _SIDE,) * 2, flags=cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR)
    return colour_bins(patch)


def colour_bins(patch: np.ndarray) -> np.ndarray:
    """Each pixel's bin of brightness and two colour ratios."""
    blue, green, red = np.log1p(patch.transpose(2, 0, 1) / np.float32(16))
    axes = np.array([green / 3, 0.5 + (red - green) / 1.4, 0.5 + (blue - green) / 1.4])
    return np.ravel_multi_index(tuple((axes * _BINS).astype(int)), (_BINS,) * 3, mode="clip")


def colour_shares(bins: np.ndarray) -> np.ndarray:
    counts = np.bincount(bins.ravel(), minlength=_BINS**3).reshape((_BINS,) * 3) / bins.size
    return ndimage.gaussian_filter(counts, (1, 0.5, 0.5)).ravel()


def _around(bins: np.ndarray, gap: int) -> np.ndarray:
    outside = np.ones(bins.shape, bool)
    outside[_SIDE - gap : 2 * _SIDE + gap, _SIDE - gap : 2 * _SIDE + gap] = False
    return bins[outside]


def _edge(lines: np.ndarray, start: int, inward: int) -> int:
    """Where the lines stop holding any of the object; it stays at `start` unless there is reason to move."""
    fullest = np.sort(lines[start - _REACH : start + _REACH, _MIDDLE], axis=1)[:, -_SIDE // 4 :].mean(axis=1)
    gains = -inward * np.cumsum([0, *(fullest - 0.53)])
    return start - _REACH + int(np.argmax(gains - 0.08 * np.abs(np.arange(-_REACH, _REACH + 1))))


class Extent:
    """The colours that tell the object from its surroundings in some examples."""

    def __init__(self, first: Sequence[Example], later: Sequence[Example]) -> None:
        """Only the `first` give the object's colours: a later box that has slipped would teach wrong ones."""
        bins = np.array([_bins_around(example.image, np.array(example.box)) for example in [*first, *later]])
        inside = sum(colour_shares(bins[: len(first), part, part]) for part in (_MIDDLE, _CORE)) / 2
        self._around = colour_shares(np.array([_around(each, 0) for each in bins]))
        self._object = inside * inside / (inside + self._around + 1e-9)  # a box holds some background too
        self._object /= np.sum(self._object)

    def fit(self, frame: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, float]:
        """The box nearby that the colours suggest, and how much better they fill it than its surroundings."""
        bins = _bins_around(frame, box)
        around = self._around + colour_shares(_around(bins, _SIDE // 4))
        objectness = (self._object / (self._object + around + 1e-5)).astype(np.float32)[bins]
        smooth = cv2.medianBlur(objectness, 5)
        left, top = _edge(smooth.T, _SIDE, 1), _edge(smooth, _SIDE, 1)
        right, bottom = _edge(smooth.T, 2 * _SIDE, -1), _edge(smooth, 2 * _SIDE, -1)
        within = objectness[top:bottom, left:right]
        contrast = within.mean() - (objectness.sum() - within.sum()) / (objectness.size - within.size)
        step = box[2:] / _SIDE
        corner = box[:2] + step * (left - _SIDE, top - _SIDE)
        return np.concatenate([corner, step * (right - left, bottom - top)]), float(contrast)
