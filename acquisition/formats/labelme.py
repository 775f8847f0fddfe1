"""labelme: one JSON file per image."""

import base64
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from acquisition.formats.collector import Collector
from acquisition.formats.reading import entry, numbers, object_name, read_json
from acquisition.formats.shapes import Shape, to_labels
from acquisition.images import read_image


def _shape(drawn: dict[str, Any], where: str) -> Shape:
    group = drawn.get("group_id")
    shape = Shape(object_name(drawn["label"]), None if group is None else str(group), where)
    points = numbers([value for x, y in drawn["points"] for value in (x, y)], 2)
    match drawn.get("shape_type") or "polygon":
        case "rectangle":
            shape.extent = points
        case "polygon" | "oriented_rectangle" | "rotation":
            shape.set_outline(points)
        case "circle" if len(points) == 2:
            shape.set_ellipse(points[0], np.full(2, np.linalg.norm(points[1] - points[0])))
        case "mask":
            pixels = read_image(Path("its mask"), base64.b64decode(drawn["mask"])).max(axis=2)
            shape.set_patch(np.where(pixels, 255, 0).astype(np.uint8), *map(int, points.min(axis=0)))
        case "point" | "points":
            shape.set_points(points)
    return shape


def _embedded_image(path: Path) -> np.ndarray:
    return read_image(path, base64.b64decode(read_json(path)["imageData"]))


def read(path: Path, document: dict[str, Any], collector: Collector) -> None:
    shapes = []
    for index, drawn in enumerate(document["shapes"], 1):
        with entry(path, f"shape {index}"):
            shapes.append(_shape(drawn, f"shape {index}"))
    labels = to_labels(shapes, path, collector)
    if shapes and not labels:
        return  # something is in this image, so it must not count as a negative
    declared = document.get("imageWidth"), document.get("imageHeight")
    if document.get("imageData"):
        image = collector.add(path, path, labels, declared, content=base64.b64decode(document["imageData"]))
        image.loader = partial(_embedded_image, path)
    else:
        collector.add(path, collector.find(path, document["imagePath"], path.stem), labels, declared)
