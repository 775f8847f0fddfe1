"""What each pixel says about being the object, and where the picture has edges that the empty rig lacks."""

from dataclasses import dataclass

import cv2
import numpy as np

from acquisition.labelling.cut import CERTAIN, NEIGHBOURS, pairs
from acquisition.labelling.empty_rig import swing_strength
from acquisition.labelling.stack import GAMMA, Groups, Stack

_BLACK = 0.006
"""Added before taking logarithms: below it, flare and noise outweigh the light."""
_SQUARE = np.ones((3, 3), np.uint8)
P = dict(tie=4.0, edge=0.05, chroma0=0.02, chroma1=0.15, prior=-0.05, mid=0.3, lit=1.0, qtol=0.1)


@dataclass(frozen=True, eq=False)
class Evidence:
    for_object: np.ndarray
    """From -CERTAIN to CERTAIN."""
    ties: list[np.ndarray]
    on_screen: np.ndarray
    """Where the backdrop would show but for the object."""
    opacity: np.ndarray
    """From 0 to 1; it means something on the screen alone."""


def ramp(values: np.ndarray, zero: float, one: float) -> np.ndarray:
    return np.clip((values - zero) / (one - zero), 0, 1)


def weigh(now: Stack, empty: Stack, groups: Groups, screen_swing: float, noise_levels: float) -> Evidence:
    strength = swing_strength(empty)
    on_screen = strength > 0.35 * screen_swing
    opacity = screen_opacity(
        np.einsum("pcyx,pcyx->yx", now.swing, empty.swing) / (strength**2 * 3 * len(now.swing) + 1e-9),
        on_screen,
    )
    log_now, log_empty = np.log(now.lit + _BLACK), np.log(empty.lit + _BLACK)
    frames_per_lighting = min(map(len, groups.members))
    darker = np.minimum(now.lit, empty.lit).mean(axis=(0, 1))
    slope = GAMMA * darker ** (1 - 1 / GAMMA) / (darker + _BLACK) + 0.0
    noise = (slope + 0.5) * np.float32(noise_levels / 255 * (2 / frames_per_lighting) ** 0.5)
    ratio = log_now - log_empty
    for_object = _beside_screen(now, empty, ratio, log_empty, noise, groups)
    for_object = np.where(on_screen, np.clip((opacity - 0.5) * 20, -CERTAIN, CERTAIN), for_object)
    return Evidence(for_object, _ties(log_now, ratio, noise), on_screen, opacity)


def screen_opacity(passed: np.ndarray, on_screen: np.ndarray) -> np.ndarray:
    """Opacity from the share of the backdrop's change that reached the camera.

    That share is below 1 where a shadow falls on a card, and above 0 where a glossy rim mirrors the screen,
    so it is judged against the extremes nearby.
    """
    smooth = cv2.blur(passed, (3, 3))
    window = np.ones((7, 7), np.uint8)
    clear = np.clip(cv2.dilate(np.where(on_screen, smooth, 0), window), 0.35, 1)
    solid = np.clip(cv2.erode(np.where(on_screen, smooth, 1), window), 0, 0.08)
    return np.clip((clear - passed) / (clear - solid), 0, 1)


def _beside_screen(
    now: Stack, empty: Stack, ratio: np.ndarray, log_empty: np.ndarray, noise: np.ndarray, groups: Groups
) -> np.ndarray:
    """A shadow darkens the empty rig, keeps its colour, and spares the light of any lamp but its own."""
    shade = ratio.mean(axis=1)
    mean_shade = shade.mean(axis=0)
    tint = ratio.mean(axis=0) - mean_shade
    tint = np.sqrt(np.einsum("cyx,cyx->yx", tint, tint))
    # Along the empty rig's own edges, the slightest misalignment looks like a change.
    slack = 0.2 * cv2.morphologyEx(log_empty.mean(axis=(0, 1)), cv2.MORPH_GRADIENT, _SQUARE)
    lightest, darkest = shade.max(axis=0), shade.min(axis=0)
    tinted = tint / (P["chroma0"] + P["chroma1"] * np.clip(-mean_shade, 0, 1) + noise * 0.6 + 0.3 * slack)
    tolerance = 0.03 + noise + slack
    for_object = CERTAIN * np.maximum(ramp(tinted, 1.3, 4), ramp(lightest / tolerance, 2, 6))
    unchanged = 1 - ramp(np.maximum(np.maximum(lightest, -darkest) / tolerance, tinted * 0.7), 0.7, 1.8)
    against = unchanged * (0.3 + 1.2 * (1 - ramp(noise + slack, 0.03, 0.08)))

    grey_now, grey_empty = now.lit.mean(axis=1), empty.lit.mean(axis=1)
    room = 0.3 * grey_empty.min(axis=0)
    if groups.lamp_pairs:
        lamps_now = np.stack([grey_now[a] - grey_now[b] for a, b in groups.lamp_pairs])
        lamps_empty = np.stack([grey_empty[a] - grey_empty[b] for a, b in groups.lamp_pairs])
        brightest = grey_empty[groups.lamp_pairs[0][0]]
        room = np.maximum(brightest - lamps_empty.sum(axis=0), 0)
        lamps_empty = np.maximum(lamps_empty, 1e-4)
        reaching = lamps_now / lamps_empty
        error = (0.8 * noise + 0.5 * slack) * (brightest + _BLACK) / lamps_empty
        telling = 1 - ramp(error, 0.1, 0.3)
        off_full = np.abs(reaching - 1) / (P["qtol"] + error)
        off_none = np.abs(reaching) / (P["qtol"] + error)
        neither = (telling * ramp(np.minimum(off_full, off_none), 0.8, 2)).max(axis=0)
        brighter = (telling * ramp(off_full * (reaching > 1), 1.5, 4)).max(axis=0)
        full = (telling * (1 - ramp(off_full, 0.5, 1.2))).max(axis=0)
        for_object = np.maximum(for_object, np.maximum(P["mid"] * neither, 2 * brighter))
        against = np.maximum(against, P["lit"] * full * (1 - neither) * (1 - ramp(tinted, 1, 2)))
    too_dark = np.log(room + _BLACK) - np.log(grey_now.max(axis=0) + _BLACK) - 2 * slack - noise
    for_object = np.maximum(for_object, CERTAIN * ramp(too_dark, 0.7, 1.9))
    evidence = for_object - against + P["prior"]
    calm = cv2.erode(unchanged, np.ones((7, 7), np.uint8)) * (noise < 0.04)
    return np.where(calm > 0.9, -CERTAIN, np.where(for_object >= CERTAIN, CERTAIN, evidence))


def _ties(log_now: np.ndarray, ratio: np.ndarray, noise: np.ndarray) -> list[np.ndarray]:
    """Neighbours part cheaply across an edge that the empty rig does not explain."""
    ties = []
    for step in NEIGHBOURS:
        here, there = pairs(step)
        contrast = []
        for planes in (log_now, ratio):
            change = planes[..., *here] - planes[..., *there]
            contrast.append(np.einsum("lcyx,lcyx->yx", change, change) / (3 * len(planes)))
        scale = P["edge"] ** 2 + 4 * noise[here] ** 2
        ties.append(
            P["tie"]
            / np.hypot(*step).astype(np.float32)
            * (0.03 + 1 / (1 + np.minimum(*contrast) / scale) ** 1.5)
        )
    return ties
