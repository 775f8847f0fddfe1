"""Edges that could be the object's outline: not the empty rig's own, and not a shadow's."""

from typing import NamedTuple

import cv2
import numpy as np

from acquisition.labelling.masking.cut import NEIGHBOURS, pairs
from acquisition.labelling.masking.stack import BLACK, Comparison, ramp

_TIE = 8.0
"""The cost of parting two pixels that look alike, in units of evidence."""
_TIE_AT_EDGE = 0.03
_TIE_OFF_CREST = 0.17
_FAINTEST_EDGE = 0.022
"""As a relative change from one pixel to the next."""
_NOISE_IN_STEP = 0.5
_SHADOW_EDGE_SHARE = 0.1
_GHOST_SHARE = 0.25
"""How much of a shadow's edge may survive the cancelling of the lamps, as no camera is quite linear."""


class Edges(NamedTuple):
    ties: list[np.ndarray]
    """As `cut.minimum_cut` takes them."""
    lasting: np.ndarray
    """From 0 to 1: how clearly a pixel lies on an edge that stays when the light changes."""


def find_edges(seen: Comparison) -> Edges:
    ties, clearest = [], np.zeros_like(seen.noise)
    level = seen.now.mean(axis=(0, 1)) + BLACK
    floor = _FAINTEST_EDGE**2 + (_NOISE_IN_STEP * seen.noise) ** 2
    for step in NEIGHBOURS:
        here, there = pairs(step)
        by_lighting = _unexplained(seen.log_now, seen.log_ratio, step)
        in_any = by_lighting.mean(axis=0)
        # A shadow's edge is missing under some lighting, and from the room's light alone.
        lasting = by_lighting.min(axis=0) / floor[here]
        if seen.room:
            in_room = np.sqrt(_unexplained(seen.room.now, seen.room.change, step)) / level[here]
            in_room = np.maximum(in_room - _GHOST_SHARE * np.sqrt(in_any), 0)
            room_noise = 0.8 * _NOISE_IN_STEP * seen.room.noise_gain * seen.noise[here]
            lasting = np.maximum(lasting, in_room**2 / (0.2 * _FAINTEST_EDGE**2 + room_noise**2))
        if 0 in step:
            for side in (here, there):
                np.maximum(clearest[side], lasting, out=clearest[side])
        contrast = lasting + _SHADOW_EDGE_SHARE * (in_any / floor[here] - lasting)
        # Blur mixes light, not its logarithm, whose steepest step lies on the darker side of an edge.
        in_light = contrast * level[here] * level[there]
        off_crest = 1 - in_light / (cv2.dilate(in_light, None) + 1e-12)
        share = np.maximum(1 / ((1 + contrast) * np.sqrt(1 + contrast)), _TIE_OFF_CREST * off_crest)
        ties.append(_TIE / float(np.hypot(*step)) * (_TIE_AT_EDGE + share))
    return Edges(ties, ramp(clearest, 0.6, 3))


def _unexplained(picture: np.ndarray, change: np.ndarray, step: tuple[int, int]) -> np.ndarray:
    """The squared step between neighbours, as far as it is in the picture and not in the empty rig."""
    here, there = pairs(step)
    steps = (planes[..., *here] - planes[..., *there] for planes in (picture, change))
    return np.minimum(*(np.einsum("...cyx,...cyx->...yx", each, each) for each in steps)) / 3
