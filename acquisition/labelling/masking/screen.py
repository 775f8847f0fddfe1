"""Where the backdrop is behind the object: what hides its changes is the object."""

from typing import NamedTuple

import cv2
import numpy as np

from acquisition.labelling.masking.stack import Stack

_LEAST_SHARE_OF_SWING = 0.35
"""Weaker changes are the screen's glow on the plate, which the object blocks without covering it."""
_DEEPEST_SHADOW_ON_CARD = 0.35
_RESTLESS_SHARE_OF_SWING = 0.3


class ScreenMatte(NamedTuple):
    on_screen: np.ndarray
    """Where the backdrop would show but for the object. The other maps mean nothing elsewhere."""
    opacity: np.ndarray
    """From 0 to 1."""
    restless: np.ndarray
    """Where the frames changed in a way that neither backdrop nor a still object explains."""


def swing_strength(swing: np.ndarray) -> np.ndarray:
    """The root mean square of each pixel's change with the backdrop."""
    return np.sqrt(_mean_product(swing, swing))


def typical_swing(strength: np.ndarray) -> float:
    """The swing of the screen, which may fill as little as a hundredth of the picture."""
    return float(np.median(strength[strength >= 0.4 * np.quantile(strength, 0.995)]))


def screen_matte(now: Stack, empty: Stack, screen_swing: float, glows: bool) -> ScreenMatte:
    power = _mean_product(empty.swing, empty.swing)
    on_screen = power > (_LEAST_SHARE_OF_SWING * screen_swing) ** 2
    # A glossy object mirrors other parts of the screen, whose changes do not line up with those behind it.
    passed = _mean_product(now.swing, empty.swing) / (power + 1e-9)
    unexplained = _mean_product(now.swing, now.swing) - passed**2 * power
    restless = on_screen & (unexplained > _RESTLESS_SHARE_OF_SWING**2 * np.maximum(power, screen_swing**2))
    return ScreenMatte(on_screen, _opacity(passed, on_screen, glows), restless)


def matte_without_empty_rig(now: Stack, screen_swing: float) -> ScreenMatte:
    """The screen is taken to be the convex hull of what changes."""
    strength = swing_strength(now.swing)
    changing = cv2.erode((strength > _LEAST_SHARE_OF_SWING * screen_swing).view(np.uint8), None)
    hull = np.zeros_like(changing)
    if changing.any():
        # Specks are an object's own edges, trembling between frames.
        _, parts, stats, _ = cv2.connectedComponentsWithStats(changing)
        areas = stats[:, cv2.CC_STAT_AREA] * (np.arange(len(stats)) > 0)
        cv2.fillConvexPoly(
            hull, cv2.convexHull(cv2.findNonZero((areas > 0.02 * areas.max()).view(np.uint8)[parts])), 1
        )
    on_screen = cv2.erode(hull, None) > 0
    return ScreenMatte(
        on_screen, _opacity(strength / screen_swing, on_screen, False), np.zeros_like(on_screen)
    )


def _mean_product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("pcyx,pcyx->yx", first, second) / max(1, 3 * len(first))


def _opacity(passed: np.ndarray, on_screen: np.ndarray, glows: bool) -> np.ndarray:
    """Opacity from the share of the backdrop's change that reached the camera.

    That share falls below 1 when a screen dims or a shadow lies on a card, so it is judged by the highest
    nearby.
    """
    least_clear = _DEEPEST_SHADOW_ON_CARD
    if glows and on_screen.any():
        least_clear = 0.85 * float(np.clip(np.quantile(passed[on_screen], 0.9), 0.6, 1.2))
    clear = cv2.dilate(cv2.blur(passed * on_screen, (3, 3)), np.ones((7, 7), np.uint8))
    return np.clip(1.04 * (1 - passed / np.clip(clear, least_clear, 1.2)), 0, 1)
