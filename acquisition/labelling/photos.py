"""A recording from a folder of turntable photos before one plain cloth."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from acquisition.cutouts import views_in_names
from acquisition.files import new_folder
from acquisition.folders import check_not_within
from acquisition.images import image_header, list_images, read_image
from acquisition.labelling.masking.cloth import cut_from_cloth
from acquisition.labelling.store import PoseLabel, save_labels
from acquisition.plan import MAX_POSES, Plan, Pose
from acquisition.recording import HEADER_FILE, Recording
from engine.cores import parallel_map, usable_cores
from engine.errors import InputError

_MAX_SIZE_RATIO = 2.0
"""Turning does not change an object's size by more than this from one photo to the next."""
_PIXELS_IN_HAND = 50_000_000
"""Bounds how many photos are in memory at once."""


def _doubt_odd_sizes(labels: list[PoseLabel]) -> list[PoseLabel]:
    sizes = np.log([max(*label.box[2:], 1) / max(label.size) for label in labels])
    steps = np.abs([sizes - np.roll(sizes, 1), sizes - np.roll(sizes, -1), sizes - np.median(sizes)])
    return [
        replace(label, doubt=label.doubt or "its size is unlike that in the other photos") if odd else label
        for label, odd in zip(labels, steps.min(axis=0) > np.log(_MAX_SIZE_RATIO), strict=True)
    ]


def _labelled_photo(pose: int, path: Path) -> tuple[np.ndarray, PoseLabel]:
    photo = read_image(path)
    return photo, PoseLabel.of_mask(pose, *cut_from_cloth(photo))


def label_photos(folder: Path, name: str, out: Path, force: bool = False) -> Recording:
    """Write a labelled recording with one pose for each photo, in the order of their names."""
    files = list_images(folder)
    if not 0 < len(files) <= MAX_POSES:
        raise InputError(f"{folder} holds {len(files)} photos; 1 to {MAX_POSES} are needed.")
    check_not_within(folder, out)
    largest = max(np.prod(image_header(path)[0]) for path in files)
    at_once = int(np.clip(_PIXELS_IN_HAND // largest, 1, usable_cores()))
    poses = tuple(Pose(**view._asdict()) if view else Pose() for view in views_in_names(files))
    plan, labels = Plan(poses=poses, empty_frames=False), []
    details = {"photos": [path.name.encode(errors="replace").decode() for path in files]}
    progress = tqdm(total=len(files), desc="Labelling", unit="photo", disable=None, leave=False)
    with progress, new_folder(out, force, HEADER_FILE) as partial:
        recording = Recording.create(partial, name, plan, source="photos", details=details)
        for start in range(0, len(files), at_once):
            batch = range(start, min(start + at_once, len(files)))
            for photo, label in parallel_map(lambda pose: _labelled_photo(pose, files[pose]), batch):
                recording.add(plan.pose_shots(label.pose)[0], photo)
                labels.append(label)
                progress.update()
        save_labels(recording, _doubt_odd_sizes(labels))
    return Recording(out)
