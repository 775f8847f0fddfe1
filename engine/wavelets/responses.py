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


class _Recipe(NamedTuple):
    starts: np.ndarray
    places: np.ndarray
    mixing: np.ndarray
    """Per tap, the 2 × 2 real matrix that conjugates and weights a response."""
    reach: int
    """Cells between a wavelet's centre and its farthest tap."""
    bank: np.ndarray | None
    """Per level, the separable bank's coefficients; None if the Gabor wavelets are not of its kind."""


_gabor_indices = lru_cache(maxsize=8)(Plant.gabor_indices)


@lru_cache(maxsize=8)
def _recipe(transform: Transform) -> _Recipe:
    plant = transform.plant
    taps = find_taps(plant, transform.approximation, transform.step_px)
    sign, weights = np.where(taps.conjugated, -1, 1), taps.weights
    mixing = np.column_stack([weights.real, -sign * weights.imag, weights.imag, sign * weights.real])
    wavelengths = 2 * np.pi / plant.axes()[0] * plant.wavelength_px
    sigmas = plant.sigma_x * wavelengths / (2 * np.pi)
    is_round = np.isclose(plant.sigma_x, plant.sigma_y * plant.s_min * transform.approximation.v1)
    bank = None
    if is_round and plant.orientations == gabor.ORIENTATIONS and 2 * sigmas.max() <= gabor.RADIUS_PX:
        bank = np.stack([gabor.gabor_taps(*pair) for pair in zip(wavelengths, sigmas, strict=True)])
    reach = int(np.abs(taps.places[:, 1:]).max())
    return _Recipe(taps.starts, taps.places, mixing.astype(np.float32), reach, bank)


@kernel
def _mirrored(index: int, length: int) -> int:
    index %= 2 * length
    return min(index, 2 * length - 1 - index)


@kernel
def _filter(images: np.ndarray, step: int, reach: int, pitch: int, bank: np.ndarray, out: np.ndarray) -> None:
    """Fill out[image, 2 · gabor + part] through the separable bank, with a margin of `reach` cells."""
    height, width = images.shape[1:]
    radius, plane = gabor.RADIUS_PX, out.shape[2]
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


@kernel
def _sum_taps(
    gabors: np.ndarray,
    pitch: int,
    reach: int,
    starts: np.ndarray,
    places: np.ndarray,
    mixing: np.ndarray,
    wavelets: np.ndarray,
    out: np.ndarray,
) -> None:
    """Equation 12, summing first and then taking the magnitude, into out[image, wavelet, row, column]."""
    rows, columns = out.shape[2:]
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
        self._check_size(
            4 * plant.levels * plant.orientations if transform.mode == "virtual" else 3 * plant.count
        )
        self.images = stack = np.ascontiguousarray(images, np.float32).reshape(-1, *images.shape[-2:])
        self._stored: np.ndarray | None = None
        if transform.mode == "exact":
            padded = np.stack([self._padded(image, plant.radius_px) for image in stack])
            self._stored = np.abs(_correlate(padded, plant.kernels(), step))
            return
        self._recipe = _recipe(transform)
        self._gabors, self._pitch = self._gabor_responses(stack)
        if transform.mode == "approximated":
            self._stored = self._summed(np.arange(plant.count))

    def magnitudes(self, wavelets: np.ndarray | None = None) -> np.ndarray:
        """float32 [wavelet, row, column] for these indices into the plant, or all; for a stack, per image."""
        count = self.transform.plant.count
        indices = np.arange(count) if wavelets is None else np.asarray(wavelets, np.int64).ravel()
        if not all(0 <= index < count for index in indices.tolist()):
            raise InputError(f"The plant's wavelets are numbered from 0 to {count - 1}.")
        result = self._summed(indices) if self._stored is None else self._stored.take(indices, axis=1)
        return result[0] if self._single else result

    def gabor_magnitudes(self) -> np.ndarray:
        """Those of the straight, smallest wavelets."""
        return self.magnitudes(_gabor_indices(self.transform.plant))

    def _check_size(self, maps: int) -> None:
        if self._count * maps * self.shape[0] * self.shape[1] > MAX_RESPONSES:
            raise InputError("These responses would take over 2 GB. Use a smaller image or fewer wavelets.")

    def _padded(self, image: np.ndarray, margin_px: int) -> np.ndarray:
        step = self.transform.step_px
        below, right = (margin_px + -length % step for length in image.shape)
        return cv2.copyMakeBorder(image, margin_px, below, margin_px, right, cv2.BORDER_REFLECT)

    def _gabor_responses(self, stack: np.ndarray) -> tuple[np.ndarray, int]:
        """[image, 2 · gabor + part, row · pitch + column], with the taps' reach as margin; and the pitch."""
        plant, step, recipe = self.transform.plant, self.transform.step_px, self._recipe
        if recipe.bank is None:
            padded = np.stack([self._padded(image, recipe.reach * step + plant.radius_px) for image in stack])
            planes = _correlate(padded, gabor_wavelets(plant, self.transform.approximation), step)
            parts = np.stack([planes.real, planes.imag], axis=2)
            return parts.reshape(len(stack), 2 * planes.shape[1], -1), planes.shape[3]
        rows, columns = self.shape[0] + 2 * recipe.reach, self.shape[1] + 2 * recipe.reach
        pitch = -(-columns // gabor.STRIP) * gabor.STRIP
        shape = len(stack), 2 * plant.levels * plant.orientations, rows * pitch
        gabors = np.empty(shape, np.float32)
        _filter(stack, step, recipe.reach, pitch, recipe.bank, gabors)
        return gabors, pitch

    def _summed(self, wavelets: np.ndarray) -> np.ndarray:
        self._check_size(len(wavelets))
        out, recipe = np.empty((self._count, len(wavelets), *self.shape), np.float32), self._recipe
        _sum_taps(
            self._gabors,
            self._pitch,
            recipe.reach,
            recipe.starts,
            recipe.places,
            recipe.mixing,
            wavelets,
            out,
        )
        return out
