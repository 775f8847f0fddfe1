"""What and how: the view, landmarks and exact pose at the places where the finder says an object is."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from engine.cores import parallel_map
from engine.finder.judge import BOX, CENTRE, ROLL_STEP_DEG, ROLLS, SCORE, Judge
from engine.graphs.graph import MEMBERS, NODES, Matching, ObjectGraphs
from engine.graphs.matching import match_banked
from engine.guesses import Guesses, guessed
from engine.jit import kernel
from engine.pixels import Atlas
from engine.refining.settling import FIRM_SUPPORT, LEAST_SUPPORT, Fit, Fitter, fit_nearby
from engine.refining.shapes import Shapes, ShapeTable, box_at
from engine.refining.view import FEW_LINES

_EVEN_FIT = 0.5
"""A graph that fits this well speaks neither for nor against a place."""
_HOPELESS_LOGIT, _DOUBTFUL_LOGIT, _LIKELY_LOGIT = -3.0, 1.0, 4.0
"""Each that a flat part's place exceeds earns it a further start. Other objects are fitted only if likely."""
_MOST_SWEPT_VIEWS, _LEAST_TRUST, _UPRIGHT_DEG = 4, 0.3, 45
_MOST_DOUBT = 2.5
"""The most that distrust takes off the judge's evidence, which must still find a smeared part alone."""
_LEAST_CHECKED_PX = 42
"""A smaller part shows too little of its picture to do without the judge."""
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


def most_gain(shapes: Shapes, graph_weight: float) -> float:
    """The most evidence that posing adds to a place.

    A flat part has no such bound, as a fit at one place can also explain another away.
    """
    return np.inf if shapes.flat else graph_weight * (1 - _EVEN_FIT)


def _graph_of(graphs: ObjectGraphs, member: int) -> int:
    return int(np.searchsorted(graphs.arrays.starts[:, MEMBERS], member, "right")) - 1


def is_swept(shapes: Shapes, judge: Judge) -> bool:
    """Whether an object is a flat part so plain that the finder misses some."""
    return shapes.flat and len(shapes) <= _MOST_SWEPT_VIEWS and judge.typical_logit < _DISTINCTIVE_LOGIT


def _trust(shapes: Shapes, judge: Judge) -> float:
    """How far the judge and the graph count beside a flat part's picture.

    Little for a bar or a triangle at any roll, which they see in any photo. An upright object may well be
    seen from a side that no picture shows.
    """
    if not (is_swept(shapes, judge) and shapes.pictures.size and judge.max_roll_deg > _UPRIGHT_DEG):
        return 1.0
    lines = min((view.witnesses.lines for view in shapes.views if view.fittable), default=FEW_LINES)
    return min(max(min(lines / FEW_LINES, judge.typical_logit / _LIKELY_LOGIT), _LEAST_TRUST), 1.0)


def _swept_answers(fits: list[Fit], judge: Judge, atlas: Atlas, grey: bool) -> np.ndarray:
    """The judge's answer at each fit, with the fit's pose and view for its own."""
    boxes, bins_deg = np.array([fit.box for fit in fits]), judge.roll_bins_deg
    answers = judge.look(atlas, grey, boxes)
    for answer, fit in zip(answers, fits, strict=True):
        bins_away = np.abs((fit.pose[3] - bins_deg + 180) % 360 - 180) / ROLL_STEP_DEG
        chances = np.concatenate([1 - bins_away, np.arange(judge.views) == fit.member])
        answer[BOX:CENTRE], answer[CENTRE:ROLLS] = fit.box, fit.pose[:3]
        answer[ROLLS : ROLLS + len(chances)] = np.log(np.maximum(chances, 1e-9))
    return answers


@kernel
def _pose(
    pixels: np.ndarray,
    octaves: np.ndarray,
    matching: Matching,
    shapes: ShapeTable,
    graph_weight: float,
    answers: np.ndarray,
    guesses: Guesses,
    fitting: bool,
    place: int,
) -> Posed:
    """Match the graphs at a place's guesses. With `fitting`, a likely place's edges have a say too."""
    (first, end), answer, starts = guesses.bounds[place], answers[place], matching.arrays.starts
    poses = guesses.poses[first:end]
    matches = match_banked(pixels, octaves, matching, poses, guesses.shortlists[first:end])
    merits, evidence, members = np.empty(len(poses)), np.empty(len(poses)), np.empty(len(poses), np.int64)
    for n, graph in enumerate(matches.graph):
        merits[n] = matches.fit[n] + 0.1 * guesses.log_chances[first + n]
        evidence[n] = answer[SCORE] + graph_weight * (min(matches.fit[n], 1) - _EVEN_FIT)
        views = guesses.chances[place, starts[graph, MEMBERS] : starts[graph + 1, MEMBERS]]
        members[n] = starts[graph, MEMBERS] + views.argmax()  # the judge tells these apart better
    best, judged_box = int(merits.argmax()), answer[BOX:CENTRE]
    pose, box = poses[best], judged_box
    if fitting and evidence[best] > _LIKELY_LOGIT:
        highest = -np.inf
        for n, member in enumerate(members):
            edges = shapes.points[member, : 7 * shapes.counts[member]].reshape(7, shapes.counts[member])
            fitted, agreement, support = fit_nearby(pixels, octaves, edges, poses[n], 1.0)
            if merits[n] + 4 * (agreement + support) > highest:
                best, highest = n, merits[n] + 4 * (agreement + support)
                pose = fitted if support >= LEAST_SUPPORT else poses[n]
                box = box_at(shapes.outlines[member], fitted) if support >= FIRM_SUPPORT else judged_box
    graph = matches.graph[best]
    landmarks = matches.landmarks[best, : starts[graph + 1, NODES] - starts[graph, NODES]]
    return Posed(graph, members[best], pose, box, landmarks, evidence[best])


class Posing:
    """One object's posing, at the places of the judge's answers.

    Each of its `jobs` is a single kernel, so that threads need not take turns at the interpreter.
    """

    def __init__(
        self,
        graphs: ObjectGraphs,
        shapes: Shapes,
        judge: Judge,
        graph_weight: float,
        atlas: Atlas,
        grey: bool,
        answers: np.ndarray,
        sizes_px: tuple[float, float],
    ) -> None:
        fitter, swept = Fitter(shapes, atlas, grey, judge.max_roll_deg) if shapes.flat else None, []
        if fitter and is_swept(shapes, judge) and (swept := fitter.sweep(*sizes_px)):
            answers = np.vstack([_swept_answers(swept, judge, atlas, grey), answers])
        guesses = guessed(answers, judge.roll_bins_deg, graphs.arrays.starts)
        self._trust, self._sizes_px = _trust(shapes, judge), sizes_px
        self._fits: dict[int, Fit | None] = dict.fromkeys(range(len(answers)))
        if fitter:
            self._fit_first(fitter, graphs, guesses, answers[:, SCORE], swept)
        model = graphs.matching, shapes.table, float(graph_weight)
        pose = partial(_pose, atlas.pixels, atlas.table[0], *model, answers, guesses, not shapes.flat)
        self.jobs = [partial(pose, place) for place in self._fits]

    def _fit_first(
        self, fitter: Fitter, graphs: ObjectGraphs, guesses: Guesses, logits: np.ndarray, swept: list[Fit]
    ) -> None:
        """Where a flat part's edges fit, its graph is matched just once, at the exact pose."""
        starts = guesses.poses[guesses.bounds[:, 0]]
        efforts = np.searchsorted([_HOPELESS_LOGIT, _DOUBTFUL_LOGIT, _LIKELY_LOGIT], logits).tolist()
        tries = zip(starts, guesses.chances, efforts, strict=True)
        fits = [*swept, *parallel_map(lambda one: fitter.around(*one), list(tries)[len(swept) :])]
        self._fits = {
            place: (fit := fits[place]) and fitter.polished(fit) for place in fitter.distinct(fits, starts)
        }
        for place, fit in self._fits.items():
            first = guesses.bounds[place, 0]
            if fit:
                guesses.poses[first], guesses.shortlists[first] = fit.pose, _graph_of(graphs, fit.member)
            if fit or logits[place] < _DOUBTFUL_LOGIT:
                guesses.bounds[place, 1] = first + 1

    def finished(self, results: Iterator[Posed]) -> Iterator[tuple[Posed, Fit | None]]:
        """Takes its jobs' results. Each comes with a flat part's fit, if that holds."""
        for fit, posed in zip(self._fits.values(), results, strict=False):
            if fit and not fit.within(*self._sizes_px):
                continue  # only now that it has explained the looks at its pieces
            if posed.pose[2] > _LEAST_CHECKED_PX:
                doubt = min((1 - self._trust) * posed.evidence, _MOST_DOUBT)
                posed = posed._replace(evidence=posed.evidence - doubt)
            if fit:
                box = fit.box if fit.firm else posed.box
                posed = posed._replace(member=fit.member, box=box, evidence=posed.evidence + fit.evidence)
            yield posed, fit
