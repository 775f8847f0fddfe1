"""Writing sources out as a data set that other tools train on."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
from tqdm import tqdm

from acquisition.cutouts import write_cutouts
from acquisition.dataset import GRID_NAMES, Dataset, Label, LabelledImage
from acquisition.export.splits import validation_poses
from acquisition.export.synthetic import synthetic_scenes
from acquisition.files import new_folder, write_atomically
from acquisition.folders import check_not_within, file_name_for
from acquisition.formats import coco, yolo_writer
from acquisition.formats.reading import ReadOptions
from acquisition.images import list_images, write_image
from acquisition.sources import merged_objects, read_source
from engine.errors import InputError
from engine.grid import landmark_grid

MARKER_FILE = "bananarig-export.txt"
_MARKER_TEXT = "Written by `bananarig export`, which replaces this whole folder when given --force.\n"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExportOptions:
    format: str
    """coco, yolo or cutouts."""
    task: str = "detect"
    """For YOLO: detect, segment, pose or obb."""
    validation_share: float = 0.2
    scene_count: int = 0
    backgrounds: Path | None = None
    """Photos to paste the scenes on; generated clutter without them."""
    scene_size: tuple[int, int] = (640, 480)
    seed: int = 0


def _check_masks(path: Path, dataset: Dataset, needed_for: str) -> None:
    for image in dataset.images:
        if any(label.mask is None and not label.crowd for label in image.labels):
            raise InputError(
                f"{path} has a box without a mask (in {image.path.name}), so it cannot give {needed_for}."
            )


def _landmark_names(sources: dict[Path, Dataset]) -> dict[str, tuple[str, ...]]:
    """Each object's own landmarks, or else the grid."""
    names: dict[str, tuple[str, ...]] = {}
    for path, dataset in sources.items():
        for name in dataset.categories:
            points = dataset.landmark_names.get(name, GRID_NAMES)
            if names.setdefault(name, points) != points:
                raise InputError(f"{path} gives {name} other landmarks than an earlier source does.")
    return names


def _with_grid(label: Label, image: LabelledImage, points: tuple[str, ...]) -> Label:
    if label.landmarks is not None or label.crowd or points != GRID_NAMES:
        return label
    return replace(
        label, landmarks=landmark_grid(label.box, label.mask.draw(image.size) if label.mask else None)
    )


def _split_images(
    sources: Iterable[Dataset], held_out: list[set[str]]
) -> Iterator[tuple[str, LabelledImage]]:
    """Each image with its split. Poses and rounds are numbered anew, so that those of two sources differ."""
    numbers: dict[tuple[int, str], int] = {}
    first_round = 0
    for index, (dataset, poses) in enumerate(zip(sources, held_out, strict=True)):
        for image in dataset.images:
            pose = numbers.setdefault((index, image.group), len(numbers) + 1)
            split = "val" if image.group in poses else "train"
            yield split, replace(image, pose=str(pose), round_index=first_round + image.round_index)
        first_round += 1 + max((image.round_index for image in dataset.images), default=0)


def _scenes(
    sources: dict[Path, Dataset], held_out: list[set[str]], options: ExportOptions
) -> Iterator[tuple[str, LabelledImage]]:
    """Scenes for training, which therefore show no pose of the validation split."""
    training = {
        path: replace(dataset, images=[image for image in dataset.images if image.group not in poses])
        for (path, dataset), poses in zip(sources.items(), held_out, strict=True)
    }
    backgrounds = list_images(options.backgrounds, recursive=True) if options.backgrounds else []
    if options.backgrounds and not backgrounds:
        raise InputError(f"{options.backgrounds} holds no images to use as backgrounds.")
    rng = np.random.default_rng(options.seed)
    scenes = synthetic_scenes(
        merged_objects(training), backgrounds, options.scene_count, options.scene_size, rng
    )
    return (("train", scene) for scene in scenes)


def _write_labelled(
    folder: Path, sources: dict[Path, Dataset], options: ExportOptions, read_options: ReadOptions | None
) -> str:
    held_out = [validation_poses(dataset, options.validation_share) for dataset in sources.values()]
    images = _split_images(sources.values(), held_out)
    if options.scene_count:
        clean = {path: read_source(path, read_options, for_learning=True) for path in sources}
        images = chain(images, _scenes(clean, held_out, options))
    landmark_names = _landmark_names(sources)
    exported = Dataset([], {name: index for index, name in enumerate(landmark_names, 1)}, landmark_names)
    splits: dict[str, list[LabelledImage]] = {"train": [], "val": []}
    total = options.scene_count + sum(len(dataset.images) for dataset in sources.values())
    for split, image in tqdm(images, "Exporting", total, unit="image", disable=None, leave=False):
        suffix = ".jpg" if image.path.suffix.lower() in (".jpg", ".jpeg") else ".png"
        name = f"{len(exported.images) + 1:06}-{file_name_for(image.path.stem)}{suffix}"
        path = folder / "images" / (split if options.format == "yolo" else "") / name
        write_image(path, image.read())  # upright and without an EXIF tag, on which readers disagree
        labels = [_with_grid(label, image, landmark_names[label.name]) for label in image.labels]
        exported.add(replace(image, path=path, labels=labels, loader=None))
        splits[split].append(exported.images[-1])
    if options.format == "coco":
        coco.write(folder, exported, splits)
    else:
        yolo_writer.write(folder, exported, splits, options.task)
        if not splits["val"]:
            log.warning("No pose is held out, so data.yaml validates on the training images.")
    label_count = sum(len(image.labels) for image in exported.images)
    return f"{total} images ({len(splits['train'])} train, {len(splits['val'])} val), {label_count} labels"


def export(
    paths: Sequence[Path],
    out: Path,
    options: ExportOptions,
    read_options: ReadOptions | None = None,
    force: bool = False,
) -> str:
    """Write all or nothing, and return a line that says what was written."""
    with new_folder(out, force, MARKER_FILE) as folder:
        sources = {}
        for path in {path.resolve(): path for path in paths}.values():
            check_not_within(path, out)
            sources[path] = read_source(path, read_options, for_learning=options.format == "cutouts")
            if not any(image.labels for image in sources[path].images):
                raise InputError(f"{path} holds no labelled object to export.")
            if options.format == "cutouts" or options.scene_count:
                _check_masks(path, sources[path], "cut-outs or scenes")
            elif options.task == "segment":
                _check_masks(path, sources[path], "outlines")
        write_atomically(folder / MARKER_FILE, _MARKER_TEXT.encode())
        if options.format == "cutouts":
            images = (image for _, image in _split_images(sources.values(), [set()] * len(sources)))
            return f"{write_cutouts(folder, images)} cut-outs"
        return _write_labelled(folder, sources, options, read_options)
