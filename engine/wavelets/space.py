"""The banana space: its Möbius neighbourhood and metric (paper §2.2).

A point is (x, y, frequency, angle, curvature, size). Turning a wavelet by π and negating its curvature
keeps the magnitude of its response, so angle and curvature form a Möbius band with a seam at angle π.
"""

import itertools
from functools import lru_cache

import numpy as np
from pydantic import Field

from engine.jit import kernel
from engine.wavelets.plant import Frozen, Plant

X, Y, FREQUENCY, ANGLE, CURVATURE, SIZE = range(6)


class Metric(Frozen):
    """The difference in each coordinate that counts as distance 1. The defaults are Table 1's."""

    e_x: float = Field(default=4.0, ge=1e-3, le=1e3)
    e_y: float = Field(default=4.0, ge=1e-3, le=1e3)
    e_f: float = Field(default=10.0, ge=1e-3, le=1e3)
    e_alpha: float = Field(default=0.3, ge=1e-3, le=1e3)
    e_c: float = Field(default=0.4, ge=1e-3, le=1e3)
    e_s: float = Field(default=3.0, ge=1e-3, le=1e3)

    def units(self) -> np.ndarray:
        return np.array([self.e_x, self.e_y, self.e_f, self.e_alpha, self.e_c, self.e_s])

    def distance(self, a: np.ndarray, b: np.ndarray) -> float:
        """Equation 7, between two points with angles from 0 to π."""
        pair = np.array([a, b], np.float64)
        return float(np.sqrt(squared_distance(pair, 0, pair, 1, self.units() ** -2)))


@kernel
def _band_distances(a: np.ndarray, i: int, b: np.ndarray, j: int, weights: np.ndarray) -> tuple[float, float]:
    """Squared distances in angle and curvature (equation 6): directly, and across the seam."""
    turn = abs(a[i, ANGLE] - b[j, ANGLE])
    direct = weights[ANGLE] * turn**2 + weights[CURVATURE] * (a[i, CURVATURE] - b[j, CURVATURE]) ** 2
    across = (
        weights[ANGLE] * (np.pi - turn) ** 2 + weights[CURVATURE] * (a[i, CURVATURE] + b[j, CURVATURE]) ** 2
    )
    return direct, across


@kernel
def squared_distance(a: np.ndarray, i: int, b: np.ndarray, j: int, weights: np.ndarray) -> float:
    """Between the points a[i] and b[j]; `weights` are the metric's units to the power -2."""
    total = min(_band_distances(a, i, b, j, weights))
    for axis in (X, Y, FREQUENCY, SIZE):
        total += weights[axis] * (a[i, axis] - b[j, axis]) ** 2
    return total


@kernel
def add_difference(
    a: np.ndarray, i: int, b: np.ndarray, j: int, weights: np.ndarray, sums: np.ndarray
) -> None:
    """Add to sums[j] the shortest step from b[j] to a[i], which may cross the seam."""
    for axis in range(6):
        sums[j, axis] += a[i, axis] - b[j, axis]
    direct, across = _band_distances(a, i, b, j, weights)
    if across < direct:
        sums[j, ANGLE] += np.pi if a[i, ANGLE] < b[j, ANGLE] else -np.pi
        sums[j, CURVATURE] -= 2 * a[i, CURVATURE]


@kernel
def move_to_centres(points: np.ndarray, owners: np.ndarray, centres: np.ndarray, weights: np.ndarray) -> None:
    """Move each centre to the centre of gravity of the points that it owns, respecting the seam."""
    sums, counts = np.zeros(centres.shape), np.zeros(len(centres))
    for i in range(len(points)):
        add_difference(points, i, centres, owners[i], weights, sums)
        counts[owners[i]] += 1
    for j in range(len(centres)):
        for axis in range(6):
            centres[j, axis] += sums[j, axis] / max(counts[j], 1.0)
        if not 0 <= centres[j, ANGLE] < np.pi:
            centres[j, ANGLE] += np.pi if centres[j, ANGLE] < 0 else -np.pi
            centres[j, CURVATURE] = -centres[j, CURVATURE]


@lru_cache(maxsize=8)
def neighbours(plant: Plant) -> np.ndarray:
    """For each wavelet, those at most one step away in every coordinate (equation 4), itself first.

    Rows are filled up with -1.
    """
    steps = np.array(sorted(itertools.product((0, -1, 1), repeat=4), key=np.count_nonzero))
    level, orientation, bend, size = np.indices(plant.shape).reshape(4, -1, 1) + steps.T[:, None, :]
    turns, orientation = np.divmod(orientation, plant.orientations)
    bend = np.where(turns == 0, bend, plant.curvatures - 1 - bend)
    coordinates = np.stack([level, orientation, bend, size])
    inside = ((coordinates >= 0) & (coordinates < np.reshape(plant.shape, (4, 1, 1)))).all(axis=0)
    table = np.where(inside, np.ravel_multi_index(tuple(coordinates), plant.shape, mode="clip"), -1)
    return np.take_along_axis(table, np.argsort(~inside, axis=1, kind="stable"), axis=1)
