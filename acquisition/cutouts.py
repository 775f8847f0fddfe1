"""Cut-outs: pictures with straight alpha, in a folder named after their object."""

import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np

from acquisition.dataset import Dataset, Label, LabelledImage
from acquisition.folders import file_name_for
from acquisition.formats.reading import entry, object_name
from acquisition.images import list_images, read_image_and_alpha, write_image
from acquisition.masks import Patch, mask_box
from engine.errors import InputError
from engine.examples import View

_MARGIN_PX = 4
_VIEW = re.compile(r"(-?\d+(?:\.\d+)?)(?:_(-?\d+(?:\.\d+)?))?")


def views_in_names(paths: list[Path]) -> list[View | None]:
    """ANGLE.png and ANGLE_TILT.png give views in degrees, if every name is of that kind."""
    matches = filter(None, (_VIEW.fullmatch(path.stem) for path in paths))
    views = [View(float(match[1]), float(match[2] or 0)) for match in matches]
    usable = [view for view in views if abs(view.angle_deg) <= 360 and abs(view.tilt_deg) <= 90]
    return [*usable] if len(usable) == len(paths) else [None] * len(paths)


def _colours(path: Path) -> np.ndarray:
    return read_image_and_alpha(path)[0]


def _add_object(path: Path, dataset: Dataset) -> None:
    files = list_images(path) if path.is_dir() else [path]
    with entry(path):
        name = object_name(path.resolve().name if path.is_dir() else path.stem)
    advice = (
        "A cut-out is a PNG with a transparent background. For turntable photos, "
        "first run: bananarig label FOLDER --name NAME --out RECORDING"
    )
    all_opaque = True
    for file, view in zip(files, views_in_names(files), strict=True):
        alpha = read_image_and_alpha(file)[1]
        if alpha is None:
            raise InputError(f"{file} has no transparency and no labels. {advice}")
        if alpha.max() < 128:
            raise InputError(f"{file} is transparent all over: there is no object in it.")
        all_opaque &= bool(alpha.min() == 255)
        label = Label(name, mask_box(alpha), Patch.of(alpha))
        size = alpha.shape[1], alpha.shape[0]
        dataset.add(LabelledImage(file, size, [label], view=view, loader=partial(_colours, file)))
    if all_opaque and len(files) > 1:  # one alone can be a rectangular part, cropped to its edges
        raise InputError(f"No picture in {path} has a transparent part. {advice}")


def read_cutouts(path: Path) -> Dataset:
    """A folder of cut-outs, a folder of such folders, or one cut-out, which gives the object its own name."""
    places = [path]
    if path.is_dir() and not list_images(path):
        places = sorted(
            {file.parent for file in list_images(path, recursive=True) if file.parent.parent == path}
        )
    if not places:
        raise InputError(f"{path} holds no recording, no label files and no cut-outs.")
    dataset = Dataset()
    for place in places:
        _add_object(place, dataset)
    return dataset


def _file_stems(views: list[View | None], round_count: int) -> list[str]:
    """Views as names, if they can be told apart that way; else names that `views_in_names` leaves alone."""
    known = {view for view in views if view}
    if round_count > 1 or len(known) < len(views):
        return [f"view-{index + 1:04}" for index in range(len(views))]
    tilted = any(view.tilt_deg for view in known)
    return [f"{view.angle_deg:03g}" + f"_{view.tilt_deg:g}" * tilted for view in views if view]


def write_cutouts(folder: Path, images: Iterable[LabelledImage]) -> int:
    """Write a folder for each object, with one cut-out for each pose. Returns their number."""
    objects: dict[str, dict[tuple[str, int], tuple[LabelledImage, Label]]] = {}
    for image in images:
        for index, label in enumerate(image.labels):
            if not label.crowd:
                objects.setdefault(label.name, {}).setdefault((image.group, index), (image, label))
    folder_names: dict[str, str] = {}
    count = 0
    for name, poses in objects.items():
        if (other := folder_names.setdefault(file_name_for(name).casefold(), name)) != name:
            raise InputError(f"The objects {other} and {name} would share a folder. Export them separately.")
        rounds = {image.round_index for image, _ in poses.values()}
        stems = _file_stems([image.view for image, _ in poses.values()], len(rounds))
        for stem, (image, label) in zip(stems, poses.values(), strict=True):
            if label.mask and (alpha := label.mask.draw(image.size)).max() >= 128:
                x, y, width, height = map(int, mask_box(alpha))
                rows = slice(max(0, y - _MARGIN_PX), y + height + _MARGIN_PX)
                columns = slice(max(0, x - _MARGIN_PX), x + width + _MARGIN_PX)
                cutout = np.dstack([image.read()[rows, columns], alpha[rows, columns]])
                write_image(folder / file_name_for(name) / f"{stem}.png", cutout)
                count += 1
    return count
