"""Label formats, one module each. `read_labels` tells them apart, so a new format also gets a line here."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from acquisition.dataset import Dataset
from acquisition.folders import list_files
from acquisition.formats import coco, cvat, dlib, labelme, pts, table, voc, yolo
from acquisition.formats.collector import Collector
from acquisition.formats.reading import ReadOptions, entry, read_json, read_xml
from engine.errors import InputError

_Reader = Callable[[Path, Any, Collector], None]

_XML_ROOTS: dict[str, _Reader] = {"annotation": voc.read, "annotations": cvat.read, "dataset": dlib.read}
_JSON_KEYS: dict[str, _Reader] = {"shapes": labelme.read, "images": coco.read}
_ONE_FILE_PER_IMAGE = (voc.read, labelme.read)
_LABEL_FOLDERS = ("annotations", "labels")
_KNOWN = "COCO, YOLO, Pascal VOC, labelme, CVAT, dlib XML, .pts or CSV"


def _open(path: Path) -> tuple[_Reader | None, Any]:
    """A JSON or XML document, and the reader that understands it."""
    if path.suffix.lower() == ".xml":
        root = read_xml(path)
        return _XML_ROOTS.get(root.tag), root
    document = read_json(path)
    keys = document if isinstance(document, dict) else ()
    return next((reader for key, reader in _JSON_KEYS.items() if key in keys), None), document


def _read_file(path: Path, collector: Collector) -> None:
    with entry(path):
        match path.suffix.lower():
            case ".yaml" | ".yml":
                yolo.read_config(path, collector)
            case ".txt":
                yolo.read_file(path, collector)
            case ".csv" | ".tsv":
                table.read(path, collector)
            case ".pts":
                pts.read([path], collector)
            case suffix:
                reader, document = _open(path) if suffix in (".json", ".xml") else (None, None)
                if reader is None:
                    raise InputError(f"{path} is not a label file in any of these formats: {_KNOWN}.")
                reader(path, document, collector)


def _read_folder(folder: Path, collector: Collector) -> bool:
    """Read the labels that lie in a folder, and say whether there were any."""
    if (folder / "annotations.json").is_file():  # an export, whose splits repeat this file
        _read_file(folder / "annotations.json", collector)
        return True
    whole_sets = [path for path in list_files(folder, {".yaml", ".yml"}) if yolo.is_config(path)]
    per_image = False
    for path in list_files(folder, {".json", ".xml"}):
        reader, document = _open(path)
        if reader in _ONE_FILE_PER_IMAGE:
            per_image = True
            with entry(path):
                reader(path, document, collector)
        elif reader:
            whole_sets.append(path)
    if per_image:
        return True
    if points := list_files(folder, {".pts"}):
        pts.read(points, collector)
    elif not whole_sets and yolo.holds_labels(folder):
        yolo.read_folder(folder, collector)
    elif whole_sets := whole_sets or list_files(folder, {".csv", ".tsv"}):
        if len(whole_sets) > 1:  # merging them could mix a test set into the training set
            raise InputError(
                f"{folder} holds several label files. Name one: {', '.join(map(str, whole_sets))}"
            )
        _read_file(whole_sets[0], collector)
    else:
        inner = (path for path in sorted(folder.iterdir()) if path.name.casefold() in _LABEL_FOLDERS)
        return any(_read_folder(path, collector) for path in inner if path.is_dir() and not path.is_symlink())
    return True


def find_labels(folder: Path, options: ReadOptions | None = None) -> Dataset | None:
    """The labels in a folder, or None if it has no label files."""
    collector = Collector(options or ReadOptions())
    return collector.finish() if _read_folder(folder, collector) else None


def read_labels(path: Path, options: ReadOptions | None = None) -> Dataset:
    """Read a label file, or a folder of them."""
    if path.is_dir():
        if dataset := find_labels(path, options):
            return dataset
        raise InputError(f"{path} holds no labels in any of these formats: {_KNOWN}.")
    if not path.is_file():
        raise InputError(f"{path} is not a file or a folder.")
    collector = Collector(options or ReadOptions())
    _read_file(path, collector)
    return collector.finish()
