"""A recording: a folder with a plan, PNG frames and an append-only log. docs/capture.md gives the format.

A frame exists once its line is in the log. Its file is on the disk before that line is written, so a crash
or a full disk can cost only the frame in hand.
"""

import json
import os
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
from pydantic import ValidationError

from acquisition.conditions import Condition
from acquisition.files import new_folder, write_atomically
from acquisition.images import read_image
from acquisition.plan import Frozen, Plan, Pose, Setup, Shot
from acquisition.versioned import MAX_BYTES, first_problem, read_versioned
from engine.errors import InputError

FORMAT_VERSION = 1
HEADER_FILE = "recording.json"
LOG_FILE = "log.jsonl"
MAX_NAME_LENGTH = 200

Source = Literal["rig", "photos", "video"]


class _Header(Frozen):
    format: Literal["bananarig-recording"] = "bananarig-recording"
    version: int = FORMAT_VERSION
    name: str
    setup: Setup
    source: Source
    plan: Plan
    details: dict[str, Any] = {}  # noqa: RUF012  (pydantic copies defaults)


class _LogLine(Frozen):
    event: Literal["frame", "discard"]
    pose: int | None
    condition: int
    tilt_deg: float
    file: str
    unix_time_s: float


@dataclass(frozen=True)
class Frame:
    """One finished frame. Its pixels stay on the disk until they are asked for."""

    shot: Shot
    condition: Condition
    path: Path

    def read(self) -> np.ndarray:
        """BGR, uint8."""
        return read_image(self.path)


@dataclass(frozen=True)
class PoseFrames:
    """A pose and its frames, in the order of the plan's conditions."""

    index: int
    pose: Pose
    frames: list[Frame]


def is_recording(path: Path) -> bool:
    return (path / HEADER_FILE).is_file()


def check_name(name: str) -> None:
    """An object's name is free text on one line."""
    if not name.strip() or len(name) > MAX_NAME_LENGTH or not name.isprintable():
        raise InputError(f"An object's name needs 1 to {MAX_NAME_LENGTH} printable characters: {name[:60]!r}")


class Recording:
    """Reads and extends the recording in the folder `path`."""

    def __init__(self, path: Path) -> None:
        if not is_recording(path):
            raise InputError(f"{path} is not a recording: it has no {HEADER_FILE}.")
        header = read_versioned(path / HEADER_FILE, _Header, FORMAT_VERSION)
        self.path = path
        self.name, self.setup, self.source = header.name, header.setup, header.source
        self.plan, self.details = header.plan, header.details
        self._planned = set(self.plan.shots())
        self._tilt_numbers = {tilt_deg: number for number, tilt_deg in enumerate(self.plan.tilts_deg)}
        self.finished: dict[Shot, None] = {}
        """The finished shots, oldest first."""
        self._log_bytes = 0
        self._read_log()

    @classmethod
    def create(
        cls,
        path: Path,
        name: str,
        plan: Plan,
        *,
        setup: Setup = "side-on",
        source: Source = "rig",
        details: dict[str, Any] | None = None,
        force: bool = False,
    ) -> "Recording":
        """Start a recording with no frames. `details` holds any JSON worth keeping, such as the exposure."""
        check_name(name)
        header = _Header(name=name, setup=setup, source=source, plan=plan, details=details or {})
        with new_folder(path, force, HEADER_FILE) as folder:
            write_atomically(folder / HEADER_FILE, header.model_dump_json(indent=1).encode())
            write_atomically(folder / LOG_FILE, b"")
        return cls(path)

    @property
    def complete(self) -> bool:
        return len(self.finished) == len(self._planned)

    def poses(self) -> Iterator[PoseFrames]:
        """The poses that have all their frames, in the plan's order."""
        for index, pose in enumerate(self.plan.poses):
            shots = self.plan.pose_shots(index)
            if all(shot in self.finished for shot in shots):
                yield PoseFrames(index, pose, [self.frame(shot) for shot in shots])

    def empty_frames(self, tilt_deg: float) -> list[Frame]:
        """The empty rig from one camera position, a frame per condition; none unless all are there."""
        shots = self.plan.empty_shots(tilt_deg)
        return [self.frame(shot) for shot in shots] if all(shot in self.finished for shot in shots) else []

    def frame(self, shot: Shot) -> Frame:
        return Frame(shot, self.plan.conditions[shot.condition], self.path / self._file(shot))

    def add(self, shot: Shot, image: np.ndarray) -> None:
        """Store a BGR image as the frame for `shot`."""
        if shot not in self._planned or shot in self.finished:
            raise ValueError(f"{shot} is not a missing frame of {self.path}")
        write_atomically(self.path / self._file(shot), cv2.imencode(".png", image)[1].tobytes())
        self._append("frame", [shot])
        self.finished[shot] = None

    def discard(self, shots: Iterable[Shot]) -> None:
        """Take back frames that turned out not to show what the plan says."""
        shots = [shot for shot in shots if shot in self.finished]
        self._append("discard", shots)
        for shot in shots:
            del self.finished[shot]
            self.frame(shot).path.unlink(missing_ok=True)

    def _file(self, shot: Shot) -> str:
        stem = f"empty{self._tilt_numbers[shot.tilt_deg]:02}" if shot.pose is None else f"pose{shot.pose:04}"
        return f"frames/{stem}-{shot.condition}.png"

    def _append(self, event: str, shots: list[Shot]) -> None:
        now_s = round(time.time(), 3)
        lines = [{"event": event, **s._asdict(), "file": self._file(s), "unix_time_s": now_s} for s in shots]
        content = "".join(json.dumps(line) + "\n" for line in lines).encode()
        path = self.path / LOG_FILE
        try:
            with path.open("ab") as log:
                log.truncate(self._log_bytes)  # drops half a line left by a crash
                log.write(content)
                log.flush()
                os.fsync(log.fileno())
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from error
        self._log_bytes += len(content)

    def _read_log(self) -> None:
        path = self.path / LOG_FILE
        if not path.is_file() or path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is missing, or larger than the limit of {MAX_BYTES // 2**20} MB.")
        content = path.read_bytes()
        self._log_bytes = content.rfind(b"\n") + 1
        for number, text in enumerate(content[: self._log_bytes].splitlines(), 1):
            try:
                line = _LogLine.model_validate_json(text)
            except ValidationError as error:
                raise InputError(f"{path}, line {number}, is damaged: {first_problem(error)}") from error
            shot = Shot(line.pose, line.condition, line.tilt_deg)
            if shot not in self._planned or line.file != self._file(shot):
                raise InputError(f"{path}, line {number}, names a frame that is not in the recording's plan.")
            if line.event == "frame":
                self.finished[shot] = None
            else:
                self.finished.pop(shot, None)
