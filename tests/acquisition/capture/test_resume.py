"""Interrupted captures lose nothing, and are finished under the right angles."""

import errno
import subprocess
import sys
import time

import pytest

from acquisition.labelling.recordings import label_recording
from acquisition.recording import Recording
from engine.errors import InputError
from rigs.errors import RigError
from tests.simulated_rigs import watched_rig


def interrupt(rig, monkeypatch, frames, error=KeyboardInterrupt, **options):
    add = Recording.add

    def failing(recording, shot, image):
        if len(recording.finished) == frames:
            raise error
        add(recording, shot, image)

    with monkeypatch.context() as patch, pytest.raises((KeyboardInterrupt, OSError)):
        patch.setattr(Recording, "add", failing)
        rig.capture(**options)
    assert rig.lamps_are_off() or rig.simulator.hardware.lights == "manual"
    return stored(rig)


def stored(rig):
    recording = Recording(rig.out)
    return {shot: recording.frame(shot).path.read_bytes() for shot in recording.finished}


def test_after_a_full_disk_the_angle_is_found_wherever_the_plate_stands(tmp_path, monkeypatch):
    with watched_rig(tmp_path) as rig:
        before = interrupt(rig, monkeypatch, 9, OSError(errno.ENOSPC, "No space left"), step_deg=120)
        rig.world.hand_angle_deg += 137.3
        rig.capture(resume=True)
        assert rig.check_frames().complete
        assert len(before) == 9 and before.items() <= stored(rig).items()


@pytest.mark.parametrize(("frames", "sag_deg"), [(15, 0), (15, -17), (27, 0)])
def test_the_arm_is_found_again(tmp_path, monkeypatch, frames, sag_deg):
    with watched_rig(tmp_path) as rig:
        interrupt(rig, monkeypatch, frames, step_deg=180, tilts_deg=(10, 40))
        rig.world.hand_tilt_deg += sag_deg
        rig.capture(resume=True)
        assert rig.check_frames().complete
        assert rig.world.tilt_deg == pytest.approx(0, abs=0.5)


@pytest.mark.parametrize("turned_deg", [0, 7])
def test_a_plate_turned_by_hand_resumes(tmp_path, monkeypatch, turned_deg):
    with watched_rig(tmp_path, turntable="manual") as rig:
        interrupt(rig, monkeypatch, 8, step_deg=120)
        rig.world.hand_angle_deg += turned_deg
        rig.capture(resume=True)
        assert rig.check_frames().complete


@pytest.mark.parametrize("moved", ["object", "camera"])
def test_it_refuses_when_something_was_moved(tmp_path, monkeypatch, moved):
    with watched_rig(tmp_path, tilt_motor=False) as rig:
        before = interrupt(rig, monkeypatch, 8, step_deg=120)
        if moved == "object":
            rig.world.object_shift_mm = (6.0, 4.0)
        else:
            rig.world.faults.add("camera-bumped@0")
        with pytest.raises(RigError, match=f"the {moved} has been moved"):
            rig.capture(resume=True)
        assert stored(rig) == before
        with pytest.raises(InputError, match="other poses"):
            rig.capture(resume=True, step_deg=30)
        with pytest.raises(InputError, match="--resume"):
            rig.capture()


def test_a_killed_process_loses_no_frame(tmp_path):
    with watched_rig(tmp_path) as rig:
        arguments = ["capture", rig.path, "--name", "can", "--out", rig.out, "--step", "60"]
        with subprocess.Popen([sys.executable, "-m", "bananarig", *arguments]) as process:
            while process.poll() is None and rig.world.faults.move_count < 2:
                time.sleep(0.01)
            process.kill()
        before = stored(rig)
        assert len(before) >= 11
        rig.capture(resume=True)
        assert rig.check_frames().complete
        assert before.items() <= stored(rig).items()


def test_frames_taken_after_a_slip_are_never_used_although_the_turn_was_interrupted(tmp_path, monkeypatch):
    with watched_rig(tmp_path, "slip@1") as rig:
        interrupt(rig, monkeypatch, 13, step_deg=120, empty_frames=False)
        labelled = label_recording(Recording(rig.out))
        assert [label.pose for label in labelled.kept] == [0]
        assert "pose 1 (120°): its turn is unfinished" in labelled.summary()
        with pytest.raises(RigError, match="lost steps"):
            rig.capture(resume=True)
        rig.capture(resume=True)
        assert rig.check_frames().complete
        assert len(label_recording(Recording(rig.out)).kept) == 3
