"""An image's banana responses: exact, approximated or virtual, behind one interface (paper §3).

A response is |Σ B(offset) · image(position + offset)|, so a wavelet's path lies on the line that excites it.
Borders are mirrored. Responses lie on a lattice of cells: cell (r, c) is pixel (r, c) times `step_px`.
"""

from functools import lru_cache
from typing import Literal, NamedTuple

import cv2
import numpy as np
import scipy
from numba import uint64
from pydantic import Field

from engine.errors import InputError
from engine.jit import kernel
from engine.wavelets import gabor
from engine.wavelets.approximation import Approximation, find_taps, gabor_wavelets
from engine.wavelets.plant import Frozen, Plant

MAX_RESPONSES = 1 << 29
"""Values that one call may hold: 2 GB."""


class Transform(Frozen):
    """Which wavelets are applied, where and how."""

    plant: Plant = Plant()
    mode: Literal["exact", "approximated", "virtual"] = "virtual"
    approximation: Approximation = Approximation()
    step_px: int = Field(default=1, ge=1, le=2)


class Recipe(NamedTuple):
    """How a transform gets its responses, in the form that kernels take."""

    step: int
    starts: np.ndarray
    places: np.ndarray
    mixing: np.ndarray
    """Per tap, the 2 × 2 real matrix that conjugates and weights a response."""
    reach: int
    """Cells between a wavelet's centre and its farthest tap."""
    straight: np.ndarray
    """The indices of the straight, smallest wavelets."""
    bank: np.ndarray
    """Per level, the separable bank's coefficients; empty if the Gabor wavelets are not of its kind."""


class Basis(NamedTuple):
    """What a stack's responses are read from, in the form that kernels take."""

    images: np.ndarray
    recipe: Recipe
    stored: np.ndarray
    """[image, wavelet, row, column]. It has no wavelets where they are summed when asked for."""
    gabors: np.ndarray
    """[image, 2 · gabor + part, row · pitch + column], with the taps' reach as margin."""
    pitch: int


@lru_cache(maxsize=8)
def recipe_of(transform: Transform) -> Recipe:
    plant, step, bank = transform.plant, transform.step_px, np.zeros((0, 0, 0), np.float32)
    if transform.mode == "exact":
        no_taps = np.zeros(0, np.int64), np.zeros((0, 3), np.int64), np.zeros((0, 4), np.float32)
        return Recipe(step, *no_taps, 0, plant.gabor_indices(), bank)
    taps = find_taps(plant, transform.approximation, step)
    sign, weights = np.where(taps.conjugated, -1, 1), taps.weights
    mixing = np.column_stack([weights.real, -sign * weights.imag, weights.imag, sign * weights.real])
    wavelengths = 2 * np.pi / plant.axes()[0] * plant.wavelength_px
    sigmas = plant.sigma_x * wavelengths / (2 * np.pi)
    is_round = np.isclose(plant.sigma_x, plant.sigma_y * plant.s_min * transform.approximation.v1)
    if is_round and plant.orientations == gabor.ORIENTATIONS and 2 * sigmas.max() <= gabor.RADIUS_PX:
        bank = np.stack([gabor.gabor_taps(*pair) for pair in zip(wavelengths, sigmas, strict=True)])
    reach = int(np.abs(taps.places[:, 1:]).max())
    return Recipe(
        step, taps.starts, taps.places, mixing.astype(np.float32), reach, plant.gabor_indices(), bank
    )


@kernel
def _mirrored(index: int, length: int) -> int:
    index %= 2 * length
    return min(index, 2 * length - 1 - index)


@kernel
def banked_basis(images: np.ndarray, recipe: Recipe) -> Basis:
    """For a recipe with a bank: the Gabor responses of float32 images, through it."""
    (count, height, width), step, reach, bank = images.shape, recipe.step, recipe.reach, recipe.bank
    stored = np.empty((count, 0, -(-height // step), -(-width // step)), np.float32)
    pitch = -(-(stored.shape[3] + 2 * reach) // gabor.STRIP) * gabor.STRIP
    radius, plane = gabor.RADIUS_PX, (stored.shape[2] + 2 * reach) * pitch
    out = np.empty((count, 2 * len(bank) * gabor.ORIENTATIONS, plane), np.float32)
    margin, length, last_y = reach * step + radius, pitch + 2 * radius, (plane // pitch - 1) * step
    columns = np.empty((step, length), np.uint64)
    for x in range(step * length):
        columns[x % step, x // step] = _mirrored(x - margin, width)
    source, ring = np.empty((height, step, length), np.float32), np.empty(gabor.RING_SIZE, np.float32)
    rows = np.array([_mirrored(y - margin, height) for y in range(last_y + 2 * radius + 1)])
    for image in range(len(images)):
        for y in range(height):
            for phase in range(step):
                for cell in range(length):
                    source[y, phase, cell] = images[image, y, columns[phase, cell]]
        for level in range(len(bank)):
            taps, first = bank[level], (image * len(bank) + level) * 2 * gabor.ORIENTATIONS * plane
            for left in range(0, pitch, gabor.STRIP):
                for y in range(-radius, last_y + radius + 1):
                    start = rows[y + radius] * step * length + radius // step + left
                    gabor.filter_along(source, start, step, length, taps, ring, y)
                    done = y - radius
                    if done >= 0 and done & step - 1 == 0:
                        at = first + (done >> step - 1) * pitch + left
                        gabor.filter_down(ring, done, taps, out, at, plane)
    return Basis(images, recipe, stored, out, pitch)


@kernel
def magnitudes_of(basis: Basis, wavelets: np.ndarray) -> np.ndarray:
    """[image, wavelet, row, column]. By equation 12, summing first and then taking the magnitude."""
    _, (_, starts, places, mixing, reach, _, _), stored, gabors, pitch = basis
    rows, columns = stored.shape[2:]
    out = np.empty((len(stored), len(wavelets), rows, columns), np.float32)
    if stored.shape[1]:
        for image in range(len(stored)):
            for slot in range(len(wavelets)):
                source, target = stored[image, wavelets[slot]].ravel(), out[image, slot].ravel()
                for at in range(len(target)):
                    target[at] = source[at]
        return out
    band = max(1, 2048 // pitch)  # rows at a time, so that the sums stay in the first-level cache
    real, imaginary = np.empty(band * pitch, np.float32), np.empty(band * pitch, np.float32)
    for image in range(len(gabors)):
        for top in range(0, rows, band):
            height = min(band, rows - top)
            count = uint64((height - 1) * pitch + columns)
            for slot in range(len(wavelets)):
                first, last = starts[wavelets[slot]], starts[wavelets[slot] + 1]
                for tap in range(first, last):
                    plane = 2 * places[tap, 0]
                    at = uint64((top + reach + places[tap, 1]) * pitch + reach + places[tap, 2])
                    a, b, c, d = mixing[tap, 0], mixing[tap, 1], mixing[tap, 2], mixing[tap, 3]
                    if tap == first:
                        for i in range(count):
                            x, y = gabors[image, plane, at + i], gabors[image, plane + 1, at + i]
                            real[i], imaginary[i] = a * x + b * y, c * x + d * y
                    else:
                        for i in range(count):
                            x, y = gabors[image, plane, at + i], gabors[image, plane + 1, at + i]
                            real[i] += a * x + b * y
                            imaginary[i] += c * x + d * y
                for row in range(height):
                    at = uint64(row * pitch)
                    for i in range(uint64(columns)):
                        x, y = real[at + i], imaginary[at + i]
                        out[image, slot, top + row, i] = np.sqrt(x * x + y * y)
    return out


def _correlate(images: np.ndarray, kernels: np.ndarray, step: int) -> np.ndarray:
    """Complex responses [image, kernel, row, column] wherever the kernel lies wholly in the image."""
    side = kernels.shape[1]
    height, width = images.shape[1:]
    size = scipy.fft.next_fast_len(height), scipy.fft.next_fast_len(width)
    spectra = scipy.fft.fft2(images, size)
    shape = -(-(height - side + 1) // step), -(-(width - side + 1) // step)
    out = np.empty((len(images), len(kernels), *shape), np.complex64)
    for slot, wavelet in enumerate(kernels):
        # A small kernel's spectrum costs less one axis at a time.
        spectrum = scipy.fft.fft(scipy.fft.fft(wavelet[::-1, ::-1], size[0], axis=0), size[1], axis=1)
        full = scipy.fft.ifft2(spectra * spectrum, overwrite_x=True)
        out[:, slot] = full[:, side - 1 : height : step, side - 1 : width : step]
    return out


class Responses:
    """The responses of one grey image, or of a stack of equally large ones.

    The exact and the approximated mode compute the whole plant at once. The virtual mode keeps only the
    complex Gabor responses, and computes a banana's response when it is asked for.
    """

    def __init__(self, images: np.ndarray, transform: Transform) -> None:
        if images.ndim not in (2, 3) or images.size == 0:
            raise InputError(f"Responses need a grey image or a stack of them, not the shape {images.shape}.")
        self.transform, self._single = transform, images.ndim == 2
        step, plant = transform.step_px, transform.plant
        self.shape = -(-images.shape[-2] // step), -(-images.shape[-1] // step)
        self._count = 1 if self._single else len(images)
        self.check_size(
            4 * plant.levels * plant.orientations if transform.mode == "virtual" else 3 * plant.count
        )
        stack = np.ascontiguousarray(images, np.float32).reshape(-1, *images.shape[-2:])
        recipe = recipe_of(transform)
        self.basis = banked_basis(stack, recipe) if len(recipe.bank) else self._correlated(stack, recipe)
        if transform.mode == "approximated":
            self.basis = self.basis._replace(stored=magnitudes_of(self.basis, np.arange(plant.count)))

    def magnitudes(self, wavelets: np.ndarray | None = None) -> np.ndarray:
        """float32 [wavelet, row, column] for these indices into the plant, or all; for a stack, per image."""
        count = self.transform.plant.count
        indices = np.arange(count) if wavelets is None else np.asarray(wavelets, np.int64).ravel()
        if not all(0 <= index < count for index in indices.tolist()):
            raise InputError(f"The plant's wavelets are numbered from 0 to {count - 1}.")
        self.check_size(len(indices))
        result = magnitudes_of(self.basis, indices)
        return result[0] if self._single else result

    def check_size(self, maps: int) -> None:
        if self._count * maps * self.shape[0] * self.shape[1] > MAX_RESPONSES:
            raise InputError("These responses would take over 2 GB. Use a smaller image or fewer wavelets.")

    def _padded(self, image: np.ndarray, margin_px: int) -> np.ndarray:
        step = self.transform.step_px
        below, right = (margin_px + -length % step for length in image.shape)
        return cv2.copyMakeBorder(image, margin_px, below, margin_px, right, cv2.BORDER_REFLECT)

    def _correlated(self, stack: np.ndarray, recipe: Recipe) -> Basis:
        plant, step = self.transform.plant, recipe.step
        padded = np.stack([self._padded(image, recipe.reach * step + plant.radius_px) for image in stack])
        if self.transform.mode == "exact":
            stored = np.abs(_correlate(padded, plant.kernels(), step))
            return Basis(stack, recipe, stored, np.empty((0, 0, 0), np.float32), 0)
        planes = _correlate(padded, gabor_wavelets(plant, self.transform.approximation), step)
        gabors = np.stack([planes.real, planes.imag], axis=2).reshape(len(stack), 2 * planes.shape[1], -1)
        return Basis(
            stack, recipe, np.empty((len(stack), 0, *self.shape), np.float32), gabors, planes.shape[3]
        )
