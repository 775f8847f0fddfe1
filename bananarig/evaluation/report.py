"""Running a model over labelled images, and printing the outcome."""

import json
import logging
import math
import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tqdm import tqdm

from acquisition.dataset import Dataset
from bananarig.evaluation.scoring import Found, ObjectScore, mean_ap50, score_detections
from engine.errors import InputError

if TYPE_CHECKING:
    from bananarig.model import Model

log = logging.getLogger(__name__)


def _matching_names(names: Sequence[str], categories: Sequence[str]) -> dict[str, str]:
    """Each object's category: the one of its name, or else the only one that differs just in case."""

    def loosely(name: str) -> str:
        return unicodedata.normalize("NFKC", name).strip().casefold()

    matches = {name: name for name in names if name in categories}
    for name in names:
        alike = [other for other in categories if loosely(other) == loosely(name)]
        if name not in matches and len(alike) == 1 and alike[0] not in matches.values():
            matches[name] = alike[0]
    return matches


def evaluate(
    model: "Model", dataset: Dataset, min_size: float | None, max_size: float | None, threshold: float
) -> list[ObjectScore]:
    """Score the objects that both the model and the labels know."""
    categories = _matching_names(model.names, list(dataset.categories))
    if not categories or not dataset.images:
        raise InputError(
            f"The model knows {', '.join(model.names)}, but the labels name "
            f"{', '.join(list(dataset.categories)[:20]) or 'nothing'} in {len(dataset.images)} images. "
            "Objects are matched by name."
        )
    if unlabelled := [name for name in model.names if name not in categories]:
        log.warning("Not scored, since the labels do not name them: %s.", ", ".join(unlabelled))
    if unknown := [name for name in dataset.categories if name not in categories.values()]:
        log.warning("Not scored, since the model does not know them: %s.", ", ".join(unknown))
    detections = []
    for image in tqdm(dataset.images, "Detecting", unit="image", disable=None, leave=False):
        # All objects are searched for, since they compete for a place as they do in `detect`.
        found = model.detect(image.read(), min_size=min_size, max_size=max_size, threshold=0)
        detections.append([Found(categories[f.name], f.score, f.box) for f in found if f.name in categories])
    return score_detections(dataset, detections, threshold, categories.values())


def as_table(scores: Sequence[ObjectScore], threshold: float) -> str:
    def figure(value: float) -> str:
        return "-" if math.isnan(value) else f"{value:.3f}"

    rows = [["object", "AP50", "precision", "recall", "labels", "missed", "false"]]
    for score in scores:
        counts = score.label_count, len(score.misses), len(score.false_matches)
        rows.append(
            [score.name, *map(figure, (score.ap50, score.precision, score.recall)), *map(str, counts)]
        )
    width = max(len(row[0]) for row in rows)
    lines = [row[0].ljust(width) + "".join(cell.rjust(11) for cell in row[1:]) for row in rows]
    return "\n".join(
        [*lines, f"mean AP50 {figure(mean_ap50(scores))}; the other columns are at threshold {threshold:g}"]
    )


def as_json(scores: Sequence[ObjectScore], threshold: float) -> str:
    def figure(value: float) -> float | None:
        return None if math.isnan(value) else round(value, 4)

    objects = [
        {
            "name": score.name,
            "ap50": figure(score.ap50),
            "precision": figure(score.precision),
            "recall": figure(score.recall),
            "labels": score.label_count,
            "missed": len(score.misses),
            "false": len(score.false_matches),
        }
        for score in scores
    ]
    return json.dumps({"ap50": figure(mean_ap50(scores)), "threshold": threshold, "objects": objects})
