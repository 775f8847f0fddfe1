"""Following a box from frame to frame with a correlation filter on the finder's channels.

The filter is as large as the box, and is trained by ADMM against every shifted box in the surroundings: the
background-aware correlation filter. It is exact over a short run of frames, and drifts over a long one.
"""

import numpy as np
from scipy import fft

from engine.finder.channels import CELL_PX, channels
from engine.pixels import Atlas, octaves_for

_CELLS = 48
_PATCH_PX = _CELLS * CELL_PX
_OBJECT_PX = 48
"""The geometric mean of the box's sides within a patch."""
_ZOOMS = np.array([1, 1.03, 1 / 1.03])
_ZOOM_DISCOUNTS = np.array([1, 0.98, 0.98])
_FORGETTING = 0.05
_PENALTIES = (0.3, 0.9, 2.7)
_WINDOW = np.outer(np.hanning(_CELLS), np.hanning(_CELLS)).astype(np.float32)
_SHIFTS = np.fft.fftfreq(_CELLS, 1 / _CELLS)
_GOAL = fft.rfft2(np.exp(-(_SHIFTS[:, None] ** 2 + _SHIFTS**2) / 1.5).astype(np.float32))
"""The response to aim for: a narrow peak at no shift."""


class Follower:
    """`box` (x, y, width, height) may be corrected between `step` and `learn`."""

    def __init__(self, frame: np.ndarray, box: np.ndarray) -> None:
        self.box = box
        # A long box is squeezed, so that its surroundings fit in the patch.
        self._sides_in_patch = _OBJECT_PX * np.clip(box[2:] / np.sqrt(box[2:].prod()), 1 / 1.6, 1.6)
        within = np.abs(np.arange(_CELLS) - (_CELLS - 1) / 2)[:, None] < self._sides_in_patch / CELL_PX / 2
        self._support = np.outer(within[:, 1], within[:, 0])
        self._look_at(frame)
        self._grey = self._atlas.is_grey()
        self._sample, self._count = np.zeros((), np.complex64), 0
        self.learn()

    def _look_at(self, frame: np.ndarray) -> None:
        self._atlas = Atlas([frame], octaves_for((self.box[2:] / self._sides_in_patch).max()))

    def _spectra(self, zooms: np.ndarray) -> np.ndarray:
        steps = zooms[:, None] * self.box[2:] / self._sides_in_patch
        matrices = np.zeros((len(zooms), 2, 3))
        matrices[:, [0, 1], [0, 1]] = steps
        matrices[:, :, 2] = self.box[:2] + (self.box[2:] - steps * _PATCH_PX) / 2
        patches = self._atlas.cut(np.zeros(len(zooms), int), matrices, (_PATCH_PX, _PATCH_PX))
        cells = channels(patches, np.full(len(zooms), self._grey), False).astype(np.float32)
        cells = (cells - cells.mean(axis=(2, 3), keepdims=True)) * _WINDOW
        return fft.rfft2(cells / (np.sqrt(np.square(cells).sum() / len(zooms)) + 1))

    def learn(self) -> None:
        """Take what the box now holds as the object's look."""
        self._count += 1
        share, newest = max(_FORGETTING, 1 / self._count), self._spectra(_ZOOMS[:1])[0]
        sample = self._sample = (1 - share) * self._sample + share * newest
        power = (sample * sample.conj()).real.sum(axis=0)
        bounded = multiplier = np.zeros_like(sample)
        for penalty in _PENALTIES:
            pull = sample * _GOAL - multiplier + penalty * bounded
            free = (pull - sample * (sample.conj() * pull).sum(axis=0) / (penalty + power)) / penalty
            bounded = fft.rfft2(fft.irfft2(free + multiplier / penalty) * self._support)
            multiplier = multiplier + penalty * (free - bounded)
        self._filter = bounded.conj() / max(fft.irfft2((bounded.conj() * newest).sum(axis=0)).max(), 1e-9)

    def step(self, frame: np.ndarray) -> float:
        """Move the box to the best place nearby. Returns the match there: 1 for the look last learned."""
        self._look_at(frame)
        self._move(_ZOOMS[:1])
        return self._move(_ZOOMS)

    def _move(self, zooms: np.ndarray) -> float:
        spectra = (self._filter * self._spectra(zooms)).sum(axis=1)
        padded = np.insert(spectra, [_CELLS // 2] * (_PATCH_PX - _CELLS), 0, axis=1)  # from cells to pixels
        responses = fft.irfft2(padded, (_PATCH_PX, _PATCH_PX)) * CELL_PX**2
        best = int(np.argmax(responses.max(axis=(1, 2)) * _ZOOM_DISCOUNTS[: len(zooms)]))
        peak = np.array(divmod(int(responses[best].argmax()), _PATCH_PX))[::-1]
        shift, sides = (peak + _PATCH_PX / 2) % _PATCH_PX - _PATCH_PX / 2, self.box[2:] * zooms[best]
        corner = self.box[:2] + (self.box[2:] - sides) / 2 + shift * sides / self._sides_in_patch
        self.box = np.concatenate([corner, sides])
        return float(responses[best].max())
