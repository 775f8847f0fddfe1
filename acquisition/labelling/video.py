"""A recording from a video and one box around the object in its first frame."""

import logging
import math
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from acquisition.files import new_folder
from acquisition.folders import check_not_within
from acquisition.images import Size, shrink, video_frames
from acquisition.labelling.following.track import ROUNDS, Sighting, follow
from acquisition.labelling.store import PoseLabel, save_labels
from acquisition.plan import Plan, Pose
from acquisition.recording import HEADER_FILE, Recording, check_name
from engine.errors import InputError
from engine.examples import Box

MAX_FRAMES = 2000
MAX_TOTAL_PIXELS = 10**9
"""Of a longer or larger video only every second, third or nth frame is used, to spare the disk."""
MIN_BOX_PX = 8
_WORKING_SIDE_PX = 720, 1920
"""Frames are followed at the first size, or at up to the second where the object would get too small."""
_WORKING_OBJECT_PX = 64
_MIN_SHARE_INSIDE = 0.6

log = logging.getLogger(__name__)


def _cut_to_frame(box: np.ndarray, size: Size) -> tuple[np.ndarray, bool]:
    """The part of a box within the frame, and whether that is most of it."""
    near, far = np.clip([box[:2], box[:2] + box[2:]], 0, size)
    return np.concatenate([near, far - near]), (far - near).prod() >= _MIN_SHARE_INSIDE * box[2:].prod()


def _label(pose: int, sighting: Sighting | None, kept: bool, size: Size, scale: np.ndarray) -> PoseLabel:
    if sighting is None:
        return PoseLabel.of_mask(pose, np.zeros(size[::-1], np.uint8), 0, "the object is hidden or lost")
    box, inside = _cut_to_frame(sighting.box * scale, size)
    if not inside:
        return _label(pose, None, False, size, scale)
    doubt = None if kept else "the object is not seen clearly"
    return PoseLabel.of_box(pose, size, tuple(box.tolist()), sighting.confidence, doubt)


def label_video(video: Path, name: str, box: Box, out: Path, force: bool = False) -> Recording:
    """Write a recording with a pose for each frame. Those where the object is not surely seen are doubted."""
    check_name(name)
    check_not_within(video, out)
    height, width = next(video_frames(video)).shape[:2]
    size = width, height
    first_box, inside = _cut_to_frame(np.array(box, float), size)
    if not inside or first_box[2:].min() < MIN_BOX_PX:
        raise InputError(
            f"The box {','.join(f'{value:g}' for value in box)} must lie within the video's frames "
            f"({width} × {height}), with sides of {MIN_BOX_PX} pixels or more."
        )
    with new_folder(out, force, HEADER_FILE) as partial:
        total = sum(1 for _ in video_frames(video))
        stride = math.ceil(max(total / MAX_FRAMES, total * width * height / MAX_TOTAL_PIXELS))
        if stride > 1:
            log.warning("%s is long, so one frame in %d is used.", video, stride)
        plan = Plan(poses=(Pose(),) * math.ceil(total / stride), empty_frames=False)
        details = {"frame_stride": stride, "first_box": box}
        recording = Recording.create(partial, name, plan, source="video", details=details)
        side_px = int(np.clip(max(size) * _WORKING_OBJECT_PX / first_box[2:].max(), *_WORKING_SIDE_PX))
        steps = len(plan.poses) * (1 + ROUNDS)
        with tqdm(total=steps, desc="Following", unit="frame", disable=None, leave=False) as progress:
            packed = []  # as JPEG, so that all frames fit in memory
            for shot, frame in zip(plan.shots(), islice(video_frames(video), 0, None, stride), strict=False):
                recording.add(shot, frame)
                working = shrink(frame, side_px)
                packed.append(cv2.imencode(".jpg", working, [cv2.IMWRITE_JPEG_QUALITY, 92])[1])
                if frame.shape[:2] != (height, width):
                    raise InputError(f"{video} changes its frame size at frame {len(packed) * stride}.")
                progress.update()
            scale = np.tile(np.divide(size, working.shape[1::-1]), 2)
            kept, guesses = follow(
                lambda index: cv2.imdecode(packed[index], cv2.IMREAD_COLOR),
                len(packed),
                first_box / scale,
                progress.update,
            )
        sightings = guesses | kept
        save_labels(
            recording, (_label(n, sightings.get(n), n in kept, size, scale) for n in range(len(packed)))
        )
    return Recording(out)
