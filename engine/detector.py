"""The default detector: the finder says where, the graph says what and how, and edges make it exact."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from operator import call

import numpy as np

from engine.boxes import overlaps
from engine.cores import parallel_map
from engine.detection import CLAIMING_SCORE, Detection
from engine.finder.cascade import Cascade
from engine.finder.judge import SCORE, Judge, look_all
from engine.finder.pyramid import SMALLEST_OBJECT_PX, candidates
from engine.finder.sifting import after_first_look, after_second_look, hopeless_evidence
from engine.graphs.graph import ObjectGraphs
from engine.pixels import Atlas, octaves_for
from engine.posing import Posed, Posing, is_swept, most_gain
from engine.refining.settling import Fit, Fitter
from engine.refining.shapes import Shapes

_EVEN_EVIDENCE, _EVIDENCE_PER_LOG_ODDS = 5.5, 2
"""The judge learns from as many objects as false places, while a search meets far more of the latter."""
_MOST_LOG_ODDS = 30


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

    def worth_posing(self, answers: np.ndarray, least_log_odds: float) -> np.ndarray:
        least = self._even_evidence + _EVIDENCE_PER_LOG_ODDS * least_log_odds
        return answers[answers[:, SCORE] >= least - most_gain(self.shapes, self.graph_weight)]

    def posing(self, atlas: Atlas, grey: bool, answers: np.ndarray, sizes_px: tuple[float, float]) -> Posing:
        return Posing(self.graphs, self.shapes, self.judge, self.graph_weight, atlas, grey, answers, sizes_px)

    def rehearse(self, image: np.ndarray) -> None:
        """Pose the object in the image's middle, as if it were there."""
        atlas, (height, width) = Atlas([image]), image.shape[:2]
        answers = self.judge.look(atlas, False, np.array([[width / 3, height / 3, height / 3, height / 3]]))
        answers[:, SCORE] = 20
        posed = self.posing(atlas, False, answers, (1, 1)).jobs[0]()  # sizes too small to sweep
        if self.shapes.flat:
            Fitter(self.shapes, atlas, False, self.judge.max_roll_deg).rehearse(posed.pose)

    def detection(self, posed: Posed) -> Detection:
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

    @cached_property
    def _even_evidence(self) -> float:
        # A distinctive cut-out scores so high that a middling place is more likely a look-alike.
        return max(_EVEN_EVIDENCE, 2.7 + 0.6 * self.judge.typical_logit if self.shapes.edges.size else 0)

    def _score(self, evidence: float) -> float:
        log_odds = (evidence - self._even_evidence) / _EVIDENCE_PER_LOG_ODDS
        return 1 / (1 + math.exp(min(max(-log_odds, -_MOST_LOG_ODDS), _MOST_LOG_ODDS)))


def _without_pieces(finds: list[tuple[Detection, Fit | None]]) -> list[Detection]:
    """Drop a flat part that is made of a likelier one's edges, as a bar is of a bracket's arm."""
    fitted = sorted(((one, fit) for one, fit in finds if fit), key=lambda find: -find[0].score)
    if len(fitted) < 2:
        return [one for one, _ in finds]
    boxes, kept = np.array([fit.box for _, fit in fitted]), np.zeros(len(fitted), bool)
    for n, (one, fit) in enumerate(fitted):
        rivals = (fitted[m] for m in np.flatnonzero(kept & (overlaps(boxes[n : n + 1], boxes)[0] > 0)))
        kept[n] = not any(
            other.name != one.name and other.score > CLAIMING_SCORE and fit.rests_on(better)
            for other, better in rivals
        )
    return [one for one, _ in compress(fitted, kept)] + [one for one, fit in finds if not fit]


def _judged(
    detectors: tuple[Detector, ...],
    atlas: Atlas,
    grey: bool,
    sizes_px: tuple[float, float],
    hopeless: float,
    most_places: int | None,
) -> list[np.ndarray]:
    """For each object, the judge's answers that remain after the scan and two looks."""

    def looked_at(boxes: list[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return zip(look_all([one.judge for one in detectors], atlas, grey, boxes), boxes, strict=True)

    places = candidates(tuple(one.cascade for one in detectors), atlas, grey, *sizes_px)
    rows = [after_first_look(*pair, hopeless) for pair in looked_at([own[:most_places] for own in places])]
    return [after_second_look(*pair, *sizes_px, hopeless) for pair in looked_at(rows)]


def detect(
    detectors: Sequence[Detector],
    image: np.ndarray,
    min_px: float,
    max_px: float,
    least_score: float,
    most_places: int | None,
) -> list[Detection]:
    """Every object's candidates, less some that cannot reach `least_score`, which is below 1."""
    atlas, posings = Atlas([image], octaves_for(max_px / SMALLEST_OBJECT_PX)), []
    image_is_grey, hopeless = atlas.is_grey(), hopeless_evidence(len(detectors))
    least_log_odds = math.log(least_score / (1 - least_score)) if least_score > 1e-9 else -math.inf
    for grey in (False, True):
        if group := tuple(one for one in detectors if (image_is_grey or one.colourless) == grey):
            judged = _judged(group, atlas, grey, (min_px, max_px), hopeless, most_places)
            for one, answers in zip(group, judged, strict=True):
                answers = one.worth_posing(answers, least_log_odds)
                if len(answers) or is_swept(one.shapes, one.judge):
                    posings.append((one, one.posing(atlas, grey, answers, (min_px, max_px))))
    results = iter(parallel_map(call, [job for _, posing in posings for job in posing.jobs]))
    return _without_pieces(
        [(one.detection(posed), fit) for one, posing in posings for posed, fit in posing.finished(results)]
    )
