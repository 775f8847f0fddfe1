"""The object's mask in one pose, and how far it can be trusted. docs/labels.md describes the method."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from acquisition.images import shrink
from acquisition.labelling.masking.cloth import cut_from_cloth
from acquisition.labelling.masking.cut import CERTAIN, Cutter
from acquisition.labelling.masking.edges import find_edges
from acquisition.labelling.masking.empty_rig import LEAST_SCREEN_SWING, EmptyRig, Matched
from acquisition.labelling.masking.evidence import beside_screen, foreign_colours
from acquisition.labelling.masking.outline import soft_mask
from acquisition.labelling.masking.screen import (
    ScreenMatte,
    matte_without_empty_rig,
    screen_matte,
    swing_strength,
    typical_swing,
)
from acquisition.labelling.masking.stack import Comparison, Groups, Stack

LEAST_QUALITY = 0.85
UNCHANGED = "nothing differs from the empty rig"
_ROUGH_SIDE_PX = 160
_GRAB_CUT_SIDE_PX = 320
_LEAST_AREA_PX = 40
_NUDGE = 0.12
"""Pixels that change sides when all evidence shifts by this much count as uncertain."""
_LEAST_OPACITY = 0.38
"""Below a half, since a glossy face seen at a grazing angle mirrors much of the screen."""

Region = tuple[slice, slice]


class Matte(NamedTuple):
    mask: np.ndarray
    """Opacity, uint8."""
    quality: float
    doubt: str | None


class _Weighed(NamedTuple):
    now: Stack
    empty: Stack
    screen: ScreenMatte
    evidence: np.ndarray
    cutter: Cutter


def find_object(frames: Sequence[np.ndarray], groups: Groups, empty: EmptyRig | None) -> Matte:
    """`frames` holds one BGR picture per condition."""
    if min(frames[0].shape[:2]) < 16 or max(frames[0].shape) > 16 * min(frames[0].shape[:2]):
        return Matte(np.zeros(frames[0].shape[:2], np.uint8), 0.0, "the frames are too small to label")
    if empty is None:
        return _without_empty_rig(frames, groups)
    matched, mask = empty.matched(frames), np.zeros(frames[0].shape[:2], np.uint8)
    region, others = _whereabouts(frames, matched, groups)
    weighed, solid = _solid(frames, matched, groups, region)
    if (solid & _inner_border(region, mask.shape)).any():  # a part too thin to be seen in the small picture
        region = slice(0, len(mask)), slice(0, len(mask[0]))
        weighed, solid = _solid(frames, matched, groups, region)
    if (area := int(solid.sum())) < _LEAST_AREA_PX:
        return Matte(mask, 0.0, UNCHANGED)
    mask[region] = soft_mask(solid, weighed.now.lit, weighed.empty.lit, weighed.screen)
    inside = cv2.erode(solid, np.ones((int(0.1 * area**0.5) + 1,) * 2, np.uint8))
    restless = cv2.morphologyEx(weighed.screen.restless.view(np.uint8), cv2.MORPH_OPEN, None) > inside
    faults = {
        "part of its outline is unclear; a plate of another colour would help": _uncertain_px(weighed) / area,
        "something moved while it was photographed": 2 * int(restless.sum()) / area,
        "something else differs from the empty rig: another object, or the camera was moved": others,
    }
    quality = max(0.0, 1 - sum(faults.values()))
    return Matte(mask, quality, max(faults, key=faults.__getitem__) if quality < LEAST_QUALITY else None)


def _weigh(frames: Sequence[np.ndarray], empty: Matched, groups: Groups, tie_scale: float = 1.0) -> _Weighed:
    now, before = Stack.of(frames, groups), Stack.of(empty.frames, groups)
    screen = screen_matte(now, before, empty.screen_swing, groups.backdrop_glows)
    seen = Comparison.of(now, before, groups, empty.noise_levels)
    edges = find_edges(seen)
    by_screen = np.clip(20 * (screen.opacity - _LEAST_OPACITY), -CERTAIN, CERTAIN)
    evidence = np.where(screen.on_screen, by_screen, beside_screen(seen, edges.lasting))
    evidence += foreign_colours(seen, evidence)
    return _Weighed(now, before, screen, evidence, Cutter(frames[0], [tie_scale * tie for tie in edges.ties]))


def _whereabouts(frames: Sequence[np.ndarray], empty: Matched, groups: Groups) -> tuple[Region, float]:
    """From small pictures: a region that holds the object, and a penalty for changes elsewhere."""
    small, small_empty = (
        [shrink(frame, _ROUGH_SIDE_PX) for frame in each] for each in (frames, empty.frames)
    )
    (height, width), zoom = frames[0].shape[:2], len(frames[0]) / len(small[0])
    weighed = _weigh(small, Matched(small_empty, empty.noise_levels / zoom, empty.screen_swing), groups, 0.3)
    changed = weighed.cutter.roughly(weighed.evidence)
    solid = _largest_thing(changed)
    if not solid.any():
        return np.s_[0:height, 0:width], 0.0
    x, y, wide, high = np.multiply(cv2.boundingRect(solid), zoom)
    margin = 0.06 * max(wide, high) + 3 * zoom
    rows = slice(max(0, int(y - margin)), min(height, int(y + high + margin)))
    columns = slice(max(0, int(x - margin)), min(width, int(x + wide + margin)))
    others = cv2.morphologyEx((changed > solid).view(np.uint8), cv2.MORPH_OPEN, None)
    return (rows, columns), 0.5 * int(others.sum()) / int(solid.sum())


def _solid(
    frames: Sequence[np.ndarray], empty: Matched, groups: Groups, region: Region
) -> tuple[_Weighed, np.ndarray]:
    cropped = empty._replace(frames=[frame[region] for frame in empty.frames])
    weighed = _weigh([frame[region] for frame in frames], cropped, groups)
    weighed.evidence[_inner_border(region, frames[0].shape) & (weighed.evidence < 1)] = -CERTAIN
    return weighed, _largest_thing(weighed.cutter.exactly(weighed.evidence))


def _inner_border(region: Region, frame_shape: tuple[int, ...]) -> np.ndarray:
    """The region's outermost pixels, except along the frame's own border."""
    rows, columns = region
    border = np.zeros((rows.stop - rows.start, columns.stop - columns.start), bool)
    border[0], border[-1] = rows.start > 0, rows.stop < frame_shape[0]
    border[:, 0] |= columns.start > 0
    border[:, -1] |= columns.stop < frame_shape[1]
    return border


def _largest_thing(is_object: np.ndarray) -> np.ndarray:
    """The largest piece, and sizeable ones close enough to be joined to it by something too thin to see."""
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(is_object.view(np.uint8))
    areas = stats[:, cv2.CC_STAT_AREA] * (np.arange(len(stats)) > 0)
    sizeable = (areas > 0.01 * areas.max()).view(np.uint8)[pieces]
    gap_px = int(0.15 * areas.max() ** 0.5) + 1
    _, clusters = cv2.connectedComponents(cv2.dilate(sizeable, np.ones((gap_px, gap_px), np.uint8)))
    return sizeable * (clusters == np.bincount(clusters[sizeable > 0], minlength=1).argmax())


def _uncertain_px(weighed: _Weighed) -> float:
    nudge = _NUDGE * (np.abs(weighed.evidence) < CERTAIN - _NUDGE)
    least, most = (
        _largest_thing(weighed.cutter.roughly(weighed.evidence + sign * nudge)) for sign in (-1, 1)
    )
    return 0.5 * int((least != most).sum())


def _without_empty_rig(frames: Sequence[np.ndarray], groups: Groups) -> Matte:
    """The backdrop still shows what is in front of it. Beyond its edge, colour decides."""
    now = Stack.of(frames, groups)
    screen_swing = typical_swing(swing_strength(now.swing))
    if screen_swing < LEAST_SCREEN_SWING:
        return Matte(*cut_from_cloth(frames[0]))
    screen = matte_without_empty_rig(now, screen_swing)
    hiding = (screen.on_screen & (screen.opacity > 0.5)).view(np.uint8)
    solid = _largest_thing(cv2.morphologyEx(hiding, cv2.MORPH_OPEN, None) > 0)
    if solid.sum() < _LEAST_AREA_PX:
        return Matte(solid * np.uint8(0), 0.0, "nothing is in front of the backdrop")
    seen_px = int(solid.sum())
    if (cv2.dilate(solid, None) & ~screen.on_screen).any():
        solid = _largest_thing(
            np.where(screen.on_screen, solid > 0, _continued(frames[0], solid, screen.on_screen))
        )
    quality = 1 - 0.25 * max(0.0, 1 - seen_px / int(solid.sum()))
    doubt = "most of it is outside the backdrop, and there are no frames of the empty rig"
    return Matte(
        soft_mask(solid, now.lit, np.ones_like(now.lit), screen),
        quality,
        doubt if quality < LEAST_QUALITY else None,
    )


def _continued(frame: np.ndarray, solid: np.ndarray, on_screen: np.ndarray) -> np.ndarray:
    """What has the colours of `solid` rather than those of the room to either side of it and above it."""
    x, y, width, _ = cv2.boundingRect(solid)
    seeds = np.full(solid.shape, cv2.GC_BGD, np.uint8)
    seeds[max(0, y - width // 4) :, max(0, x - width // 4) : x + width + width // 4] = cv2.GC_PR_BGD
    seeds[on_screen], seeds[solid > 0] = cv2.GC_BGD, cv2.GC_FGD
    # Blacked out, the backdrop's many colours do not count as the room's.
    small = shrink(frame * ~(on_screen > solid)[..., None], _GRAB_CUT_SIDE_PX)
    seeds = cv2.resize(seeds, small.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    if min((seeds == cv2.GC_FGD).sum(), (seeds != cv2.GC_FGD).sum()) >= _LEAST_AREA_PX:
        cv2.setRNGSeed(0)
        cv2.grabCut(small, seeds, None, None, None, 2, cv2.GC_INIT_WITH_MASK)
    return cv2.resize(255 * (seeds & 1), solid.shape[::-1], interpolation=cv2.INTER_LINEAR) > 127
