import numpy as np
import pytest

from acquisition.plan import Plan, Pose, full_turn
from acquisition.recording import Recording
from engine.errors import InputError

PLAN = Plan(poses=(Pose(angle_deg=0), Pose(angle_deg=180)))


@pytest.fixture
def recording(tmp_path):
    recording = Recording.create(tmp_path / "r", 'a/"b" é', PLAN)
    for shade, shot in enumerate(PLAN.shots()[:2]):
        recording.add(shot, np.full((4, 6, 3), shade, np.uint8))
    return recording


def test_half_a_line_from_a_crash_is_ignored_and_then_replaced(recording):
    with (recording.path / "log.jsonl").open("a") as log:
        log.write('{"event": "fra')
    reopened = Recording(recording.path)
    assert [pose.index for pose in reopened.poses()] == [0]
    reopened.add(PLAN.shots()[2], np.full((4, 6, 3), 9, np.uint8))
    again = Recording(recording.path)
    assert again.complete and again.name == 'a/"b" é'
    assert [pose.frames[0].read()[0, 0, 0] for pose in again.poses()] == [1, 9]


def test_a_discarded_frame_stays_out(recording):
    recording.discard(PLAN.pose_shots(0))
    assert list(Recording(recording.path).finished) == PLAN.empty_shots(0)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("recording.json", '"version": 1', '"version": 2', "Upgrade"),
        ("recording.json", "180.0", "NaN", "damaged"),
        ("recording.json", "}", "", "damaged"),
        ("log.jsonl", "frames/", "../", "line 1.*not in the recording's plan"),
        ("log.jsonl", '"pose": 0', '"pose": 7', "line 2"),
        ("log.jsonl", "{", "", "line 1, is damaged"),
    ],
)
def test_damage_is_named(recording, file, old, new, message):
    path = recording.path / file
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        Recording(recording.path)


def test_a_turn_never_repeats_its_start():
    assert [len(full_turn(step_deg)) for step_deg in (15, 360 / 7, 100, 360)] == [24, 7, 4, 1]
