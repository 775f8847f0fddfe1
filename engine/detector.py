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
from engine.refining.shapes import FIRM_SUPPORT, Shapes
from engine.tune import E

_HOPELESS_EVIDENCE = E("HL", -3.0)
_SHORTLIST = 3
_MOST_PLACES_PER_LOOK = 48
_EVEN_EVIDENCE, _EVIDENCE_PER_LOG_ODDS = E("MID", 4), E("SOFT", 2)
"""The judge learns from as many objects as false places, while a search meets far more of the latter."""
_LEAST_SUPPORT = 0.45
"""The share of a view's edges that must be found for the fit to give the pose."""
DEBUG: dict = {}


class _Scene(NamedTuple):
    atlas: Atlas
    grey: bool
    min_px: float
    max_px: float
    cores: int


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
    graph_weight: float = E("GR", 5.0)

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
        evidence = opinion.logits + E("CW", 0.15) * places[:, 4]
        chosen = suppress(opinion.boxes, evidence, E("N2X", 0.45), limit=_worth_pursuing(evidence))
        boxes, evidence = voted(opinion.boxes, evidence, chosen, 0.4, E("VT", 0.15)), evidence[chosen]

        opinion = self._look(scene, boxes)  # now that the object is centred
        boxes = 0.4 * boxes + 0.6 * opinion.boxes
        sides_px = boxes[:, 2:].max(axis=1)
        beyond_range = np.maximum(np.maximum(scene.min_px / sides_px, sides_px / scene.max_px) / 1.1, 1)
        evidence = 0.35 * evidence + 0.65 * opinion.logits - 12 * np.log(beyond_range)
        chosen = suppress(boxes, evidence, 0.35, 0.7, limit=_worth_pursuing(evidence))
        return self._matched(
            scene.atlas, Opinion(*(part[chosen] for part in opinion)), boxes[chosen], evidence[chosen]
        )

    def _matched(
        self, atlas: Atlas, opinion: Opinion, boxes: np.ndarray, evidence: np.ndarray
    ) -> list[Detection]:
        """Match the graphs at each place, and refine the sure ones. Of several rolls, the best fit stays."""
        place, roll_deg, roll_logits = _likely_rolls(opinion, self.judge.roll_bins_deg)
        poses = np.column_stack([opinion.centres[place], opinion.sides_px[place], roll_deg])
        chances = softmax(opinion.members)[place]
        graph_chances = np.add.reduceat(chances, self._first_members, axis=1)
        matches, moved, landmarks = match_at(
            self.graphs, atlas, poses, np.argsort(-graph_chances)[:, :_SHORTLIST]
        )
        evidence = evidence[place] + self.graph_weight * (np.minimum(matches.fit, 1) - 0.5)
        poses, merits, found = (poses + moved) / 2, matches.fit + 0.1 * roll_logits, []
        for index, box in enumerate(boxes):
            guesses = np.flatnonzero(place == index)
            n, fit = guesses[0], None
            if len(guesses) > 1:
                guesses = guesses[np.argsort(-merits[guesses])]
                n = guesses[0]
            if self.shapes.edges.size and evidence[n] > (_HOPELESS_EVIDENCE if self.shapes.flat else 1):
                fits = self.shapes.refine(atlas, matches.member[guesses].tolist(), poses[guesses])
                n, fit = max(
                    zip(guesses, fits, strict=True), key=lambda pair: merits[pair[0]] + 4 * sum(pair[1][1:])
                )
            graph, member, pose, total = (
                int(matches.graph[n]),
                int(matches.member[n]),
                poses[n],
                float(evidence[n]),
            )
            if fit is not None and fit.support >= _LEAST_SUPPORT:
                pose, box = (
                    fit.pose,
                    self.shapes.box(member, fit.pose) if fit.support >= FIRM_SUPPORT else box,
                )
                total += 25 * max(0.0, fit.support - 0.55) if self.shapes.flat else 0
            x, y, side_px, roll = pose.tolist()
            found.append(
                Detection(
                    name=self.name,
                    score=self._score(total),
                    box=tuple(box.tolist()),
                    center=(x, y),
                    roll_deg=(roll + 180) % 360 - 180,
                    scale=side_px / self.graphs.learned_side_px(member),
                    view=self.graphs.view(member),
                    landmarks=landmarks[n, : len(self.graphs.nodes(graph))],
                    graph_index=graph,
                )
            )
            if E("DBG", 0):
                nodes = found[-1].landmarks
                DEBUG[id(nodes)] = (
                    total,
                    evidence[n],
                    matches.fit[n],
                    fit.agreement if fit else 0,
                    fit.support if fit else 0,
                    chances[n],
                    poses[n],
                    nodes,
                )
        return found

    def _score(self, evidence: float) -> float:
        # A distinctive cut-out scores so high that a middling place is more likely a look-alike.
        even = max(_EVEN_EVIDENCE, E("TY", 0.6) * self.judge.typical_logit if self.shapes.edges.size else 0)
        return 1 / (1 + math.exp(min(max((even - evidence) / _EVIDENCE_PER_LOG_ODDS, -30), 30)))


def _worth_pursuing(evidence: np.ndarray) -> int:
    """How many of the best places go on: all likely ones, a few doubtful ones, and always the very best."""
    likely, hopeful = int((evidence > 1).sum()), int((evidence > _HOPELESS_EVIDENCE).sum())
    return int(max(1, min(hopeful, likely + 2 + len(evidence) // int(E("DF2", 8)))))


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


def detect(detectors: Sequence[Detector], image: np.ndarray, min_px: float, max_px: float) -> list[Detection]:
    """Every candidate of every object."""
    atlas, grey, found = Atlas([image], octaves_for(max_px / SMALLEST_OBJECT_PX)), is_grey(image), []
    for as_grey in (False, True):
        if group := [detector for detector in detectors if (grey or detector.colourless) == as_grey]:
            scene = _Scene(atlas, as_grey, min_px, max_px, max(1, usable_cores() // len(group)))
            places = candidates([detector.cascade for detector in group], atlas, as_grey, min_px, max_px)
            jobs = [partial(detector.find, scene, rows) for detector, rows in zip(group, places, strict=True)]
            found += [one for part in parallel_map(call, jobs) for one in part]
    return found
