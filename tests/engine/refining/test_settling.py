"""Edge fits of drawn parts under known warps, with no finder in front of them."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from acquisition.masks import mask_box
from engine.examples import Example
from engine.pixels import Atlas
from engine.refining.settling import Fitter
from engine.refining.shapes import Shapes, learn_shapes

ONLY_VIEW = np.ones(1)


def drawn(corners, holes=(), notch=None):
    """The opacity of a part in a picture of 140 px, from measures at 10 × that."""
    opacity = np.zeros((1400, 1400), np.uint8)
    cv2.fillPoly(opacity, [np.int32(corners)], 255)
    for x, y, radius in holes:
        cv2.circle(opacity, (x, y), radius, 0, cv2.FILLED)
    if notch:
        cv2.rectangle(opacity, *notch, 0, cv2.FILLED)
    return cv2.resize(opacity, (140, 140), interpolation=cv2.INTER_AREA)


def wheel(tooth):
    angles = np.linspace(0, 2 * np.pi, 900)
    radii = 600 - tooth + tooth * np.clip(2 * np.sin(12 * angles), -1, 1)
    return 700 + (radii * [np.cos(angles), np.sin(angles)]).T


BRACKET = drawn(
    [(100, 200), (1300, 200), (1300, 500), (550, 650), (550, 1200), (100, 1200)],
    [(320, 420, 110), (320, 980, 80)],
)
GEAR = drawn(wheel(60), [(700, 700, 200)], ((700, 630), (1020, 770)))
WASHER = drawn(wheel(0), [(700, 700, 300)], ((1150, 600), (1400, 800)))
DISC = drawn(wheel(0))


def shapes_of(opacity):
    example = Example(np.full((140, 140, 3), 200, np.uint8), mask_box(opacity), opacity)
    one_view = SimpleNamespace(
        arrays=SimpleNamespace(members=[0]), example=lambda _: 0, mirrored=lambda _: False
    )
    return learn_shapes([example], one_view)


def scene(opacity, poses, seed=0):
    """An atlas of the part at each pose, on blotches and with noise."""
    rng, (x, y, width, height) = np.random.default_rng(seed), mask_box(opacity)
    image = cv2.resize(rng.uniform(0, 150, (30, 40, 3)), (400, 300), interpolation=cv2.INTER_CUBIC)
    for *centre, side_px, roll_deg in poses:
        matrix = cv2.getRotationMatrix2D((0, 0), roll_deg, 4 * side_px / max(width, height))
        matrix[:, 2] = (
            4 * np.array(centre) - 0.5 - matrix[:, :2] @ (x + width / 2 - 0.5, y + height / 2 - 0.5)
        )
        share = cv2.resize(
            cv2.warpAffine(opacity, matrix, (1600, 1200)), (400, 300), interpolation=cv2.INTER_AREA
        )
        image += share[..., None] / 255 * (200 - image)
    return Atlas([np.clip(rng.normal(image, 3), 0, 255).astype(np.uint8)])


def assert_exact(fit, pose):
    assert fit.firm and np.hypot(*(fit.pose[:2] - pose[:2])) < 0.1
    assert abs(fit.pose[2] / pose[2] - 1) < 0.005 and abs((fit.pose[3] - pose[3] + 180) % 360 - 180) < 0.15


@pytest.mark.parametrize("error", [(3, -2, 4, 4), (20, -15, -25, 90), (-12, 18, 15, 180)])
def test_a_poor_start_still_gives_the_exact_pose(error):
    pose = np.array([201.3, 148.6, 130, 37.2])
    fitter = Fitter(shapes_of(BRACKET), scene(BRACKET, [pose]), 180)
    assert_exact(fitter.around(pose + error, ONLY_VIEW, 3), pose)


@pytest.mark.parametrize("opacity", [GEAR, WASHER], ids=["gear", "washer"])
@pytest.mark.parametrize("error_deg", [30, -120, 180])
def test_a_small_mark_decides_among_symmetric_poses(opacity, error_deg):
    pose = np.array([190.4, 155.7, 140, -71.5])
    fitter = Fitter(shapes_of(opacity), scene(opacity, [pose]), 180)
    assert_exact(fitter.around(np.add(pose, (1, -1, 2, error_deg)), ONLY_VIEW, 3), pose)


def test_a_sweep_finds_each_part_once():
    poses = np.array([[85.2, 90.7, 110, 160], [290.5, 190.1, 150, -48], [120.9, 235.3, 75, 12]])
    fits = Fitter(shapes_of(BRACKET), scene(BRACKET, poses), 180).sweep(60, 180)
    for fit, pose in zip(sorted(fits, key=lambda fit: fit.pose[1]), poses, strict=True):
        assert_exact(fit, pose)


def test_a_sweep_keeps_to_the_learned_rolls():
    assert not Fitter(shapes_of(BRACKET), scene(BRACKET, [(200, 150, 120, 120)]), 15).sweep(60, 180)


@pytest.mark.parametrize("poses", [[], [(200, 150, 120, 0)]], ids=["clutter", "disc"])
def test_no_washer_is_seen_in(poses):
    assert not Fitter(shapes_of(WASHER), scene(DISC, poses), 180).sweep(60, 180)


def test_two_looks_at_one_part_count_once():
    pose = np.array([120, 150, 130, 37.0])
    fitter = Fitter(shapes_of(BRACKET), scene(BRACKET, [pose]), 180)
    starts = pose + np.array([[2, 1, 0, 0], [-15, 10, -15, 90], [210, 0, 0, 0]])
    places = fitter.distinct([fitter.around(start, ONLY_VIEW, 3) for start in starts], starts)
    assert places in ([0, 2], [1, 2])


@pytest.mark.parametrize("size", [(6, 6), (7, 900), (300, 8)])
def test_tiny_images_and_places_outside_hold_nothing(size):
    image = np.random.default_rng(0).integers(0, 255, (*size, 3), np.uint8)
    fitter = Fitter(shapes_of(GEAR), Atlas([image]), 180)
    assert not fitter.sweep(12, 400)
    assert fitter.around(np.array([-500.0, 1e5, 80, 0]), ONLY_VIEW, 3) is None


def test_a_view_without_edges_is_left_alone():
    shapes = Shapes(shapes_of(DISC).outlines, np.empty((1, 0, 7), np.float32), np.zeros(1, np.int32))
    fitter, pose = Fitter(shapes, scene(DISC, []), 180), np.array([200, 150, 120, 0.0])
    assert not fitter.nearby(0, pose).holds and fitter.around(pose, ONLY_VIEW, 3) is None
    assert not fitter.sweep(60, 180)
