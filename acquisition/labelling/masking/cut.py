"""The outline that best fits the evidence: a minimum cut through the pixel grid."""

import cv2
import numpy as np
import scipy

NEIGHBOURS = ((0, 1), (1, 0), (1, 1), (1, -1))
"""Row and column steps."""
CERTAIN = 3.0
"""Evidence of this size settles a pixel, whatever its neighbours say."""
_CAPACITY_PER_UNIT = 50
_PATCHES_ALONG_SIDE = 70


def pairs(step: tuple[int, int]) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
    """Slices of all pixels that have a neighbour at `step`, and of those neighbours."""
    spans = {0: (np.s_[:], np.s_[:]), 1: (np.s_[:-1], np.s_[1:]), -1: (np.s_[1:], np.s_[:-1])}
    (rows, next_rows), (columns, next_columns) = spans[step[0]], spans[step[1]]
    return (rows, columns), (next_rows, next_columns)


class Cutter:
    """A quicker `minimum_cut` for the BGR `picture`.

    Cutting pixel by pixel takes seconds where the evidence is faint, so whole patches of the picture are
    decided first, and then the pixels along their outline.
    """

    def __init__(self, picture: np.ndarray, ties: list[np.ndarray]) -> None:
        self._ties = ties
        # A patch's border may miss the crest of an edge by a pixel.
        self._loose_ties = [cv2.erode(tie, None) for tie in ties]
        self._spacing = max(2, round(max(picture.shape) / _PATCHES_ALONG_SIDE))
        seeds = np.zeros(picture.shape[:2], np.int32)
        lattice = seeds[1 :: self._spacing, 1 :: self._spacing]
        lattice[:] = 1 + np.arange(lattice.size).reshape(lattice.shape)
        flooded = cv2.watershed(np.ascontiguousarray(picture), seeds)
        # The flood leaves out the pixels between patches. Each joins the neighbour it is tied to most.
        self._patches, strongest = np.maximum(flooded, 0), np.where(flooded > 0, np.inf, 0)
        for step, tie in zip(NEIGHBOURS, ties, strict=True):
            for here, there in (pairs(step), pairs(step)[::-1]):
                joins = (tie > strongest[here]) & (flooded[there] > 0)
                np.copyto(self._patches[here], flooded[there], where=joins)
                np.copyto(strongest[here], tie, where=joins)

    def roughly(self, evidence: np.ndarray) -> np.ndarray:
        return _cut(evidence, self._loose_ties, _settled(evidence), self._patches)

    def exactly(self, evidence: np.ndarray) -> np.ndarray:
        rough = self.roughly(evidence)
        window = np.ones((2 * self._spacing + 1,) * 2, np.uint8)
        near = cv2.morphologyEx(rough.view(np.uint8), cv2.MORPH_GRADIENT, window) > 0
        return minimum_cut(np.where(near, evidence, np.where(rough, CERTAIN, -CERTAIN)), self._ties)


def minimum_cut(evidence: np.ndarray, ties: list[np.ndarray]) -> np.ndarray:
    """Which pixels are object, so that the evidence overruled plus the ties cut is least.

    `evidence` is positive for the object. `ties` holds the cost of parting pairs, for each of `NEIGHBOURS`.
    """
    return _cut(evidence, ties, _settled(evidence), np.arange(evidence.size).reshape(evidence.shape))


def _cut(evidence: np.ndarray, ties: list[np.ndarray], settled: np.ndarray, groups: np.ndarray) -> np.ndarray:
    is_open, pull = settled == 0, evidence.copy()
    used = np.bincount(groups[is_open], minlength=groups.max() + 1) > 0
    count, node = int(used.sum()), (np.cumsum(used, dtype=np.int32) - 1)[groups]
    source, sink = count, count + 1
    starts, ends, costs = [], [], []
    for step, tie in zip(NEIGHBOURS, ties, strict=True):
        here, there = pairs(step)
        pull[here] += tie * settled[there]
        pull[there] += tie * settled[here]
        linked = is_open[here] & is_open[there] & (node[here] != node[there])
        a, b = node[here][linked], node[there][linked]
        starts += [a, b]
        ends += [b, a]
        costs += [tie[linked]] * 2
    pull, nodes = np.bincount(node[is_open], pull[is_open], count), np.arange(count, dtype=np.int32)
    starts.append(np.where(pull > 0, source, nodes))
    ends.append(np.where(pull > 0, nodes, sink))
    capacities = np.rint(np.concatenate([*costs, np.abs(pull)]) * _CAPACITY_PER_UNIT).astype(np.int32)
    graph = scipy.sparse.csr_array(
        (capacities, (np.concatenate(starts), np.concatenate(ends))), shape=(count + 2,) * 2
    )
    unsaturated = graph > scipy.sparse.csgraph.maximum_flow(graph, source, sink).flow
    reached = np.zeros(count + 2, bool)
    reached[scipy.sparse.csgraph.breadth_first_order(unsaturated, source, return_predecessors=False)] = True
    return np.where(is_open, reached[node], settled > 0)


def _settled(evidence: np.ndarray) -> np.ndarray:
    return (evidence >= CERTAIN).view(np.int8) - (evidence <= -CERTAIN).view(np.int8)
