"""The finder's closer look: is the object in this patch, where exactly, and in which pose?"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from engine.finder.channels import CELL_PX, CHANNELS, channels
from engine.finder.network import Layer, activations
from engine.finder.products import LANES
from engine.jit import kernel
from engine.pixels import Atlas, Frame

PATCH_PX = 64
OBJECT_PX = 48
CELLS = PATCH_PX // CELL_PX - 2
"""The outermost cells of a patch are spoilt by its border."""
DEPTH = CHANNELS + 1

# The network's outputs. Lengths are in units of the object size that the patch was cut for.
SCORE, BOX_SHIFT, BOX_LOG_SIZE, CENTRE_SHIFT, LOG_SIDE = 0, slice(1, 3), slice(3, 5), slice(5, 7), 7
ROLLS = 8
"""From here on: one output per roll bin, then one per view."""
GEOMETRY_GAIN = 5.0
"""Brings the geometric outputs to about unit spread."""
ROLL_STEP_DEG = 15
_UPRIGHT, _ORIGIN = np.eye(2), np.zeros(2)


@kernel
def _interleaved(maps: np.ndarray) -> np.ndarray:
    cells = np.zeros((len(maps), CELLS, CELLS, DEPTH), np.uint8)
    for n in range(len(maps)):
        for y in range(CELLS):
            for x in range(CELLS):
                for channel in range(CHANNELS):
                    cells[n, y, x, channel] = maps[n, channel, y + 1, x + 1]
    return cells


def describe(patches: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """uint8 cells [patch, row, column, channel] of packed patches."""
    return _interleaved(channels(patches, grey, colour_edges=True))


@kernel
def standardised(cells: np.ndarray, which: np.ndarray, means: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """The chosen samples as the network's input; `means` and `gains` have one sample's shape, flattened."""
    out = np.empty((len(which), CELLS, CELLS, DEPTH), np.float32)
    for n in range(len(which)):
        source, target = cells[which[n]].ravel(), out[n].ravel()
        for i in range(len(means)):
            target[i] = (np.float32(source[i]) - means[i]) * gains[i]
    return out


def roll_bins_deg(max_roll_deg: float) -> np.ndarray:
    """The rolls that have an output each. The ends of a full circle are one bin."""
    bins = np.linspace(-max_roll_deg, max_roll_deg, 1 + int(np.ceil(2 * max_roll_deg / ROLL_STEP_DEG)))
    return bins[1:] if max_roll_deg == 180 else bins


def output_count(max_roll_deg: float, views: int) -> int:
    """With unused ones at the end, to fill the last vector."""
    return -(-(ROLLS + len(roll_bins_deg(max_roll_deg)) + views) // LANES) * LANES


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


class Opinion(NamedTuple):
    """What the judge makes of some places in an image, in that image's pixels."""

    logits: np.ndarray
    boxes: np.ndarray
    centres: np.ndarray
    """Of the view's box before it was rolled."""
    sides_px: np.ndarray
    """That box's longer side."""
    rolls: np.ndarray
    """[place, roll bin]: logits."""
    members: np.ndarray
    """[place, view known to the graphs]: logits."""


@dataclass(frozen=True)
class Judge:
    layers: list[Layer]
    means: np.ndarray
    gains: np.ndarray
    """With `means`, these standardise each channel."""
    frame: Frame
    """A thin object is stretched to fill the patch."""
    max_roll_deg: float
    views: int
    typical_logit: float = 0.0
    """The median for pasted examples that were not learned from: high for a distinctive object."""

    @cached_property
    def roll_bins_deg(self) -> np.ndarray:
        return roll_bins_deg(self.max_roll_deg)

    @cached_property
    def _scaling(self) -> tuple[np.ndarray, np.ndarray]:
        return np.tile(self.means, CELLS**2), np.tile(self.gains, CELLS**2)

    def inputs(self, cells: np.ndarray, which: np.ndarray) -> np.ndarray:
        return standardised(cells, which, *self._scaling)

    def outputs(self, cells: np.ndarray) -> np.ndarray:
        return activations(self.layers, self.inputs(cells, np.arange(len(cells))))[-1][:, 0, 0]

    def look(self, atlas: Atlas, grey: bool, boxes: np.ndarray) -> Opinion:
        """Judge the first image of the atlas around these boxes."""
        count, sides_px = len(boxes), boxes[:, 2:].max(axis=1, keepdims=True)
        centres = boxes[:, :2] + boxes[:, 2:] / 2
        matrices = self.frame.matrices(_UPRIGHT * sides_px[..., None], _ORIGIN, centres)
        patches = atlas.cut(np.zeros(count, np.int64), matrices, self.frame.size)
        outputs = self.outputs(describe(patches, np.full(count, grey)))
        geometry = np.minimum(outputs[:, :ROLLS] / GEOMETRY_GAIN, 0.7)
        shifts, lengths = geometry * sides_px, np.exp(geometry) * sides_px
        sizes, members = lengths[:, BOX_LOG_SIZE], ROLLS + len(self.roll_bins_deg)
        return Opinion(
            outputs[:, SCORE],
            np.concatenate([centres + shifts[:, BOX_SHIFT] - sizes / 2, sizes], axis=1),
            centres + shifts[:, CENTRE_SHIFT],
            lengths[:, LOG_SIDE],
            outputs[:, ROLLS:members],
            outputs[:, members : members + self.views],
        )
