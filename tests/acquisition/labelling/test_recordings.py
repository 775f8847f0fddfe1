"""The label store, the label command, data sets from recordings, the sheet and the review page."""

import errno
import json
import os
import shutil

import cv2
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

from acquisition.labelling import store
from acquisition.labelling.recordings import label_recording, recording_dataset
from acquisition.recording import Recording
from bananarig.pictures.labels import recording_sheet
from bananarig.review.web import serve_review
from engine.errors import InputError
from firmware_sim.scene import Scene, SceneSettings, load_subject
from tests.acquisition.labelling.staging import record

NAME = '<img src=x onerror="throw 1"> café/\'s'
SLIPPED = 2


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    def slip(shot):
        return {"object_shift_mm": (9, 0)} if (shot.pose, shot.condition) == (SLIPPED, 3) else {}

    scene = Scene(load_subject(), SceneSettings(size=(320, 240)))
    recording, _ = record(
        tmp_path_factory.mktemp("original") / "can", scene, (0, 90, 180), mishap=slip, name=NAME
    )
    label_recording(recording)
    return recording.path


@pytest.fixture
def path(original, tmp_path):
    return shutil.copytree(original, tmp_path / "cän")


def kept_poses(path):
    return [label.pose for label in label_recording(Recording(path)).kept]


def test_the_command_names_doubtful_poses(run, path):
    shutil.rmtree(path / "labels")
    output = run("label", path).stdout
    assert "2 of 3 poses kept" in output
    assert "left out pose 2 (180°): something moved" in output


def test_stored_labels_equal_fresh_ones(path):
    stored, fresh = (label_recording(Recording(path), force).labels for force in (False, True))
    for old, new in zip(stored, fresh, strict=True):
        assert (old.box, old.doubt) == (new.box, new.doubt)
        np.testing.assert_allclose(old.grid, new.grid, atol=0.01)
        np.testing.assert_array_equal(old.mask.draw(old.size), new.mask.draw(new.size))


def test_only_force_replaces_labels_and_decisions_survive_it(run, path):
    store.save_decision(Recording(path), 0, "rejected")
    mask = path / "labels" / "pose0001.png"
    mask.write_bytes(b"corrected by the user")
    run("label", path)
    assert mask.read_bytes() == b"corrected by the user"
    assert "pose 0 (0°): rejected in review" in run("label", path, "--force").stdout
    assert mask.read_bytes().startswith(b"\x89PNG")


def test_a_recording_that_has_grown_is_labelled_again(path):
    recording = Recording(path)
    shot = recording.plan.pose_shots(1)[0]
    frame = recording.frame(shot).read()
    recording.discard([shot])
    assert kept_poses(path) == [0]
    recording.add(shot, frame)
    assert kept_poses(path) == [0, 1]


def test_missing_empty_frames_are_a_doubt(run, path):
    recording = Recording(path)
    recording.discard(recording.plan.empty_shots(0.0)[:1])
    assert "capture --resume" in run("label", path, status=1).stdout
    with pytest.raises(InputError, match="no usable pose"):
        recording_dataset(path)


@pytest.mark.parametrize("code", [errno.EROFS, errno.ENOSPC])
def test_an_unwritable_recording_can_still_be_used(run, path, monkeypatch, code):
    def refuse(descriptor):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", refuse)
    assert os.strerror(code) in run("label", path, "--force", status=1).stderr
    assert len(store.load_labels(Recording(path))) == 3
    shutil.rmtree(path / "labels")
    assert len(recording_dataset(path).images) == 12
    assert sorted(each.name for each in path.iterdir()) == ["frames", "log.jsonl", "recording.json"]


def test_a_data_set_holds_every_frame_of_the_kept_poses(path):
    images = recording_dataset(path).images
    assert [image.view.angle_deg for image in images] == [0] * 6 + [90] * 6
    assert len({image.pose for image in images}) == 2
    assert images[0].labels[0].name == NAME
    assert images[0].read().shape == (240, 320, 3)


def test_pictures_for_learning_have_no_fringe_of_backdrop(path):
    def fringe(image):
        """How far the outline's colours are from those just inside, along the can's plain yellow shoulder."""
        mask, (_, top, _, height) = image.labels[0].mask.draw(image.size), map(int, image.labels[0].box)
        rows = np.arange(top + height // 16, top + height // 11)
        columns = (mask[rows] > 30).argmax(axis=1)
        return cv2.absdiff(image.read()[rows, columns], image.read()[rows, columns + 3]).mean()

    clean = recording_dataset(path, for_learning=True).images
    assert len(clean) == 6
    assert fringe(clean[0]) < 0.5 * fringe(recording_dataset(path).images[0])


def test_the_sheet_marks_kept_and_doubtful_poses(path):
    tiles = np.array_split(recording_sheet(path).astype(int), 3, axis=1)
    red_marks = [(np.abs(tile - (95, 95, 255)).max(axis=2) < 5).sum() for tile in tiles]
    assert red_marks[SLIPPED] > 200 > 10 * max(red_marks[:SLIPPED])


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("labels/labels.json", b"", "labels.json is damaged"),
        ("labels/labels.json", b"[" * 100_000, "labels.json is damaged"),
        ("labels/labels.json", b'{"version": ' + b"9" * 5000 + b"}", "labels.json is damaged"),
        ("labels/labels.json", b'{"version": 2}', "Upgrade"),
        ("review.json", b'{"decisions": {"0": "maybe"}}', "review.json is damaged"),
        ("log.jsonl", b"", "no finished pose"),
    ],
    ids=["empty", "nested", "long number", "newer", "review", "no frames"],
)
def test_a_damaged_file_is_named(run, path, file, content, cause):
    (path / file).write_bytes(content)
    assert cause in run("label", path, status=1).stderr


@pytest.mark.parametrize("content", [b"", cv2.imencode(".png", np.zeros((9, 9), np.uint8))[1].tobytes()])
def test_a_damaged_frame_is_named_and_the_old_labels_stay(run, path, content):
    (path / "frames" / "pose0001-4.png").write_bytes(content)
    assert "pose0001-4.png" in run("label", path, "--force", status=1).stderr
    assert kept_poses(path) == [0, 1]


_JSON = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(), lambda inner: st.lists(inner, max_size=4)
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(["pose", "size", "box", "grid", "mask", "quality", "doubt"]), _JSON)
def test_any_value_in_a_labels_file_is_used_or_refused(original, path, key, value):
    fields = json.loads((original / "labels" / "labels.json").read_bytes())
    fields["poses"][0][key] = value
    (path / "labels" / "labels.json").write_text(json.dumps(fields))
    try:
        label = store.load_labels(Recording(path))[0]
    except InputError as error:
        assert "labels.json" in str(error)
    else:
        assert np.isfinite(label.box).all() and 0 <= label.quality <= 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([".", "--name", "x"], "is a recording"),
        (["frames"], "give --name and --out"),
        (["frames", "--name", "x", "--out", "out", "--box", "1,2,3,4"], "--box is for a video"),
        (["log.jsonl", "--name", "x", "--out", "out"], "needs --box"),
        *((["log.jsonl", "--box", box], "four numbers") for box in ("1,2,3", "1,2,nan,4", "1,2,0,4", "a")),
    ],
)
def test_misuse_of_the_command_is_explained(run, path, monkeypatch, arguments, cause):
    monkeypatch.chdir(path)
    assert cause in run("label", *arguments, status=2).stderr


def test_a_reviewer_keeps_and_rejects_with_single_keys(path, page):
    with serve_review(label_recording(Recording(path))) as server:
        page.goto(server.url)
        expect(page.locator("#name")).to_have_text(NAME)
        expect(page.locator("#title")).to_have_text("pose 2 (180°)")
        expect(page.locator("#verdict")).to_contain_text("Left out: something moved")
        page.wait_for_function("[...document.images].every(image => image.naturalWidth > 100)")
        second = int(page.locator("nav .pose").nth(1).inner_text().split()[1])
        page.keyboard.press("k")
        page.keyboard.press("x")
        expect(page.locator("nav button").nth(1)).to_contain_text("left out")
        assert kept_poses(path) == [1 - second, SLIPPED]
        page.reload()
        page.locator("nav button").nth(1).click()
        expect(page.locator("#verdict")).to_have_text("Rejected")
        page.get_by_role("button", name="Keep").click()
        expect(page.locator("#count")).to_have_text("3 of 3 poses kept")


def test_the_page_says_when_a_decision_is_not_saved(path, page):
    with serve_review(label_recording(Recording(path))) as server:
        page.goto(server.url)
        expect(page.locator("#count")).to_have_text("2 of 3 poses kept")
        (path / "review.json").mkdir()
        page.keyboard.press("k")
        expect(page.locator("#problem")).to_contain_text("Not saved")
    page.keyboard.press("k")
    expect(page.locator("#problem")).to_contain_text("has stopped")
    expect(page.locator("#count")).to_have_text("2 of 3 poses kept")
