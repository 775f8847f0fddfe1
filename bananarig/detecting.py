"""Detection over files: images, folders, videos and COCO files in; results and drawings out."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from acquisition.dataset import Dataset
from acquisition.files import check_not_replaced, check_output_file, new_folder, write_atomically
from acquisition.folders import real_path
from acquisition.images import VIDEO_SUFFIXES, list_images, read_image, video_frames, write_image
from acquisition.kinds import RESULTS
from bananarig.live.messages import describe_detection
from bananarig.model import Model
from bananarig.pictures.detections import draw_detections
from engine.cores import parallel_map, usable_cores
from engine.detection import Detection
from engine.errors import InputError

_DRAWINGS_MARKER = ".bananarig-drawings"


class _Item(NamedTuple):
    path: Path
    frame: int | None
    read: Callable[[], np.ndarray]

    @property
    def label(self) -> str:
        return str(self.path) if self.frame is None else f"{self.path}#{self.frame}"


class Batch:
    """Inputs and outputs, all checked before the first image is searched."""

    def __init__(
        self,
        model_path: Path,
        inputs: Sequence[Path],
        results: Path | None,
        drawings: Path | None,
        force: bool,
    ) -> None:
        self._results, self._drawings, self._force = results, drawings, force
        self._coco: Dataset | None = None
        self._items: list[_Item | Path] = []  # a path is a video, whose frames are read as they are needed
        if results and drawings and real_path(drawings).is_relative_to(real_path(results)):
            raise InputError(f"{results} cannot be both the results file and a folder for the drawings.")
        for path in inputs:
            if path.suffix.lower() == ".json" and path.is_file():
                from acquisition.formats import read_labels  # slow to import, and seldom needed

                if results is not None and len(inputs) > 1:
                    raise InputError(f"COCO results belong to one COCO file: give {path} alone.")
                self._coco = read_labels(path)
                self._items += [_Item(image.path, None, image.read) for image in self._coco.images]
            elif path.suffix.lower() in VIDEO_SUFFIXES:
                self._items.append(path)
            else:
                files = list_images(path) if path.is_dir() else [path]
                if not files:
                    raise InputError(f"The folder {path} holds no images.")
                self._items += [_Item(file, None, partial(read_image, file)) for file in files]
        self._read = [model_path, *inputs, *(item.path for item in self._items if isinstance(item, _Item))]
        if results is not None:
            check_not_replaced(self._read, results)
            check_output_file(results, force, RESULTS)

    def _all_items(self) -> Iterator[_Item]:
        for item in self._items:
            if isinstance(item, _Item):
                yield item
            else:
                yield from (
                    _Item(item, number, image.view) for number, image in enumerate(video_frames(item))
                )

    def run(
        self, model: Model, detect: Callable[[np.ndarray], list[Detection]]
    ) -> Iterator[tuple[str, list[Detection]]]:
        """Yield each image's label and detections. The outputs appear once all have been taken."""
        kept: list[tuple[Path, int | None, list[Detection]]] = []
        with ExitStack() as stack:
            folder, names = None, set[str]()
            if self._drawings is not None:
                folder = stack.enter_context(new_folder(self._drawings, self._force, _DRAWINGS_MARKER))
                check_not_replaced(self._read, self._drawings)
                (folder / _DRAWINGS_MARKER).touch()

            def handle(job: tuple[_Item, str]) -> list[Detection]:
                image = job[0].read()
                detections = detect(image)
                if folder is not None:
                    write_image(folder / job[1], draw_detections(image, detections, model))
                return detections

            total = len(self._items) if all(isinstance(item, _Item) for item in self._items) else None
            progress = stack.enter_context(
                tqdm(total=total, unit="image", delay=1, leave=False, disable=None)
            )
            items = self._all_items()
            while some := list(islice(items, 4 * usable_cores())):
                jobs = [(item, _drawing_name(item, names) if folder else "") for item in some]
                for item, detections in zip(some, parallel_map(handle, jobs), strict=True):
                    if self._results is not None:
                        kept.append((item.path, item.frame, detections))
                    yield item.label, detections
                progress.update(len(some))
        if self._results is not None and self._coco is not None:
            from acquisition.formats.coco import write_results

            write_results(self._results, self._coco, [detections for _, _, detections in kept])
        elif self._results is not None:
            entries = [
                {"image": str(path), "frame": frame, "detections": list(map(describe_detection, detections))}
                for path, frame, detections in kept
            ]
            write_atomically(self._results, json.dumps(entries).encode())


def _drawing_name(item: _Item, taken: set[str]) -> str:
    """The image's own name where it can be; images from different folders may share one."""
    stem = item.path.stem if item.frame is None else f"{item.path.stem}-{item.frame:06d}"
    suffix = ".png" if item.path.suffix.lower() == ".png" else ".jpg"
    name = stem + suffix
    while name.casefold() in taken:
        name = f"{stem}-{len(taken)}-{name}" if name != stem + suffix else f"{stem}-{len(taken)}{suffix}"
    taken.add(name.casefold())
    return name
