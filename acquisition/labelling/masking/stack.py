"""The frames of one pose, taken apart into what the lamps and what the backdrop did to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from typing import NamedTuple

import cv2
import numpy as np

from acquisition.conditions import MANUAL_BACKDROPS, Condition

BLACK = 0.006
"""Added to light before taking ratios: below it, flare and noise outweigh the light."""
_GAMMA = 2.2
_TO_LIGHT = (np.arange(256, dtype=np.float32) / 255) ** _GAMMA


class Groups(NamedTuple):
    """How a plan's conditions relate to each other."""

    members: list[list[int]]
    """The conditions of each lighting."""
    backdrop_pairs: list[tuple[int, int]]
    """Conditions that differ in their backdrop alone."""
    lamp_pairs: list[tuple[int, int]]
    """Lightings of which the second is the first with some lamps turned down."""
    room_weights: np.ndarray | None
    """The mix of lightings in which the lamps, and so their shadows, cancel; None if there is none."""
    backdrop_glows: bool
    """No shadow falls on a screen, as it does on a card."""


def lighting_groups(conditions: Sequence[Condition]) -> Groups:
    by_lamps: dict[tuple[float, ...], list[int]] = {}
    for index, condition in enumerate(conditions):
        by_lamps.setdefault(condition.lamps, []).append(index)
    members, levels = list(by_lamps.values()), list(by_lamps)
    neighbours = (pair for group in members for pair in list(pairwise(group))[::2])
    brightest = max(range(len(levels)), key=lambda index: sum(levels[index]))
    return Groups(
        members,
        [(a, b) for a, b in neighbours if conditions[a].backdrop != conditions[b].backdrop],
        [
            (brightest, index)
            for index, lamps in enumerate(levels)
            if index != brightest and all(a >= b for a, b in zip(levels[brightest], lamps, strict=False))
        ],
        _room_weights(levels),
        not any(condition.backdrop in MANUAL_BACKDROPS for condition in conditions),
    )


def _room_weights(levels: list[tuple[float, ...]]) -> np.ndarray | None:
    sources = np.array(list(zip_longest(*((1, *lamps) for lamps in levels), fillvalue=0)), np.float32)
    room_alone = np.eye(len(sources))[0]
    weights = np.linalg.pinv(sources)[:, 0]
    # Large weights would drown the room's light in noise.
    usable = (
        len(levels) > 1 and np.allclose(sources @ weights, room_alone, atol=1e-3) and weights @ weights < 4
    )
    return weights if usable else None


@dataclass(frozen=True, eq=False)
class Stack:
    """Linear light, float32, indexed [lighting or pair, channel, row, column]."""

    lit: np.ndarray
    """The mean frame of each lighting."""
    swing: np.ndarray
    """What each change of backdrop changed."""

    @classmethod
    def of(cls, frames: Sequence[np.ndarray], groups: Groups) -> "Stack":
        light = np.empty((len(frames), 3, *frames[0].shape[:2]), np.float32)
        for frame, planes in zip(frames, light, strict=True):
            for channel, plane in zip(cv2.split(frame), planes, strict=True):
                cv2.LUT(channel, _TO_LIGHT, plane)
        first, second = np.array(groups.backdrop_pairs, int).reshape(-1, 2).T
        return cls(
            np.stack([light[group].mean(axis=0) for group in groups.members]), light[first] - light[second]
        )


class RoomLight(NamedTuple):
    """The picture as it would be with all lamps off, indexed [channel, row, column]."""

    now: np.ndarray
    change: np.ndarray
    """Since the empty rig."""
    noise_gain: float


class Comparison(NamedTuple):
    """A pose beside the empty rig, slightly smoothed, indexed [lighting, channel, row, column]."""

    groups: Groups
    now: np.ndarray
    empty: np.ndarray
    log_now: np.ndarray
    log_ratio: np.ndarray
    noise: np.ndarray
    """The standard deviation of each pixel's `log_ratio` before smoothing."""
    room: RoomLight | None

    @classmethod
    def of(cls, pose: Stack, empty_rig: Stack, groups: Groups, noise_levels: float) -> "Comparison":
        now, empty = _smoothed(pose.lit), _smoothed(empty_rig.lit)
        log_now = np.log(now + BLACK)
        darker = np.minimum(now, empty).mean(axis=(0, 1))
        slope = _GAMMA * darker ** (1 - 1 / _GAMMA) / (darker + BLACK) + 0.5
        noise = slope * (noise_levels / 255 * (2 / min(map(len, groups.members))) ** 0.5)
        room = None
        if groups.room_weights is not None:
            room_now, room_empty = (np.tensordot(groups.room_weights, each, 1) for each in (now, empty))
            room = RoomLight(room_now, room_now - room_empty, float(np.linalg.norm(groups.room_weights)))
        return cls(groups, now, empty, log_now, log_now - np.log(empty + BLACK), noise, room)


def _smoothed(planes: np.ndarray) -> np.ndarray:
    smooth = np.empty_like(planes)
    for index in np.ndindex(planes.shape[:2]):
        cv2.GaussianBlur(planes[index], (3, 3), 0, smooth[index])
    return smooth


def ramp(values: np.ndarray, zero: float, one: float) -> np.ndarray:
    """0 up to `zero`, 1 from `one` on, and straight between."""
    return np.clip((values - zero) / (one - zero), 0, 1)


def without_backdrop(frames: Sequence[np.ndarray], mask: np.ndarray | None) -> np.ndarray:
    """The mean of frames that differ in backdrop, with the object's colours carried out to its outline."""
    mean = frames[0].copy()
    for count, frame in enumerate(frames[1:], 2):
        cv2.addWeighted(mean, 1 - 1 / count, frame, 1 / count, 0, mean)
    if mask is None:
        return mean
    reach_px = 1 + max(mask.shape) // 1000
    x, y, width, height = cv2.boundingRect(mask)
    part, opacity = mean[y : y + height, x : x + width], mask[y : y + height, x : x + width]
    pure = cv2.erode(
        (opacity >= 128).view(np.uint8), np.ones((3, 3), np.uint8), iterations=reach_px, borderValue=0
    )
    window = (4 * reach_px + 1,) * 2
    count_near = cv2.boxFilter(pure, cv2.CV_32F, window, normalize=False)
    # Parts too thin to have pure pixels stay as they are.
    mixed = (opacity > 0) & (pure == 0) & (count_near > 0)
    sums = cv2.boxFilter(part * pure[..., None], cv2.CV_32F, window, normalize=False)
    part[mixed] = np.rint(sums[mixed] / count_near[mixed, None])
    return mean
