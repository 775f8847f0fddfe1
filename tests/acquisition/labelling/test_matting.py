"""Masks against the simulator's truth, and the doubts that mishaps must raise."""

from itertools import product

import cv2
import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from acquisition.conditions import backdrop_picture, default_conditions
from acquisition.labelling.masking.cut import NEIGHBOURS, minimum_cut, pairs
from acquisition.labelling.recordings import label_recording
from acquisition.plan import Plan, Pose
from acquisition.recording import Recording
from firmware_sim.scene import Scene, SceneSettings, load_subject
from firmware_sim.scene.subjects import MeshSubject
from tests.acquisition.labelling.staging import box_error_px, cheap_webcam, mask_iou, record

CAN = load_subject()
TWO_HEIGHTS = [Pose(angle_deg=20), Pose(angle_deg=200, tilt_deg=60)]


def labelled(tmp_path, subject=CAN, poses=(20,), size=(400, 300), staging=None, **settings):
    scene = Scene(subject, SceneSettings(size=size, **settings))
    recording, truth = record(tmp_path / "thing", scene, poses, **staging or {})
    return [(label, truth[label.pose]) for label in label_recording(recording).labels]


def ring(bgr, gloss=0.25):
    """It stands on edge, has a hole, and carries a wire about 2 px thick."""
    upright = trimesh.transformations.rotation_matrix(np.pi / 2, (1, 0, 0))
    wire = trimesh.creation.cylinder(0.8, segment=[(0, 0, 45), (25, 0, 85)])
    mesh = trimesh.creation.torus(35, 15, transform=upright) + wire
    return MeshSubject(np.array(mesh.vertices), mesh.faces, np.full(mesh.vertices.shape, bgr), gloss=gloss)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"top_down": True},
        {"off_center_mm": (20, 10), "drift_px": 3},
        {"lamp_count": 0},
        {"lamp_count": 1},
        {"has_screen": False},
        {"has_screen": False, "lamp_count": 0},
        {"screen_glows": False, "staging": {"dimmable": False}},
        {"staging": {"camera": cheap_webcam()}},
    ],
    ids=lambda settings: "-".join(settings) or "default",
)
def test_the_can_is_cut_out_on_every_kind_of_rig(tmp_path, settings):
    for label, truth in labelled(tmp_path, poses=TWO_HEIGHTS, **settings):
        assert label.doubt is None
        assert mask_iou(label, truth) > 0.95
        assert box_error_px(label, truth) <= (4 if settings else 2)


@pytest.mark.parametrize(
    ("bgr", "gloss"),
    [((25, 25, 25), 0.2), ((240, 240, 240), 0.2), ((90, 90, 200), 1), ((230, 20, 230), 0.2)],
    ids=["black", "white", "glossy", "backdrop-coloured"],
)
def test_holes_and_thin_parts_are_kept_in_any_colour(tmp_path, bgr, gloss):
    ((label, truth),) = labelled(tmp_path, ring(bgr, gloss), size=(640, 480))
    assert label.doubt is None
    assert mask_iou(label, truth) > 0.95
    assert box_error_px(label, truth) <= 3  # the wire's tip is the box's top
    assert label.mask.draw(label.size)[275, 320] == 0 == truth[275, 320]


def test_a_grey_rim_under_a_coloured_body_is_kept(tmp_path):
    ((label, truth),) = labelled(tmp_path, poses=[Pose(angle_deg=25, tilt_deg=15)], size=(640, 480))
    assert box_error_px(label, truth) <= 2


def test_large_frames_get_masks_of_their_own_size(tmp_path):
    ((label, truth),) = labelled(tmp_path, size=(1400, 900), has_screen=False, lamp_count=0)
    assert label.size == (1400, 900)
    assert mask_iou(label, truth) > 0.95


@pytest.mark.parametrize(
    ("change", "conditions", "doubt"),
    [
        ({"object_shift_mm": (8, 0)}, {3}, "moved"),
        ({"object_shift_mm": (8, 0)}, {4, 5}, "moved"),
        ({"object_present": False}, range(6), "nothing differs"),
        ({"tilt_deg": 12}, range(6), ""),
        ({"object_shift_mm": (150, 0)}, range(6), "out of the picture"),
        ({"screen": None}, range(6), ""),
    ],
    ids=["slipped", "slipped between pairs", "taken away", "camera knocked", "cut off", "screen asleep"],
)
def test_a_mishap_puts_its_pose_in_doubt(tmp_path, change, conditions, doubt):
    def mishap(shot):
        return change if shot.pose == 1 and shot.condition in conditions else {}

    (good, _), (bad, _), _ = labelled(tmp_path, poses=(90, 0, 45), staging={"mishap": mishap})
    assert good.doubt is None
    assert bad.doubt and doubt in bad.doubt


def test_an_object_left_in_the_empty_frames_is_doubted(tmp_path):
    forgotten = {"mishap": lambda shot: {"object_present": True}}
    assert all(label.doubt for label, _ in labelled(tmp_path, poses=(0, 15, 90, 180), staging=forgotten))


def test_a_seated_person_needs_no_empty_frames(tmp_path):
    rng, conditions = np.random.default_rng(0), default_conditions(0)
    person, truth = np.zeros((300, 400, 3), np.uint8), np.zeros((300, 400), np.uint8)
    for canvas, shirt, skin in ((person, (130, 60, 30), (130, 160, 210)), (truth, 255, 255)):
        cv2.ellipse(canvas, (200, 290), (105, 115), 0, 0, 360, shirt, cv2.FILLED)
        cv2.ellipse(canvas, (200, 125), (45, 60), 0, 0, 360, skin, cv2.FILLED)
    plan = Plan(poses=(Pose(),), conditions=conditions, empty_frames=False)
    recording = Recording.create(tmp_path / "person", "person", plan)
    for shot in plan.shots():
        frame = np.full((300, 400, 3), (170, 185, 190), np.uint8)
        frame[20:240, 30:370] = backdrop_picture(conditions[shot.condition].backdrop, (340, 220))
        sway_px = shot.condition % 2
        cv2.copyTo(np.roll(person, sway_px, axis=1), np.roll(truth, sway_px, axis=1), frame)
        recording.add(shot, np.clip(frame + rng.normal(0, 2, frame.shape), 0, 255).astype(np.uint8))
    (label,) = label_recording(recording).kept
    assert mask_iou(label, truth) > 0.95


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (16, 16), (40, 600)])
@pytest.mark.parametrize("level", [0, 255, None], ids=["black", "white", "noise"])
@pytest.mark.parametrize("empty_frames", [True, False])
def test_frames_of_nothing_keep_no_pose(tmp_path, shape, level, empty_frames):
    rng = np.random.default_rng(0)
    plan = Plan(poses=(Pose(angle_deg=0),), conditions=default_conditions(2), empty_frames=empty_frames)
    recording = Recording.create(tmp_path / "nothing", "nothing", plan)
    for shot in plan.shots():
        noise = rng.integers(0, 256, (*shape, 3), np.uint8)
        recording.add(shot, noise if level is None else np.full_like(noise, level))
    assert not label_recording(recording).kept


@given(st.integers(0, 2**32 - 1))
def test_no_labelling_costs_less_than_the_minimum_cut(seed):
    rng = np.random.default_rng(seed)
    evidence = rng.integers(-4, 5, (2, 3)) / 2
    ties = [rng.integers(0, 3, evidence[pairs(step)[0]].shape) / 2 for step in NEIGHBOURS]

    def cost(is_object):
        parted = (is_object[here] != is_object[there] for here, there in map(pairs, NEIGHBOURS))
        return sum(tie[cut].sum() for tie, cut in zip(ties, parted, strict=True)) - evidence[is_object].sum()

    every = np.array(list(product([False, True], repeat=6))).reshape(-1, 2, 3)
    assert cost(minimum_cut(evidence, ties)) == min(map(cost, every))
