"""Bad input gets a message that names its cause: no traceback, and no file lost."""

import errno
import json
import os
import shutil
import socket
import struct
import subprocess
import sys
import zlib
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import ExifTags, Image

import bananarig
from acquisition.files import new_folder
from acquisition.images import write_image
from bananarig.cli import cli
from engine import learning
from firmware_sim.scene import load_subject
from firmware_sim.scene.wandering import wandering_frames

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links, limits or names that Windows lacks")


@pytest.fixture(scope="module")
def sighting():
    return next(wandering_frames(load_subject(), seed=3))


@pytest.fixture(scope="module")
def model(can_model_path):
    return bananarig.load(can_model_path)


def png_that_claims(side_px):
    png = bytearray(cv2.imencode(".png", np.zeros((9, 9), np.uint8))[1])
    png[16:24] = struct.pack(">II", side_px, side_px)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    return png


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, can_model_path, sighting):
    """The working folder, with a model, a photo, its labels and some broken files."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(can_model_path, "can.model")
    write_image(Path("photos/a.jpg"), sighting.image)
    write_image(Path("blank.png"), np.full((99, 99), 128, np.uint8))
    write_image(Path("clear.png"), np.zeros((40, 40, 4), np.uint8))
    write_image(Path("wide.png"), np.zeros((1, 70_000), np.uint8))
    x, y, width, height = sighting.box
    for name, content in {
        "huge.png": png_that_claims(30_000),
        "large.png": png_that_claims(11_000),
        "empty.png": b"",
        "pyproject.toml": b"[project]\n",
        "coco.json": b'{"images": []}',
        "thesis.pdf": b"%PDF-1.7\n",
        "cut.jpg": Path("photos/a.jpg").read_bytes()[:2000],
        "cut.model": can_model_path.read_bytes()[:9000],
        "labels.csv": f"photos/a.jpg,{x},{y},{x + width},{y + height},can\n".encode(),
        "click.csv": b"photos/a.jpg,300,200,303,202,can\n",
        "sliver.csv": b"photos/a.jpg,300,200,301,290,can\n",
        "blank.csv": b"blank.png,20,20,70,70,can\n",
    }.items():
        Path(name).write_bytes(content)
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "Phone"
    Image.new("RGB", (8, 8)).save("phone.jpg", exif=exif)
    Path("folder.png").mkdir()
    return tmp_path


def run_on_a_full_disk(room_bytes, *line):
    code = (
        f"import resource as r, bananarig.cli as c; r.setrlimit(r.RLIMIT_FSIZE, [{room_bytes}] * 2); c.main()"
    )
    return subprocess.run([sys.executable, "-Bc", code, *line], capture_output=True, timeout=120)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("detect can.model empty.png --draw drawn", "empty.png is not a JPEG"),
        ("detect can.model cut.jpg --results found.json", "cut.jpg: the image is damaged"),
        ("detect can.model huge.png", "limit of 120 megapixels"),
        ("detect cut.model photos", "cut short"),
        ("detect can.model photos --results can.model --force", "would replace the input can.model"),
        ("detect can.model photos --results photos/a.jpg --force", "would replace the input"),
        ("detect can.model photos --results out --draw out", "cannot be both"),
        ("detect can.model photos --draw labels.csv/drawn", "labels.csv is not a folder"),
        ("eval can.model labels.csv --curve photos/a.jpg --force", "would replace the input"),
        ("eval can.model labels.csv --curve folder.png", "folder.png is a folder"),
        ("export labels.csv --format yolo --out labels.csv/set", "labels.csv is not a folder"),
        ("init folder.png", "folder.png is a folder"),
        ("learn labels.csv --out labels.csv --force", "would replace the input labels.csv"),
        ("learn labels.csv --out blank.png --force", "is not a model"),
        ("teach sim --name can --out photos/a.jpg --force", "is not a model"),
        ("capture sim --name can --out photos --force", "not an earlier output"),
        ("init can.model --force", "is not a rig file"),
        ("init pyproject.toml --force", "is not a rig file"),
        ("sim --out labels.csv --force", "is not a rig file"),
        ("detect can.model photos --results coco.json --force", "is not a list of results"),
        ("calibrate photos --out coco.json --force", "is not a calibration"),
        ("calibrate --board thesis.pdf --force", "is not the board"),
        ("show can.model --out phone.jpg --force", "is not a picture of ours"),
        ("eval can.model labels.csv --mistakes phone.jpg --force", "is not a picture of ours"),
        ("camera empty.png --publish 0", "empty.png"),
        ("camera cut.model --publish 0", "Is it a video?"),
        ("camera large.png --publish 0", "limit of 120 megapixels"),
        ("camera wide.png --publish 0", "cannot hold 70000 × 1 pixels"),
        ("camera blank.png --publish 99999", "not an address"),
        ("live cut.model --source sim", "cut short"),
        ("live can.model --source huge.png", "huge.png"),
        ("live can.model --source large.png", "limit of 120 megapixels"),
        ("live can.model --source wide.png", "No frame could be searched. wide.png: The image is 70000 × 1"),
        ("sim cut.model --out rig.toml", "cannot be read as a mesh"),
        ("sim photos --out rig.toml", "holds no cut-outs"),
        ("sim --out rig.toml --fault stall@-1", "is not a fault"),
        ("sim --out labels.csv/rig.toml", "Cannot write"),
        ("calibrate . --out table.json", "cut.jpg: the image is damaged"),
        ("calibrate large.png --out table.json", "limit of 120 megapixels"),
        ("calibrate photos --out table.json --plane blank.png", "does not show the board"),
        ("calibrate photos --out table.json --square nan", "finite"),
        ("calibrate --board folder.png", "folder.png is a folder"),
        ("keys keys robot a/b", "cannot name a client"),
        ("keys labels.csv robot", "labels.csv"),
        ("learn click.csv --out new.model", "smaller than 8 px"),
        ("learn sliver.csv --out new.model", "at least 2 px wide and high"),
        ("learn blank.csv --out new.model", "every example of it is blank"),
        ("learn clear.png --out new.model", "transparent all over"),
        ("teach sim --name can --out same --recording same", "cannot be both"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(folder, line, cause):
    before = contents(folder)
    result = CliRunner().invoke(cli, line.split(), catch_exceptions=False)
    assert result.exit_code in (1, 2)
    assert cause in result.stderr
    assert contents(folder) == before


@pytest.mark.parametrize(
    "line",
    [
        "init rig.txt",
        "detect can.model photos --results found",
        "detect can.model blank.png --results none",
        "show can.model --out can.jpg",
        "calibrate --board board.pdf",
        "calibrate --board board.png",
    ],
)
def test_force_replaces_what_the_command_wrote_before(run, line):
    run(*line.split())
    assert "replace it with --force" in run(*line.split(), status=1).stderr
    run(*line.split(), "--force")


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("can.model", "can.bin"),
        (Path(__file__).parents[1] / "fixtures/version-1/graph.model", "graph"),
        ("cut.model", "can.model"),
        ("empty.png", "temporary"),
    ],
)
def test_force_replaces_any_model_or_an_empty_file(run, monkeypatch, model, source, name):
    monkeypatch.setattr(learning, "learn_detector", lambda *_: model.detectors["can"])
    shutil.copy(source, name)
    run("learn", "labels.csv", "--out", name, "--force")
    assert bananarig.load(name).names == ["can"]


def test_drawings_do_not_replace_the_folder_that_they_are_made_from(run):
    run("detect", "can.model", "photos", "--draw", "drawn")
    shutil.copy("blank.png", "drawn")
    run("detect", "can.model", "drawn/a.jpg", "--draw", "drawn", "--force", status=1)
    assert Path("drawn/blank.png").exists()


@posix_only
@pytest.mark.parametrize("option", ["--results", "--draw"])
@pytest.mark.parametrize("out", ["loop", "loop/out"])
def test_a_loop_of_links_is_no_place_for_an_output(run, option, out):
    Path("loop").symlink_to("loop")
    assert "loop" in run("detect", "can.model", "photos", option, out, status=1).stderr


@pytest.mark.parametrize(("charset", "shown"), [("cp1252", "é\\u0436.jpg"), ("utf-8", "éж.jpg")])
def test_a_name_that_the_output_cannot_spell_is_escaped(charset, shown):
    shutil.copy("photos/a.jpg", "éж.jpg")
    result = CliRunner(charset).invoke(cli, ["detect", "can.model", "éж.jpg"], catch_exceptions=False)
    assert result.stdout.startswith(f"{shown}\tcan\t")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
@pytest.mark.parametrize(
    "line",
    [
        "camera {} --publish 0",
        "live can.model --source {}",
        "detect can.model {}",
        "calibrate {} --out t.json",
    ],
)
def test_a_video_whose_name_would_crash_opencv_is_refused(run, line):
    name = shutil.copy("blank.png", os.fsdecode(b"caf\xe9.avi"))
    assert "not UTF-8" in run(*line.format(name).split(), status=1).stderr


def test_the_working_folder_can_be_the_output(run, folder, monkeypatch):
    monkeypatch.chdir("folder.png")
    run("export", "../labels.csv", "--format", "yolo", "--out", ".")
    assert Path("data.yaml").exists()
    run("export", "../labels.csv", "--format", "coco", "--out", ".", "--force")
    assert json.loads(Path("annotations.json").read_text())["annotations"]
    assert not [*Path().glob("data.yaml"), *Path().glob(".*")]


def test_an_earlier_output_stays_if_the_new_one_cannot_take_its_place(folder, monkeypatch):
    rename = Path.rename

    def refusing(source, target):
        if source.suffix == ".part":
            raise PermissionError(errno.EACCES, "In use", str(source))
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", refusing)
    before = contents(folder)
    with pytest.raises(PermissionError, match="'photos'"), new_folder(Path("photos"), True, "a.jpg"):
        pass
    assert contents(folder) == before


@posix_only
def test_a_full_disk_keeps_the_earlier_output(run, folder):
    line = ["export", "labels.csv", "--format", "coco", "--out", "set", "--force"]
    run(*line)
    before = contents(folder)
    ended = run_on_a_full_disk(999, *line)
    assert (ended.returncode, ended.stderr.strip()) == (1, b"Error: set: File too large")
    assert contents(folder) == before


def test_a_stray_click_is_left_out_with_a_warning(monkeypatch, caplog, model, sighting):
    boxes = []

    def spy(subject, *_):
        boxes.extend(example.box for example in subject.examples)
        return model.detectors["can"]

    monkeypatch.setattr(learning, "learn_detector", spy)
    bananarig.learn(["labels.csv", "click.csv"], roll=np.float32(5), seed=np.int64(1))
    assert boxes == [sighting.box]
    assert "leaving out 1 of its 2 examples" in caplog.text


def test_a_long_thin_cut_out_can_be_pasted(run):
    write_image(Path("wire.png"), np.full((2000, 2, 4), 255, np.uint8))
    assert "2 images" in run("export", "wire.png", "--format", "coco", "--scenes", 1, "--out", "set").stdout


def test_absurd_sizes_and_tiny_images_find_nothing(model, sighting):
    for size in (1e300, 10**400):
        assert model.detect(sighting.image, min_size=size, threshold=0) == []
    assert model.detect(sighting.image[:1, :1], threshold=0) == []


def test_names_may_repeat_or_come_from_a_generator(model, sighting):
    expected = [found.box for found in model.detect(sighting.image)]
    assert expected
    for names in (["can", "can"], (name for name in ["can"])):
        assert [found.box for found in model.detect(sighting.image, names=names)] == expected


def test_the_api_refuses_wrong_arguments_by_name(model, sighting):
    image, found = sighting.image, model.detect(sighting.image)[0]
    calibration = bananarig.Calibration(
        format="bananarig-calibration",
        version=1,
        image_size=(640, 480),
        focal_px=(800, 800),
        principal_point_px=(320, 240),
        distortion=(0, 0, 0, 0, 0),
        rotation=(np.pi, 0, 0),
        translation_mm=(0, 0, 500),
        error_px=0,
    )
    half = cv2.pyrDown(image)
    for cause, call in [
        ("model file must be a path", lambda: bananarig.load(None)),
        ("model file must be a path", lambda: model.save("a\0")),
        ("image file must be a path", lambda: bananarig.read_image(3)),
        ("one or more paths", lambda: bananarig.learn([image])),
        ("negatives must be a path", lambda: bananarig.learn("labels.csv", negatives=3)),
        ("no calibration file", lambda: bananarig.load_calibration("missing.json")),
        ("from 1 to 500 objects", lambda: bananarig.Model([]).save("none.model")),
        ("no object 3", lambda: model.detect(image, names=3)),
        ("Expected one Detection", lambda: model.line_drawing([found])),
        ("another model", lambda: model.line_drawing(replace(found, graph_index=999))),
        ("no object 'cup'", lambda: bananarig.draw_detections(image, [replace(found, name="cup")], model)),
        ("roll must be", lambda: bananarig.paper.learn("labels.csv", roll=np.nan)),
        ("is blank", lambda: bananarig.paper.learn("blank.csv")),
        ("calibration is for 640 × 480", lambda: bananarig.place_part(calibration, model, half, found, 0)),
        ("height must be a number", lambda: bananarig.place_part(calibration, model, image, found, np.nan)),
    ]:
        with pytest.raises(bananarig.InputError, match=cause):
            call()


def test_the_robots_side_refuses_at_once_what_no_server_would_answer(sighting):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with bananarig.DetectionClient(address) as client, bananarig.Subscriber(address) as subscriber:
            for cause, call in [
                ("not float64", lambda: client.detect(sighting.image / 255)),
                ("at most 128 MiB", lambda: client.detect(np.broadcast_to(np.uint8(0), (30_000, 30_000)))),
                ("timeout must be a number", lambda: client.detect(sighting.image, timeout_s=None)),
                ("timeout must be a number", lambda: subscriber.receive("1")),
            ]:
                with pytest.raises(bananarig.InputError, match=cause):
                    call()


@posix_only
@pytest.mark.parametrize("has_server", [False, True])
def test_a_full_disk_leaves_no_half_made_keys(run, has_server):
    if has_server:
        run("keys", "keys", "door")
    before = contents(Path("keys"))
    assert run_on_a_full_disk(9, "keys", "keys", "robot").returncode == 1
    assert contents(Path("keys")) == before
    run("keys", "keys", "robot")
