"""Reading Ultralytics YOLO: a text file per image, a row per object, in fractions of the image's size."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from acquisition.dataset import Label
from acquisition.folders import list_files
from acquisition.formats.collector import MAX_LANDMARKS, Collector
from acquisition.formats.reading import entry, numbers, object_name, read_bytes, read_text
from acquisition.images import Size, image_header, list_images
from acquisition.masks import Polygons, points_box

TASKS = ("detect", "segment", "pose", "obb")
NAME_FILES = ("classes.txt", "obj.names", "classes.names", "labels.txt", "_darknet.labels")
MAX_CONFIG_CHARACTERS = 2**20
MAX_CLASSES = 100_000


@dataclass
class _Config:
    names: dict[int, str] = field(default_factory=dict)
    task: str | None = None
    keypoint_shape: tuple[int, int] | None = None
    document: dict[str, Any] = field(default_factory=dict)


def _text(value: Any) -> str:
    if not isinstance(value, str):  # before it is printed: nested YAML aliases can stand for gigabytes
        raise ValueError("expected a name or a path, not a list or a table")
    return value


def _by_index(items: Any) -> dict[int, Any]:
    if isinstance(items, str):
        raise ValueError(f"expected a list, not {items:.60}")
    return (
        {int(key): item for key, item in items.items()} if isinstance(items, dict) else dict(enumerate(items))
    )


def _load_yaml(path: Path) -> Any:
    """Every scalar stays text, so that a class may be called no or 007."""
    text = read_text(path)
    with entry(path):
        if len(text) > MAX_CONFIG_CHARACTERS:
            raise ValueError(f"it is longer than the limit of {MAX_CONFIG_CHARACTERS} characters")
        try:
            return yaml.load(text, yaml.BaseLoader)
        except yaml.YAMLError as error:
            raise ValueError(f"it is not valid YAML: {error}") from error


def is_config(path: Path) -> bool:
    """Told without parsing, so that other YAML files lying about do no harm."""
    return bool(re.search(rb"^\W{0,4}(names|nc)\W?\s*:", read_bytes(path), re.MULTILINE))


def _read_config(path: Path, collector: Collector) -> _Config:
    document = _load_yaml(path)
    with entry(path):
        if not (isinstance(document, dict) and {"names", "nc"} & document.keys()):
            raise ValueError("it is not a YOLO data.yaml: it has no names")
        names = document.get("names") or [str(n) for n in range(min(int(document["nc"]), MAX_CLASSES))]
        config = _Config(
            {n: object_name(_text(name)) for n, name in _by_index(names).items()}, document=document
        )
        if document.get("task") in TASKS:
            config.task = document["task"]
        if document.get("kpt_shape"):
            count, columns = map(int, document["kpt_shape"])
            if not (0 < count <= MAX_LANDMARKS and columns in (2, 3)):
                raise ValueError("kpt_shape must be [the number of keypoints, 2 or 3]")
            config.task, config.keypoint_shape = "pose", (count, columns)
            for index, points in _by_index(document.get("kpt_names") or {}).items():
                collector.dataset.landmark_names[config.names[index]] = tuple(map(_text, points[:count]))
        return config


def _config_near(folder: Path, collector: Collector) -> _Config:
    """The class names for a folder of labels: beside it, or where the usual layouts keep them."""
    for place in [folder, *folder.resolve().parents[:2]]:
        for path in list_files(place, {".yaml", ".yml"}):
            if is_config(path):
                return _read_config(path, collector)
        for path in (place / name for name in NAME_FILES if (place / name).is_file()):
            lines = enumerate(read_text(path).strip().splitlines())
            return _Config({index: object_name(line) for index, line in lines if line.strip()})
    return _Config()


def _landmarks(values: np.ndarray, shape: tuple[int, int] | None, size: Size) -> np.ndarray:
    if shape and len(values) != shape[0] * shape[1]:
        raise ValueError(f"kpt_shape asks for {5 + shape[0] * shape[1]} numbers, not {5 + len(values)}")
    points = numbers(values.tolist(), shape[1] if shape else 3 if _has_visibility(values) else 2)
    shown = (points[:, 2] if points.shape[1] == 3 else points.max(axis=1)) > 0
    return np.where(shown[:, None], points[:, :2] * size, np.nan)


def _has_visibility(values: np.ndarray) -> bool:
    return len(values) > 0 and len(values) % 3 == 0 and bool(np.isin(values[2::3], (0, 1, 2)).all())


def _label(row: str, size: Size, config: _Config, collector: Collector, where: str) -> Label:
    cells = numbers(row.split(), 1).ravel()
    index, values = int(cells[0]), cells[1:]
    if index != cells[0] or index < 0 or (config.names and index not in config.names):
        raise ValueError(f"there is no class {cells[0]:g}")
    name = config.names.get(index, str(index))
    if len(values) < 4:
        raise ValueError("expected a class and at least 4 numbers")
    if np.abs(values[:4]).max() > 1.5:
        raise ValueError("the box lies outside its image: coordinates must be fractions of its size, 0 to 1")
    # No outline has a coordinate of 2, which marks a visible keypoint.
    guess = (
        "detect" if len(values) < 6 else "pose" if 2 in values and _has_visibility(values[4:]) else "segment"
    )
    task = "detect" if len(values) == 4 else collector.options.yolo_task or config.task or guess
    if task in ("segment", "obb"):
        ring = numbers(values.tolist(), 2) * size
        return Label(name, points_box(ring), Polygons((ring,)), entry=where)
    if task == "detect" and len(values) > 5:  # a fifth number is a prediction's confidence
        raise ValueError(f"expected a class and 4 numbers, not {len(values)}")
    x, y, width, height = (values[:4] * (*size, *size)).tolist()
    landmarks = _landmarks(values[4:], config.keypoint_shape, size) if task == "pose" else None
    if (
        landmarks is not None
        and name in collector.dataset.landmark_names
        and config.document.get("kpt_names")
    ):
        landmarks = landmarks[: len(collector.dataset.landmark_names[name])]
    return Label(name, (x - width / 2, y - height / 2, width, height), None, landmarks, entry=where)


def _twin(folder: Path, old: str, new: str) -> Path:
    """images/train for labels/train, or the reverse; the folder itself if it has no such twin."""
    parts = folder.absolute().parts
    for at in reversed(range(len(parts))):
        if parts[at].casefold() == old:
            twin = Path(*parts[:at], new, *parts[at + 1 :])
            return twin if twin.is_dir() else folder
    return folder


def _label_files(folder: Path) -> list[Path]:
    return [path for path in list_files(folder, {".txt"}) if path.name not in NAME_FILES]


def _read_images(images: list[Path], config: _Config, collector: Collector, whole_folders: bool) -> None:
    for index, name in sorted(config.names.items()):
        collector.dataset.categories.setdefault(name, index + 1)
    folders = {folder: _twin(folder, "images", "labels") for folder in {image.parent for image in images}}
    texts = {(folder, text.stem): text for folder, twin in folders.items() for text in _label_files(twin)}
    owners: dict[Path, Path] = {}
    for image in images:
        text, labels = texts.get((image.parent, image.stem)), []
        if text:
            with entry(text):
                if owners.setdefault(text, image) != image:
                    raise ValueError(f"it could belong to {owners[text].name} or {image.name}")
                size = image_header(image)[0]
            for line, row in enumerate(read_text(text).splitlines(), 1):
                if row.strip() and not row.lstrip().startswith("#"):
                    with entry(text, f"line {line}"):
                        labels.append(_label(row, size, config, collector, f"line {line}"))
        collector.add(text or image, image, labels)
    for text in texts.values() if whole_folders else ():
        if text not in owners and read_text(text).lstrip()[:1].isdecimal():
            with entry(text):
                raise ValueError(f"its image {text.stem} is missing")


def _split_path(root: Path, name: str) -> Path:
    name = name.replace("\\", "/")
    # Roboflow writes ../train/images for a folder beside the file. A moved data set has lost leading folders.
    parts = Path(name).parts
    tails = (root.joinpath(*parts[start:]) for start in range(len(parts) or 1))
    if found := next((tail for tail in tails if tail.exists()), None):
        return found
    raise ValueError(f"{name} is missing")


def read_config(path: Path, collector: Collector) -> None:
    """Read all the splits that a data.yaml names."""
    config = _read_config(path, collector)
    root = path.parent / _text(config.document.get("path", ""))
    root = root if root.is_dir() else path.parent
    images: dict[Path, Path] = {}
    whole_folders = True
    for split in ("train", "val", "test"):
        listed = config.document.get(split) or []
        for name in map(_text, listed if isinstance(listed, list) else [listed]):
            try:
                place = _split_path(root, name)
            except ValueError:
                if split == "test":  # often named, and seldom there
                    continue
                raise
            if place.is_dir():
                found = list_images(place, recursive=True)
            else:
                found = [
                    collector.find(place, line) for line in read_text(place).splitlines() if line.strip()
                ]
                whole_folders = False
            images |= {image.resolve(): image for image in found}
    _read_images(list(images.values()), config, collector, whole_folders)


def holds_labels(folder: Path) -> bool:
    """Whether this is a folder of YOLO labels, of their images, or of both."""
    stems = {image.stem for image in list_images(_twin(folder, "labels", "images"))}
    return any(text.stem in stems for text in _label_files(_twin(folder, "images", "labels")))


def read_folder(folder: Path, collector: Collector) -> None:
    images = list_images(_twin(folder, "labels", "images"))
    _read_images(images, _config_near(_twin(folder, "images", "labels"), collector), collector, True)


def read_file(path: Path, collector: Collector) -> None:
    image = collector.find(_twin(path.parent, "labels", "images") / path.name, path.stem)
    _read_images([image], _config_near(path.parent, collector), collector, False)
