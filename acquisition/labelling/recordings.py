"""A recording's labels, made when first asked for, and its kept frames as a data set."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, groupby, islice
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from acquisition.dataset import GRID_NAMES, Dataset, Label, LabelledImage
from acquisition.images import Size, image_header, read_image
from acquisition.labelling import store
from acquisition.labelling.masking.empty_rig import EmptyRig
from acquisition.labelling.masking.matting import UNCHANGED, find_object
from acquisition.labelling.masking.stack import lighting_groups, without_backdrop
from acquisition.labelling.store import Decision, PoseLabel
from acquisition.recording import Frame, PoseFrames, Recording
from engine.cores import parallel_map, usable_cores
from engine.errors import InputError
from engine.examples import View

WORKING_SIDE_PX = 1280
"""Larger frames are labelled at this size, and their masks enlarged."""
_PIXELS_IN_HAND = 25_000_000
"""Bounds the threads, each of which holds one whole frame at a time."""
_MOST_DOUBTS_LISTED = 20
_PICTURES_TO_LEARN_FROM = 150
"""Beyond this, the poses take turns with the lightings: reading them all takes longer than learning."""

log = logging.getLogger(__name__)


@dataclass
class Labelled:
    """A recording with its labels, and what a reviewer decided about them."""

    recording: Recording
    labels: list[PoseLabel]
    decisions: dict[int, Decision]

    def is_kept(self, label: PoseLabel) -> bool:
        """A reviewer's word overrules a doubt."""
        decision = self.decisions.get(label.pose)
        return label.found and (decision == "kept" if decision else not label.doubt)

    @property
    def kept(self) -> list[PoseLabel]:
        return list(filter(self.is_kept, self.labels))

    def frames(self, label: PoseLabel) -> list[Frame]:
        return [self.recording.frame(shot) for shot in self.recording.plan.pose_shots(label.pose)]

    def title(self, label: PoseLabel) -> str:
        pose = self.recording.plan.poses[label.pose]
        if pose.angle_deg is None or self.recording.setup == "top-down":
            return f"pose {label.pose}"
        return f"pose {label.pose} ({pose.angle_deg:g}°" + (
            f", tilt {pose.tilt_deg:g}°)" if pose.tilt_deg else ")"
        )

    def summary(self) -> str:
        """How many poses are kept, then a line for each that is left out."""
        qualities = [label.quality for label in self.kept]
        lines = [f"{self.recording.name}: {len(qualities)} of {len(self.labels)} poses kept"]
        if qualities:
            lines[0] += f", quality {np.mean(qualities):.2f} on average and {min(qualities):.2f} at worst"
        left_out = [label for label in self.labels if not self.is_kept(label)]
        for label in left_out[:_MOST_DOUBTS_LISTED]:
            why = "rejected in review" if self.decisions.get(label.pose) == "rejected" else label.doubt
            lines.append(f"  left out {self.title(label)}: {why}")
        if len(left_out) > _MOST_DOUBTS_LISTED:
            lines.append(f"  and {len(left_out) - _MOST_DOUBTS_LISTED} more")
        return "\n".join(lines)


def label_recording(recording: Recording, force: bool = False, must_save: bool = False) -> Labelled:
    """The stored labels if they are up to date, else new ones, which are stored where that is possible."""
    decisions = store.load_decisions(recording)
    labels = None if force and recording.source == "rig" else store.load_labels(recording)
    if labels is None:
        if recording.source != "rig":
            raise InputError(f"{recording.path} has lost its labels. Label its {recording.source} again.")
        lines = store.log_lines(recording)
        labels = _new_labels(Recording(recording.path))
        try:
            store.save_labels(recording, labels, lines)
        except OSError as error:
            if must_save:
                raise
            log.warning("The labels of %s are not saved: %s.", recording.path, error.strerror)
    return Labelled(recording, labels, decisions)


def _new_labels(recording: Recording) -> list[PoseLabel]:
    poses = sorted(recording.poses(), key=lambda each: each.pose.tilt_deg)
    if not poses:
        raise InputError(f"{recording.path} has no finished pose. Finish it with: bananarig capture --resume")
    size = image_header(poses[0].frames[0].path)[0]
    groups, unchecked = lighting_groups(recording.plan.conditions), _in_unfinished_turns(recording)
    threads = max(1, min(usable_cores(), _PIXELS_IN_HAND // (size[0] * size[1]), 8))
    progress = tqdm(total=len(poses), desc="Labelling", unit="pose", disable=None, leave=False)

    def label(empty: EmptyRig | None, pose: PoseFrames) -> PoseLabel:
        matte = find_object([_working_copy(frame, size) for frame in pose.frames], groups, empty)
        mask = cv2.resize(matte.mask, size, interpolation=cv2.INTER_LINEAR)
        progress.update()
        doubt = matte.doubt or _cut_off(matte.mask, pose)
        if pose.index in unchecked:
            doubt = "its turn is unfinished, so its angle is unchecked; use: bananarig capture --resume"
        elif empty is None and recording.plan.empty_frames:
            doubt = "the frames of the empty rig are missing; finish with: bananarig capture --resume"
        return PoseLabel.of_mask(pose.index, mask, matte.quality, doubt)

    labels = []
    with progress:
        for tilt_deg, at_tilt in groupby(poses, lambda each: each.pose.tilt_deg):
            frames = [_working_copy(frame, size) for frame in recording.empty_frames(tilt_deg)]
            empty = EmptyRig(frames, groups) if frames else None
            found = parallel_map(partial(label, empty), at_tilt, threads)
            labels += _doubt_empty_rig(found) if empty else found
    return sorted(labels, key=lambda each: each.pose)


def _in_unfinished_turns(recording: Recording) -> set[int]:
    """The poses that lost steps may have put at a wrong angle: only the end of a turn would show that."""
    turns: dict[tuple[float, int], list[int]] = {}
    for index, pose in enumerate(recording.plan.poses):
        turns.setdefault((pose.tilt_deg, pose.round_index), []).append(index)
    finished = {pose.index for pose in recording.poses()}
    return {index for turn in turns.values() if not finished.issuperset(turn) for index in turn[1:]}


def _doubt_empty_rig(labels: list[PoseLabel]) -> list[PoseLabel]:
    """If the pose next to the empty frames in time looks just like them, they show the object too."""
    if labels[0].doubt != UNCHANGED and labels[-1].doubt != UNCHANGED:
        return labels
    doubt = "the object seems not to have been taken off for the frames of the empty rig"
    return [replace(label, doubt=doubt) if label.found else label for label in labels]


def _cut_off(mask: np.ndarray, pose: PoseFrames) -> str | None:
    """An object on a turntable should be wholly in view. A seated person, who has no angle, need not be."""
    solid = mask >= 128
    on_border_px = solid[[0, -1]].sum() + solid[:, [0, -1]].sum()
    if pose.pose.angle_deg is not None and on_border_px > 0.15 * solid.sum() ** 0.5:
        return "it reaches out of the picture; move the camera back"
    return None


def _working_copy(frame: Frame, size: Size) -> np.ndarray:
    if (found := image_header(frame.path)[0]) != size:
        raise InputError(
            f"{frame.path} is {found[0]} × {found[1]} pixels; other frames are {size[0]} × {size[1]}."
        )
    return read_image(frame.path, max_side_px=WORKING_SIDE_PX)


def recording_dataset(path: Path, for_learning: bool = False) -> Dataset:
    """Every frame of every kept pose.

    `for_learning` gives instead one picture per pose and lighting, in which the backdrops' colours are gone
    from the object's outline: the right one to cut out and paste elsewhere.
    """
    labelled = label_recording(Recording(path))
    recording, kept = labelled.recording, labelled.kept
    if not kept:
        raise InputError(
            f"{path} has no usable pose. See why with: bananarig label --review\n{labelled.summary()}"
        )
    if len(kept) < len(labelled.labels) and recording.source != "video":
        log.warning("%s", labelled.summary())
    dataset = Dataset(landmark_names={recording.name: GRID_NAMES}, top_down=recording.setup == "top-down")
    conditions = recording.plan.conditions
    groups = (
        lighting_groups(conditions).members if for_learning else [[index] for index in range(len(conditions))]
    )
    each = min(len(groups), max(1, _PICTURES_TO_LEARN_FROM // len(kept))) if for_learning else len(groups)
    in_turn = cycle(groups)
    for label in kept:
        pose, frames = recording.plan.poses[label.pose], labelled.frames(label)
        for group in islice(in_turn, each):
            together = [frames[index] for index in group]
            image = LabelledImage(
                together[0].path,
                label.size,
                [Label(recording.name, label.box, label.mask, label.grid, entry=labelled.title(label))],
                view=None if pose.angle_deg is None else View(pose.angle_deg, pose.tilt_deg),
                round_index=pose.round_index,
                pose=f"{path.resolve()}:{label.pose}",
                loader=partial(_cleaned, together, label) if len(together) > 1 else None,
            )
            dataset.add(image)
    return dataset


def _cleaned(frames: list[Frame], label: PoseLabel) -> np.ndarray:
    return without_backdrop(
        [frame.read() for frame in frames], label.mask.draw(label.size) if label.mask else None
    )
