"""Average precision, precision and recall at IoU 0.5, by COCO's rules."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pycocotools import mask as coco_masks

from acquisition.dataset import Dataset, LabelledImage
from engine.detection import Detection
from engine.examples import Box

MIN_IOU = 0.5
MAX_DETECTIONS = 100
"""Per image and object, best first, as in COCO."""


class Found(NamedTuple):
    """As much of a detection as scoring needs."""

    name: str
    score: float
    box: Box


class Case(NamedTuple):
    """A box in an image. For a label, the score is that of the detection that found it, or 0."""

    score: float
    image: LabelledImage
    box: Box


@dataclass(frozen=True)
class ObjectScore:
    """The figures for one object. One that is undefined, such as recall without labels, is NaN."""

    name: str
    ap50: float
    precision: float
    recall: float
    label_count: int
    misses: list[Case]
    """Labels not found at the threshold, worst first."""
    false_matches: list[Case]
    """Detections at or above the threshold that match no label, worst first."""
    curve: np.ndarray
    """Rows of score, recall and precision, one for each detection, best first."""


def _match(
    name: str, image: LabelledImage, detections: Sequence[Detection | Found]
) -> tuple[list[tuple[Case, bool]], list[Case]]:
    """Each detection off the crowd regions with whether it is a hit, and the labels never found."""
    found = sorted((each for each in detections if each.name == name), key=lambda each: -each.score)
    found = found[:MAX_DETECTIONS]
    labels = [label for label in image.labels if label.name == name]
    crowd = np.array([label.crowd for label in labels], bool)
    overlaps = np.zeros((len(found), len(labels)))
    if overlaps.size:
        boxes = (
            np.array([each.box for each in found], float),
            np.array([label.box for label in labels], float),
        )
        overlaps = coco_masks.iou(*boxes, crowd.astype(np.uint8))
    waiting, judged = ~crowd, []
    for detection, overlap in zip(found, overlaps, strict=True):
        if (overlap[waiting] >= MIN_IOU).any():
            best = np.argsort(overlap * waiting, kind="stable")[-1]  # of equals the last, as in COCO
            waiting[best] = False
            judged.append((Case(detection.score, image, labels[best].box), True))
        elif not (overlap[crowd] >= MIN_IOU).any():
            judged.append((Case(detection.score, image, detection.box), False))
    return judged, [Case(0.0, image, labels[index].box) for index in np.flatnonzero(waiting)]


def _score(
    name: str, dataset: Dataset, detections: Sequence[Sequence[Detection | Found]], threshold: float
) -> ObjectScore:
    ranked: list[tuple[Case, bool]] = []
    misses: list[Case] = []
    for image, in_image in zip(dataset.images, detections, strict=True):
        judged, never_found = _match(name, image, in_image)
        ranked += judged
        misses += never_found
    ranked.sort(key=lambda pair: -pair[0].score)
    scores = np.array([case.score for case, _ in ranked])
    hit_counts = np.cumsum([hit for _, hit in ranked])
    label_count = len(misses) + sum(hit for _, hit in ranked)
    recall = hit_counts / max(label_count, 1)
    precision = hit_counts / np.arange(1, len(ranked) + 1)
    # COCO averages, over 101 levels of recall, the best precision at that recall or beyond.
    envelope = np.append(np.maximum.accumulate(precision[::-1])[::-1], 0)
    ap50 = envelope[np.searchsorted(recall, np.linspace(0, 1, 101))].mean()
    reported = int((scores >= threshold).sum())
    misses += [case for case, hit in reversed(ranked[reported:]) if hit]
    return ObjectScore(
        name,
        ap50=float(ap50) if label_count else np.nan,
        precision=float(precision[reported - 1]) if reported else np.nan,
        recall=1 - len(misses) / label_count if label_count else np.nan,
        label_count=label_count,
        misses=misses,
        false_matches=[case for case, hit in ranked[:reported] if not hit],
        curve=np.column_stack([scores, recall, precision]),
    )


def score_detections(
    dataset: Dataset,
    detections: Sequence[Sequence[Detection | Found]],
    threshold: float = 0.5,
    names: Iterable[str] | None = None,
) -> list[ObjectScore]:
    """Score the detections in each of the data set's images, made at threshold 0, for each named object."""
    return [_score(name, dataset, detections, threshold) for name in names or dataset.categories]


def mean_ap50(scores: Iterable[ObjectScore]) -> float:
    """The mean over the objects that have labels."""
    values = [score.ap50 for score in scores if score.label_count]
    return sum(values) / len(values) if values else np.nan
