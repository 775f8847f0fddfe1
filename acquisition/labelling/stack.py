"""The frames of one pose, taken apart into what the lamps and what the backdrop did to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from acquisition.conditions import Condition

GAMMA = 2.2
_TO_LIGHT = (np.arange(256, dtype=np.float32) / 255) ** GAMMA


class Groups(NamedTuple):
    """How a plan's conditions relate to each other."""

    members: list[list[int]]
    """The conditions of each lighting."""
    backdrop_pairs: list[tuple[int, int]]
    """Conditions that differ in their backdrop alone."""
    lamp_pairs: list[tuple[int, int]]
    """Lightings of which the second is the first with some lamps turned down."""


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
    )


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


def without_backdrop(frames: Sequence[np.ndarray], mask: np.ndarray | None) -> np.ndarray:
    """The mean of frames that differ in backdrop, with the object's own colours carried out to its outline."""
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
    mixed = (
        (opacity > 0) & (pure == 0) & (count_near > 0)
    )  # parts too thin to have pure pixels stay as they are
    sums = cv2.boxFilter(part * pure[..., None], cv2.CV_32F, window, normalize=False)
    part[mixed] = np.rint(sums[mixed] / count_near[mixed, None])
    return mean
