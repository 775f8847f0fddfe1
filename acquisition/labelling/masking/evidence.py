"""What each pixel says about being the object, where no backdrop is behind it.

The empty rig shows what would be there. The difficulty is shadows, which change it too; but a shadow only
darkens, keeps the colour, and blocks each lamp wholly or not at all. Evidence is positive for the object, on
the scale of `cut.CERTAIN`.
"""

import cv2
import numpy as np

from acquisition.labelling.masking.cut import CERTAIN
from acquisition.labelling.masking.stack import BLACK, Comparison, ramp

_UNCHANGED = 1.2
_LIT_BY_A_LAMP = 0.3
_PARTLY_LIT = 0.4
_BRIGHTER_UNDER_A_LAMP = 1.5
_ON_LASTING_EDGE = 0.08
_BRIGHT_IN_SHADOW = 0.5
_FOREIGN_COLOUR = 0.2
_NEAR_OUTLINE = 1.5
_PRIOR = 0.03

_SHADE_TOLERANCE = 0.03
_TINT_TOLERANCE = 0.02
_TINT_PER_SHADE = 0.15
"""Shadows take the colour of the room's light."""
_MOST_BOUNCE = 0.2
_OWN_TINT_SHARE = 0.3, 0.5
_CONTACT_DISCOUNT = 0.5
_LAMP_TOLERANCE = 0.1
_CLIPPED = 0.95
_COLOUR_BINS = 24


def beside_screen(seen: Comparison, lasting_edges: np.ndarray) -> np.ndarray:
    noise = 0.6 * seen.noise  # the pictures are smoothed
    # Along the empty rig's own edges, the slightest misalignment looks like a change.
    slack = 0.2 * _local_range((seen.log_now - seen.log_ratio).mean(axis=(0, 1)), 3)
    shade = seen.log_ratio.mean(axis=1)
    lightest, darkest = shade.max(axis=0), shade.min(axis=0)
    tint = _without_bounce(seen.log_ratio.mean(axis=0) - shade.mean(axis=0))
    tint_tolerance = _TINT_TOLERANCE + _TINT_PER_SHADE * np.clip(-lightest, 0, 1) + 0.6 * noise + 0.3 * slack
    tint_size = np.sqrt(np.einsum("cyx,cyx->yx", tint, tint))
    tinted = tint_size / tint_tolerance
    tolerance = _SHADE_TOLERANCE + noise + slack
    unchanged = 1 - ramp(np.maximum(np.maximum(lightest, -darkest) / tolerance, 0.7 * tinted), 0.7, 1.8)

    now, empty = seen.now.mean(axis=1), seen.empty.mean(axis=1)
    by_colour = CERTAIN * ramp(tinted, 1.3, 4)
    signs = [by_colour, CERTAIN * ramp(lightest / tolerance, 2, 6)]
    against = _UNCHANGED * unchanged
    if seen.groups.lamp_pairs:
        lit_otherwise, lit_as_before = _by_lamps(
            now, empty, seen.groups.lamp_pairs, 0.8 * noise + 0.5 * slack
        )
        signs.append(lit_otherwise)
        against = np.maximum(against, lit_as_before * (1 - ramp(tinted, 1, 2)))
    deepest_shadow = 0.3 * empty.min(axis=0)
    if seen.room:
        deepest_shadow = np.maximum((seen.room.now - seen.room.change).mean(axis=0), 0)
        # The room's shadow deepens towards the object, so a bright band within it is the object's foot.
        in_room = np.log((np.maximum(seen.room.now.mean(axis=0), 0) + BLACK) / (deepest_shadow + BLACK))
        band = cv2.morphologyEx(cv2.blur(in_room, (3, 3)), cv2.MORPH_TOPHAT, np.ones((15, 15), np.uint8))
        signs.append(
            _BRIGHT_IN_SHADOW * ramp(band - 4 * noise, 0.05, 0.2) * ramp(-lightest / tolerance, 1.5, 3)
        )
    below_shadow = np.log((deepest_shadow + BLACK) / (now.max(axis=0) + BLACK)) - 2 * slack - noise
    signs.append(CERTAIN * ramp(below_shadow, 0.7, 1.9))

    changed = np.maximum.reduce(signs)
    # Colour bleeds across an outline, by bounced light and by compression, so there the edges decide.
    changed = np.minimum(changed, np.maximum(cv2.erode(changed, np.ones((5, 5), np.uint8)), _NEAR_OUTLINE))
    # A contact shadow is deeper than any other, so right beside a coloured part brightness counts less.
    strongest = cv2.dilate(tint_size, np.ones((5, 5), np.uint8))
    beside = (1 - ramp(tint_size / (strongest + 1e-6), *_OWN_TINT_SHARE)) * ramp(strongest, 0.15, 0.3)
    discount = _CONTACT_DISCOUNT * beside * (changed < CERTAIN)
    changed = np.maximum(changed * (1 - discount), np.minimum(changed, by_colour))
    evidence = np.maximum(changed, _ON_LASTING_EDGE * lasting_edges) - against - _PRIOR
    evidence[changed >= CERTAIN] = CERTAIN
    evidence[(cv2.erode(unchanged, np.ones((7, 7), np.uint8)) > 0.9) & (noise < 0.04)] = -CERTAIN
    return evidence


def _without_bounce(tint: np.ndarray) -> np.ndarray:
    """Light that bounces off a coloured object gives the plate a share of its tint."""
    strong = np.einsum("cyx,cyx->yx", tint, tint) > 0.3**2
    own = tint[:, strong].sum(axis=1) / max(1, int(strong.sum()))
    share = np.tensordot(own, tint, 1) / (float(own @ own) + 1e-6)
    return tint - own[:, None, None] * np.clip(share, 0, _MOST_BOUNCE)


def _by_lamps(
    now: np.ndarray, empty: np.ndarray, lamp_pairs: list[tuple[int, int]], relative_error: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Evidence for and against, from the light of single lamps: on the rig, all of it arrives or none."""
    lit_otherwise, lit_as_before, partly = np.zeros((3, *now.shape[1:]), np.float32)
    for on, off in lamp_pairs:
        lamp = np.maximum(empty[on] - empty[off], 1e-4)
        arriving, error = (now[on] - now[off]) / lamp, relative_error * (empty[on] + BLACK) / lamp
        telling = (1 - ramp(error, 0.1, 0.3)) * (empty[on] < _CLIPPED)
        above_all, above_none = (
            (arriving - 1) / (_LAMP_TOLERANCE + error),
            arriving / (_LAMP_TOLERANCE + error),
        )
        in_penumbra = ramp(_local_range(arriving, 5) - 2 * error, 0.3, 0.6)
        neither = ramp(np.minimum(np.abs(above_all), np.abs(above_none)), 0.8, 2) * (1 - in_penumbra)
        partly = np.maximum(partly, telling * neither)
        lit_otherwise = np.maximum(lit_otherwise, _BRIGHTER_UNDER_A_LAMP * telling * ramp(above_all, 1.5, 4))
        lit_as_before = np.maximum(lit_as_before, telling * (1 - ramp(np.abs(above_all), 0.5, 1.2)))
    return np.maximum(lit_otherwise, _PARTLY_LIT * partly), _LIT_BY_A_LAMP * lit_as_before * (1 - partly)


def foreign_colours(seen: Comparison, evidence: np.ndarray) -> np.ndarray:
    """Evidence against undecided pixels whose colour occurs nowhere on what is certainly the object."""
    blue, green, red = seen.log_now.mean(axis=0)
    grey, bins = (blue + green + red) / 3, _COLOUR_BINS
    coordinates = 4 * grey + bins - 1, 14 * (blue - grey) + (bins + 1) / 2, 14 * (red - grey) + (bins + 1) / 2
    colour = np.ravel_multi_index(
        tuple(each.astype(np.intp) for each in coordinates), (bins,) * 3, mode="clip"
    )
    certain = cv2.erode((evidence >= CERTAIN).view(np.uint8), None) > 0
    counts = np.bincount(colour[certain], minlength=bins**3).reshape(bins, -1).astype(np.float32)
    counts = cv2.boxFilter(counts, -1, (1, 3), normalize=False)  # a little lighter or darker will do
    foreign = 1 - ramp(counts.ravel() / (int(certain.sum()) + 1), 0, 0.002)
    weight = _FOREIGN_COLOUR * min(1.0, float(certain.mean()) / 0.1)
    return -weight * foreign[colour] * (np.abs(evidence) < CERTAIN)


def _local_range(values: np.ndarray, side_px: int) -> np.ndarray:
    return cv2.morphologyEx(values, cv2.MORPH_GRADIENT, np.ones((side_px, side_px), np.uint8))
