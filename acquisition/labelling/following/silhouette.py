"""The outline of an object that fills little of its box, such as a drill seen from the side.

A filter or a detector that learns such a box learns mostly background, and stays with it when the object
moves on. Here GrabCut finds the object itself, starting from the colours that it had in the first frame.
"""

from typing import NamedTuple

import cv2
import numpy as np

from acquisition.labelling.following.extent import colour_bins, colour_shares
from engine.boxes import overlap

_PATCH_PX = 128
_MARGIN = 0.35
"""What a patch shows beyond the box on each side, as a share of the box's longer side."""
_REACH = 0.2
"""How far beyond the box the object may reach, in the same measure."""
_MOST_FILL = 0.6
_SPANNING_IOU = 0.75
_LEAST_LIKENESS = 0.6
_MOST_LEFT_OVER = 0.1
_LEFT_BEHIND_ODDS = 50


class Outline(NamedTuple):
    box: np.ndarray
    mask: np.ndarray
    """uint8, of the frame's size."""


class _Patch:
    """The surroundings of a box, in a square of few pixels."""

    def __init__(self, frame: np.ndarray, box: np.ndarray) -> None:
        self._size, self._box = frame.shape[1::-1], box
        self._step = max(box[2:]) * (1 + 2 * _MARGIN) / _PATCH_PX
        self._corner = box[:2] + (box[2:] - self._step * _PATCH_PX) / 2
        self._to_frame = np.column_stack([self._step * np.eye(2), self._corner + self._step / 2 - 0.5])
        flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
        self._pixels = cv2.warpAffine(
            frame, self._to_frame, (_PATCH_PX,) * 2, flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        self.bins = colour_bins(self._pixels)

    def within(self, reach: float) -> np.ndarray:
        """The pixels of the box, grown by a share of its longer side."""
        offsets = self._step * np.abs(np.arange(_PATCH_PX) - (_PATCH_PX - 1) / 2)
        columns, rows = offsets < self._box[2:, None] / 2 + reach * max(self._box[2:])
        return np.outer(rows, columns)

    def cut(self, likely: np.ndarray, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The largest piece of what GrabCut takes for the object, and all of that."""
        seeds = np.where(allowed, np.where(likely, cv2.GC_PR_FGD, cv2.GC_PR_BGD), cv2.GC_BGD).astype(np.uint8)
        if (likely & allowed).sum() >= _PATCH_PX:
            cv2.setRNGSeed(0)
            cv2.grabCut(self._pixels, seeds, None, None, None, 1, cv2.GC_INIT_WITH_MASK)
        taken = cv2.morphologyEx(seeds & 1, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
        pieces = cv2.connectedComponents(taken)[1]
        return (taken > 0) & (pieces == np.bincount(pieces[taken > 0], minlength=1).argmax()), taken > 0

    def outline(self, solid: np.ndarray) -> Outline:
        box = self._step * np.array(cv2.boundingRect(solid.view(np.uint8))) + (*self._corner, 0, 0)
        return Outline(box, cv2.warpAffine(255 * solid.view(np.uint8), self._to_frame, self._size))


class Silhouette:
    """Cuts the object of a first, tight box out of other frames."""

    def __init__(self, frame: np.ndarray, box: np.ndarray) -> None:
        patch = _Patch(frame, box)
        inside = patch.within(0)
        rarer_outside = colour_shares(patch.bins[inside]) > 2 * colour_shares(patch.bins[~inside])
        solid, _ = patch.cut(rarer_outside[patch.bins], inside)
        spans_box = overlap(patch.outline(solid).box, box) >= _SPANNING_IOU
        self.needed = bool(spans_box and solid.sum() <= _MOST_FILL * inside.sum())
        """Something reaches from side to side of the box, and leaves much of it empty."""
        self._colours = colour_shares(patch.bins[solid if self.needed else inside])

    def find(self, frame: np.ndarray, box: np.ndarray) -> Outline | None:
        """The object near this box, if it is whole, in its own colours and clear of its surroundings."""
        patch = _Patch(frame, box)
        allowed = patch.within(_REACH)
        likely = self._colours > 2 * colour_shares(patch.bins[~patch.within(0)])
        solid, taken = patch.cut(likely[patch.bins], allowed)
        if not solid.any() or (solid & ~patch.within(0.9 * _REACH)).any():
            return None
        colours = colour_shares(patch.bins[solid])
        whole = (taken & ~solid & patch.within(0)).sum() <= _MOST_LEFT_OVER * solid.sum()
        if not whole or np.sqrt(self._colours * colours).sum() < _LEAST_LIKENESS:
            return None
        self._forget_left_behind(colours, colour_shares(patch.bins[~solid]) * (~solid).sum() / solid.sum())
        return patch.outline(solid)

    def _forget_left_behind(self, inside: np.ndarray, outside: np.ndarray) -> None:
        """A patch of background within the first box passes for the object, until that moves off it."""
        left_behind = np.minimum(self._colours, outside) > _LEFT_BEHIND_ODDS * inside
        kept = np.where(left_behind, inside, self._colours)
        self._colours = kept / kept.sum()
