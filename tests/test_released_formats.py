"""What a release stored opens whole in every later one. Never regenerate these fixtures; add a folder."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import bananarig
from acquisition.recording import Recording
from acquisition.sources import load_objects
from engine.boxes import overlap

VERSION_1 = Path(__file__).parent / "fixtures" / "version-1"
VERSION_2 = VERSION_1.with_name("version-2")


@pytest.mark.parametrize("file_name", ["finder.model", "graph.model"])
def test_a_model_still_finds_its_object(file_name):
    found = bananarig.load(VERSION_1 / file_name).detect(
        bananarig.read_image(VERSION_1 / "scene.jpg"), 60, 200
    )[0]
    assert found.name == "can" and found.score > 0.5 and found.view.tilt_deg == 0
    assert overlap(np.array(found.box), np.array((119, 92, 64, 106), float)) > 0.8


@pytest.mark.parametrize("folder", [VERSION_1, VERSION_2])
def test_a_flat_part_keeps_its_pose_also_when_saved_again(folder, tmp_path):
    bananarig.load(folder / "flat.model").save(tmp_path / "again.model")
    first, again = (
        bananarig.load(path).detect(bananarig.read_image(VERSION_2 / "scene.jpg"), 60, 200)[0]
        for path in (folder / "flat.model", tmp_path / "again.model")
    )
    assert (first.score, first.box) == (again.score, again.box)
    assert (*first.center, first.roll_deg) == pytest.approx((171.3, 118.6, 127.5), abs=0.1)


def test_a_recording_opens_with_its_frames_and_labels(tmp_path):
    path = shutil.copytree(VERSION_1 / "recording", tmp_path / "recording")
    stored = {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}
    recording = Recording(path)
    assert recording.complete and recording.name == "can"
    assert {recording.frame(shot).read().shape for shot in recording.finished} == {(120, 160, 3)}
    (can,) = load_objects([path])
    assert {example.view for example in can.examples} == {(0, 0), (180, 0)}
    assert all(example.mask.max() == 255 for example in can.examples)
    assert stored == {file: file.read_bytes() for file in stored}, "the stored labels were not used"


def test_a_rig_file_gives_the_same_plan(run, tmp_path):
    plan = run(
        "capture", VERSION_1 / "rig.toml", "--name", "can", "--out", tmp_path / "can", "--dry-run"
    ).stdout
    assert "150 frames" in plan
