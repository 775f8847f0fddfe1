"""Recordings rendered straight from the simulator's scene, with their true masks."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from acquisition.conditions import backdrop_picture, default_conditions
from acquisition.masks import mask_box
from acquisition.plan import Plan, Pose
from acquisition.recording import Recording
from firmware_sim.scene import RigState

_CARDS = {"light": 235, "dark": 45}


@cache
def _picture(backdrop):
    if backdrop in _CARDS:
        return np.full((2, 2, 3), _CARDS[backdrop], np.uint8)
    return backdrop and backdrop_picture(backdrop, (640, 360))


def record(path, scene, poses, *, dimmable=True, empty_frames=True, mishap=None, camera=None, name="thing"):
    """Returns the recording and each pose's true mask. `mishap(shot)` may give changes to a frame's state."""
    settings = scene.settings
    backdrop = "none" if not settings.has_screen else "screen" if settings.screen_glows else "manual"
    conditions = default_conditions(settings.lamp_count, backdrop, dimmable)
    poses = tuple(pose if isinstance(pose, Pose) else Pose(angle_deg=pose) for pose in poses)
    plan = Plan(poses=poses, conditions=conditions, empty_frames=empty_frames)
    recording = Recording.create(path, name, plan, setup="top-down" if settings.top_down else "side-on")
    truth = {}
    for shot in sorted(plan.shots(), key=lambda shot: shot.tilt_deg):
        condition, present = conditions[shot.condition], shot.pose is not None
        angle_deg = (poses[shot.pose].angle_deg or 0) if present else 0
        state = RigState(angle_deg, shot.tilt_deg, condition.lamps, _picture(condition.backdrop), present)
        state = replace(state, **(mishap and mishap(shot)) or {})
        recording.add(shot, camera(scene.render(state)) if camera else scene.render(state))
        if present and shot.condition == 0:
            truth[shot.pose] = scene.true_mask(state)
    return recording, truth


def cheap_webcam(seed=0):
    """What the labeller's assumptions leave out: wavering exposure, a contrast curve, sharpening and JPEG."""
    rng = np.random.default_rng(seed)

    def process(frame):
        gain = np.float32(rng.uniform(0.95, 1.05) * rng.uniform(0.99, 1.01, 3))
        level = np.clip(frame * gain / 255, 0, 1)
        level = 0.65 * level + 0.35 * level**2 * (3 - 2 * level)
        sharp = cv2.addWeighted(
            level, 1.6 * 255, cv2.GaussianBlur(level, (0, 0), 1.2), -0.6 * 255, 0, dtype=cv2.CV_8U
        )
        return cv2.imdecode(cv2.imencode(".jpg", sharp, [cv2.IMWRITE_JPEG_QUALITY, 80])[1], cv2.IMREAD_COLOR)

    return process


def mask_iou(label, true_mask):
    ours, true = label.mask is not None and label.mask.draw(label.size) >= 128, true_mask >= 128
    return (ours & true).sum() / (ours | true).sum()


def box_error_px(label, true_mask):
    x, y, width, height = np.subtract(label.box, mask_box(true_mask))
    return max(abs(x), abs(y), abs(x + width), abs(y + height))
