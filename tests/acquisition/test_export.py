import json

import cv2
import numpy as np
import pytest
import supervision
import yaml
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO

from acquisition.dataset import Dataset, LabelledImage
from acquisition.export.splits import validation_poses
from acquisition.images import write_image
from acquisition.labelling.store import PoseLabel, save_labels
from acquisition.masks import mask_box
from acquisition.plan import Plan, Pose
from acquisition.recording import Recording
from acquisition.sources import read_source
from tests.acquisition.formats.samples import write_sample

NAME = 'thé: "no"/<b>'
ANGLES = range(0, 360, 60)


def ring(angle):
    """A shape with a hole and a loose part."""
    mask = np.zeros((96, 128), np.uint8)
    cv2.ellipse(mask, (60, 48), (36, 18), angle / 3, 0, 360, 255, 14)
    mask[4:9, 108:114] = 255
    return mask


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """Six poses of two frames, the last of them doubted. The blue value tells the angle."""
    plan = Plan(
        poses=tuple(Pose(angle_deg=angle) for angle in ANGLES),
        conditions=({"lamps": [1]}, {"lamps": [0.5]}),
        empty_frames=False,
    )
    recording = Recording.create(tmp_path_factory.mktemp("rings") / "rings", NAME, plan, source="photos")
    for shot in plan.shots():
        angle = ANGLES[shot.pose]
        recording.add(shot, np.where(ring(angle)[..., None], (angle // 2, 200, 50), 30).astype(np.uint8))
    labels = [
        PoseLabel.of_mask(n, ring(angle), 1, "moved" if angle == 300 else None)
        for n, angle in enumerate(ANGLES)
    ]
    save_labels(recording, labels)
    return recording.path


def angle_of(image):
    return 2 * int(image.read()[5, 110, 0])


def test_coco_loads_elsewhere_and_splits_by_pose(run, recording, tmp_path):
    run("export", recording, "--format", "coco", "--out", tmp_path / "set")
    whole, train, val = (COCO(tmp_path / "set" / f"{part}.json") for part in ("annotations", "train", "val"))
    assert (len(whole.imgs), len(train.imgs), len(val.imgs)) == (10, 8, 2)
    assert not {i["angle_deg"] for i in train.imgs.values()} & {i["angle_deg"] for i in val.imgs.values()}
    for annotation in whole.anns.values():
        mask = ring(whole.imgs[annotation["image_id"]]["angle_deg"])
        assert np.array_equal(whole.annToMask(annotation) * 255, mask)
        assert annotation["area"] == np.count_nonzero(mask) and len(annotation["keypoints"]) == 108
    loaded = supervision.DetectionDataset.from_coco(
        str(tmp_path / "set"), str(tmp_path / "set/annotations.json")
    )
    assert loaded.classes == [NAME] and [len(found) for _, _, found in loaded] == [1] * 10
    assert str(recording) not in (tmp_path / "set/annotations.json").read_text()


@pytest.mark.parametrize("task", ["detect", "segment", "obb"])
def test_yolo_loads_in_supervision(run, recording, tmp_path, task):
    out = tmp_path / "set"
    run("export", recording, "--format", "yolo", "--task", task, "--out", out)
    places = (str(out / part) for part in ("images/val", "labels/val", "data.yaml"))
    loaded = supervision.DetectionDataset.from_yolo(*places, is_obb=task == "obb")
    assert loaded.classes == [NAME] and len(loaded) == 2
    for _, pixels, found in loaded:
        mask = ring(2 * int(pixels[5, 110, 0]))
        x, y, width, height = mask_box(mask)
        if task == "obb":
            corners = found.data["xyxyxyxy"][0].astype(np.float32)
            assert all(
                cv2.pointPolygonTest(corners, (x + 0.5, y + 0.5), True) > -1 for y, x in np.argwhere(mask)
            )
        else:
            assert found.xyxy[0] == pytest.approx([x, y, x + width, y + height], abs=1)


@pytest.mark.parametrize("kind", ["coco", "yolo detect", "yolo segment", "yolo pose"])
def test_an_export_imports_back_to_the_same_labels(run, recording, tmp_path, kind):
    run("export", recording, "--format", *kind.replace(" ", " --task ").split(), "--out", tmp_path / "set")
    originals = {image.view.angle_deg: image.labels[0] for image in read_source(recording).images}
    images = read_source((tmp_path / "set").rename(tmp_path / "moved")).images
    assert sorted(map(angle_of, images)) == sorted([*originals] * 2)
    for image in images:
        (label,), original = image.labels, originals[angle_of(image)]
        assert (label.name, label.box) == (NAME, pytest.approx(original.box, abs=0.01))
        if kind in ("coco", "yolo segment"):
            assert np.array_equal(label.mask.draw(image.size), original.mask.draw(image.size))
        if kind in ("coco", "yolo pose"):
            np.testing.assert_allclose(label.landmarks, original.landmarks, atol=0.01)


def test_turned_boxes_import_back_to_the_same_corners(run, recording, tmp_path):
    run("export", recording, "--format", "yolo", "--task", "obb", "--out", tmp_path)
    for image in read_source(tmp_path).images:
        row = np.loadtxt(tmp_path / "labels" / image.path.parent.name / f"{image.path.stem}.txt")
        np.testing.assert_allclose(image.labels[0].mask.rings[0], row[1:].reshape(4, 2) * image.size)


def test_flipping_swaps_the_columns_of_the_grid(run, recording, tmp_path):
    run("export", recording, "--format", "yolo", "--task", "pose", "--out", tmp_path)
    config = yaml.safe_load((tmp_path / "data.yaml").read_bytes())
    assert config["kpt_shape"] == [36, 3] and config["flip_idx"][:7] == [5, 4, 3, 2, 1, 0, 11]


def test_cutouts_import_back_with_their_views(run, recording, tmp_path):
    run("export", recording, "--format", "cutouts", "--out", tmp_path)
    images = read_source(tmp_path).images
    assert [image.view.angle_deg for image in images] == [0, 60, 120, 180, 240]
    for image in images:
        assert image.labels[0].mask.draw(image.size).sum() == ring(image.view.angle_deg).sum()


def test_scenes_have_exact_labels_and_only_join_the_training_split(run, recording, tmp_path):
    write_image(tmp_path / "walls/red.jpg", np.full((60, 80, 3), (0, 0, 200), np.uint8))
    options = ["--scenes", 6, "--backgrounds", tmp_path / "walls", "--scene-size", 400, 300]
    run("export", recording, "--format", "coco", "--out", tmp_path / "set", *options)
    assert "scene" not in (tmp_path / "set/val.json").read_text()
    scenes = [
        image for image in read_source(tmp_path / "set/train.json").images if "scene" in image.path.name
    ]
    assert len(scenes) == 6
    for scene in scenes:
        masks = [label.mask.draw(scene.size) for label in scene.labels]
        assert [label.box for label in scene.labels] == list(map(mask_box, masks))
        pixels, labelled = scene.read().astype(int), np.any(masks, axis=0)
        green = pixels[..., 1] > 0.6 * pixels[..., 2]
        assert (green & labelled).sum() / (green | labelled).sum() > 0.7


@given(st.integers(1, 400), st.floats(0.01, 0.9))
def test_the_split_has_the_share_asked_for_and_close_poses_stay_together(count, share):
    dataset = Dataset([LabelledImage(None, (1, 1), pose=str(n)) for n in range(count)])
    held_out = sorted(map(int, validation_poses(dataset, share)))
    assert len(held_out) == pytest.approx(share * count, abs=1) and len(held_out) < count
    assert count == 1 or held_out
    assert count <= 40 or np.count_nonzero(np.diff(held_out) > 1) <= 1


def test_nothing_is_lost(run, recording, tmp_path):
    out = tmp_path / "set"
    run("export", recording, "--format", "coco", "--out", out)
    assert "already exists" in run("export", recording, "--format", "yolo", "--out", out, status=1).output
    assert (
        "would replace the input"
        in run("export", out, "--format", "yolo", "--out", out, "--force", status=1).output
    )
    boxes = write_sample(tmp_path / "boxes", "a.xml")
    failing = run("export", boxes, "--format", "yolo", "--task", "segment", "--out", out, "--force", status=1)
    assert "without a mask" in failing.output
    assert len(json.loads((out / "annotations.json").read_text())["images"]) == 10
    run("export", recording, "--format", "coco", "--out", boxes.parent, "--force", status=1)
    assert boxes.exists() and sorted(path.name for path in tmp_path.iterdir()) == ["boxes", "set"]
