import itertools

import numpy as np
import pytest

from bananarig.live.tracking import Tracker
from engine.detection import Detection

SIZE = (2000, 480)


def at(x, y=100, score=0.9, name="can"):
    return Detection(name, score, (x, y, 40, 80), (x + 20, y + 40), 0, 1, None, np.zeros((0, 2)), 0)


def follow(frames, rate_hz=30):
    tracker, reported = Tracker(itertools.count(1)), []
    for number, detections in enumerate(frames):
        tracker.advance(1)
        reported.append(tracker.update(detections, 0.5, SIZE, number / rate_hz))
    return reported


def identities(sightings):
    return [seen.track for seen in sorted(sightings, key=lambda seen: seen.box[0])]


def test_a_moving_object_keeps_its_track_behind_a_pillar_but_is_not_reported_there():
    reported = follow([] if 20 <= n < 40 else [at(12 * n)] for n in range(45))
    assert list(map(identities, reported)) == [[1]] * 20 + [[]] * 20 + [[1]] * 5


@pytest.mark.parametrize(("rate_hz", "absent", "track"), [(30, 60, 2), (120, 60, 1), (2, 20, 1)])
def test_a_track_ends_after_both_enough_time_and_enough_frames(rate_hz, absent, track):
    assert identities(follow([[at(50)], *[[]] * absent, [at(50)]], rate_hz)[-1]) == [track]


def test_like_objects_keep_their_tracks_when_they_cross():
    reported = follow([at(10 * n, score=0.8), at(400 - 10 * n, 110)] for n in range(41))
    assert identities(reported[0]) == [1, 2] and identities(reported[-1]) == [2, 1]


def test_a_row_of_parts_does_not_shift_when_the_first_leaves_and_another_comes():
    first, second = follow([[at(x) for x in (100, 150, 200)], [at(x) for x in (150, 200, 250)]])
    assert (identities(first), identities(second)) == ([1, 2, 3], [2, 3, 4])


def test_an_object_that_returns_near_an_old_false_alarm_keeps_its_own_track():
    assert identities(follow([[at(100)]] * 9 + [[at(100), at(170)]] + [[]] * 10 + [[at(145)]])[-1]) == [1]


def test_another_object_in_the_same_place_gets_its_own_track():
    assert identities(follow([[at(50)], [at(50, name="box")]])[-1]) == [2]


def test_weak_matches_carry_a_track_for_a_while_but_never_start_one():
    reported = follow([[at(50, score=0.99)]] * 3 + [[at(50, score=0.3), at(500, score=0.4)]] * 40)
    assert list(map(identities, reported[:8])) == [[1]] * 8 and reported[-1] == []
    assert all(0.5 <= seen.score <= 0.99 for sightings in reported for seen in sightings)


def test_a_poor_match_where_an_object_was_is_not_taken_for_it():
    assert follow([[at(50, score=0.99)]] * 5 + [[at(50, score=0.1)]])[-1] == []


def test_weak_matches_do_not_prolong_a_single_false_alarm():
    assert follow([[at(50, score=0.9)], [at(50, score=0.3)]])[-1] == []


def test_smoothing_calms_jitter_without_lagging_behind_motion():
    noise = np.random.default_rng(0).normal(0, 1, 200)
    still = [sightings[0].box[0] for sightings in follow([at(300 + n)] for n in noise)]
    assert np.std(still) < 0.7 * np.std(noise)
    moving = [sightings[0].box[0] for sightings in follow([at(15.0 * n)] for n in range(40))]
    assert np.abs(moving - 15.0 * np.arange(40)).max() < 3
