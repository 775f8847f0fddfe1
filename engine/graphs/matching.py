"""Elastic graph matching on located candidates (paper §6).

The graph is shifted, scaled and turned to its best total similarity. Then each node may move a little on
its own, at a price, so that landmarks follow an object that is not the average one. Those moves do not
count towards the similarity, since clutter gains more from them than the object does.
"""

from typing import NamedTuple

import numpy as np
from numba import float32, uint64

from engine.cores import parallel_map
from engine.errors import InputError
from engine.graphs.features import activity_of, normalised_maps
from engine.graphs.graph import FEATURES, MEMBERS, NODES, Arrays, Matching, ObjectGraphs
from engine.graphs.patches import grey_levels, outside_cells, patch_matrices
from engine.jit import chained, kernel
from engine.pixels import Atlas, sample
from engine.wavelets.responses import Basis, Responses, banked_basis

SCALE_STEP = 0.075
ROLL_STEP_RAD = 0.11
_CHUNK = 4
"""Patches filtered together: few enough for their maps to stay in the second-level cache."""


class Matches(NamedTuple):
    """For each place, its best graph."""

    graph: np.ndarray
    member: np.ndarray
    """Which of that graph's views fits best; see `ObjectGraphs.view` and `box_shape`."""
    fit: np.ndarray
    """Its similarity on a scale where the background has 0 and the graph's own examples have 1."""
    similarities: np.ndarray
    """[place, rank in its shortlist].

    Plain scoring: from 0 to 1. Learned scoring: standard deviations above the background's mean.
    """
    poses: np.ndarray
    """Where the graph came to lie."""
    landmarks: np.ndarray
    """[place, node, 2] in the image; rows past the graph's last node are NaN."""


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
def _read_by(reads: np.ndarray, shortlists: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The wavelets that these graphs read, and each one's slot among them."""
    wavelets, slots, count = np.empty(reads.shape[1], np.int64), np.empty(reads.shape[1], np.int64), 0
    for wavelet in range(reads.shape[1]):
        read = False
        for graph in shortlists.flat:
            if not 0 <= graph < len(reads):
                raise InputError("A shortlist names a graph that the object does not have.")
            read |= reads[graph, wavelet]
        wavelets[count], slots[wavelet] = wavelet, count
        count += read
    return wavelets[:count], slots


@kernel
def _into_image(
    matrix: np.ndarray, pose: np.ndarray, move: np.ndarray, moved: np.ndarray, landmarks: np.ndarray
) -> None:
    """Take a graph's move and its landmarks from the patch that was cut at `pose` to the image."""
    (a, b, _), (c, d, _) = matrix[0], matrix[1]
    for node in range(len(landmarks)):
        x, y = landmarks[node]
        landmarks[node, 0], landmarks[node, 1] = pose[0] + a * x + b * y, pose[1] + c * x + d * y
    moved[0], moved[1] = pose[0] + a * move[0] + b * move[1], pose[1] + c * move[0] + d * move[1]
    moved[2], moved[3] = pose[2] * (1 + move[2]), pose[3] + np.degrees(move[3])


@kernel
def _room(count: int, ranks: int, nodes: int) -> Matches:
    graphs, members, fits = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count)
    poses, landmarks = np.empty((count, 4)), np.empty((count, nodes, 2))
    return Matches(graphs, members, fits, np.empty((count, ranks)), poses, landmarks)


@chained
def _cut(
    pixels: np.ndarray, octaves: np.ndarray, matching: Matching, poses: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Grey patches at these poses, their `outside_cells`, and their matrices."""
    side_px = matching.patch_px
    matrices = patch_matrices(poses, np.ones(len(poses)), matching.box_px, side_px / 2)
    patches = np.empty((len(poses), side_px, side_px), np.uint32)
    for n in range(len(poses)):
        sample(pixels, octaves, matrices[n], patches[n])
    outside = outside_cells(matrices, octaves[0, 1:], side_px, side_px, matching.recipe.step)
    return grey_levels(patches).astype(np.float32), outside, matrices


@chained
def _match(
    basis: Basis,
    outside: np.ndarray,
    matrices: np.ndarray,
    matching: Matching,
    poses: np.ndarray,
    shortlists: np.ndarray,
) -> Matches:
    a, reading, reach, step = matching.arrays, matching.reading, matching.reach, matching.recipe.step
    wavelets, slots = _read_by(matching.wavelets, shortlists)
    maps = normalised_maps(basis, reading, activity_of(basis, reading, outside), wavelets)
    out = _room(len(poses), shortlists.shape[1], matching.most_nodes)
    local = np.empty((matching.most_nodes, 2 * reach + 1, 2 * reach + 1), np.float32)
    places, moves = np.zeros((matching.most_nodes, 2), np.int64), np.zeros((shortlists.shape[1], 4))
    for n in range(len(poses)):
        best = 0
        for k in range(shortlists.shape[1]):
            graph = shortlists[n, k]
            if k and graph == shortlists[n, k - 1]:
                out.similarities[n, k] = out.similarities[n, k - 1]
                continue
            nodes = a.nodes[a.starts[graph, NODES] : a.starts[graph + 1, NODES]]
            floor, level = a.levels[graph, 0], a.levels[graph, 1]
            price = matching.stiffness * (level - floor) / len(nodes)
            _node_similarities(maps[n], slots, a, graph, local)
            out.similarities[n, k] = similarity = _move_graph(local, nodes, step, places, moves[k])
            if k == 0 or similarity > out.similarities[n, best]:
                best, out.landmarks[n] = k, np.nan
                out.graph[n], out.fit[n] = graph, (similarity - floor) / (level - floor)
                out.member[n] = _nearest_member(maps[n], slots, a, graph, places, reach)
                _move_nodes(local, len(nodes), price, places)
                _place_landmarks(local, nodes, places, step, price, moves[k], out.landmarks[n])
        _into_image(matrices[n], poses[n], moves[best], out.poses[n], out.landmarks[n])
    return out


@chained
def match_banked(
    pixels: np.ndarray, octaves: np.ndarray, matching: Matching, poses: np.ndarray, shortlists: np.ndarray
) -> Matches:
    """`match_at` for other kernels. It takes a few poses, and graphs whose recipe has a bank."""
    patches, outside, matrices = _cut(pixels, octaves, matching, poses)
    return _match(banked_basis(patches, matching.recipe), outside, matrices, matching, poses, shortlists)


def match_at(
    graphs: ObjectGraphs, atlas: Atlas, poses: np.ndarray, shortlists: np.ndarray | None = None
) -> Matches:
    """Match at poses (centre x, centre y, longer side, roll in degrees) in the atlas's first image.

    `shortlists` [pose, any] names the graphs to try at each; by default, all. Only the bananas that those
    graphs read are computed.
    """
    count, matching, starts = len(poses), graphs.matching, np.array(poses[:, :4], np.float64, order="C")
    if shortlists is None:
        shortlists = np.broadcast_to(np.arange(len(graphs)), (count, len(graphs)))
    lists = np.array(shortlists, np.int64, order="C")
    if lists.ndim != 2 or len(lists) != count or not lists.shape[1]:
        raise InputError("Each pose needs a shortlist of at least one graph.")
    most_maps = int(graphs.wavelets.any(axis=0).sum())

    def match_some(first: int) -> Matches:
        some = slice(first, first + _CHUNK)
        patches, outside, matrices = _cut(atlas.pixels, atlas.table[0], matching, starts[some])
        responses = Responses(patches, graphs.settings.transform)
        responses.check_size(most_maps)
        return _match(responses.basis, outside, matrices, matching, starts[some], lists[some])

    parts = [
        _room(0, lists.shape[1], matching.most_nodes),
        *parallel_map(match_some, range(0, count, _CHUNK)),
    ]
    return Matches(*map(np.concatenate, zip(*parts, strict=True)))
