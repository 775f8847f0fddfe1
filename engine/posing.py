"""What and how: the view, landmarks and exact pose at the places where the finder says an object is."""

from itertools import accumulate, pairwise, repeat, starmap
from typing import NamedTuple

import numpy as np

from engine.finder.judge import ROLL_STEP_DEG, SCORE, Judge, Opinion, softmax
from engine.graphs.graph import MEMBERS, ObjectGraphs
from engine.graphs.matching import match_at
from engine.jit import kernel
from engine.pixels import Atlas
from engine.refining.settling import Fit, Fitter
from engine.refining.shapes import Shapes

_SHORTLIST, _DOUBTFUL_ODDS, _MOST_ROLLS = 3, 0.4, 4
_EVEN_FIT = 0.5
"""A graph that fits this well speaks neither for nor against a place."""
_HOPELESS_LOGIT, _DOUBTFUL_LOGIT, _LIKELY_LOGIT = -3.0, 1.0, 4.0
"""Each that a flat part's place exceeds earns it a further start. Other objects are fitted only if likely."""
_MOST_SWEPT_VIEWS = 4
_DISTINCTIVE_LOGIT = 7.0
"""A judge that typically gives its object this much has enough to go by, so the finder does not miss it."""


class Posed(NamedTuple):
    graph: int
    member: int
    pose: np.ndarray
    """Centre x, centre y, longer side and roll."""
    box: np.ndarray
    landmarks: np.ndarray
    evidence: float
    flat_fit: Fit | None
    """If a flat part's edges hold here."""


@kernel
def _guesses(centre: np.ndarray, side_px: float, chances: np.ndarray, bins_deg: np.ndarray) -> np.ndarray:
    """Rows of a pose and its roll's log chance, likeliest first. A symmetric part gets several."""
    rows, bins = np.zeros((_MOST_ROLLS, 5)), len(bins_deg)
    rows[:, 0], rows[:, 1], rows[:, 2] = centre[0], centre[1], side_px
    if bins < 8:
        for n in range(bins):
            rows[0, 3] += chances[n] * bins_deg[n]
        return rows[:1]
    masses = np.zeros(bins)
    for n in range(bins):
        before, after = chances[n - 1], chances[(n + 1) % bins]
        masses[n] = before + chances[n] + after if chances[n] >= max(before, after) else 0
    least = 0.03 * masses.max()
    for row in range(_MOST_ROLLS):
        n = int(np.argmax(masses))
        if masses[n] < least:
            return rows[:row]
        lean = (chances[(n + 1) % bins] - chances[n - 1]) / masses[n]
        rows[row, 3], rows[row, 4] = bins_deg[n] + lean * (bins_deg[1] - bins_deg[0]), np.log(masses[n])
        masses[n] = 0
    return rows


@kernel
def _shortlists(chances: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """For each place, the graphs of its likeliest views; the last is repeated where there are fewer.

    A graph sees no colour and little print, so it only chooses where the judge is in doubt.
    """
    shortlists, odds = np.empty((len(chances), _SHORTLIST), np.int64), np.empty(len(starts) - 1)
    for place in range(len(chances)):
        for graph in range(len(odds)):
            odds[graph] = chances[place, starts[graph, MEMBERS] : starts[graph + 1, MEMBERS]].sum()
        least, graph = _DOUBTFUL_ODDS * odds.max(), 0
        for rank in range(_SHORTLIST):
            graph = int(odds.argmax()) if odds.max() >= least else graph
            shortlists[place, rank], odds[graph] = graph, -1
    return shortlists


def most_gain(shapes: Shapes, graph_weight: float) -> float:
    """The most evidence that posing adds to a place.

    A flat part has no such bound, as a fit at one place can also explain another away.
    """
    return np.inf if shapes.flat else graph_weight * (1 - _EVEN_FIT)


def _graph_of(graphs: ObjectGraphs, member: int) -> int:
    return int(np.searchsorted(graphs.arrays.starts[:, MEMBERS], member, "right")) - 1


def with_edge_places(
    opinion: Opinion, shapes: Shapes, judge: Judge, atlas: Atlas, grey: bool, min_px: float, max_px: float
) -> Opinion:
    """The opinion, led by the places where a plain flat part's edges fit, as the finder misses some."""
    if not shapes.flat or len(shapes) > _MOST_SWEPT_VIEWS or judge.typical_logit >= _DISTINCTIVE_LOGIT:
        return opinion
    fits = Fitter(shapes, atlas, judge.max_roll_deg).sweep(min_px, max_px)
    if not fits:
        return opinion
    poses, boxes = np.array([fit.pose for fit in fits]), np.array([fit.box for fit in fits])
    bins_away = np.abs((poses[:, 3:] - judge.roll_bins_deg + 180) % 360 - 180) / ROLL_STEP_DEG
    swept = Opinion(
        judge.look(atlas, grey, boxes)[:, SCORE],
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
    fitter, chances = Fitter(shapes, atlas, roll_bins_deg[-1]), softmax(opinion.members)
    guesses = list(
        map(_guesses, opinion.centres, opinion.sides_px, softmax(opinion.rolls), repeat(roll_bins_deg))
    )
    fits: list[Fit | None] = [None] * len(guesses)
    places = list(range(len(guesses)))
    shortlists = _shortlists(chances, graphs.arrays.starts)
    if shapes.flat:
        starts = np.array([own[0, :4] for own in guesses])
        efforts = np.searchsorted([_HOPELESS_LOGIT, _DOUBTFUL_LOGIT, _LIKELY_LOGIT], opinion.logits)
        fits = list(map(fitter.around, starts, chances, efforts.tolist()))
        places = fitter.distinct(fits, starts)
        for place, fit in enumerate(fits):
            if fit:
                guesses[place][0, :4], shortlists[place] = fit.pose, _graph_of(graphs, fit.member)
            if fit or opinion.logits[place] < _DOUBTFUL_LOGIT:
                guesses[place] = guesses[place][:1]

    counts, rows = (
        [len(guesses[place]) for place in places],
        np.concatenate([guesses[place] for place in places]),
    )
    owners, poses = np.repeat(places, counts), np.ascontiguousarray(rows[:, :4])
    matches, _, landmarks = match_at(graphs, atlas, poses, shortlists[owners])
    evidence = (opinion.logits[owners] + graph_weight * (np.minimum(matches.fit, 1) - _EVEN_FIT)).tolist()
    merits = (matches.fit + 0.1 * rows[:, 4]).tolist()

    def member_of(row: int) -> int:
        views = graphs.rows(int(matches.graph[row]), MEMBERS)
        return views.start + int(chances[owners[row], views].argmax())  # the judge tells these apart better

    def posed(place: int, own: range) -> Posed:
        row, fit = max(own, key=merits.__getitem__), fits[place]
        if not shapes.flat and shapes.edges.size and evidence[row] > _LIKELY_LOGIT:
            tried = {row: fitter.nearby(member_of(row), poses[row]) for row in own}
            row = max(own, key=lambda row: merits[row] + 4 * (tried[row].agreement + tried[row].support))
            fit = tried[row] if tried[row].holds else None
        graph = int(matches.graph[row])
        return Posed(
            graph,
            fit.member if fit else member_of(row),
            fit.pose if fit else poses[row],
            fit.box if fit and fit.firm else opinion.boxes[place],
            landmarks[row, : len(graphs.nodes(graph))],
            evidence[row] + (fitter.evidence(fit) if fit and shapes.flat else 0),
            fit if shapes.flat else None,
        )

    return list(map(posed, places, starmap(range, pairwise(accumulate(counts, initial=0)))))
