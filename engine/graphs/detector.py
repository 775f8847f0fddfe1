"""Finding objects with graphs alone: the published method, `--method graph`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field, ValidationError
from scipy.special import expit

from engine.boxes import suppress
from engine.detection import Detection
from engine.errors import InputError
from engine.examples import ObjectExamples
from engine.graphs.graph import ObjectGraphs
from engine.graphs.learning import Teacher
from engine.graphs.matching import Matches, match_patches
from engine.graphs.patches import grey_levels
from engine.graphs.scanning import scan
from engine.graphs.settings import LEARNED, PLAIN, GraphSettings
from engine.pixels import Atlas, turning
from engine.wavelets.plant import Frozen

LEARNED_SIZES = tuple(
    LEARNED.changed(object_px=size, features=count, patches=600, max_graphs=36)
    for size, count in ((28, 96), (44, 192), (64, 192))
)
"""The smallest graphs scan the image; all sizes then judge each candidate."""
PLAIN_SIZES = (PLAIN.changed(max_graphs=24),)
SMALLEST_SIZE_PX = 12
CANDIDATES = 60
"""Per object and 640 × 480 pixels, at least."""


class Calibration(Frozen):
    """What a detector needs beside its graphs."""

    roll_deg: float = Field(ge=0, le=180)
    midpoint: float = Field(ge=-1e6, le=1e6)
    """The evidence that scores 0.5."""
    softness: float = Field(ge=1e-6, le=1e6)
    """The evidence that multiplies the odds by e."""
    sizes: list[Any] = Field(min_length=1, max_length=8)


class _Found(NamedTuple):
    poses: np.ndarray
    """Centre x, centre y, longer side and roll."""
    evidence: np.ndarray
    graph: np.ndarray
    member: np.ndarray
    landmarks: np.ndarray


def _moved(poses: np.ndarray, matches: Matches, box_px: float) -> tuple[np.ndarray, np.ndarray]:
    """The poses after matching, and the landmarks in the image."""
    linear = (turning(poses[:, 3]) * (poses[:, 2] / box_px)[:, None, None]).transpose(0, 2, 1)
    centres = poses[:, :2] + (matches.shift[:, None] @ linear)[:, 0]
    moved = np.column_stack([centres, poses[:, 2] * matches.scale, poses[:, 3] + matches.roll_deg])
    return moved, poses[:, None, :2] + matches.landmarks @ linear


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
    softness: float = 1.0

    @property
    def graphs(self) -> ObjectGraphs:
        """The largest size, which gives the landmarks and the line drawing."""
        return self.sizes[-1]

    def search(self, atlas: Atlas, min_size: float, max_size: float) -> _Found:
        """Scan with the smallest graphs, then match the best places elastically at every size."""
        peaks = scan(self.sizes[0], atlas, min_size, max_size, self.roll_deg)
        limit = int(CANDIDATES * max(1, atlas.sizes[0].prod() / (640 * 480)))
        shapes = self.sizes[0].box_shape(self.sizes[0].arrays.starts[peaks[:, 4].astype(int), 3])
        poses = peaks[suppress(_boxes(peaks, shapes), peaks[:, 5], 0.6, limit=limit), :4]
        return self.judge(atlas, poses, (min_size, max_size))

    def judge(self, atlas: Atlas, poses: np.ndarray, size_range: tuple[float, float]) -> _Found:
        """Match candidates at every size, each time from the pose that the last match found."""
        totals = np.zeros((len(poses), len(self.graphs)))
        shortlists = np.broadcast_to(np.arange(len(self.graphs)), totals.shape)
        for index, graphs in enumerate((self.sizes[0], *self.sizes)):
            patches = grey_levels(graphs.geometry.cut(atlas, np.zeros(len(poses)), poses))
            if index > 2:
                order = np.argsort(-totals, axis=1, kind="stable")[:, :3]
                totals, shortlists = (
                    np.take_along_axis(table, order, axis=1) for table in (totals, shortlists)
                )
            matches = match_patches(graphs, patches, shortlists)
            poses, landmarks = _moved(poses, matches, graphs.geometry.box_px)
            poses[:, 2] = poses[:, 2].clip(*size_range)
            if self.roll_deg < 180:
                poses[:, 3] = poses[:, 3].clip(-self.roll_deg, self.roll_deg)
            if index:
                totals += matches.similarities / len(self.sizes)
        return _Found(poses, totals.max(axis=1), matches.graph, matches.member, landmarks)


def detect(
    detectors: Sequence[GraphDetector], image: np.ndarray, min_size: float, max_size: float
) -> list[Detection]:
    atlas = Atlas([image])
    out = []
    for detector in detectors:
        found = detector.search(atlas, min_size, max_size)
        boxes = _boxes(found.poses, detector.graphs.box_shape(found.member))
        for i in suppress(boxes, found.evidence, 0.3, 0.7):
            out.append(
                Detection(
                    detector.name,
                    found.evidence[i],
                    tuple(boxes[i]),
                    tuple(found.poses[i, :2]),
                    found.poses[i, 3],
                    1,
                    detector.graphs.view(found.member[i]),
                    found.landmarks[i],
                    found.graph[i],
                )
            )
    return out


def learn_detector(thing, sizes=LEARNED_SIZES, roll_deg=15.0, mirror=False, negatives=(), seed=0):
    teacher, rng = Teacher(thing, sizes[-1], mirror, negatives), np.random.default_rng(seed)
    return GraphDetector(
        thing.name, tuple(teacher.learn(settings, rng).graphs for settings in sizes), roll_deg
    )
