"""What graphs read from an image: significant features (paper §4) and normalised responses (§6)."""

import cv2
import numpy as np
from numba import uint64

from engine.graphs.settings import GraphSettings
from engine.jit import kernel
from engine.wavelets.responses import Responses
from engine.wavelets.space import neighbours

SHADE_CELLS = 5
"""The side of the surroundings that a cell's shade is compared with."""


@kernel
def _normalise(maps: np.ndarray, activity: np.ndarray, theta1: float, theta2: float, smooth: bool) -> None:
    """The paper's ramp N, in place, on maps[image, wavelet, row, column]; then a 3 × 3 binomial filter."""
    pitch, count = uint64(maps.shape[3]), uint64(maps.shape[2] * maps.shape[3])
    flat, levels = maps.reshape(len(maps), maps.shape[1], -1), activity.reshape(len(maps), -1)
    gain, offset = np.empty(count, np.float32), np.float32(theta1 / (theta2 - theta1))
    ramp, across = np.zeros(count + uint64(2), np.float32), np.zeros(count + uint64(2) * pitch, np.float32)
    zero, one, two, sixteenth = np.float32(0), np.float32(1), np.float32(2), np.float32(1 / 16)
    for image in range(len(maps)):
        for i in range(count):
            gain[i] = one / (levels[image, i] * np.float32(theta2 - theta1))
        for slot in range(maps.shape[1]):
            for i in range(count):
                ramp[i + uint64(1)] = min(max(flat[image, slot, i] * gain[i] - offset, zero), one)
            if not smooth:
                for i in range(count):
                    flat[image, slot, i] = ramp[i + uint64(1)]
                continue
            # As one long row. That mixes the first and last columns, which lie in the margin.
            for i in range(count):
                across[pitch + i] = ramp[i] + two * ramp[i + uint64(1)] + ramp[i + uint64(2)]
            for i in range(count):
                flat[image, slot, i] = sixteenth * (
                    across[i] + two * across[pitch + i] + across[pitch + pitch + i]
                )


@kernel
def _local_maxima(maps: np.ndarray, thresholds: np.ndarray, near: np.ndarray) -> np.ndarray:
    """(wavelet, row, column) of every response above its threshold that no neighbour beats."""
    wavelets, rows, columns = maps.shape
    found, count = np.empty((maps.size // 4 + 1, 3), np.int32), 0
    for wavelet in range(wavelets):
        for row in range(1, rows - 1):
            for column in range(1, columns - 1):
                value = maps[wavelet, row, column]
                best = value > thresholds[row, column]
                slot = 0
                while best and slot < near.shape[1] and near[wavelet, slot] >= 0:
                    other = near[wavelet, slot]
                    for y in range(row - 1, row + 2):
                        for x in range(column - 1, column + 2):
                            rival = maps[other, y, x]
                            # Of equal neighbours, as along a drawn line, the first counts.
                            earlier = (other * rows + y) * columns + x < (
                                wavelet * rows + row
                            ) * columns + column
                            best &= (rival < value) | ((rival == value) & (not earlier))
                    slot += 1
                if best:
                    found[count, 0], found[count, 1], found[count, 2] = wavelet, row, column
                    count += 1
    return found[:count].copy()


class Features:
    """The features of a stack of equally large grey images, with values from 0 to 255.

    `outside` [image, row, column] marks the cells beyond the photo's border, where no feature is present.
    """

    def __init__(
        self, images: np.ndarray, settings: GraphSettings, outside: np.ndarray | None = None
    ) -> None:
        self.settings, self._images = settings, images
        self.responses = Responses(images, settings.transform)
        straight = self.responses.magnitudes(settings.transform.plant.gabor_indices())
        side = 2 * (settings.activity_radius_px // settings.transform.step_px) + 1
        self.activity = np.add.reduce(straight, axis=1)
        """E(x), per image."""
        for plane in self.activity:
            cv2.blur(plane, (side, side), dst=plane, borderType=cv2.BORDER_REFLECT)
        self.activity *= 1 / straight.shape[1]
        self.activity += settings.noise
        if outside is not None:
            self.activity[outside] = 1e9

    def normalised(self, wavelets: np.ndarray) -> np.ndarray:
        """[image, wavelet, row, column]: 0 below θ1·E(x), 1 above θ2·E(x). Learned scoring smooths them.

        `wavelets` must ascend. The index after the plant's last gives the shade.
        """
        settings, count = self.settings, self.settings.transform.plant.count
        maps = self.responses.magnitudes(wavelets % count)
        if len(wavelets) and wavelets[-1] == count:
            for image, activity, out in zip(self._images, self.activity, maps[:, -1], strict=True):
                out[:] = self._shade(image) + (settings.theta1 + settings.theta2) / 2 * activity
        _normalise(maps, self.activity, settings.theta1, settings.theta2, settings.scoring == "learned")
        return maps

    def _shade(self, image: np.ndarray) -> np.ndarray:
        """How much brighter each cell is than its surroundings. Magnitudes cannot tell dark from bright."""
        step = self.settings.transform.step_px
        cells = cv2.blur(image, (3, 3))[::step, ::step].astype(np.float32)
        return np.asarray(cells - cv2.blur(cells, (SHADE_CELLS, SHADE_CELLS)))

    def significant(self) -> list[np.ndarray]:
        """Per image, its significant features as points of the banana space, positions in pixels."""
        settings, plant = self.settings, self.settings.transform.plant
        parameters, found = plant.parameters(), []
        for maps, local in zip(self.responses.magnitudes(), self.activity, strict=True):
            thresholds = (
                settings.distinctness / 2 * (settings.tau * local.mean() + (1 - settings.tau) * local)
            )
            peaks = _local_maxima(maps, thresholds, neighbours(plant))
            positions = peaks[:, :0:-1] * settings.transform.step_px + 0.5
            found.append(np.column_stack([positions, parameters[peaks[:, 0]]]))
        return found
