"""Label formats, one module each. `read_labels` tells them apart."""

from pathlib import Path

from acquisition.dataset import Dataset
from acquisition.formats import coco
from acquisition.formats.reading import ReadOptions, entry, read_json


def read_labels(path: Path, options: ReadOptions | None = None) -> Dataset:
    """Read a label file."""
    with entry(path):
        return coco.read(path, read_json(path))
