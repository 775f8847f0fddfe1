"""Writing Ultralytics YOLO."""

from pathlib import Path
from typing import Any

import numpy as np
import yaml

from acquisition.dataset import GRID_NAMES, Dataset, Label, LabelledImage
from acquisition.files import write_atomically
from acquisition.formats.outlines import single_ring, turned_box
from acquisition.formats.reading import box_corners
from acquisition.images import Size
from engine.grid import NODES_ALONG_LONGER_SIDE


def _keypoints(label: Label, size: Size, count: int) -> np.ndarray:
    triples = np.zeros((count, 3))
    if label.landmarks is not None:
        points = label.landmarks / size
        shown = np.flatnonzero(((points >= 0) & (points <= 1)).all(axis=1))
        triples[shown, :2], triples[shown, 2] = points[shown], 2
    return triples.ravel()


def _values(label: Label, size: Size, task: str, keypoint_count: int) -> np.ndarray:
    """A row without its class. All of it is cut to the image, or Ultralytics would drop the image."""
    corners = box_corners(label.box)
    if task in ("segment", "obb"):
        if label.mask and (mask := label.mask.draw(size)).max() >= 128:
            corners = single_ring(mask) if task == "segment" else turned_box(mask)
        return (corners / size).clip(0, 1).ravel()
    near, far = (corners[[0, 2]] / size).clip(0, 1)
    box = np.concatenate([(near + far) / 2, far - near])
    return np.concatenate([box, _keypoints(label, size, keypoint_count)]) if task == "pose" else box


def _number(value: float) -> str:
    return f"{value:.6f}".rstrip("0").rstrip(".")


def write(folder: Path, dataset: Dataset, splits: dict[str, list[LabelledImage]], task: str) -> None:
    """Write data.yaml and labels/SPLIT/, for images that lie in images/SPLIT/."""
    classes = {name: index for index, name in enumerate(dataset.categories)}
    keypoint_count = max(map(len, dataset.landmark_names.values()), default=0)
    for split, images in splits.items():
        for image in images:
            rows = (
                [classes[label.name], *_values(label, image.size, task, keypoint_count)]
                for label in image.labels
                if not label.crowd
            )
            text = "".join(" ".join(map(_number, row)) + "\n" for row in rows)
            write_atomically(folder / "labels" / split / f"{image.path.stem}.txt", text.encode())
    # Without a `path` key the root is this file's folder, wherever it is moved.
    config: dict[str, Any] = {
        "task": task,
        "train": "images/train",
        "val": "images/val" if splits["val"] else "images/train",
        "names": dict(enumerate(classes)),
    }
    if task == "pose":
        config["kpt_shape"] = [keypoint_count, 3]
        config["kpt_names"] = {classes[name]: list(points) for name, points in dataset.landmark_names.items()}
        if set(dataset.landmark_names.values()) == {GRID_NAMES}:
            nodes = np.arange(len(GRID_NAMES)).reshape(-1, NODES_ALONG_LONGER_SIDE)
            config["flip_idx"] = nodes[:, ::-1].ravel().tolist()
    text = yaml.safe_dump(config, allow_unicode=True, sort_keys=False, default_flow_style=None)
    write_atomically(folder / "data.yaml", text.encode())
