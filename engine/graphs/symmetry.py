"""Which landmark is which in a mirror image."""

import re

import numpy as np
import scipy

PARTNER_DISTANCE = 0.12
"""How far from a landmark's mirror position its partner may lie, in units of the box's longer side."""
SYMMETRIC_CORRELATION = 0.7


def _named_partners(names: tuple[str, ...]) -> dict[int, int]:
    lowered = [name.lower() for name in names]
    swapped = [
        re.sub("left|right", lambda side: "left" if side[0] == "right" else "right", n) for n in lowered
    ]
    pairs = {
        i: lowered.index(name) for i, name in enumerate(swapped) if name != lowered[i] and name in lowered
    }
    return {i: j for i, j in pairs.items() if pairs.get(j) == i}


def _looks_symmetric(pictures: np.ndarray) -> bool:
    edges = np.hypot(*np.gradient(pictures.astype(float), axis=(1, 2))).mean(axis=0)
    edges -= edges.mean()
    return bool((edges * edges[:, ::-1]).sum() >= SYMMETRIC_CORRELATION * (edges**2).sum())


def mirror_partners(names: tuple[str, ...], landmarks: np.ndarray, pictures: np.ndarray) -> np.ndarray:
    """For each landmark, the one whose mirror image takes its place.

    Names that differ only in "left" and "right" are partners. On a symmetric object, such as a face, so are
    landmarks in mirrored places. Any other keeps its name: a mirrored car's front wheel is its front wheel.
    `landmarks` is [example, landmark, 2] from the box's centre; `pictures` are the examples, centred.
    """
    partners = np.arange(landmarks.shape[1])
    named = _named_partners(names[: len(partners)])
    partners[list(named)] = list(named.values())
    free = np.flatnonzero(np.isfinite(landmarks[..., 0]).any(axis=0) & (partners == np.arange(len(partners))))
    if len(free) and _looks_symmetric(pictures):
        mean = np.nanmean(landmarks[:, free], axis=0)
        distances = np.linalg.norm(mean[:, None] * (-1, 1) - mean, axis=2)
        rows, columns = scipy.optimize.linear_sum_assignment(distances**2)
        paired = (distances[rows, columns] < PARTNER_DISTANCE) & (columns[columns] == rows)
        partners[free[paired]] = free[columns[paired]]
    return partners
