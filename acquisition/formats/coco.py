"""COCO: reading and writing annotations, and writing results lists."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as coco_masks

from acquisition.dataset import GRID_NAMES, Dataset, Label, LabelledImage
from acquisition.files import write_atomically
from acquisition.formats.collector import Collector, labelled_size
from acquisition.formats.reading import (
    entry,
    is_true,
    number,
    numbers,
    object_name,
)
from acquisition.images import Size
from acquisition.masks import Mask, Polygons, Runs, mask_box, points_box
from engine.detection import Detection
from engine.examples import View
from engine.grid import NODES_ALONG_LONGER_SIDE


def _id(value: Any) -> int | str:
    """7, 7.0 and "7" are one id; some tools use names."""
    if isinstance(value, str):
        return int(value) if value.isdecimal() else value
    return int(value)


def _mask(segmentation: Any, size: Size) -> Mask | None:
    if not segmentation:
        return None
    if isinstance(segmentation, dict):
        height, width = (int(number(side)) for side in segmentation["size"])
        if (width, height) != size:
            raise ValueError(f"the mask is {width} × {height}, but its image {size[0]} × {size[1]}")
        counts = segmentation["counts"]
        runs = Runs.from_text(counts) if isinstance(counts, str) else Runs(np.array(counts, np.int64).ravel())
        runs.check(width * height)
        return runs
    outlines = segmentation if isinstance(segmentation[0], list) else [segmentation]
    rings = tuple(numbers(outline, 2) for outline in outlines if len(outline) >= 6)
    return Polygons(rings) if rings else None


def _label(annotation: dict[str, Any], name: str, size: Size, where: str) -> Label:
    mask = _mask(annotation.get("segmentation"), size)
    if annotation.get("bbox") or mask is None:
        if len(annotation["bbox"]) != 4:
            raise ValueError("bbox must be [x, y, width, height]")
        box = tuple(numbers(annotation["bbox"], 4)[0].tolist())
    else:
        box = (
            points_box(np.concatenate(mask.rings))
            if isinstance(mask, Polygons)
            else mask_box(mask.draw(size))
        )
    landmarks = None
    if annotation.get("keypoints"):
        triples = numbers(annotation["keypoints"], 3)
        landmarks = np.where(triples[:, 2:] > 0, triples[:, :2], np.nan)
    return Label(name, box, mask, landmarks, is_true(annotation.get("iscrowd")), where)


def _read_categories(path: Path, categories: list[Any], dataset: Dataset) -> dict[int | str, str]:
    names: dict[int | str, str] = {}
    for index, category in enumerate(categories, 1):
        with entry(path, f"category {index}"):
            category_id, name = int(category["id"]), object_name(category["name"])
            if names.setdefault(category_id, name) != name:
                raise ValueError(f"the id {category_id} is used twice")
            dataset.categories[name] = category_id  # Roboflow repeats a name, for an unused parent first
            if category.get("keypoints"):
                dataset.landmark_names[name] = tuple(map(object_name, category["keypoints"]))
    return names


def read(path: Path, document: dict[str, Any], collector: Collector) -> None:
    names = _read_categories(path, document.get("categories") or [], collector.dataset)
    annotations: dict[int | str, list[tuple[str, dict[str, Any]]]] = {}
    for index, annotation in enumerate(document.get("annotations") or [], 1):
        with entry(path, f"annotation number {index}"):
            where = f"annotation {annotation.get('id', index)}"
            annotations.setdefault(_id(annotation["image_id"]), []).append((where, annotation))
    seen = set()
    for index, described in enumerate(document["images"], 1):
        with entry(path, f"image number {index}"):
            image_id = _id(described["id"])
        with entry(path, f"image {image_id}"):
            if image_id in seen:
                raise ValueError("the id is used twice")
            seen.add(image_id)
            file = collector.find(path, described["file_name"])
            declared = described.get("width"), described.get("height")
            size = labelled_size(file, declared)
            labels = []
            for where, annotation in annotations.pop(image_id, []):
                with entry(path, where):
                    if _id(annotation["category_id"]) not in names:
                        raise ValueError(f"there is no category {annotation['category_id']}")
                    labels.append(_label(annotation, names[_id(annotation["category_id"])], size, where))
            image = collector.add(path, file, labels, declared)
            image.id = described["id"] if isinstance(described["id"], str) else image_id
            if "angle_deg" in described:
                image.view = View(number(described["angle_deg"]), number(described.get("tilt_deg", 0)))
            image.round_index = int(number(described.get("round", 0)))
            image.pose = str(described["pose"]) if "pose" in described else None
    for image_id, orphans in annotations.items():
        with entry(path, orphans[0][0]):
            raise ValueError(f"there is no image {image_id}")


def _keypoints(landmarks: np.ndarray) -> list[float]:
    triples = ([0, 0, 0] if np.isnan(x + y) else [round(x, 2), round(y, 2), 2] for x, y in landmarks.tolist())
    return [value for triple in triples for value in triple]


def _grid_skeleton() -> list[list[int]]:
    """Links between neighbouring nodes, counted from 1."""
    nodes = np.arange(1, len(GRID_NAMES) + 1).reshape(-1, NODES_ALONG_LONGER_SIDE)
    pairs = [np.stack([grid[:-1].ravel(), grid[1:].ravel()], axis=1) for grid in (nodes, nodes.T)]
    return np.concatenate(pairs).tolist()


def _annotation(label: Label, image: LabelledImage, dataset: Dataset) -> dict[str, Any]:
    annotation: dict[str, Any] = {
        "image_id": image.id,
        "category_id": dataset.categories[label.name],
        "bbox": [round(value, 2) for value in label.box],
        "area": round(label.box[2] * label.box[3], 2),
        "iscrowd": int(label.crowd),
    }
    if label.mask:  # as run lengths, since polygons cannot have holes
        encoded = coco_masks.encode(np.asfortranarray(label.mask.draw(image.size) >> 7))
        annotation["area"] = int(coco_masks.area(encoded))
        annotation["segmentation"] = {"size": encoded["size"], "counts": encoded["counts"].decode()}
    if label.name in dataset.landmark_names:
        missing = np.full((len(dataset.landmark_names[label.name]), 2), np.nan)
        landmarks = missing if label.landmarks is None else label.landmarks
        annotation["keypoints"] = _keypoints(landmarks)
        annotation["num_keypoints"] = int(np.isfinite(landmarks[:, 0]).sum())
    return annotation


def write(folder: Path, dataset: Dataset, splits: dict[str, list[LabelledImage]]) -> None:
    """Write annotations.json with everything, and SPLIT.json beside it. The images lie within `folder`."""
    categories: list[dict[str, Any]] = []
    for name, category_id in dataset.categories.items():
        categories.append({"id": category_id, "name": name, "supercategory": "object"})
        if points := dataset.landmark_names.get(name):
            categories[-1] |= {
                "keypoints": points,
                "skeleton": _grid_skeleton() if points == GRID_NAMES else [],
            }
    described, annotations = {}, []
    for image in dataset.images:
        described[image.id] = {
            "id": image.id,
            "file_name": image.path.relative_to(folder).as_posix(),
            "width": image.size[0],
            "height": image.size[1],
            **({"pose": image.pose} if image.pose else {}),
            **({**image.view._asdict(), "round": image.round_index} if image.view else {}),
        }
        annotations += [_annotation(label, image, dataset) for label in image.labels]
    for index, annotation in enumerate(annotations, 1):  # pycocotools scores id 0 as a miss
        annotation["id"] = index
    for stem, images in {"annotations": dataset.images, **splits}.items():
        chosen = {image.id: described[image.id] for image in images}
        document = {
            "info": {"description": "Exported by bananarig"},
            "licenses": [],
            "categories": categories,
            "images": list(chosen.values()),
            "annotations": [annotation for annotation in annotations if annotation["image_id"] in chosen],
        }
        write_atomically(folder / f"{stem}.json", json.dumps(document).encode())


def write_results(path: Path, dataset: Dataset, detections: Iterable[Sequence[Detection]]) -> None:
    """Write a results list from the detections in each of the data set's images, in its order.

    Objects that the data set has no category for are left out.
    """
    results = [
        {
            "image_id": image.id,
            "category_id": dataset.categories[found.name],
            "bbox": [round(float(value), 2) for value in found.box],
            "score": float(found.score),
            "keypoints": _keypoints(found.landmarks),
        }
        for image, in_image in zip(dataset.images, detections, strict=True)
        for found in in_image
        if found.name in dataset.categories
    ]
    write_atomically(path, json.dumps(results).encode())
