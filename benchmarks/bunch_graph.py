"""The Gabor-jet bunch graph: the older method that the paper compares itself with (its §8).

Each node keeps one jet per example (5 frequencies × 8 orientations of Gabor magnitudes, of unit length) and
scores the best dot product. The graph is shifted and scaled to the best mean over its nodes.
"""

from functools import lru_cache

import cv2
import numpy as np
import scipy.fft

from engine.examples import Box, ObjectExamples
from engine.graphs.scanning import SIZES_PER_OCTAVE, spread_evenly
from engine.grid import landmark_grid

OBJECT_PX = 96
STEP_PX = 4
MAX_JETS = 70
SIGMA = 2 * np.pi
_MARGIN_PX = 48


@lru_cache(maxsize=6)
def _filters(height: int, width: int) -> np.ndarray:
    """The 40 DC-free Gabor wavelets' spectra, with wavelengths from 4 to 16 px."""
    y, x = np.meshgrid(*(2 * np.pi * np.fft.fftfreq(length) for length in (height, width)), indexing="ij")
    filters = []
    for k in np.pi / 2 / np.sqrt(2) ** np.arange(5):
        spread = SIGMA**2 / (2 * k**2)
        for angle in np.pi * np.arange(8) / 8:
            wave = np.exp(-spread * ((x - k * np.cos(angle)) ** 2 + (y - k * np.sin(angle)) ** 2))
            filters.append(wave - np.exp(-spread * (x**2 + y**2 + k**2)))
    return np.array(filters, np.float32)


def _jets(image: np.ndarray, zoom: float) -> np.ndarray:
    """[row, column, 40] at every STEP_PX-th pixel of the zoomed image, from _MARGIN_PX before its corner."""
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    grey = cv2.resize(
        grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
    )
    grey = np.pad(grey, [(_MARGIN_PX, _MARGIN_PX + -length % 32) for length in grey.shape], mode="edge")
    height, width = grey.shape
    spectra = scipy.fft.fft2(grey.astype(np.float32)) * _filters(height, width)
    # Folding a spectrum samples its signal.
    folded = spectra.reshape(-1, STEP_PX, height // STEP_PX, STEP_PX, width // STEP_PX).sum(axis=(1, 3))
    jets = np.abs(scipy.fft.ifft2(folded)).transpose(1, 2, 0)
    return np.ascontiguousarray(jets / (np.linalg.norm(jets, axis=2, keepdims=True) + 1e-6))


class BunchGraph:
    """Learned from the examples' landmarks, or else from the grid."""

    def __init__(self, thing: ObjectExamples) -> None:
        self.name, jets, places, shapes = thing.name, [], [], []
        chosen = np.linspace(0, len(thing.examples) - 1, min(len(thing.examples), MAX_JETS)).astype(int)
        for example in (thing.examples[index] for index in chosen):
            box = np.array(example.box, float)
            zoom = OBJECT_PX / box[2:].max()
            nodes = landmark_grid(example.box) if example.landmarks is None else example.landmarks
            field = _jets(example.image, zoom)
            cells = np.rint((np.nan_to_num(nodes) * zoom + _MARGIN_PX) / STEP_PX).astype(int)
            columns, rows = cells.clip(0, np.array(field.shape[1::-1]) - 1).T
            jets.append(field[rows, columns])
            places.append((nodes - box[:2] - box[2:] / 2) * zoom)
            shapes.append(box[2:] / box[2:].max())
        always = np.isfinite(places).all(axis=(0, 2))
        self.bunches = np.array(jets)[:, always].transpose(1, 2, 0)
        self.offsets = np.rint(np.mean(places, axis=0)[always] / STEP_PX).astype(int)
        self.shape = np.mean(shapes, axis=0)

    def find(self, image: np.ndarray, min_size: float, max_size: float) -> tuple[float, Box]:
        """The best match's similarity and box."""
        found, reach = [], np.abs(self.offsets).max()
        for side in 2 ** spread_evenly(np.log2(min_size), np.log2(max_size), 1 / SIZES_PER_OCTAVE):
            zoom = OBJECT_PX / side
            jets = _jets(image, zoom)
            rows, columns = np.array(jets.shape[:2]) - 2 * reach
            total = np.zeros((rows, columns), np.float32)
            for (left, top), bunch in zip(self.offsets + reach, self.bunches, strict=True):
                part = jets[top : top + rows, left : left + columns].reshape(-1, jets.shape[2])
                total += (bunch.T @ part.T).max(axis=0).reshape(rows, columns)
            cell = np.unravel_index(total.argmax(), total.shape)[::-1]
            centre, size = ((np.array(cell) + reach) * STEP_PX - _MARGIN_PX) / zoom, side * self.shape
            found.append((float(total.max()) / len(self.offsets), (*(centre - size / 2), *size)))
        return max(found)
