"""The default detector: the finder says where, the graph says what and how, and edges make it exact."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine.boxes import suppress
from engine.detection import Detection
from engine.finder.cascade import Cascade
from engine.finder.judge import Judge, Opinion, softmax
from engine.finder.pyramid import candidates
from engine.graphs.graph import MEMBERS, ObjectGraphs
from engine.graphs.matching import match_at
from engine.jit import parallel_map, usable_cores
from engine.pixels import Atlas, is_grey, octaves_for
from engine.refining.shapes import Shapes
from engine.tune import E

_HOPELESS_LOGIT = E("HL", -4.0)
_SHORTLIST = 3
_MOST_PLACES_PER_JOB = 48
_REFINED_FROM_SCORE = E("RF", 0.3)
_LEAST_SUPPORT = 0.5
"""The share of a view's edges that must be found for the fitted pose to replace the estimated one."""
DEBUG: dict = {}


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
    graph_weight: float = E("GR", 4.0)

    @cached_property
    def _first_members(self) -> np.ndarray:
        return self.graphs.arrays.starts[:-1, MEMBERS]

    def examine(
        self,
        atlas: Atlas,
        grey: bool,
        boxes: np.ndarray,
        evidence: np.ndarray,
        size_range: tuple[float, float],
    ) -> list[Detection]:
        """Take a second look at promising boxes, match the graphs there, and refine the sure ones."""
        opinion = self.judge.look(atlas, grey, boxes)
        boxes = (boxes + 2 * opinion.boxes) / 3
        place, roll_deg, roll_logits = _likely_rolls(opinion, self.judge.roll_bins_deg)
        poses = np.column_stack([opinion.centres[place], opinion.sides_px[place], roll_deg])
        chances = softmax(opinion.members)[place]
        shortlists = np.argsort(-np.add.reduceat(chances, self._first_members, axis=1), axis=1)[
            :, :_SHORTLIST
        ]
        matches, moved, landmarks = match_at(self.graphs, atlas, poses, shortlists)
        sides_px = boxes[place, 2:].max(axis=1)
        beyond_range = np.log(
            np.maximum(np.maximum(size_range[0] / sides_px, sides_px / size_range[1]) / 1.1, 1)
        )
        first = evidence[place]
        evidence = (
            (evidence + 0.65 * opinion.logits)[place]
            + self.graph_weight * (np.minimum(matches.fit, 1) - 0.5)
            - 12 * beyond_range
        )
        scores = 1 / (1 + np.exp(-(evidence - E("MID", 4)) / E("SOFT", 2)))
        best: dict[int, tuple[float, Detection]] = {}
        for n in range(len(place)):
            member, pose, box = int(matches.member[n]), (poses[n] + moved[n]) / 2, boxes[place[n]]
            merit = matches.fit[n] + 0.1 * roll_logits[n]
            support = 0.0
            if scores[n] >= _REFINED_FROM_SCORE:
                fitted, support = self.shapes.refine(atlas, member, pose)
                merit += 3 * support
                if support >= _LEAST_SUPPORT and _is_near(fitted, pose):
                    pose, box = fitted, self.shapes.box(member, fitted) if support > E("BS", 0.7) else box
            x, y, side_px, roll = pose.tolist()
            graph, scale = int(matches.graph[n]), side_px / self.graphs.learned_side_px(member)
            nodes = landmarks[n, : len(self.graphs.nodes(graph))]
            found = Detection(
                self.name,
                float(scores[n]),
                tuple(box.tolist()),
                (x, y),
                (roll + 180) % 360 - 180,
                scale,
                self.graphs.view(member),
                nodes,
                graph,
            )
            if E("DBG", 0):
                DEBUG[id(nodes)] = (
                    first[n],
                    opinion.logits[place[n]],
                    matches.fit[n],
                    beyond_range[n],
                    support,
                    chances[n].max(),
                    chances[n].argmax(),
                    nodes,
                )
            if place[n] not in best or merit > best[place[n]][0]:
                best[place[n]] = merit, found
        return [found for _, found in best.values()]


def _is_near(fitted: np.ndarray, pose: np.ndarray) -> bool:
    x, y, side, roll_deg = np.abs(fitted - pose).tolist()
    return bool(max(x, y, side / 1.5) < 0.1 * pose[2] and roll_deg < 15)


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


def _jobs(counts: Sequence[int]) -> list[tuple[int, slice]]:
    """Each object's places, cut up so that all cores have work and memory stays small."""
    most = min(max(sum(counts) // usable_cores() + 1, 4), _MOST_PLACES_PER_JOB)
    return [
        (index, slice(start, start + most))
        for index, count in enumerate(counts)
        for start in range(0, count, most)
    ]


def detect(detectors: Sequence[Detector], image: np.ndarray, min_px: float, max_px: float) -> list[Detection]:
    """Every candidate of every object."""
    atlas, grey = Atlas([image], octaves_for(max_px / 32)), is_grey(image)
    greys = [grey or detector.colourless for detector in detectors]
    places: list[np.ndarray] = [np.empty(0)] * len(detectors)
    for kind in set(greys):
        chosen = [index for index in range(len(detectors)) if greys[index] == kind]
        for index, rows in zip(
            chosen,
            candidates([detectors[i].cascade for i in chosen], atlas, kind, min_px, max_px),
            strict=True,
        ):
            places[index] = rows

    def first_look(job: tuple[int, slice]) -> None:
        index, part = job
        rows = places[index][part]
        opinion = detectors[index].judge.look(atlas, greys[index], rows[:, :4])
        rows[:, :4], rows[:, 4] = opinion.boxes, 0.35 * opinion.logits + E("CW", 0.05) * rows[:, 4]

    def examine(job: tuple[int, slice]) -> list[Detection]:
        index, part = job
        rows = places[index][part]
        return detectors[index].examine(atlas, greys[index], rows[:, :4], rows[:, 4], (min_px, max_px))

    parallel_map(first_look, _jobs(list(map(len, places))))
    for index, rows in enumerate(places):
        hopeful = max(np.count_nonzero(rows[:, 4] > 0.35 * _HOPELESS_LOGIT), 1)
        places[index] = rows[suppress(rows[:, :4], rows[:, 4], 0.5, limit=min(hopeful, len(rows) // 2 + 2))]
    jobs = _jobs(list(map(len, places)))
    found: list[list[Detection]] = [[] for _ in detectors]
    for (index, _), part in zip(jobs, parallel_map(examine, jobs), strict=True):
        found[index] += part
    return [
        group[i]
        for group in found
        if group
        for i in suppress(
            np.array([one.box for one in group]),
            np.array([one.score for one in group]),
            E("N3", 0.35),
            E("N4", 0.7),
        )
    ]
