"""Bananas as weighted sums of a few shifted Gabor wavelets, the taps (paper §3.1 and §3.2)."""

import math
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from engine.wavelets.plant import Frozen, Plant

GOOD_ENOUGH = 0.08
"""Relative L2 error at which a fit takes no further tap."""
FITTED_REACH = 1.6
"""Fitted taps lie within this many standard deviations along the path."""


class Approximation(Frozen):
    """How taps are chosen."""

    rule: Literal["fitted", "envelope"] = "fitted"
    """`envelope` is the paper's rule. `fitted` picks taps near the path one by one, by least squares."""
    v1: float = Field(default=1.0, ge=0.25, le=4)
    """The Gabor wavelets' size, in units of the plant's smallest."""
    v2: float = Field(default=1.0, ge=0.25, le=4)
    """Taps per Gabor path length in the paper's rule. A fit may take up to 2.5 times as many."""


class Taps(NamedTuple):
    """Wavelet k is the sum of the taps from starts[k] to starts[k + 1]."""

    starts: np.ndarray
    places: np.ndarray
    """Per tap: the Gabor wavelet (level · orientations + orientation), rows down and columns right."""
    weights: np.ndarray
    """Per tap, complex."""
    conjugated: np.ndarray
    """Per tap: whether the Gabor wavelet is turned by π, which conjugates it."""


def gabor_wavelets(plant: Plant, approximation: Approximation) -> np.ndarray:
    """The paper's set W, with unit norms."""
    return plant.wavelets(plant.parameters()[plant.gabor_indices()] * (1, 1, 1, approximation.v1))


def _shifted(gabors: np.ndarray, places: np.ndarray, conjugated: np.ndarray, step_px: int) -> np.ndarray:
    """The taps' wavelets on a canvas of twice the kernels' radius, one flattened canvas a row."""
    side = gabors.shape[1]
    radius = side // 2
    canvases = np.zeros((len(places), side + 2 * radius, side + 2 * radius), np.complex64)
    for canvas, (gabor, down, right), turned in zip(canvases, places, conjugated, strict=True):
        top, left = radius + down * step_px, radius + right * step_px
        canvas[top : top + side, left : left + side] = gabors[gabor].conj() if turned else gabors[gabor]
    return canvases.reshape(len(places), -1)


def _along_path(plant: Plant, index: int, along: np.ndarray, step_px: int) -> tuple[np.ndarray, np.ndarray]:
    """Lattice points (row, column) on a wavelet's path, and the wave's orientation there, up to 2π."""
    parameters = plant.parameters()[index : index + 1]
    frequency, angle, curvature, size = parameters[0]
    bent = angle + np.arctan(2 * curvature * along * plant.sigma_y * size / frequency)
    points = plant.paths(parameters, along)[0, :, ::-1] / step_px
    return points, np.rint(bent / np.pi * plant.orientations).astype(int)


def _as_taps(plant: Plant, index: int, rows: np.ndarray, step_px: int) -> tuple[np.ndarray, np.ndarray]:
    """Places and conjugation for rows of (orientation up to 2π, down, right)."""
    turns, orientation = np.divmod(rows[:, 0], plant.orientations)
    level, reach = index // (plant.count // plant.levels), plant.radius_px // step_px
    places = np.column_stack([level * plant.orientations + orientation, rows[:, 1:].clip(-reach, reach)])
    return places, turns % 2 == 1


def _fit(atoms: np.ndarray, target: np.ndarray, max_taps: int) -> tuple[list[int], np.ndarray]:
    """Orthogonal least squares: always take the atom that explains most of what is left."""
    rest, left, chosen = atoms.copy(), target.copy(), list[int]()
    while len(chosen) < max_taps and np.linalg.norm(left) > GOOD_ENOUGH * np.linalg.norm(target):
        # No BLAS here: waking its threads would cost far more than these small products.
        energies = np.einsum("ij,ij->i", rest.view(np.float32), rest.view(np.float32))
        best = int(np.argmax(np.abs(np.einsum("ij,j->i", rest, left.conj())) ** 2 / (energies + 1e-2)))
        direction = rest[best] / np.sqrt(energies[best] + 1e-12)
        left -= direction * np.vdot(direction, left)
        rest -= np.outer(np.einsum("ij,j->i", rest, direction.conj()), direction)
        chosen.append(best)
    taken = atoms[chosen].astype(complex)
    gram, products = np.einsum("ik,jk->ij", taken.conj(), taken), np.einsum("ik,k->i", taken.conj(), target)
    return chosen, np.linalg.solve(gram + 1e-9 * np.eye(len(chosen)), products)


@lru_cache(maxsize=8)
def find_taps(plant: Plant, approximation: Approximation, step_px: int) -> Taps:
    """Taps for every wavelet of the plant, on a lattice of every `step_px`-th pixel."""
    gabors, radius, found = gabor_wavelets(plant, approximation), plant.radius_px, []
    for index, (kernel, size) in enumerate(zip(plant.kernels(), plant.parameters()[:, 3], strict=True)):
        target = np.pad(kernel, radius).ravel()
        length = approximation.v2 * size / (approximation.v1 * plant.s_min)
        if approximation.rule == "envelope":
            count = max(1, round(length))
            along = (2 * np.arange(count) + 1) / count - 1
            points, orientations = _along_path(plant, index, along, step_px)
            rows = np.column_stack([orientations, np.rint(points).astype(int)])
            places, conjugated = _as_taps(plant, index, rows, step_px)
            envelope = np.exp(-(along**2) / 2)
            total = envelope @ _shifted(gabors, places, conjugated, step_px)
            weights = envelope * np.linalg.norm(target) / max(float(np.linalg.norm(total)), 1e-30)
        else:
            points, orientations = _along_path(plant, index, np.linspace(-1, 1, 9) * FITTED_REACH, step_px)
            corners = [(down, right) for down in (-0.3, 0.3) for right in (-0.3, 0.3)]
            near = [np.column_stack([orientations, np.rint(points + corner)]) for corner in corners]
            rows = np.unique(np.concatenate(near).astype(int), axis=0)
            places, conjugated = _as_taps(plant, index, rows, step_px)
            atoms = _shifted(gabors, places, conjugated, step_px)
            chosen, weights = _fit(atoms, target, math.ceil(2.5 * length))
            places, conjugated = places[chosen], conjugated[chosen]
        found.append((places, weights.astype(np.complex64), conjugated))
    starts = np.cumsum([0] + [len(places) for places, _, _ in found])
    return Taps(starts, *(np.concatenate(column) for column in zip(*found, strict=True)))


def kernel_error(plant: Plant, approximation: Approximation, step_px: int = 1) -> float:
    """The paper's q1 (§3.3): the mean relative L2 error of the approximated kernels."""
    taps, gabors = find_taps(plant, approximation, step_px), gabor_wavelets(plant, approximation)
    errors = []
    for kernel, first, last in zip(plant.kernels(), taps.starts[:-1], taps.starts[1:], strict=True):
        atoms = _shifted(gabors, taps.places[first:last], taps.conjugated[first:last], step_px)
        difference = taps.weights[first:last] @ atoms - np.pad(kernel, plant.radius_px).ravel()
        errors.append(np.linalg.norm(difference) / np.linalg.norm(kernel))
    return float(np.mean(errors))
