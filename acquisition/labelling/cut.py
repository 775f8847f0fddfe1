"""The outline that best fits the evidence: a minimum cut through the pixel grid."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

NEIGHBOURS = ((0, 1), (1, 0), (1, 1), (1, -1))
"""Row and column steps."""
CERTAIN = 3.0
"""Evidence of this size settles a pixel, whatever its neighbours say."""
_CAPACITY_PER_UNIT = 50


def pairs(step: tuple[int, int]) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
    """Slices of all pixels that have a neighbour at `step`, and of those neighbours."""
    spans = {0: (np.s_[:], np.s_[:]), 1: (np.s_[:-1], np.s_[1:]), -1: (np.s_[1:], np.s_[:-1])}
    (rows, next_rows), (columns, next_columns) = spans[step[0]], spans[step[1]]
    return (rows, columns), (next_rows, next_columns)


def minimum_cut(evidence: np.ndarray, ties: list[np.ndarray]) -> np.ndarray:
    """Which pixels are object, so that the evidence overruled plus the ties cut is least.

    `evidence` is positive for the object. `ties` holds, for each of `NEIGHBOURS`, the cost of parting each pair.
    """
    settled = np.sign(evidence) * (np.abs(evidence) >= CERTAIN)
    is_open, pull = settled == 0, evidence.copy()
    count = int(is_open.sum())
    source, sink = count, count + 1
    node = (np.cumsum(is_open, dtype=np.int32) - 1).reshape(evidence.shape)
    starts, ends, costs = [], [], []
    for step, tie in zip(NEIGHBOURS, ties, strict=True):
        here, there = pairs(step)
        pull[here] += tie * settled[there]
        pull[there] += tie * settled[here]
        both = is_open[here] & is_open[there]
        starts += [node[here][both], node[there][both]]
        ends += [node[there][both], node[here][both]]
        costs += [tie[both]] * 2
    pull, nodes = pull[is_open], node[is_open]
    starts.append(np.where(pull > 0, source, nodes))
    ends.append(np.where(pull > 0, nodes, sink))
    capacities = np.rint(np.concatenate([*costs, np.abs(pull)]) * _CAPACITY_PER_UNIT).astype(np.int32)
    graph = csr_array((capacities, (np.concatenate(starts), np.concatenate(ends))), shape=(count + 2,) * 2)
    reached = np.zeros(count + 2, bool)
    reached[
        breadth_first_order(graph > maximum_flow(graph, source, sink).flow, source, return_predecessors=False)
    ] = True
    is_object = settled > 0
    is_object[is_open] = reached[:count]
    return is_object
