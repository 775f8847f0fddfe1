"""The default detector: the finder says where, the graph says what and how, and edges make it exact."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from engine.boxes import overlaps
from engine.detection import CLAIMING_SCORE, Detection
from engine.finder.cascade import Cascade
from engine.finder.judge import SCORE, Judge
from engine.finder.pyramid import SMALLEST_OBJECT_PX, candidates
from engine.finder.sifting import after_first_look, after_second_look, hopeless_evidence
from engine.graphs.graph import ObjectGraphs
from engine.jit import parallel_map, usable_cores
from engine.pixels import Atlas, is_grey, octaves_for
from engine.posing import Posed, most_gain, pose_all, with_edge_places
from engine.refining.settling import Fit, Fitter
from engine.refining.shapes import Shapes

_EVEN_EVIDENCE, _EVIDENCE_PER_LOG_ODDS = 5.5, 2
"""The judge learns from as many objects as false places, while a search meets far more of the latter."""
_MOST_LOG_ODDS = 30


class _Scene(NamedTuple):
    atlas: Atlas
    grey: bool
    min_px: float
    max_px: float
    cores: int
    hopeless: float
    least_log_odds: float


class _Find(NamedTuple):
    detection: Detection
    flat_fit: Fit | None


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

    def _look(self, scene: _Scene, boxes: np.ndarray) -> np.ndarray:
        parts = min(scene.cores, len(boxes) // 4)
        if parts < 2:
            return self.judge.look(scene.atlas, scene.grey, boxes)
        look = partial(self.judge.look, scene.atlas, scene.grey)
        return np.concatenate(parallel_map(look, np.array_split(boxes, parts), parts))

    def _judged(self, scene: _Scene, places: np.ndarray) -> np.ndarray:
        """The judge's answers that are worth posing."""
        rows = after_first_look(self._look(scene, places[:, :4]), places, scene.hopeless)
        answers = after_second_look(
            self._look(scene, rows[:, :4]), rows, scene.min_px, scene.max_px, scene.hopeless
        )
        least = self._even_evidence + _EVIDENCE_PER_LOG_ODDS * scene.least_log_odds
        return answers[answers[:, SCORE] + most_gain(self.shapes, self.graph_weight) >= least]

    def finds(self, scene: _Scene, places: np.ndarray) -> list[_Find]:
        """From the cascade's places, which are rows of a box and its score."""
        opinion, bins_deg = self.judge.opinion(self._judged(scene, places)), self.judge.roll_bins_deg
        opinion = with_edge_places(opinion, self.shapes, self.judge, *scene[:4])
        if not len(opinion.logits):
            return []
        posed = pose_all(self.graphs, self.shapes, scene.atlas, opinion, bins_deg, self.graph_weight)
        return [_Find(self._detection(one), one.flat_fit) for one in posed]

    def rehearse(self, image: np.ndarray) -> None:
        """Pose the object in the image's middle, as if it were there."""
        atlas, (height, width) = Atlas([image]), image.shape[:2]
        box = np.array([[width / 3, height / 3, height / 3, height / 3]])
        opinion = self.judge.opinion(self.judge.look(atlas, False, box))._replace(logits=np.full(1, 20.0))
        (posed,) = pose_all(self.graphs, self.shapes, atlas, opinion, self.judge.roll_bins_deg, 0)
        Fitter(self.shapes, atlas, self.judge.max_roll_deg).rehearse(posed.pose)

    def _detection(self, posed: Posed) -> Detection:
        x, y, side_px, roll_deg = posed.pose.tolist()
        return Detection(
            name=self.name,
            score=self._score(posed.evidence),
            box=tuple(posed.box.tolist()),
            center=(x, y),
            roll_deg=(roll_deg + 180) % 360 - 180,
            scale=side_px / self.graphs.learned_side_px(posed.member),
            view=self.graphs.view(posed.member),
            landmarks=posed.landmarks,
            graph_index=posed.graph,
        )

    @property
    def _even_evidence(self) -> float:
        # A distinctive cut-out scores so high that a middling place is more likely a look-alike.
        return max(_EVEN_EVIDENCE, 2.7 + 0.6 * self.judge.typical_logit if self.shapes.edges.size else 0)

    def _score(self, evidence: float) -> float:
        log_odds = (evidence - self._even_evidence) / _EVIDENCE_PER_LOG_ODDS
        return 1 / (1 + math.exp(min(max(-log_odds, -_MOST_LOG_ODDS), _MOST_LOG_ODDS)))


def _without_pieces(finds: list[_Find]) -> list[Detection]:
    """Drop a flat part that is made of a likelier one's edges, as a bar is of a bracket's arm."""
    fitted = sorted(((one, fit) for one, fit in finds if fit), key=lambda find: -find[0].score)
    boxes, kept = np.array([fit.box for _, fit in fitted]), np.zeros(len(fitted), bool)
    for n, (one, fit) in enumerate(fitted):
        rivals = (fitted[m] for m in np.flatnonzero(kept & (overlaps(boxes[n : n + 1], boxes)[0] > 0)))
        kept[n] = not any(
            other.name != one.name and other.score > CLAIMING_SCORE and fit.rests_on(better)
            for other, better in rivals
        )
    return [one for one, _ in compress(fitted, kept)] + [one for one, fit in finds if not fit]


def detect(
    detectors: Sequence[Detector],
    image: np.ndarray,
    min_px: float,
    max_px: float,
    least_score: float,
    most_places: int | None,
) -> list[Detection]:
    """Every object's candidates, less some that cannot reach `least_score`, which is below 1."""
    atlas, grey = Atlas([image], octaves_for(max_px / SMALLEST_OBJECT_PX)), is_grey(image)
    cores, jobs = max(1, usable_cores() // len(detectors)), []
    least_log_odds = math.log(least_score / (1 - least_score)) if least_score > 1e-9 else -math.inf
    for as_grey in (False, True):
        if group := [detector for detector in detectors if (grey or detector.colourless) == as_grey]:
            hopeless = hopeless_evidence(len(detectors))
            scene = _Scene(atlas, as_grey, min_px, max_px, cores, hopeless, least_log_odds)
            places = candidates([detector.cascade for detector in group], atlas, as_grey, min_px, max_px)
            jobs += [
                (detector, scene, rows[:most_places]) for detector, rows in zip(group, places, strict=True)
            ]
    jobs.sort(key=lambda job: -len(job[2]))  # so that the cores finish together
    return _without_pieces(list(chain(*parallel_map(lambda job: job[0].finds(*job[1:]), jobs))))
