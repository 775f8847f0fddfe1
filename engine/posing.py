"""What and how: the view, landmarks and exact pose at the places where the finder says an object is."""

from typing import NamedTuple

import numpy as np

from engine.finder.judge import Opinion, softmax
from engine.graphs.graph import MEMBERS, ObjectGraphs
from engine.graphs.matching import match_at
from engine.pixels import Atlas
from engine.refining.settling import Guess, settle
from engine.refining.shapes import Shapes

_SHORTLIST = 3


class Posed(NamedTuple):
    graph: int
    member: int
    pose: np.ndarray
    """Centre x, centre y, longer side and roll."""
    box: np.ndarray
    landmarks: np.ndarray
    evidence: float


def _likely_rolls(opinion: Opinion, bins_deg: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which place, its roll, and that roll's log chance. A part that looks alike when turned gets several."""
    chances = softmax(opinion.rolls)
    if len(bins_deg) < 8:
        return np.arange(len(chances)), chances @ bins_deg, np.zeros(len(chances))
    before, after = np.roll(chances, 1, axis=1), np.roll(chances, -1, axis=1)
    masses = np.where((chances >= before) & (chances >= after), before + chances + after, 0)
    fourth = np.partition(masses, -4, axis=1)[:, -4:-3]
    place, peak = np.nonzero(masses >= np.maximum(fourth, 0.03 * masses.max(axis=1, keepdims=True)))
    lean = (after - before)[place, peak] / masses[place, peak]
    return place, bins_deg[peak] + lean * (bins_deg[1] - bins_deg[0]), np.log(masses[place, peak])


def pose_all(
    graphs: ObjectGraphs,
    shapes: Shapes,
    atlas: Atlas,
    opinion: Opinion,
    roll_bins_deg: np.ndarray,
    graph_weight: float,
) -> list[Posed]:
    """Match the likeliest graphs at each of the opinion's places, and for each of its likely rolls."""
    place, roll_deg, roll_logits = _likely_rolls(opinion, roll_bins_deg)
    poses = np.column_stack([opinion.centres[place], opinion.sides_px[place], roll_deg])
    chances = softmax(opinion.members)[place]
    by_graph = np.add.reduceat(chances, graphs.arrays.starts[:-1, MEMBERS], axis=1)
    matches, _, landmarks = match_at(graphs, atlas, poses, np.argsort(-by_graph)[:, :_SHORTLIST])
    evidence = opinion.logits[place] + graph_weight * (np.minimum(matches.fit, 1) - 0.5)
    merits = matches.fit + 0.1 * roll_logits
    rows: list[list[int]] = [[] for _ in opinion.boxes]
    for n in np.argsort(-merits).tolist():
        rows[place[n]].append(n)

    def guess(n: int) -> Guess:
        views = graphs.rows(int(matches.graph[n]), MEMBERS)
        member = views.start + int(chances[n, views].argmax())  # the judge tells these apart better
        return Guess(member, poses[n], float(evidence[n]), float(merits[n]))

    posed = []
    for box, own in zip(opinion.boxes, rows, strict=True):
        guesses = [guess(n) for n in own]
        best = settle(shapes, atlas, guesses)
        n = own[best.chosen]
        graph = int(matches.graph[n])
        nodes = landmarks[n, : len(graphs.nodes(graph))]
        exact_box = box if best.box is None else best.box
        posed.append(Posed(graph, guesses[best.chosen].member, best.pose, exact_box, nodes, best.evidence))
    return posed
