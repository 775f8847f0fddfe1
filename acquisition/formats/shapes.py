"""Drawing tools save loose shapes. Here they become objects."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from acquisition.dataset import Label
from acquisition.formats.collector import Collector
from acquisition.formats.reading import box_corners
from acquisition.masks import Mask, Patch, Polygons, Union, mask_box, points_box


@dataclass(eq=False)
class Shape:
    name: str
    group: str | None
    entry: str
    extent: np.ndarray | None = None
    """Points that span its box; None for loose points, which belong to some other shape."""
    mask: Mask | None = None
    points: dict[str, np.ndarray] = field(default_factory=dict)

    def set_outline(self, ring: np.ndarray) -> None:
        self.extent = ring
        self.mask = Polygons((ring,))

    def set_ellipse(self, center: np.ndarray, radii: np.ndarray, clockwise_rad: float = 0.0) -> None:
        angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
        ring = (radii[0] * np.cos(angles) + 1j * radii[1] * np.sin(angles)) * np.exp(1j * clockwise_rad)
        self.set_outline(center + np.column_stack([ring.real, ring.imag]))

    def set_patch(self, pixels: np.ndarray, left: int, top: int) -> None:
        self.extent = box_corners(mask_box(pixels)) + np.array([left, top])
        self.mask = Patch.of(pixels, left, top)

    def set_points(self, points: np.ndarray) -> None:
        names = [self.name] if len(points) == 1 else [f"{self.name}_{n + 1}" for n in range(len(points))]
        self.points = dict(zip(names, points, strict=True))


def _has_area(shape: Shape) -> bool:
    if shape.extent is None or len(shape.extent) < (3 if isinstance(shape.mask, Polygons) else 2):
        return False
    return bool(np.ptp(shape.extent, axis=0).min() > 0)


def _owner(loose: Shape, groups: dict[str, int], boxes: np.ndarray) -> int | None:
    """The object of the points' group, or else the smallest one around them."""
    if loose.group in groups:
        return groups[loose.group]
    offsets = np.mean(list(loose.points.values()), axis=0) - boxes[:, :2]
    around = np.flatnonzero(((offsets >= 0) & (offsets <= boxes[:, 2:])).all(axis=1))
    return int(around[boxes[around, 2:].prod(axis=1).argmin()]) if len(around) else None


def to_labels(shapes: list[Shape], label_file: Path, collector: Collector) -> list[Label]:
    """Shapes of one name and group are one object. Loose points become the landmarks of theirs."""
    grouped: dict[object, list[Shape]] = {}
    for shape in shapes:
        if _has_area(shape):
            grouped.setdefault(shape if shape.group is None else (shape.name, shape.group), []).append(shape)
        elif shape.extent is not None or not shape.points:
            collector.warn(label_file, shape.entry, "the shape has no area, and is left out")
    objects = list(grouped.values())
    boxes = [points_box(np.vstack([p.extent for p in parts if p.extent is not None])) for parts in objects]
    groups = {parts[0].group: index for index, parts in enumerate(objects) if parts[0].group is not None}
    box_rows = np.reshape(boxes, (-1, 4))
    for loose in (shape for shape in shapes if shape.extent is None and shape.points):
        owner = _owner(loose, groups, box_rows)
        if owner is None:
            collector.warn(label_file, loose.entry, "the point belongs to no box or outline, and is left out")
        else:
            objects[owner].append(loose)
    labels = []
    for parts, box in zip(objects, boxes, strict=True):
        name, masks = parts[0].name, tuple(part.mask for part in parts if part.mask)
        landmarks = collector.named_landmarks(name, {k: v for part in parts for k, v in part.points.items()})
        labels.append(Label(name, box, Union(masks) if masks else None, landmarks, entry=parts[0].entry))
    return labels
