"""What and how: the view, landmarks and exact pose at the places where the finder says an object is."""

from typing import NamedTuple

import numpy as np

from engine.finder.judge import ROLL_STEP_DEG, Judge, Opinion, softmax
from engine.graphs.graph import MEMBERS, ObjectGraphs
from engine.graphs.matching import match_at
from engine.pixels import Atlas
from engine.refining.settling import Fit, Fitter
from engine.refining.shapes import Shapes

_SHORTLIST = 3
_LEAST_EVIDENCE_TO_FIT = 4.0
_DISTINCTIVE_LOGIT = 9.0
"""A judge that typically gives its object this much has enough to go by, so the finder does not miss it."""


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


def with_edge_places(
    opinion: Opinion, shapes: Shapes, judge: Judge, atlas: Atlas, grey: bool, min_px: float, max_px: float
) -> Opinion:
    """The opinion, led by the places where a plain flat part's edges fit, which the finder may have missed."""
    if not shapes.flat or judge.typical_logit >= _DISTINCTIVE_LOGIT:
        return opinion
    fits = Fitter(shapes, atlas, judge.max_roll_deg).sweep(min_px, max_px)
    if not fits:
        return opinion
    poses, boxes = np.array([fit.pose for fit in fits]), np.array([fit.box for fit in fits])
    bins_away = np.abs((poses[:, 3:] - judge.roll_bins_deg + 180) % 360 - 180) / ROLL_STEP_DEG
    swept = Opinion(
        judge.look(atlas, grey, boxes).logits,
        boxes,
        poses[:, :2],
        poses[:, 2],
        np.log(np.maximum(1 - bins_away, 1e-9)),
        np.log(np.maximum(np.eye(len(shapes))[[fit.member for fit in fits]], 1e-9)),
    )
    return Opinion(*map(np.concatenate, zip(swept, opinion, strict=True)))


def pose_all(
    graphs: ObjectGraphs,
    shapes: Shapes,
    atlas: Atlas,
    opinion: Opinion,
    roll_bins_deg: np.ndarray,
    graph_weight: float,
) -> list[Posed]:
    """Match the likeliest graphs at each of the opinion's places, and for each of its likely rolls.

    A flat part's edges go first: where they fit, its graph is matched just once, at the exact pose.
    """
    fitter, chances = Fitter(shapes, atlas, float(roll_bins_deg[-1])), softmax(opinion.members)
    place, roll_deg, roll_logits = _likely_rolls(opinion, roll_bins_deg)
    poses = np.column_stack([opinion.centres[place], opinion.sides_px[place], roll_deg])
    by_graph = np.add.reduceat(chances, graphs.arrays.starts[:-1, MEMBERS], axis=1)
    shortlists = np.argsort(-by_graph)[:, :_SHORTLIST]
    rows: list[list[int]] = [[] for _ in opinion.boxes]
    for n in np.argsort(-roll_logits).tolist():
        rows[place[n]].append(n)

    fits: dict[int, Fit | None] = dict.fromkeys(range(len(rows)))
    if shapes.flat:
        fits = fitter.distinct_fits(poses[[own[0] for own in rows]], chances)
    for at, fit in fits.items():
        if fit:
            rows[at] = rows[at][:1]
            poses[rows[at][0]], shortlists[at] = fit.pose, _graph_of(graphs, fit.member)
    wanted = [n for at in fits for n in rows[at]]
    place, poses, roll_logits = place[wanted], poses[wanted], roll_logits[wanted]

    matches, _, landmarks = match_at(graphs, atlas, poses, shortlists[place])
    evidence = opinion.logits[place] + graph_weight * (np.minimum(matches.fit, 1) - 0.5)
    merits = (matches.fit + 0.1 * roll_logits).tolist()

    def member_of(n: int) -> int:
        views = graphs.rows(int(matches.graph[n]), MEMBERS)
        return views.start + int(chances[place[n], views].argmax())  # the judge tells these apart better

    posed, end = [], 0
    for at, fit in fits.items():
        own, end = range(end, end + len(rows[at])), end + len(rows[at])
        n = max(own, key=merits.__getitem__)
        if not shapes.flat and evidence[n] > _LEAST_EVIDENCE_TO_FIT:
            tried = {n: fitter.nearby(member_of(n), poses[n]) for n in own}
            n = max(own, key=lambda n: merits[n] + 4 * (tried[n].agreement + tried[n].support))
            fit = tried[n] if tried[n].holds else None
        graph = int(matches.graph[n])
        posed.append(
            Posed(
                graph,
                fit.member if fit else member_of(n),
                fit.pose if fit else poses[n],
                fit.box if fit and fit.firm else opinion.boxes[at],
                landmarks[n, : len(graphs.nodes(graph))],
                float(evidence[n]) + (fit.evidence if fit and shapes.flat else 0),
            )
        )
    return posed


def _graph_of(graphs: ObjectGraphs, member: int) -> int:
    return int(np.searchsorted(graphs.arrays.starts[:, MEMBERS], member, "right")) - 1
