"""`learn`, `detect` and `show` as a user runs them."""

import json
import shutil
import subprocess
import sys
from itertools import islice

import cv2
import numpy as np
import pytest

import bananarig
from acquisition.images import write_image
from engine.boxes import overlap
from engine.clutter import clutter_image
from firmware_sim.scene import load_subject
from firmware_sim.scene.wandering import wandering_frames


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """A folder of three scenes with a COCO file, and the can's true boxes."""
    folder, boxes = tmp_path_factory.mktemp("photos"), []
    for number, (image, box) in enumerate(islice(wandering_frames(load_subject(None), seed=5, step=50), 3)):
        write_image(folder / f"é {number}.PNG", image)
        boxes.append(np.array(box, float))
    images = [{"id": 70 + n, "file_name": f"é {n}.PNG", "width": 640, "height": 480} for n in range(3)]
    categories = [{"id": 4, "name": "cup"}, {"id": 9, "name": "can"}]
    (folder / "coco.json").write_text(
        json.dumps({"images": images, "categories": categories, "annotations": []})
    )
    return folder, boxes


def test_detect_prints_draws_and_writes_results(run, can_model_path, photos, tmp_path):
    folder, boxes = photos
    arguments = (
        "detect",
        can_model_path,
        folder,
        "--results",
        tmp_path / "found.json",
        "--draw",
        tmp_path / "drawn",
    )
    name, _, *box = run(*arguments).stdout.splitlines()[0].split("\t")[1:]
    assert name == "can" and overlap(np.array(box, float), boxes[0]) > 0.75
    for entry, truth in zip(json.loads((tmp_path / "found.json").read_text()), boxes, strict=True):
        assert overlap(np.array(entry["detections"][0]["box"]), truth) > 0.75
    drawn, plain = (
        bananarig.read_image(tmp_path / "drawn" / "é 1.png"),
        bananarig.read_image(folder / "é 1.PNG"),
    )
    assert 0.002 < (drawn != plain).mean() < 0.2
    assert "already exists" in run(*arguments, status=1).stderr
    run(*arguments, "--force")


def test_coco_results_use_the_files_ids(run, can_model_path, photos, tmp_path):
    run("detect", can_model_path, photos[0] / "coco.json", "--results", tmp_path / "found.json")
    results = json.loads((tmp_path / "found.json").read_text())
    assert {(one["image_id"], one["category_id"]) for one in results} == {(70, 9), (71, 9), (72, 9)}
    assert len(results[0]["keypoints"]) >= 36


def test_detect_reads_a_video(run, can_model_path, photos, tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "clip.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 10, (640, 480))
    for number in range(3):
        writer.write(bananarig.read_image(photos[0] / f"é {number}.PNG"))
    writer.release()
    lines = run("detect", can_model_path, tmp_path / "clip.avi").stdout.splitlines()
    assert {line.split("\t")[0].split("#")[-1] for line in lines} == {"0", "1", "2"}


def test_force_does_not_replace_a_folder_of_the_users(run, can_model_path, photos):
    assert (
        "not an earlier output"
        in run("detect", can_model_path, photos[0], "--draw", photos[0], "--force", status=1).stderr
    )
    assert len(list(photos[0].iterdir())) == 4


def test_a_broken_image_is_named_and_leaves_no_output(run, can_model_path, tmp_path):
    (tmp_path / "empty.jpg").touch()
    result = run(
        "detect",
        can_model_path,
        tmp_path,
        "--results",
        tmp_path / "r.json",
        "--draw",
        tmp_path / "d",
        status=1,
    )
    assert "empty.jpg" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["empty.jpg"]


def test_show_draws_a_model_and_a_recording(run, can_model_path, tmp_path):
    for number, subject in enumerate(
        [can_model_path, can_model_path.with_name("can.model.recordings") / "can"]
    ):
        run("show", subject, "--out", tmp_path / f"{number}.png")
        assert bananarig.read_image(tmp_path / f"{number}.png").std() > 15


def test_teach_refuses_a_known_name_before_it_captures(run, can_model_path, tmp_path):
    path = shutil.copy(can_model_path, tmp_path)
    assert (
        "already has 'can'" in run("teach", "sim", "--name", "can", "--out", path, "--add", status=1).stderr
    )
    assert "already exists" in run("teach", "sim", "--name", "cup", "--out", path, status=1).stderr
    assert len(list(tmp_path.iterdir())) == 1


def test_an_added_flat_part_is_found_exactly_at_any_rotation(run, can_model_path, tmp_path):
    part = np.full((480, 640, 4), (60, 150, 210, 0), np.uint8)
    cv2.fillPoly(
        part,
        [np.array([(80, 80), (559, 80), (559, 200), (240, 260), (240, 399), (80, 399)])],
        (60, 150, 210, 255),
    )
    cv2.circle(part, (160, 160), 45, (60, 150, 210, 0), cv2.FILLED)
    write_image(tmp_path / "bracket" / "top.png", cv2.resize(part, (160, 120), interpolation=cv2.INTER_AREA))
    path = shutil.copy(can_model_path, tmp_path)
    run("learn", tmp_path / "bracket", "--out", path, "--add", "--roll", 180)
    model, rng = bananarig.load(path), np.random.default_rng(0)
    assert model.names == ["can", "bracket"]
    bananarig.Model([model.detectors["can"]]).save(tmp_path / "kept.model")
    assert (tmp_path / "kept.model").read_bytes() == can_model_path.read_bytes()
    for roll_deg in range(-170, 180, 47):
        centre, scale = rng.uniform(110, 190, 2), rng.uniform(0.8, 1.2)
        matrix = cv2.getRotationMatrix2D((319.5, 239.5), roll_deg, scale)
        matrix[:, 2] += 4 * centre - (320, 240)
        opacity = (
            cv2.resize(
                cv2.warpAffine(part[..., 3], matrix, (1200, 1200)), (300, 300), interpolation=cv2.INTER_AREA
            )[..., None]
            / 255
        )
        scene = np.uint8(clutter_image(rng, (300, 300)) * (1 - opacity) + opacity * part[0, 0, :3])
        found = model.detect(scene, min_size=80, max_size=180)[0]
        assert found.name == "bracket"
        assert found.center == pytest.approx(centre, abs=0.25)
        assert (found.roll_deg, found.scale) == (
            pytest.approx(roll_deg, abs=0.25),
            pytest.approx(scale, rel=0.006),
        )


def test_help_loads_no_heavy_library():
    code = "import sys, atexit; atexit.register(lambda: print(*sys.modules)); import bananarig.__main__"
    output = subprocess.run(
        [sys.executable, "-c", code, "--help"], capture_output=True, text=True, check=True
    ).stdout
    assert "teach" in output and not {"numpy", "numba", "cv2", "pydantic"} & set(output.split())


def test_the_demo_does_the_whole_job(run, tmp_path):
    words = run("demo", "--out", tmp_path / "demo").stdout.replace(",", " ").split()
    assert min(float(words[words.index(figure) + 1]) for figure in ("AP50", "precision", "recall")) > 0.9
    assert len([bananarig.read_image(path) for path in (tmp_path / "demo").glob("[1-4]-*")]) == 4
    assert bananarig.load(tmp_path / "demo" / "can.model").names == ["can"]
