"""Finding objects with graphs alone."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

from engine.errors import InputError
from engine.examples import ObjectExamples
from engine.graphs import scanning
from engine.graphs.detector import GraphDetector, learn_detector
from engine.graphs.matching import ROLL_STEP_RAD
from engine.graphs.settings import LEARNED_SIZES, PLAIN, PLAIN_SIZES
from engine.pixels import Atlas
from engine.search import search
from tests.engine.graphs.drawn import clutter, face, faces, place, toy


@pytest.fixture(scope="module")
def face_detector():
    return learn_detector(faces())


def find(detector, scene, threshold=0.5):
    return search([detector], scene, 40, 130, threshold)


def test_instances_of_different_size_are_found_with_their_landmarks(face_detector):
    scene, large = place(face(), clutter(size=(320, 200)), (90, 100), 120, 10)
    scene, small = place(face(eyes_apart=26), scene, (250, 60), 48)
    first, second = sorted(find(face_detector, scene), key=lambda one: one.center)
    assert_allclose(first.landmarks, large, atol=3)
    assert_allclose(second.landmarks, small, atol=2)
    assert_allclose(second.box, [226, 36, 48, 48], atol=3)
    assert_allclose([first.scale, second.scale], [1, 0.4], rtol=0.06)
    assert first.roll_deg == pytest.approx(10, abs=4)


def test_clutter_gives_candidates_but_no_detection(face_detector):
    scores = [one.score for seed in range(100, 106) for one in find(face_detector, clutter(seed), 0)]
    assert 0 < max(scores) < 0.5


def test_an_object_cut_by_the_border_is_found_in_a_grey_image(face_detector):
    scene = cv2.cvtColor(place(face(), clutter(), (25, 100), 90)[0], cv2.COLOR_BGR2GRAY)
    assert_allclose(find(face_detector, scene)[0].center, (25, 100), atol=3)


def test_one_example_is_enough_at_any_roll():
    detector = learn_detector(ObjectExamples("toy", [toy(30)]), roll_deg=180)
    found = 0
    for seed, roll_deg in enumerate(range(-175, 180, 40)):
        scene = place(toy(30), clutter(seed), (110, 95), 100, roll_deg)[0]
        for best in search([detector], scene, 80, 120, 0.5)[:1]:
            assert_allclose(best.center, (110, 95), atol=3)
            assert abs((best.roll_deg - roll_deg + 180) % 360 - 180) < np.degrees(ROLL_STEP_RAD)
            assert best.view == (30, 0)
            found += 1
    assert found >= 8


def test_poses_are_told_apart(face_detector):
    detectors = [face_detector, learn_detector(faces("left", -14)), learn_detector(faces("right", 14))]
    for name, turn in (("face", 1), ("left", -12), ("right", 15)):
        assert search(detectors, place(face(turn), clutter(), (120, 100), 90)[0], 60, 120, 0)[0].name == name


def test_the_papers_plain_scoring_finds_the_object():
    detector = learn_detector(faces(), [size.changed(pooled_examples=12) for size in PLAIN_SIZES])
    best = search([detector], place(face(), clutter(), (100, 110), 80)[0], 60, 100, 0.5)[0]
    assert_allclose(best.center, (100, 110), atol=3)


def test_tiles_leave_no_seam(face_detector, monkeypatch):
    atlas, best = Atlas([place(face(), clutter(), (120, 100), 60)[0]]), []
    for cells in (500, 28, 13):
        monkeypatch.setattr(scanning, "TILE_CELLS", cells)
        peaks = scanning.scan(face_detector.sizes[0], atlas, 58, 62, 0)
        best.append(peaks[peaks[:, 5].argmax()])
    assert_allclose(best[1:], [best[0]] * 2, rtol=0.02)


@pytest.mark.parametrize("shape", [(6, 6), (7, 900), (41, 13)])
def test_tiny_and_plain_images_hold_nothing(face_detector, shape):
    assert search([face_detector], np.zeros(shape, np.uint8), None, None, 0.5) == []


def test_a_stored_detector_finds_the_same(face_detector):
    description, arrays = face_detector.to_stored()
    scene = place(face(), clutter(), (120, 100), 90)[0]
    before, after = (
        find(one, scene, 0) for one in (face_detector, GraphDetector.from_stored("face", description, arrays))
    )
    assert [(one.score, one.box) for one in before] == [(one.score, one.box) for one in after]
    with pytest.raises(InputError, match="softness"):
        GraphDetector.from_stored("face", description | {"softness": 0}, arrays)


def test_sizes_must_fit_together():
    with pytest.raises(InputError, match="same scoring"):
        learn_detector(faces(), [PLAIN, *LEARNED_SIZES])
    with pytest.raises(InputError, match="1 to 8 sizes"):
        learn_detector(faces(), [])
