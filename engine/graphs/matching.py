"""Elastic graph matching on located candidates (paper §6).

The graph is shifted, scaled and turned to its best total similarity. Then each node may move a little on
its own, at a price, so that landmarks follow an object that is not the average one. Those moves do not
count towards the similarity, since clutter gains more from them than the object does.
"""

from typing import NamedTuple

import numpy as np
from numba import float32, uint64

from engine.errors import InputError
from engine.graphs.features import Features
from engine.graphs.graph import FEATURES, MEMBERS, NODES, Arrays, ObjectGraphs
from engine.graphs.patches import grey_levels, outside_cells
from engine.jit import kernel
from engine.pixels import Atlas

SCALE_STEP = 0.075
ROLL_STEP_RAD = 0.11
_CHUNK = 4
"""Patches filtered together: few enough for their maps to stay in the second-level cache."""


class Matches(NamedTuple):
    """For each patch, its best graph. Points are pixels from the patch's centre."""

    graph: np.ndarray
    member: np.ndarray
    """Which of that graph's views fits best; see `ObjectGraphs.view` and `box_shape`."""
    similarity: np.ndarray
    """Plain scoring: from 0 to 1. Learned scoring: standard deviations above the background's mean."""
    fit: np.ndarray
    """The similarity on a scale where the background has 0 and the graph's own examples have 1."""
    shift: np.ndarray
    scale: np.ndarray
    roll_deg: np.ndarray
    """Counter-clockwise as seen on screen."""
    landmarks: np.ndarray
    """[patch, node, 2]; rows past the graph's last node are NaN."""
    similarities: np.ndarray
    """[patch, place in its shortlist]."""


@kernel
def _node_similarities(maps: np.ndarray, slots: np.ndarray, a: Arrays, graph: int, out: np.ndarray) -> None:
    """Equation 13 for out[node, row, column] around each node's place, taking its best alternative."""
    side, pitch, flat = out.shape[1], maps.shape[2], maps.reshape(len(maps), maps.shape[1] * maps.shape[2])
    features, weights, biases = a.features, a.weights, a.biases
    # The window is summed as one run across its rows: several times the work, but it vectorises.
    sums = np.empty((side - 1) * pitch + side, np.float32)
    first_node, first, end = a.starts[graph, NODES], a.starts[graph, FEATURES], a.starts[graph + 1, FEATURES]
    for node in range(a.starts[graph + 1, NODES] - first_node):
        last = first
        while last < end and features[last, 0] == node:
            last += 1
        for kind in range(weights.shape[1]):
            bias = biases[first_node + node, kind]
            if kind and bias == biases[first_node + node, 0]:
                continue  # this node has no further alternative
            for i in range(len(sums)):
                sums[i] = bias
            for f in range(first, last):
                slot, weight = uint64(slots[features[f, 1]]), weights[f, kind]
                if weight == 0:
                    continue
                at = uint64((features[f, 2] - side // 2) * pitch + features[f, 3] - side // 2)
                for i in range(uint64(len(sums))):
                    sums[i] += weight * flat[slot, at + i]
            for row in range(side):
                for column in range(side):
                    value = sums[uint64(row * pitch + column)]
                    out[node, row, column] = max(out[node, row, column], value) if kind else value
        first = last


@kernel
def _move_graph(
    local: np.ndarray, nodes: np.ndarray, step: int, places: np.ndarray, pose: np.ndarray
) -> float:
    """The best total over shift, scale and roll, of which none wins a tie.

    `pose` gets x, y, scale - 1 and roll; `places` gets each node's cell in its window.
    """
    side, flat = local.shape[1], local.reshape(-1)
    shifts = max(1, side // 4)
    limit, span, best = side // 2 - shifts, 2 * shifts + 1, -np.inf
    corners = np.empty(len(nodes), np.uint64)
    for grow in (0.0, -SCALE_STEP, SCALE_STEP):
        for turn in (0.0, -ROLL_STEP_RAD, ROLL_STEP_RAD):
            for node in range(len(nodes)):
                x, y = nodes[node, 0] / step, nodes[node, 1] / step
                if np.isnan(x + y):
                    x = y = 0.0
                top = int(min(max(grow * y - turn * x, -limit), limit) + limit + 0.5)
                left = int(min(max(grow * x + turn * y, -limit), limit) + limit + 0.5)
                corners[node] = (node * side + top) * side + left
            for row in range(span):
                for column in range(span):
                    total, shift = float32(0), uint64(row * side + column)
                    for node in range(len(nodes)):
                        total += flat[corners[node] + shift]
                    if total > best or (total == best and row == column == shifts and grow == turn == 0):
                        best, pose[2], pose[3] = total, grow, turn
                        pose[0], pose[1] = (column - shifts) * step, (row - shifts) * step
                        for node in range(len(nodes)):
                            places[node, 0] = np.int64(corners[node] + shift) - node * side * side
    for node in range(len(nodes)):
        places[node, 0], places[node, 1] = divmod(places[node, 0], side)
    return best


@kernel
def _move_nodes(local: np.ndarray, count: int, price: float, places: np.ndarray) -> None:
    """Let each node go to the best cell nearby, paying `price` per squared cell."""
    side = local.shape[1]
    freedom = max(1, side // 6)
    for node in range(count):
        row, column = places[node, 0], places[node, 1]
        best = local[node, row, column]
        for y in range(max(0, row - freedom), min(side, row + freedom + 1)):
            for x in range(max(0, column - freedom), min(side, column + freedom + 1)):
                value = local[node, y, x] - price * ((y - row) ** 2 + (x - column) ** 2)
                if value > best:
                    best, places[node, 0], places[node, 1] = value, y, x


@kernel
def _peak(before: float, at: float, after: float, price: float) -> float:
    """Where between cells a parabola, held back by the node's price, has its top."""
    bend = max(2 * at - before - after, 0.0) + 2 * price + 1e-9
    return min(max((after - before) / (2 * bend), -0.5), 0.5)


@kernel
def _place_landmarks(
    local: np.ndarray,
    nodes: np.ndarray,
    places: np.ndarray,
    step: int,
    price: float,
    pose: np.ndarray,
    out: np.ndarray,
) -> None:
    """Landmarks to a fraction of a cell. `pose` moves towards their least-squares fit."""
    last = local.shape[1] - 1
    count = sum_x = sum_y = radii = grow = turn = 0.0
    for node in range(len(nodes)):
        x, y, row, column = nodes[node, 0], nodes[node, 1], places[node, 0], places[node, 1]
        at = local[node, row, column]
        dx = _peak(local[node, row, max(column - 1, 0)], at, local[node, row, min(column + 1, last)], price)
        dy = _peak(local[node, max(row - 1, 0), column], at, local[node, min(row + 1, last), column], price)
        out[node, 0], out[node, 1] = x + (column - last // 2 + dx) * step, y + (row - last // 2 + dy) * step
        if not np.isnan(x + y):
            off_x = out[node, 0] - (x + pose[0] + pose[2] * x + pose[3] * y)
            off_y = out[node, 1] - (y + pose[1] + pose[2] * y - pose[3] * x)
            count, sum_x, sum_y, radii = count + 1, sum_x + off_x, sum_y + off_y, radii + x * x + y * y
            grow, turn = grow + off_x * x + off_y * y, turn + off_x * y - off_y * x
    pose[0] += sum_x / max(count, 1.0)
    pose[1] += sum_y / max(count, 1.0)
    pose[2] += grow / (radii + 100 * step**2)
    pose[3] += turn / (radii + 100 * step**2)


@kernel
def _nearest_member(
    maps: np.ndarray, slots: np.ndarray, a: Arrays, graph: int, places: np.ndarray, reach: int
) -> int:
    """The view whose usual feature values lie closest to those at the matched nodes."""
    first, best, least = a.starts[graph, FEATURES], a.starts[graph, MEMBERS], np.inf
    for member in range(a.starts[graph, MEMBERS], a.starts[graph + 1, MEMBERS]):
        distance = 0.0
        for f in range(first, a.starts[graph + 1, FEATURES]):
            node = a.features[f, 0]
            row, column = (
                a.features[f, 2] + places[node, 0] - reach,
                a.features[f, 3] + places[node, 1] - reach,
            )
            distance += (
                255 * maps[slots[a.features[f, 1]], row, column] - a.appearances[member, f - first]
            ) ** 2
        if distance < least:
            best, least = member, distance
    return best


@kernel
def _match(
    maps: np.ndarray,
    slots: np.ndarray,
    a: Arrays,
    shortlists: np.ndarray,
    reach: int,
    step: int,
    stiffness: float,
    results: np.ndarray,
    landmarks: np.ndarray,
) -> None:
    """results[patch]: graph, member, similarity, fit, x, y, scale, roll, then each graph's similarity."""
    local = np.empty((landmarks.shape[1], 2 * reach + 1, 2 * reach + 1), np.float32)
    places, pose = np.zeros((landmarks.shape[1], 2), np.int64), np.zeros(4)
    for patch in range(len(maps)):
        best = -np.inf
        for k in range(shortlists.shape[1]):
            graph = shortlists[patch, k]
            if k and graph == shortlists[patch, k - 1]:
                results[patch, 8 + k] = results[patch, 7 + k]
                continue
            nodes = a.nodes[a.starts[graph, NODES] : a.starts[graph + 1, NODES]]
            floor, level = a.levels[graph, 0], a.levels[graph, 1]
            price = stiffness * (level - floor) / len(nodes)
            _node_similarities(maps[patch], slots, a, graph, local)
            results[patch, 8 + k] = similarity = _move_graph(local, nodes, step, places, pose)
            if k == 0 or similarity > best:
                best, landmarks[patch] = similarity, np.nan
                results[patch, 1] = _nearest_member(maps[patch], slots, a, graph, places, reach)
                _move_nodes(local, len(nodes), price, places)
                _place_landmarks(local, nodes, places, step, price, pose, landmarks[patch])
                results[patch, 0] = graph
                results[patch, 2], results[patch, 3] = similarity, (similarity - floor) / (level - floor)
                results[patch, 4], results[patch, 5] = pose[0], pose[1]
                results[patch, 6], results[patch, 7] = 1 + pose[2], pose[3] * 180 / np.pi


@kernel
def _read_by(reads: np.ndarray, shortlists: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The wavelets that these graphs read, and each one's slot among them; no slots for an unknown graph."""
    wavelets, slots, count = np.empty(reads.shape[1], np.int64), np.empty(reads.shape[1], np.int64), 0
    for wavelet in range(reads.shape[1]):
        read = False
        for graph in shortlists.flat:
            if not 0 <= graph < len(reads):
                return wavelets[:0], slots[:0]
            read |= reads[graph, wavelet]
        wavelets[count], slots[wavelet] = wavelet, count
        count += read
    return wavelets[:count], slots


def match_patches(
    graphs: ObjectGraphs,
    patches: np.ndarray,
    shortlists: np.ndarray | None = None,
    outside: np.ndarray | None = None,
) -> Matches:
    """Match grey patches [patch, row, column], from 0 to 255, that were cut as `graphs.geometry` says.

    `shortlists` [patch, any] names the graphs to try on each; by default, all. Only the bananas that those
    graphs read are computed. `outside` marks the cells beyond the image.
    """
    a, settings, count = graphs.arrays, graphs.settings, len(patches)
    if shortlists is None:
        shortlists = np.broadcast_to(np.arange(len(graphs)), (count, len(graphs)))
    shortlists = np.array(shortlists, np.int64, order="C")
    if patches.dtype != np.uint8 and not np.isfinite(patches).all():
        raise InputError("The patches hold values that are not finite.")
    if patches.shape[1:] != (graphs.geometry.patch_px,) * 2:
        raise InputError(
            f"These graphs read patches of {graphs.geometry.patch_px} px, not {patches.shape[1:]}."
        )
    if shortlists.ndim != 2 or len(shortlists) != count or not shortlists.shape[1]:
        raise InputError("Each patch needs a shortlist of at least one graph.")
    results = np.empty((count, 8 + shortlists.shape[1]))
    landmarks = np.empty((count, graphs.most_nodes, 2))
    for start in range(0, count, _CHUNK):
        part = slice(start, start + _CHUNK)
        wavelets, slots = _read_by(graphs.wavelets, shortlists[part])
        if not len(slots):
            raise InputError(f"The graphs are numbered from 0 to {len(graphs) - 1}.")
        features = Features(patches[part], settings, None if outside is None else outside[part])
        maps = features.normalised(wavelets)
        reach, step = settings.reach, settings.transform.step_px
        _match(
            maps,
            slots,
            a,
            shortlists[part],
            reach,
            step,
            settings.stiffness,
            results[part],
            landmarks[part],
        )
    graph, member = results[:, :2].T.astype(np.int64)
    similarity, fit, _, _, scale, roll_deg = results[:, 2:8].T
    return Matches(
        graph, member, similarity, fit, results[:, 4:6], scale, roll_deg, landmarks, results[:, 8:]
    )


def match_at(
    graphs: ObjectGraphs, atlas: Atlas, poses: np.ndarray, shortlists: np.ndarray | None = None
) -> tuple[Matches, np.ndarray, np.ndarray]:
    """Match at poses (centre x, centre y, longer side, roll in degrees) in the atlas's first image.

    Returns the matches, the poses that they found, and their landmarks in the image.
    """
    side_px, matrices = graphs.geometry.patch_px, graphs.geometry.matrices(poses)
    patches = grey_levels(atlas.cut(np.zeros(len(poses), np.int64), matrices, (side_px, side_px)))
    outside = outside_cells(matrices, atlas.sizes[0], side_px, side_px, graphs.settings.transform.step_px)
    matches = match_patches(graphs, patches, shortlists, outside)
    linear, moved = matrices[:, :, :2].transpose(0, 2, 1), poses[:, :4].astype(float)
    landmarks = poses[:, None, :2] + matches.landmarks @ linear
    moved[:, :2] += (matches.shift[:, None] @ linear)[:, 0]
    moved[:, 2] *= matches.scale
    moved[:, 3] += matches.roll_deg
    return matches, moved, landmarks
