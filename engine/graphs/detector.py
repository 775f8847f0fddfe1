"""Finding objects with graphs alone: the published method, `--method graph`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from engine.boxes import suppress
from engine.detection import Detection
from engine.errors import InputError
from engine.examples import ObjectExamples
from engine.graphs.graph import MEMBERS, ObjectGraphs, validated
from engine.graphs.learning import Teacher
from engine.graphs.matching import match_at
from engine.graphs.scanning import scan
from engine.graphs.settings import LEARNED_SIZES, GraphSettings
from engine.pixels import Atlas, turning
from engine.wavelets.plant import Frozen

FEWEST_CANDIDATES, MOST_CANDIDATES = 30, 1500
FINALISTS = 4
"""Graphs that stay in the running for a candidate after the second size."""
SAME_OBJECT_OVERLAP, SAME_OBJECT_INSIDE = 0.3, 0.7
CALIBRATION_IMAGES = 8
MOST_SIZES = 8


class _Description(Frozen):
    roll_deg: float = Field(ge=0, le=180)
    midpoint: float = Field(ge=-1e6, le=1e6)
    softness: float = Field(ge=1e-6, le=1e6)
    sizes: list[Any] = Field(min_length=1, max_length=MOST_SIZES)


class _Found(NamedTuple):
    poses: np.ndarray
    """Centre x, centre y, longer side and roll."""
    boxes: np.ndarray
    similarity: np.ndarray
    """The mean over the sizes."""
    graph: np.ndarray
    member: np.ndarray
    landmarks: np.ndarray


def _boxes(poses: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """Upright boxes around turned ones. Corners are taken as half rounded, as they are on most objects."""
    spans = np.abs(turning(poses[:, 3])) * shapes[:, None]
    sizes = poses[:, 2:3] * (spans.sum(axis=2) + np.linalg.norm(spans, axis=2)) / 2
    return np.column_stack([poses[:, :2] - sizes / 2, sizes])


@dataclass(frozen=True, eq=False)
class GraphDetector:
    """One object's graphs at one or several sizes, smallest first. Graph g shows the same views at each."""

    name: str
    sizes: tuple[ObjectGraphs, ...]
    roll_deg: float
    midpoint: float = 0.0
    """The similarity that scores 0.5."""
    softness: float = 1.0
    """The gain in similarity that multiplies the odds by e."""

    @property
    def graphs(self) -> ObjectGraphs:
        """The largest size, which gives the landmarks and the line drawing."""
        return self.sizes[-1]

    def search(self, atlas: Atlas, min_size: float, max_size: float) -> _Found:
        """Scan with the smallest graphs, then match the best places at every size. Best first."""
        smallest = self.sizes[0]
        peaks = scan(smallest, atlas, min_size, max_size, self.roll_deg)
        shapes = smallest.box_shape(smallest.arrays.starts[peaks[:, 4].astype(int), MEMBERS])
        limit = min(FEWEST_CANDIDATES + len(peaks) // 32, MOST_CANDIDATES)
        poses = peaks[suppress(_boxes(peaks, shapes), peaks[:, 5].copy(), 0.6, 2.0, limit), :4]
        totals: np.ndarray = np.zeros((len(poses), len(smallest)))
        shortlists = np.broadcast_to(np.arange(len(smallest)), totals.shape)
        # The first match only straightens the candidate; each later one starts from the last one's pose.
        for index, graphs in enumerate((smallest, *self.sizes)):
            if index > 2:
                order = np.argsort(-totals, axis=1, kind="stable")[:, :FINALISTS]
                totals = np.take_along_axis(totals, order, axis=1)
                shortlists = np.take_along_axis(shortlists, order, axis=1)
            matches = match_at(graphs, atlas, poses, shortlists)
            poses = matches.poses
            poses[:, 2] = poses[:, 2].clip(min_size, max_size)
            poses[:, 3] = ((poses[:, 3] + 180) % 360 - 180).clip(-self.roll_deg, self.roll_deg)
            if index:
                totals += matches.similarities / len(self.sizes)
        boxes = _boxes(poses, self.graphs.box_shape(matches.member))
        found = _Found(poses, boxes, totals.max(axis=1), matches.graph, matches.member, matches.landmarks)
        kept = suppress(boxes, found.similarity, SAME_OBJECT_OVERLAP, SAME_OBJECT_INSIDE, len(boxes))
        return _Found(*(column[kept] for column in found))

    def detections(self, atlas: Atlas, min_size: float, max_size: float) -> list[Detection]:
        detections = []
        for pose, box, similarity, graph, member, landmarks in zip(
            *self.search(atlas, min_size, max_size), strict=True
        ):
            x, y, side, roll_deg = pose.tolist()
            detection = Detection(
                name=self.name,
                score=float(np.exp(-np.logaddexp(0, (self.midpoint - similarity) / self.softness))),
                box=tuple(box.tolist()),
                center=(x, y),
                roll_deg=roll_deg,
                scale=side / self.graphs.learned_side_px(member),
                view=self.graphs.view(member),
                landmarks=landmarks[: len(self.graphs.nodes(graph))],
                graph_index=int(graph),
            )
            detections.append(detection)
        return detections

    def to_stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """A description for JSON, and named arrays."""
        stored = [graphs.to_stored() for graphs in self.sizes]
        sizes = [description for description, _ in stored]
        description = _Description(
            roll_deg=self.roll_deg, midpoint=self.midpoint, softness=self.softness, sizes=sizes
        )
        arrays = {
            f"{size}.{key}": array for size, (_, own) in enumerate(stored) for key, array in own.items()
        }
        return description.model_dump(mode="json"), arrays

    @classmethod
    def from_stored(cls, name: str, description: Any, arrays: Mapping[str, np.ndarray]) -> "GraphDetector":
        known = validated(_Description, description)
        sizes = tuple(
            ObjectGraphs.from_stored(own, {key.removeprefix(f"{size}."): a for key, a in arrays.items()})
            for size, own in enumerate(known.sizes)
        )
        if len({len(graphs) for graphs in sizes}) > 1:
            raise InputError("The graphs' sizes are damaged.")
        return cls(name, sizes, known.roll_deg, known.midpoint, known.softness)


def detect(
    detectors: Sequence[GraphDetector], image: np.ndarray, min_size: float, max_size: float
) -> list[Detection]:
    """Every candidate of every object in a BGR or grey image."""
    atlas = Atlas([image])
    return [found for detector in detectors for found in detector.detections(atlas, min_size, max_size)]


def _calibrated(detector: GraphDetector, backgrounds: Sequence[np.ndarray]) -> GraphDetector:
    """Put the score's midpoint between the best false matches in the backgrounds and the object's own."""
    box_px, best = detector.sizes[0].geometry.box_px, []
    upright = replace(detector, roll_deg=min(detector.roll_deg, 12))
    for image in backgrounds[:: -(-len(backgrounds) // CALIBRATION_IMAGES)]:
        side = box_px * np.sqrt(image.shape[0] * image.shape[1]) / 200
        best.append(upright.search(Atlas([image]), side, 2 * side).similarity.max(initial=0))
    floor, level = np.mean([graphs.arrays.levels.mean(axis=0) for graphs in detector.sizes], axis=0).tolist()
    own = level - floor
    false = max(float(np.mean(best)) - floor, 0.1 * own)
    # New examples match less well than those learned from, so the midpoint stays close to the false matches.
    clear = max(1.25 * false, false + 4 * float(np.std(best)))
    midpoint = max(min(clear, 0.75 * false + 0.25 * own, 0.75 * own), 0.95 * false)
    return replace(detector, midpoint=floor + midpoint, softness=false / 12)


def learn_detector(
    thing: ObjectExamples,
    sizes: Sequence[GraphSettings] = LEARNED_SIZES,
    roll_deg: float = 15.0,
    mirror: bool = False,
    negatives: Sequence[np.ndarray] = (),
    seed: int = 0,
) -> GraphDetector:
    """Graphs at several sizes from the same frames (§7.1.2), with calibrated scores."""
    if not (0 < len(sizes) <= MOST_SIZES and 0 <= roll_deg <= 180):
        raise InputError(f"Graphs are learned at 1 to {MOST_SIZES} sizes, with a roll from 0 to 180 degrees.")
    if len({settings.scoring for settings in sizes}) > 1:
        raise InputError("All sizes must use the same scoring, since their similarities are averaged.")
    sizes = sorted(sizes, key=lambda settings: settings.object_px)
    teacher, rng = Teacher(thing, sizes[-1], mirror, negatives), np.random.default_rng(seed)
    graphs = tuple(teacher.learn(settings, rng).graphs for settings in sizes)
    return _calibrated(GraphDetector(thing.name, graphs, roll_deg), teacher.background.images)
