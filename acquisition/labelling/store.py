"""A recording's labels on disk, and the decisions of whoever reviewed them. docs/labels.md gives the format.

Labels can be made again from the frames, and decisions cannot, so the two are kept apart.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import cv2
import numpy as np
from pydantic import Field

from acquisition.files import new_folder, write_atomically
from acquisition.images import MAX_PIXELS, Size, read_image, write_image
from acquisition.masks import Mask, Patch, mask_box
from acquisition.plan import Frozen
from acquisition.recording import LOG_FILE, Recording
from acquisition.versioned import read_versioned
from engine.errors import InputError
from engine.examples import Box
from engine.grid import NODES_ALONG_LONGER_SIDE, landmark_grid

FORMAT_VERSION = 1
LABELS_FOLDER = "labels"
LABELS_FILE = "labels.json"
REVIEW_FILE = "review.json"

Decision = Literal["kept", "rejected"]


@dataclass(frozen=True, eq=False)
class PoseLabel:
    """Where the object is in all the frames of one pose."""

    pose: int
    size: Size
    box: Box
    """All zeros if no object was found."""
    grid: np.ndarray
    """As `engine.grid.landmark_grid` gives it."""
    mask: Mask | None
    quality: float
    """From 0 to 1."""
    doubt: str | None = None
    """Why the label should not be trusted, in words for the user."""

    @classmethod
    def of_mask(cls, pose: int, mask: np.ndarray, quality: float, doubt: str | None = None) -> "PoseLabel":
        """`mask` is the object's opacity, uint8, of the frames' size."""
        box, size = mask_box(mask), (mask.shape[1], mask.shape[0])
        if not box[2]:
            nowhere = np.full((NODES_ALONG_LONGER_SIDE**2, 2), np.nan)
            return cls(pose, size, box, nowhere, None, 0.0, doubt or "no object was found")
        return cls(pose, size, box, landmark_grid(box, mask), Patch.of(mask), quality, doubt)

    @classmethod
    def of_box(cls, pose: int, size: Size, box: Box, quality: float, doubt: str | None = None) -> "PoseLabel":
        return cls(pose, size, box, landmark_grid(box), None, quality, doubt)

    @property
    def found(self) -> bool:
        return min(self.box[2:]) > 0


@dataclass(frozen=True)
class _MaskFile:
    path: Path

    def draw(self, size: Size) -> np.ndarray:
        mask = read_image(self.path)
        if mask.shape[1::-1] != size:
            raise InputError(f"{self.path} is not {size[0]} × {size[1]} pixels, as its frames are.")
        return cv2.extractChannel(mask, 0)


_Side = Annotated[int, Field(ge=1, le=MAX_PIXELS)]
_Place = Annotated[float, Field(ge=-1e6, le=1e6)]


class _Entry(Frozen):
    pose: int
    size: tuple[_Side, _Side]
    box: tuple[_Place, _Place, _Place, _Place]
    grid: list[tuple[_Place, _Place] | None] = Field(
        min_length=NODES_ALONG_LONGER_SIDE**2, max_length=NODES_ALONG_LONGER_SIDE**2
    )
    mask: str | None = Field(pattern=r"^pose\d+\.png$")
    quality: float = Field(ge=0, le=1)
    doubt: str | None


class _LabelsFile(Frozen):
    format: Literal["bananarig-labels"] = "bananarig-labels"
    version: int = FORMAT_VERSION
    log_lines: int
    poses: list[_Entry]


class _ReviewFile(Frozen):
    format: Literal["bananarig-review"] = "bananarig-review"
    version: int = FORMAT_VERSION
    decisions: dict[int, Decision]


def log_lines(recording: Recording) -> int:
    """The log only grows, so its length tells which frames a set of labels was made from."""
    return (recording.path / LOG_FILE).read_bytes().count(b"\n")


def save_labels(recording: Recording, labels: Iterable[PoseLabel], made_at_lines: int | None = None) -> None:
    """Replace the recording's labels, all or nothing. Call it after the last frame has been added."""
    path = recording.path / LABELS_FOLDER
    marker = LABELS_FILE if (path / LABELS_FILE).exists() else "pose*.png"
    with new_folder(path, force=True, marker=marker) as folder:
        entries = [_save_entry(label, folder) for label in labels]
        content = _LabelsFile(log_lines=made_at_lines or log_lines(recording), poses=entries)
        write_atomically(folder / LABELS_FILE, content.model_dump_json().encode())


def _save_entry(label: PoseLabel, folder: Path) -> _Entry:
    name = f"pose{label.pose:04}.png"
    if label.mask:
        write_image(folder / name, label.mask.draw(label.size))
    return _Entry(
        pose=label.pose,
        size=label.size,
        box=label.box,
        grid=[None if np.isnan(x) else (x, y) for x, y in label.grid.round(2).tolist()],
        mask=name if label.mask else None,
        quality=round(label.quality, 3),
        doubt=label.doubt,
    )


def load_labels(recording: Recording) -> list[PoseLabel] | None:
    """The stored labels; None if there are none, or frames have been added or retaken since."""
    path = recording.path / LABELS_FOLDER / LABELS_FILE
    if not path.is_file():
        return None
    stored = read_versioned(path, _LabelsFile, FORMAT_VERSION, "Label it again, with --force.")
    if stored.log_lines != log_lines(recording):
        return None
    finished = {pose.index for pose in recording.poses()}
    if strange := [entry.pose for entry in stored.poses if entry.pose not in finished]:
        raise InputError(f"{path} labels pose {strange[0]}, which the recording does not have.")
    return [
        PoseLabel(
            entry.pose,
            entry.size,
            entry.box,
            np.array([node or (np.nan, np.nan) for node in entry.grid]),
            _MaskFile(path.with_name(entry.mask)) if entry.mask else None,
            entry.quality,
            entry.doubt,
        )
        for entry in stored.poses
    ]


def load_decisions(recording: Recording) -> dict[int, Decision]:
    path = recording.path / REVIEW_FILE
    if not path.is_file():
        return {}
    return read_versioned(
        path, _ReviewFile, FORMAT_VERSION, "Mend it, or delete it and review again."
    ).decisions


def save_decision(recording: Recording, pose: int, decision: Decision) -> None:
    content = _ReviewFile(decisions=load_decisions(recording) | {pose: decision})
    write_atomically(recording.path / REVIEW_FILE, content.model_dump_json(indent=1).encode())
