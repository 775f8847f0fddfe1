"""The turns that map a view's outline nearly onto itself, and the edges that tell them apart.

A gear fits firmly at each of its teeth, and only its keyway says which is right.
"""

from typing import NamedTuple

import numpy as np
from numba import float32

from engine.jit import kernel
from engine.refining.coarse import composed
from engine.refining.edges import MISSING_PX, placed
from engine.refining.fit import move_to_edges

_STEP_DEG = 2.0
_LEAST_OVERLAP = 0.55
_SAME_EDGE, _NEAR_EDGE, _ALONG_EDGE = 0.008, 0.05, 0.06
"""Distances in units of the view's longer side."""
_PROBES, _MOST_TELLING = 64, 32


class Symmetry(NamedTuple):
    turns: np.ndarray
    """Poses in the view's own frame, in which it is 1 long."""
    telling: np.ndarray
    """The edges that these turns most often move to where there is none."""


@kernel
def _offsets_to(outline: np.ndarray, side_px: float, points: np.ndarray) -> np.ndarray:
    """As `find_edges`, in a picture of which only the outline's points are known."""
    offsets = np.full(points.shape[1], MISSING_PX, np.float32)
    for n in range(len(offsets)):
        nearest = float32((_ALONG_EDGE * side_px) ** 2)
        for m in range(outline.shape[1]):
            dx, dy = outline[0, m] - points[0, n], outline[1, m] - points[1, n]
            if dx * dx + dy * dy < nearest:
                nx, ny = outline[2, m] + points[2, n], outline[3, m] + points[3, n]
                if nx * nx + ny * ny < 2:  # an edge is the same from its other side
                    nx, ny = points[2, n] - outline[2, m], points[3, n] - outline[3, m]
                if nx * nx + ny * ny > 3.7:  # within 30°; along their mean, a curve gives no offset
                    nearest, offsets[n] = dx * dx + dy * dy, (dx * nx + dy * ny) / 2
    return offsets


@kernel
def shared(edges: np.ndarray, pose: np.ndarray, other_edges: np.ndarray, other_pose: np.ndarray) -> float:
    """The share of one view's edges that lie on another's, each at its pose."""
    others, side_px = placed(other_edges, other_pose, other_edges.shape[1]), other_pose[2]
    offsets_px, count = _offsets_to(others, side_px, placed(edges, pose, _PROBES)), 0
    for offset_px in offsets_px:
        count += abs(offset_px) < max(_SAME_EDGE * side_px, 1.0)
    return count / len(offsets_px)


def symmetry_of(edges: np.ndarray, pivot: np.ndarray) -> Symmetry:
    """Turns start about `pivot`, and settle wherever the outline fits itself."""
    printed = edges[4:].any(axis=0)
    outline = np.ascontiguousarray(edges[:, ~printed])
    turns, misses = _turns(outline, pivot.astype(float))
    # Print is taken to differ under every turn.
    shares = np.ones(edges.shape[1])
    shares[~printed] = misses / max(len(turns), 1)
    telling = np.argsort(-shares, kind="stable")[:_MOST_TELLING]
    telling = telling[shares[telling] > 0.7 * shares.max()]
    return Symmetry(turns if len(telling) else turns[:0], np.ascontiguousarray(edges[:, telling]))


@kernel
def _turns(outline: np.ndarray, pivot: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The turns, and under how many of them each point leaves the outline."""
    tries = int(360 / _STEP_DEG)
    turns, misses, count = np.zeros((tries, 4)), np.zeros(outline.shape[1]), 1  # the first is no turn at all
    contrasts = np.full(_PROBES, 255, np.float32)
    for t in range(1, tries):
        turn, cosine, sine = (
            turns[count],
            np.cos(np.radians(t * _STEP_DEG)),
            np.sin(np.radians(t * _STEP_DEG)),
        )
        turn[0], turn[2] = pivot[0] - cosine * pivot[0] - sine * pivot[1], 1
        turn[1], turn[3] = pivot[1] - cosine * pivot[1] + sine * pivot[0], t * _STEP_DEG
        overlap = 1.0
        for _ in range(4):
            if overlap > _LEAST_OVERLAP / 2:
                points = placed(outline, turn, _PROBES)
                overlap = move_to_edges(
                    turn, points, _offsets_to(outline, 1.0, points), contrasts, _NEAR_EDGE, _SAME_EDGE, 0.0
                )
        new = overlap > _LEAST_OVERLAP and abs(turn[2] - 1) < 0.03
        for other in range(count):
            new = new and abs((turn[3] - turns[other, 3] + 180) % 360 - 180) > _STEP_DEG / 2
        if new:
            offsets = _offsets_to(outline, 1.0, placed(outline, turn, len(misses)))
            for n in range(len(misses)):
                misses[n] += abs(offsets[n]) > 2 * _SAME_EDGE
            count += 1
    return turns[1:count], misses


@kernel
def turned(turns: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """What each turn makes of `pose`."""
    poses = np.empty((len(turns), 4))
    for n in range(len(poses)):
        other = composed(pose, turns[n], 1.0)
        for i in range(4):
            poses[n, i] = other[i]
    return poses
