"""What graphs read from an image: significant features (paper §4) and normalised responses (§6)."""

from typing import NamedTuple

import numpy as np
from numba import float32, uint64

from engine.graphs.settings import GraphSettings
from engine.jit import chained, kernel
from engine.wavelets.responses import Basis, Responses, magnitudes_of
from engine.wavelets.space import neighbours

SHADE_RADIUS_CELLS = 2
"""A cell's shade compares it with the square of this radius around it."""
_NO_FEATURE = 1e9
"""An activity that no response reaches."""


class Reading(NamedTuple):
    """The settings by which responses become features, in the form that kernels take."""

    radius: int
    """Of the square of cells over which E(x) is taken."""
    noise: float
    theta1: float
    theta2: float
    smooth: bool
    shade: int
    """The index after the plant's last."""

    @classmethod
    def of(cls, settings: GraphSettings) -> "Reading":
        return cls(
            settings.activity_radius_px // settings.transform.step_px,
            settings.noise,
            settings.theta1,
            settings.theta2,
            settings.scoring == "learned",
            settings.transform.plant.count,
        )


@kernel
def _box_mean(plane: np.ndarray, radius: int, out: np.ndarray) -> None:
    """The mean over the square around each value; the border is repeated."""
    rows, columns = plane.shape
    sums, share = np.zeros(columns + 2 * radius, np.float32), float32(1 / (2 * radius + 1) ** 2)
    first, width = uint64(radius), uint64(columns)
    for row in range(-2 * radius, rows):
        entering, leaving = min(max(row + radius, 0), rows - 1), max(row - radius - 1, 0)
        full = float32(row > 0)
        for i in range(width):
            sums[first + i] += plane[entering, i] - full * plane[leaving, i]
        if row >= 0:
            for i in range(radius):
                sums[i], sums[radius + columns + i] = sums[radius], sums[radius + columns - 1]
            total = float32(0)
            for i in range(first + first):
                total += sums[i]
            for i in range(width):
                out[row, i] = (total + sums[first + first + i]) * share
                total += sums[first + first + i] - sums[i]


@chained
def activity_of(basis: Basis, reading: Reading, outside: np.ndarray) -> np.ndarray:
    """E(x) [image, row, column], from the Gabor magnitudes. `outside` is as for `Features`, or empty."""
    straight = magnitudes_of(basis, basis.recipe.straight)
    count, wavelets, rows, columns = straight.shape
    flat, share = straight.reshape(count, wavelets, -1), float32(1 / wavelets)
    out, mean = np.empty((count, rows, columns), np.float32), np.empty(rows * columns, np.float32)
    for image in range(count):
        mean[:] = reading.noise
        for wavelet in range(wavelets):
            for i in range(len(mean)):
                mean[i] += share * flat[image, wavelet, i]
        _box_mean(mean.reshape(rows, columns), reading.radius, out[image])
    levels, beyond = out.ravel(), outside.ravel()
    for i in range(len(beyond)):
        levels[i] = float32(_NO_FEATURE) if beyond[i] else levels[i]
    return out


@kernel
def _shade(images: np.ndarray, step: int, activity: np.ndarray, middle: float, maps: np.ndarray) -> None:
    """Into the last map: how much brighter a cell is than its surroundings, plus `middle` times E(x)."""
    (height, width), (rows, columns), last = images.shape[1:], maps.shape[2:], maps.shape[1] - 1
    cells, around = np.empty((rows, columns), np.float32), np.empty((rows, columns), np.float32)
    line, one, two = np.empty(width + 2, np.float32), uint64(1), uint64(2)
    for n in range(len(images)):
        for row in range(rows):
            above, y, below = max(row * step - 1, 0), row * step, min(row * step + 1, height - 1)
            for x in range(uint64(width)):
                line[x + one] = images[n, above, x] + images[n, y, x] + images[n, below, x]
            line[0], line[width + 1] = line[1], line[width]
            for column in range(uint64(columns)):
                x = column * uint64(step)
                cells[row, column] = (line[x] + line[x + one] + line[x + two]) * float32(1 / 9)
        _box_mean(cells, SHADE_RADIUS_CELLS, around)
        for row in range(rows):
            for i in range(columns):
                maps[n, last, row, i] = cells[row, i] - around[row, i] + float32(middle) * activity[n, row, i]


@kernel
def _normalise(maps: np.ndarray, activity: np.ndarray, theta1: float, theta2: float, smooth: bool) -> None:
    """The paper's ramp N, in place, on maps[image, wavelet, row, column]; then a 3 × 3 binomial filter."""
    pitch, count = uint64(maps.shape[3]), uint64(maps.shape[2] * maps.shape[3])
    flat, levels = maps.reshape(len(maps), maps.shape[1], int(count)), activity.reshape(len(maps), -1)
    gain, offset = np.empty(count, np.float32), float32(theta1 / (theta2 - theta1))
    ramp, across = np.zeros(count + uint64(2), np.float32), np.zeros(count + uint64(2) * pitch, np.float32)
    zero, one, two, sixteenth = float32(0), float32(1), float32(2), float32(1 / 16)
    for image in range(len(maps)):
        for i in range(count):
            gain[i] = one / (levels[image, i] * float32(theta2 - theta1))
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
                total = across[i] + two * across[pitch + i] + across[pitch + pitch + i]
                flat[image, slot, i] = sixteenth * total


@chained
def normalised_maps(basis: Basis, reading: Reading, activity: np.ndarray, wavelets: np.ndarray) -> np.ndarray:
    """As `Features.normalised`."""
    read, shaded = wavelets.copy(), len(wavelets) > 0 and wavelets[-1] == reading.shade
    if shaded:
        read[-1] = 0
    maps = magnitudes_of(basis, read)
    if shaded:
        _shade(basis.images, basis.recipe.step, activity, (reading.theta1 + reading.theta2) / 2, maps)
    _normalise(maps, activity, reading.theta1, reading.theta2, reading.smooth)
    return maps


@kernel
def _local_maxima(maps: np.ndarray, thresholds: np.ndarray, near: np.ndarray) -> np.ndarray:
    """(wavelet, row, column) of every response above its threshold that no neighbour beats.

    Of equal neighbours, as along a drawn line, the first counts.
    """
    wavelets, rows, columns = maps.shape
    flat, pitch, one = maps.reshape(wavelets, -1), uint64(columns), uint64(1)
    highest, across = np.zeros_like(flat), np.zeros(rows * columns, np.float32)
    for wavelet in range(wavelets):  # the maximum over 3 × 3 cells
        for i in range(uint64(max(0, rows * columns - 2))):
            across[i + one] = max(flat[wavelet, i], flat[wavelet, i + one], flat[wavelet, i + one + one])
        for i in range(uint64(max(0, (rows - 2) * columns))):
            highest[wavelet, i + pitch] = max(across[i], across[i + pitch], across[i + pitch + pitch])
    found, count = np.empty((maps.size // 2 + 1, 3), np.int32), 0
    for wavelet in range(wavelets):
        for row in range(1, rows - 1):
            for column in range(1, columns - 1):
                at = uint64(row * columns + column)
                value = flat[wavelet, at]
                if value < highest[wavelet, at] or value <= thresholds[row, column]:
                    continue
                above = at - pitch
                earlier = max(flat[wavelet, above - one], flat[wavelet, above], flat[wavelet, above + one])
                best, slot = value > max(earlier, flat[wavelet, at - one]), 1
                while best and slot < near.shape[1] and near[wavelet, slot] >= 0:
                    rival = highest[near[wavelet, slot], at]
                    best = rival < value or (rival == value and near[wavelet, slot] >= wavelet)
                    slot += 1
                if best:
                    found[count, 0], found[count, 1], found[count, 2] = wavelet, row, column
                    count += 1
    return found[:count].copy()


class Features:
    """The features of a stack of equally large grey images, with values from 0 to 255.

    `outside` [image, row, column] marks the cells beyond the photo's border, where no wavelet is present.
    """

    def __init__(
        self, images: np.ndarray, settings: GraphSettings, outside: np.ndarray | None = None
    ) -> None:
        self.settings, self.responses = settings, Responses(images, settings.transform)
        self._reading = Reading.of(settings)
        outside = np.zeros((0, 0, 0), bool) if outside is None else outside
        self.activity = activity_of(self.responses.basis, self._reading, outside)
        """E(x), per image."""

    def normalised(self, wavelets: np.ndarray) -> np.ndarray:
        """[image, wavelet, row, column]: 0 below θ1·E(x), 1 above θ2·E(x). Learned scoring smooths them.

        `wavelets` must ascend. The index after the plant's last gives the shade, 0.5 where the image is
        even: magnitudes alone cannot tell a dark eye from a bright spot.
        """
        self.responses.check_size(len(wavelets))
        return normalised_maps(self.responses.basis, self._reading, self.activity, wavelets.astype(np.int64))

    def significant(self) -> list[np.ndarray]:
        """Per image, its significant features as points of the banana space, positions in pixels."""
        settings, plant = self.settings, self.settings.transform.plant
        parameters, found = plant.parameters(), []
        for maps, local in zip(self.responses.magnitudes(), self.activity, strict=True):
            average = (settings.tau * local.mean() + (1 - settings.tau) * local) / 2
            peaks = _local_maxima(maps, settings.distinctness * average, neighbours(plant))
            positions = peaks[:, :0:-1] * settings.transform.step_px + 0.5
            found.append(np.hstack([positions, parameters[peaks[:, 0]]]))
        return found
