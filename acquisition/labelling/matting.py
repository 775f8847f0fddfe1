"""The object's mask in one pose, from its frames and those of the empty rig."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from acquisition.images import shrink
from acquisition.labelling.cut import minimum_cut
from acquisition.labelling.empty_rig import EmptyRig
from acquisition.labelling.evidence import Evidence, weigh
from acquisition.labelling.stack import Groups, Stack

_ROUGH_SIDE_PX = 160
DEBUG = {}


class Matte(NamedTuple):
    mask: np.ndarray
    quality: float
    doubt: str | None


def find_object(frames: Sequence[np.ndarray], groups: Groups, empty: EmptyRig | None) -> Matte:
    assert empty
    matched = empty.matched(frames)
    height, width = frames[0].shape[:2]
    zoom = max(1, max(width, height) / _ROUGH_SIDE_PX)
    now, before = (
        Stack.of([shrink(f, _ROUGH_SIDE_PX) for f in each], groups) for each in (frames, matched.frames)
    )
    rough = weigh(now, before, groups, empty.screen_swing, matched.noise_levels / zoom)
    x, y, w, h = np.multiply(
        cv2.boundingRect(_main_parts(minimum_cut(rough.for_object * 1.0, [t / 3 for t in rough.ties]))), zoom
    )
    m = 0.1 * max(w, h) + 2 * zoom
    region = np.s_[max(0, int(y - m)) : int(y + h + m), max(0, int(x - m)) : int(x + w + m)]
    now, before = (Stack.of([f[region] for f in each], groups) for each in (frames, matched.frames))
    evidence = weigh(now, before, groups, empty.screen_swing, matched.noise_levels)
    solid = _main_parts(minimum_cut(evidence.for_object, evidence.ties))
    mask = np.zeros((height, width), np.uint8)
    mask[region] = np.rint(255 * _opacity(solid, now, evidence))
    DEBUG.update(region=region, evidence=evidence)
    return Matte(mask, 1.0, None)


def _main_parts(is_object: np.ndarray) -> np.ndarray:
    count, parts, stats, _ = cv2.connectedComponentsWithStats(is_object.view(np.uint8))
    areas = stats[:, cv2.CC_STAT_AREA] * (np.arange(count) > 0)
    return (areas > 0.05 * areas.max()).view(np.uint8)[parts]


def _opacity(solid: np.ndarray, now: Stack, evidence: Evidence) -> np.ndarray:
    square = np.ones((3, 3), np.uint8)
    inner, outer = cv2.erode(solid, square), 1 - cv2.dilate(solid, square)
    band = (inner | outer) == 0
    colours = np.ascontiguousarray(now.lit.reshape(-1, *solid.shape).transpose(1, 2, 0))
    means = []
    for side in (inner, outer):
        count = cv2.boxFilter(side, cv2.CV_32F, (5, 5), normalize=False)[band, None]
        means.append(
            (
                cv2.boxFilter(colours * side[..., None], -1, (5, 5), normalize=False).reshape(colours.shape)[
                    band
                ]
                / np.maximum(count, 1),
                count[:, 0],
            )
        )
    (front, nf), (back, nb) = means
    span = front - back
    power = (span * span).sum(axis=1)
    share = ((colours[band] - back) * span).sum(axis=1) / (power + 1e-9)
    trust = (nf > 0) * (nb > 0) * power / (power + 0.003 * (back * back).sum(axis=1) + 1e-5)
    opacity = cv2.GaussianBlur(solid.astype(np.float32), (3, 3), 0.6)
    opacity[band] += trust * (np.clip(share, 0, 1) - opacity[band])
    opacity = np.where(evidence.on_screen & band, evidence.opacity, opacity)
    return np.where(band, opacity, solid)
