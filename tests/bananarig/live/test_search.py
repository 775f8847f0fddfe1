import itertools
import math

import numpy as np
import pytest

import bananarig
from bananarig.live.negatives import false_match_crop, negatives_folder
from bananarig.live.search import Follower, Search
from rigs.zeromq.inbox import Frame

SEARCH = Search(60, 200)


@pytest.fixture(scope="module")
def model(can_model_path):
    return bananarig.load(can_model_path)


def follow(model, images, rate_hz=30):
    """For each image, what is reported and whether all of it was scanned."""
    follower = Follower(itertools.count(1))
    for number, image in enumerate(images):
        found = follower.find(model, Frame("here", "cam", number, 0, number / rate_hz, image), SEARCH)
        yield follower.track(found, SEARCH.threshold), follower.scanned_fully


def on_wall(image, second=None):
    """Leave room around the picture, so that the can is small in the frame and far from its border."""
    frame = np.full((560, 1160, 3), 120, np.uint8)
    frame[100:460, 100:580] = image
    if second is not None:
        frame[100:460, 580:1060] = second
    return frame


def test_between_full_scans_a_search_near_the_track_gives_the_same_pose(model, sightings):
    images = [on_wall(sighting.image) for sighting in sightings[:6]]
    results = list(follow(model, images))
    assert [full for _, full in results] == [True, False, False] * 2
    for image, (reported, _) in zip(images, results, strict=True):
        near, full = reported[0].detection, model.detect(image, 60, 200)[0]
        assert math.dist(near.center, full.center) < 0.06 * full.box[3]  # each is good to about 3 %
        assert math.dist(near.landmarks.mean(axis=0), full.center) < 20


def test_a_slow_camera_is_always_scanned_in_full(model, sightings):
    assert all(full for _, full in follow(model, [on_wall(sightings[0].image)] * 3, rate_hz=0.01))


@pytest.mark.parametrize("arrival", [1, 2, 3])
def test_a_new_object_is_reported_within_three_frames(model, sightings, arrival):
    image = sightings[0].image
    *_, (reported, _) = follow(model, [on_wall(image)] * arrival + [on_wall(image, image)] * 3)
    assert {seen.box[0] > 580: seen.track for seen in reported} == {False: 1, True: 2}


def test_an_object_that_jumps_is_found_in_the_same_frame(model, sightings):
    image = sightings[0].image
    *_, (reported, full) = follow(model, [on_wall(image), on_wall(120, image)])
    assert full and reported[0].box[0] > 580


def test_a_negative_holds_the_false_match_but_not_its_true_neighbour():
    image = np.zeros((100, 200, 3), np.uint8)
    image[:40, :20], image[:40, 25:45] = 50, 255
    crop = false_match_crop(image, (0, 0, 20, 40), [(15, 0, 30, 40)])
    assert (crop[:40, :20] == 50).all() and crop.max() == 128


def test_any_object_name_gets_its_own_folder_beside_the_model(tmp_path):
    names = ["can", "Can", "..", "a/b", "a_b", "é" * 300]
    folders = [negatives_folder(tmp_path / "m.model", name) for name in names]
    assert {folder.resolve().parent for folder in folders} == {tmp_path / "m.model.negatives"}
    assert len({folder.name.lower() for folder in folders}) == len(names)
