"""Edge fits of drawn parts under known warps, with no finder in front of them."""

from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from acquisition.masks import mask_box
from engine.examples import Example
from engine.pixels import Atlas, turning
from engine.refining.settling import Fitter
from engine.refining.shapes import learn_shapes
from tests.engine.refining.parts import BRACKET, DISC, GEAR, HEX_KEY, TRIANGLE, WASHER, scene, shapes_of

ONLY_VIEW = np.ones(1)


def card(seed):
    """The opacity and colours of a large picture, whose strongest edges are hairlines."""
    rng, opacity = np.random.default_rng(seed), np.pad(np.full((400, 600), 255, np.uint8), 10)
    colours = cv2.resize(
        np.uint8(rng.integers(70, 190, (6, 9, 3))), (620, 420), interpolation=cv2.INTER_NEAREST
    )
    for x, y in rng.integers((620, 420), size=(500, 2)).tolist():
        colours[y : y + 2, x : x + 12], colours[y + 2 : y + 4, x : x + 12] = 0, 255
    return opacity, colours


def assert_exact(fit, pose):
    assert fit.firm and np.hypot(*(fit.pose[:2] - pose[:2])) < 0.1
    assert abs(fit.pose[2] / pose[2] - 1) < 0.005 and abs((fit.pose[3] - pose[3] + 180) % 360 - 180) < 0.15


@pytest.mark.parametrize("error", [(3, -2, 4, 4), (20, -15, -25, 90), (-12, 18, 15, 180)])
def test_a_poor_start_still_gives_the_exact_pose(error):
    pose = np.array([201.3, 148.6, 130, 37.2])
    fitter = Fitter(shapes_of(BRACKET), scene(BRACKET, [pose]), False, 180)
    assert_exact(fitter.around(pose + error, ONLY_VIEW, 3), pose)


@pytest.mark.parametrize("opacity", [GEAR, WASHER], ids=["gear", "washer"])
@pytest.mark.parametrize("error_deg", [30, -120, 180])
def test_a_small_mark_decides_among_symmetric_poses(opacity, error_deg):
    pose = np.array([190.4, 155.7, 140, -71.5])
    fitter = Fitter(shapes_of(opacity), scene(opacity, [pose]), False, 180)
    assert_exact(fitter.around(np.add(pose, (1, -1, 2, error_deg)), ONLY_VIEW, 3), pose)


def test_no_start_leaves_a_gear_on_the_wrong_tooth():
    pose = np.array([190.4, 155.7, 140, -71.5])
    fitter = Fitter(shapes_of(GEAR), scene(GEAR, [pose]), False, 180)
    for error in np.random.default_rng(0).normal(0, (9, 9, 9, 30), (300, 4)):
        assert_exact(fitter.polished(fitter.around(pose + error, ONLY_VIEW, 3)), pose)


@pytest.mark.parametrize("seed", range(6))
def test_a_keyway_is_found_on_gravel_as_bright_as_the_gear(seed):
    pose = np.array([190.4, 155.7, 140, 50.0 * seed])
    fitter = Fitter(shapes_of(GEAR, 128), scene(GEAR, [pose], seed, 128, 3, 255), False, 180)
    assert (
        abs((fitter.around(np.add(pose, (0, 0, 0, 30)), ONLY_VIEW, 3).pose[3] - pose[3] + 180) % 360 - 180)
        < 1
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_part_taught_from_close_up_is_fitted_from_afar(seed):
    (opacity, colours), pose = card(seed), np.array([201.3, 148.6, 110, 37.2 + 80 * seed])
    fitter = Fitter(shapes_of(opacity, colours), scene(opacity, [pose], seed, colours), False, 180)
    assert_exact(fitter.polished(fitter.around(np.add(pose, (3, -2, 4, 184)), ONLY_VIEW, 3)), pose)


@pytest.mark.parametrize(
    ("blur_px", "grey", "mirrored"),
    [(0.1, False, False), (1.0, False, False), (0.1, True, False), (0.1, False, True)],
)
def test_the_picture_brings_a_printed_part_within_a_thirtieth_of_a_pixel(blur_px, grey, mirrored):
    opacity, colours = (cv2.resize(one, (155, 105), interpolation=cv2.INTER_AREA) for one in card(0))
    shapes, errors = shapes_of(opacity, colours, mirrored), []
    opacity, colours = (one[:, :: -1 if mirrored else 1] for one in (opacity, colours))
    colours = np.dstack([cv2.cvtColor(colours, cv2.COLOR_BGR2GRAY)] * 3) if grey else colours
    for seed, side_px in enumerate((110, 130, 170, 190)):
        pose = np.array([201.3, 148.6, side_px, 37.2 + 80 * seed])
        fitter = Fitter(shapes, scene(opacity, [pose], seed, 0.8 * colours, blur_px=blur_px), grey, 180)
        start = fitter.nearby(0, pose)._replace(pose=np.add(pose, (0.3, -0.2, 0.3, 0.15)))
        errors.append((fitter.polished(start).pose - pose) * (1, 1, 0.5, np.radians(side_px / 2)))
    assert np.sqrt(np.mean(np.square(errors))) < 1 / 30


def test_an_outline_counts_for_little_around_another_colour():
    pose = np.array([201.3, 148.6, 130, 37.2])
    dim, red = (
        Fitter(shapes_of(BRACKET), scene(BRACKET, [pose], 0, surface, 50, 60), False, 180).nearby(0, pose)
        for surface in (130, (0, 0, 255))
    )
    assert dim.evidence > 10 and red.evidence == 0


def test_every_side_of_a_large_outline_gets_edge_points():
    (view,) = shapes_of(*card(0)).views
    normals = view.rows[~view.rows[:, 4:].any(axis=1), 2:4]
    assert (np.hstack([normals, -normals]) > 0.9).mean(axis=0).min() > 0.15
    assert np.abs(view.symmetry.turns[:, 3]) == pytest.approx([180], abs=0.1)


def test_pictures_of_any_shape_stay_within_a_models_limits():
    bars = [np.pad(np.full(shape, 255, np.uint8), 3) for shape in [(9, 4000), (4000, 9), (900, 900)]]
    examples = [Example(cv2.merge([bar] * 3), mask_box(bar), bar) for bar in bars]
    graphs = SimpleNamespace(arrays=SimpleNamespace(members=range(8)), example=lambda n: n % 3, mirrored=bool)
    assert learn_shapes(examples, graphs).pictures.nbytes < 16_000_000


def test_a_sweep_finds_each_part_once():
    poses = np.array([[85.2, 90.7, 110, 160], [290.5, 190.1, 150, -48], [120.9, 235.3, 75, 12]])
    fits = Fitter(shapes_of(BRACKET), scene(BRACKET, poses), False, 180).sweep(60, 180)
    for fit, pose in zip(sorted(fits, key=lambda fit: fit.pose[1]), poses, strict=True):
        assert_exact(fit, pose)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("opacity", "end", "radius_px"),
    [(TRIANGLE, (-0.4, 0.3), 75), (TRIANGLE, (0.55, -0.3), 70), (HEX_KEY, (-0.55, -0.14), 45)],
    ids=["triangle's side", "triangle's tip", "hex key's shaft"],
)
def test_a_plain_part_keeps_its_size_where_some_is_hidden(opacity, end, radius_px, seed):
    pose = np.array([201.3, 148.6, 170, 61.0 * seed])
    disc = (*np.int32(pose[:2] + pose[2] * turning(pose[3]) @ end).tolist(), radius_px)
    fitter = Fitter(shapes_of(opacity), scene(opacity, [pose], seed, hidden=disc), False, 180)
    (swept,) = fitter.sweep(100, 260)
    # The finder's box is around what shows.
    for fit in swept, fitter.around(pose * (1, 1, 0.85, 1), ONLY_VIEW, 3):
        assert np.hypot(*(fitter.polished(fit).pose - pose)[:2]) < 0.3


def test_a_missing_edge_counts_against_a_fit_more_if_nothing_hides_it():
    pose, bar = np.array([200, 150, 130, 0.0]), np.pad(np.full((20, 130), 255, np.uint8), 5)
    # The bar's right end lies under a disc, or the bar goes on.
    images = scene(bar, [pose], hidden=(290, 150, 45)), scene(bar, [pose, (260, 150, 130, 0)])
    hidden, longer = (Fitter(shapes_of(bar), image, False, 180)._as_fit(0, pose, 0.8) for image in images)
    assert hidden.unbroken < 0.005 and longer.unbroken > 0.05


def test_a_part_taught_in_grey_stands_out_by_its_colour():
    opacity, pose = BRACKET, np.array([201.3, 148.6, 130, 37.2])
    share = scene(opacity, [pose], colours=255, brightest=0).pixels[: 300 * 400].reshape(300, 400, 1) & 255
    image = np.uint8(np.array([60, 140, 60]) + share / 255 * np.array([60, -36, 44]))  # of equal luminance
    (fit,) = Fitter(shapes_of(opacity, 110), Atlas([image]), True, 180).sweep(80, 200)
    assert fit.evidence > 10 and np.hypot(*(fit.pose - pose)[:2]) < 0.2


@pytest.mark.parametrize("colours", [60, (110, 190, 255)], ids=["dim", "warm"])
def test_a_plain_part_on_a_clear_table_is_swept_up_in_another_light(colours):
    pose = np.array([201.3, 148.6, 170, 37.2])
    (fit,) = Fitter(shapes_of(HEX_KEY), scene(HEX_KEY, [pose], 0, colours, brightest=0), False, 180).sweep(
        100, 260
    )
    assert np.hypot(*(fit.pose - pose)[:2]) < 0.3


@pytest.mark.parametrize("blur_px", [2, 3])
def test_a_thin_part_out_of_focus_still_counts(blur_px):
    pose = np.array([201.3, 148.6, 170, 37.2])
    image = scene(HEX_KEY, [pose], brightest=0, blur_px=blur_px)
    assert Fitter(shapes_of(HEX_KEY), image, False, 180).nearby(0, pose).evidence > 6


def test_two_parts_that_cross_are_both_found():
    poses = np.array([[200.3, 148.6, 170, 20], [205.5, 152.1, 170, 95]])
    fits = Fitter(shapes_of(HEX_KEY), scene(HEX_KEY, poses), False, 180).sweep(100, 260)
    assert sorted(fit.pose[3] for fit in fits) == pytest.approx([20, 95], abs=0.2)


def test_a_sweep_keeps_to_the_learned_rolls():
    assert not Fitter(shapes_of(BRACKET), scene(BRACKET, [(200, 150, 120, 120)]), False, 15).sweep(60, 180)


@pytest.mark.parametrize("poses", [[], [(200, 150, 120, 0)]], ids=["clutter", "disc"])
def test_no_washer_is_seen_in(poses):
    assert not Fitter(shapes_of(WASHER), scene(DISC, poses), False, 180).sweep(60, 180)


def test_two_looks_at_one_part_count_once():
    pose = np.array([120, 150, 130, 37.0])
    fitter = Fitter(shapes_of(BRACKET), scene(BRACKET, [pose]), False, 180)
    starts = pose + np.array([[2, 1, 0, 0], [-15, 10, -15, 90], [210, 0, 0, 0]])
    places = fitter.distinct([fitter.around(start, ONLY_VIEW, 3) for start in starts], starts)
    assert places in ([0, 2], [1, 2])


@pytest.mark.parametrize("size", [(6, 6), (7, 900), (300, 8)])
def test_tiny_images_and_places_outside_hold_nothing(size):
    image = np.random.default_rng(0).integers(0, 255, (*size, 3), np.uint8)
    fitter = Fitter(shapes_of(GEAR), Atlas([image]), False, 180)
    assert not fitter.sweep(12, 400)
    assert fitter.around(np.array([-500.0, 1e5, 80, 0]), ONLY_VIEW, 3) is None


def test_a_view_without_edges_is_left_alone():
    shapes = replace(
        shapes_of(DISC), edges=np.empty((1, 0, 7), np.float32), edge_counts=np.zeros(1, np.int32)
    )
    fitter, pose = Fitter(shapes, scene(DISC, []), False, 180), np.array([200, 150, 120, 0.0])
    assert not fitter.nearby(0, pose).holds and fitter.around(pose, ONLY_VIEW, 3) is None
    assert not fitter.sweep(60, 180)
