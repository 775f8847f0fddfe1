"""CVAT for images 1.1: one XML file for all images."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from acquisition.formats.collector import Collector
from acquisition.formats.reading import box_corners, corner_box, entry, is_true, number, numbers, object_name
from acquisition.formats.shapes import Shape, to_labels
from acquisition.images import MAX_PIXELS
from acquisition.masks import Runs


def _points(element: Element) -> np.ndarray:
    return numbers(element.attrib["points"].strip("; ").replace(";", ",").split(","), 2)


def _shape(element: Element, where: str) -> Shape:
    values = element.attrib
    group = values.get("group_id", "0")
    shape = Shape(object_name(values["label"]), None if group == "0" else group, where)
    rotation_rad = math.radians(number(values.get("rotation", 0)))
    match element.tag:
        case "box":
            box = corner_box(*(values[key] for key in ("xtl", "ytl", "xbr", "ybr")))
            shape.extent = box_corners(box, rotation_rad)
        case "polygon":
            shape.set_outline(_points(element))
        case "ellipse":
            center, radii = numbers([values[key] for key in ("cx", "cy", "rx", "ry")], 2)
            shape.set_ellipse(center, radii, rotation_rad)
        case "mask":
            left, top, width, height = (
                int(number(values[key])) for key in ("left", "top", "width", "height")
            )
            if min(width, height) < 1 or width * height > MAX_PIXELS:
                raise ValueError(f"a mask cannot be {width} × {height} pixels")
            runs = Runs(np.array([int(length) for length in values["rle"].split(",")], np.int64))
            shape.set_patch(runs.fill((height, width)), left, top)
        case "points":
            shape.set_points(_points(element))
        case "skeleton":
            shape.points = {
                object_name(node.attrib["label"]): np.full(2, np.nan)
                if is_true(node.get("outside"))
                else _points(node)[0]
                for node in element.findall("points")
            }
            placed = np.reshape(list(shape.points.values()), (-1, 2))
            shape.extent = placed[np.isfinite(placed[:, 0])]
    return shape


def read(path: Path, root: Element, collector: Collector) -> None:
    if root.find("track") is not None:
        raise ValueError('this is "CVAT for video"; export the task as "CVAT for images 1.1"')
    for index, image in enumerate(root.findall("image"), 1):
        where = f"image {image.get('name', index)}"
        shapes = []
        for count, element in enumerate((child for child in image if child.tag != "tag"), 1):
            with entry(path, f"{where}, shape {count}"):
                shapes.append(_shape(element, f"{where}, shape {count}"))
        with entry(path, where):
            file = collector.find(path, image.attrib["name"])
            if (labels := to_labels(shapes, path, collector)) or not shapes:
                collector.add(path, file, labels, (image.get("width"), image.get("height")))
