"""The default detector: the finder says where, the graph says what and how, and edges make it exact."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import call
from typing import NamedTuple

import numpy as np

from engine.boxes import suppress, voted
from engine.detection import Detection
from engine.finder.cascade import Cascade
from engine.finder.judge import Judge, Opinion, softmax
from engine.finder.pyramid import SMALLEST_OBJECT_PX, candidates
from engine.graphs.graph import MEMBERS, ObjectGraphs
from engine.graphs.matching import match_at
from engine.jit import parallel_map, usable_cores
from engine.pixels import Atlas, is_grey, octaves_for
from engine.refining.shapes import FIRM_SUPPORT, Fit, Shapes

# Evidence is in the judge's log odds.
_HOPELESS_EVIDENCE = -3.0
_CASCADE_WEIGHT, _SECOND_LOOK_WEIGHT = 0.15, 0.65
_SHORTLIST = 3
_MOST_PLACES_PER_LOOK = 48
_EVEN_EVIDENCE, _EVIDENCE_PER_LOG_ODDS = 4, 2
"""The judge learns from as many objects as false places, while a search meets far more of the latter."""
_LEAST_SUPPORT = 0.45
"""The share of a view's edges that must be found for the fit to give the pose."""
_CHANCE_SUPPORT, _EVIDENCE_PER_SUPPORT = 0.55, 25
"""For a flat part, support beyond what clutter gives adds to the evidence."""


class _Scene(NamedTuple):
    atlas: Atlas
    grey: bool
    min_px: float
    max_px: float
    cores: int


class _Guess(NamedTuple):
    graph: int
    member: int
    pose: np.ndarray
    """Centre x, centre y, longer side and roll."""
    landmarks: np.ndarray
    evidence: float
    merit: float
    """Against the other guesses for the same place."""


@dataclass(frozen=True, eq=False)
class Detector:
    """All that is learned about one object."""

    name: str
    cascade: Cascade
    judge: Judge
    graphs: ObjectGraphs
    shapes: Shapes
    colourless: bool
    """Learned from grey images alone, so it ignores colour."""
    graph_weight: float = 5.0
    """The evidence between a graph that fits like background and one that fits like its examples."""

    @cached_property
    def _first_members(self) -> np.ndarray:
        return self.graphs.arrays.starts[:-1, MEMBERS]

    def _look(self, scene: _Scene, boxes: np.ndarray) -> Opinion:
        """In parts, so that all cores have work and memory stays small."""
        most = min(max(-(-len(boxes) // scene.cores), 4), _MOST_PLACES_PER_LOOK)
        parts = parallel_map(
            lambda start: self.judge.look(scene.atlas, scene.grey, boxes[start : start + most]),
            range(0, len(boxes), most),
            scene.cores,
        )
        return parts[0] if len(parts) == 1 else Opinion(*map(np.concatenate, zip(*parts, strict=True)))

    def find(self, scene: _Scene, places: np.ndarray) -> list[Detection]:
        """From the cascade's places (rows of box and score) to detections. Each step passes on fewer."""
        if not len(places):
            return []
        opinion = self._look(scene, places[:, :4])
        evidence = opinion.logits + _CASCADE_WEIGHT * places[:, 4]
        chosen = suppress(opinion.boxes, evidence, max_overlap=0.45, limit=_worth_pursuing(evidence))
        boxes = voted(opinion.boxes, evidence, chosen, min_overlap=0.4, sharpness=0.15)

        opinion = self._look(scene, boxes)  # now that the object is centred
        boxes = boxes + _SECOND_LOOK_WEIGHT * (opinion.boxes - boxes)
        evidence = evidence[chosen] + _SECOND_LOOK_WEIGHT * (opinion.logits - evidence[chosen])
        # A box is only an estimate, so one beyond the size range fades out rather than being cut off.
        sides_px = boxes[:, 2:].max(axis=1)
        excess = np.maximum(scene.min_px / sides_px, sides_px / scene.max_px)
        evidence -= 12 * np.log(np.maximum(excess / 1.1, 1))
        chosen = suppress(boxes, evidence, max_overlap=0.35, max_inside=0.7, limit=_worth_pursuing(evidence))
        return self._matched(
            scene.atlas, Opinion(*(part[chosen] for part in opinion)), boxes[chosen], evidence[chosen]
        )

    def _matched(
        self, atlas: Atlas, opinion: Opinion, boxes: np.ndarray, evidence: np.ndarray
    ) -> list[Detection]:
        """Match the likeliest graphs at each place, and for each of its likely rolls."""
        place, roll_deg, roll_logits = _likely_rolls(opinion, self.judge.roll_bins_deg)
        poses = np.column_stack([opinion.centres[place], opinion.sides_px[place], roll_deg])
        chances = softmax(opinion.members)[place]
        shortlists = np.argsort(-np.add.reduceat(chances, self._first_members, axis=1))[:, :_SHORTLIST]
        matches, _, landmarks = match_at(self.graphs, atlas, poses, shortlists)
        evidence = evidence[place] + self.graph_weight * (np.minimum(matches.fit, 1) - 0.5)
        merits = matches.fit + 0.1 * roll_logits
        guesses: list[list[_Guess]] = [[] for _ in boxes]
        for n in np.argsort(-merits).tolist():
            graph = int(matches.graph[n])
            views, nodes = self.graphs.rows(graph, MEMBERS), landmarks[n, : len(self.graphs.nodes(graph))]
            member = views.start + int(chances[n, views].argmax())  # the judge tells these apart better
            guesses[place[n]].append(
                _Guess(graph, member, poses[n], nodes, float(evidence[n]), float(merits[n]))
            )
        return [self._refined(atlas, box, own) for box, own in zip(boxes, guesses, strict=True)]

    def _refined(self, atlas: Atlas, box: np.ndarray, guesses: list[_Guess]) -> Detection:
        """The best of one place's guesses, made exact where its edges are found."""
        shapes, guess = self.shapes, guesses[0]
        fit = Fit(guess.pose, 0.0, 0.0)
        if shapes.edges.size and guess.evidence > (_HOPELESS_EVIDENCE if shapes.flat else _EVEN_EVIDENCE):
            fits = shapes.refine(atlas, [one.member for one in guesses], [one.pose for one in guesses])
            pairs = zip(guesses, fits, strict=True)
            guess, fit = max(
                pairs, key=lambda pair: pair[0].merit + 4 * (pair[1].agreement + pair[1].support)
            )
        x, y, side_px, roll_deg = (fit.pose if fit.support >= _LEAST_SUPPORT else guess.pose).tolist()
        edge_evidence = _EVIDENCE_PER_SUPPORT * max(0.0, fit.support - _CHANCE_SUPPORT) if shapes.flat else 0
        return Detection(
            name=self.name,
            score=self._score(guess.evidence + edge_evidence),
            box=tuple((shapes.box(guess.member, fit.pose) if fit.support >= FIRM_SUPPORT else box).tolist()),
            center=(x, y),
            roll_deg=(roll_deg + 180) % 360 - 180,
            scale=side_px / self.graphs.learned_side_px(guess.member),
            view=self.graphs.view(guess.member),
            landmarks=guess.landmarks,
            graph_index=guess.graph,
        )

    def _score(self, evidence: float) -> float:
        # A distinctive cut-out scores so high that a middling place is more likely a look-alike.
        even = max(_EVEN_EVIDENCE, 0.6 * self.judge.typical_logit if self.shapes.edges.size else 0)
        return 1 / (1 + math.exp(min(max((even - evidence) / _EVIDENCE_PER_LOG_ODDS, -30), 30)))


def _worth_pursuing(evidence: np.ndarray) -> int:
    """How many of the best places go on: all likely ones, a few doubtful ones, and always the very best."""
    likely, hopeful = int((evidence > 1).sum()), int((evidence > _HOPELESS_EVIDENCE).sum())
    return int(max(1, min(hopeful, likely + 1 + len(evidence) // 8)))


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


def detect(
    detectors: Sequence[Detector], image: np.ndarray, min_px: float, max_px: float, most_places: int | None
) -> list[Detection]:
    """Every candidate of every object."""
    atlas, grey, found = Atlas([image], octaves_for(max_px / SMALLEST_OBJECT_PX)), is_grey(image), []
    for as_grey in (False, True):
        if group := [detector for detector in detectors if (grey or detector.colourless) == as_grey]:
            scene = _Scene(atlas, as_grey, min_px, max_px, max(1, usable_cores() // len(group)))
            places = candidates([detector.cascade for detector in group], atlas, as_grey, min_px, max_px)
            jobs = [
                partial(detector.find, scene, rows[:most_places])
                for detector, rows in zip(group, places, strict=True)
            ]
            found += [one for part in parallel_map(call, jobs) for one in part]
    return found
