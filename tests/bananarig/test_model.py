"""The public API, with a model of the simulator's can."""

import io
import json
import subprocess
import sys
import zipfile
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bananarig
from engine import model_file
from engine.boxes import overlap
from firmware_sim.scene import load_subject
from firmware_sim.scene.wandering import wandering_frames


@pytest.fixture(scope="module")
def model(can_model_path):
    return bananarig.load(can_model_path)


@pytest.fixture(scope="module")
def sightings():
    return list(islice(wandering_frames(load_subject(None), seed=3, step=37), 10))


def matches(found, box, least=0.75):
    return overlap(np.array(found.box, float), np.array(box, float)) >= least


def summary(detections):
    return [(one.name, one.score, one.box, one.center, one.view) for one in detections]


@pytest.mark.parametrize("grey", [False, True])
def test_it_finds_the_can_in_new_scenes(model, sightings, grey):
    for image, box in sightings:
        found = model.detect(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if grey else image)[0]
        assert found.name == "can" and matches(found, box)
        assert abs(found.roll_deg) < 13 and 0 <= found.view.angle_deg < 360
        x, y, width, height = box
        assert np.abs(found.center - np.array([x + width / 2, y + height / 2])).max() < 0.1 * height
        assert len(found.landmarks) >= 12
        assert (np.abs(found.landmarks - found.center) < 0.7 * np.array([width, height])).all()
        assert np.abs(np.concatenate(model.line_drawing(found)) - found.center).max() < 0.75 * height


def test_the_view_follows_the_cans_turn(model, sightings):
    found = np.array([model.detect(image)[0].view.angle_deg for image, _ in sightings])
    errors = (found - 2 * 37 * np.arange(len(sightings)) + 180) % 360 - 180
    assert np.mean(np.abs(errors) <= 15) >= 0.9


def test_it_reports_little_else(model, sightings):
    assert sum(len(model.detect(image)) - 1 for image, _ in sightings) <= 3


def test_it_finds_a_crowd_whole(model, sightings):
    image, (x, y, width, height) = sightings[0]
    tile = cv2.resize(image[y - 4 : y + height + 4, x - 4 : x + width + 4], (round(70 * width / height), 68))
    assert len(model.detect(np.tile(tile, (5, 9, 1)), min_size=50, max_size=80)) == 45


def test_it_finds_a_can_cut_by_the_border(model, sightings):
    image, (x, y, width, height) = sightings[0]
    found = model.detect(image[: y + height * 3 // 4], min_size=0.6 * height, max_size=1.5 * height)[0]
    assert matches(found, (x, y, width, height * 3 // 4))


def test_a_large_image_gives_the_same_place(model, sightings):
    image, box = sightings[1]
    large = cv2.copyMakeBorder(image, 1300, 200, 1700, 100, cv2.BORDER_CONSTANT, value=(90, 90, 90))
    assert matches(model.detect(large, min_size=60, max_size=300)[0], np.add(box, (1700, 1300, 0, 0)))


def test_the_threshold_only_filters(model, sightings):
    for image, _ in sightings[:3]:
        everything = model.detect(image, threshold=0)
        assert summary(model.detect(image, threshold=0.4)) == summary(
            one for one in everything if one.score >= 0.4
        )


def test_one_core_gives_what_two_do(model, sightings, monkeypatch):
    both = summary(model.detect(sightings[0].image, threshold=0))
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 1)
    assert summary(model.detect(sightings[0].image, threshold=0)) == both


@pytest.mark.parametrize("shape", [(1, 1), (1, 1, 3), (7, 3000, 3), (3000, 9, 1), (13, 13, 4), (40, 50, 3)])
def test_odd_images_hold_nothing(model, shape):
    assert model.detect(np.zeros(shape, np.uint8)) == []


def test_array_layout_does_not_matter(model, sightings):
    image = sightings[0].image
    assert summary(model.detect(np.asfortranarray(image))) == summary(model.detect(image))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"image": None}, "NumPy array"),
        ({"image": np.zeros((50, 50, 3))}, "uint8"),
        ({"image": np.zeros((3, 50, 50), np.uint8)}, "grey"),
        ({"image": np.zeros((0, 50), np.uint8)}, "grey"),
        ({"image": np.broadcast_to(np.uint8(0), (30_000, 30_000))}, "megapixels"),
        ({"image": np.broadcast_to(np.uint8(0), (9000, 12_000)), "min_size": 1}, "at least 17 px"),
        ({"min_size": float("nan")}, "smallest size"),
        ({"max_size": -3}, "largest size"),
        ({"min_size": 90, "max_size": 80}, "above the largest"),
        ({"threshold": 50}, "threshold"),
        ({"names": ["cup"]}, "no object 'cup'"),
    ],
)
def test_bad_arguments_name_their_cause(model, arguments, cause):
    with pytest.raises(bananarig.InputError, match=cause):
        model.detect(**{"image": np.zeros((99, 99, 3), np.uint8)} | arguments)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"sources": []}, "one or more paths"),
        ({"sources": [3]}, "one or more paths"),
        ({"sources": "nowhere"}, "nowhere"),
        ({"roll": float("nan")}, "roll"),
        ({"method": "yolo"}, "method"),
        ({"negatives": "nowhere"}, "negatives"),
    ],
)
def test_bad_learning_arguments_name_their_cause(arguments, cause):
    with pytest.raises(bananarig.InputError, match=cause):
        bananarig.learn(**{"sources": "."} | arguments)


def test_saving_keeps_every_byte_and_overwrites_nothing(model, can_model_path, tmp_path):
    path = tmp_path / "new" / "copy.model"
    model.save(path)
    assert path.read_bytes() == can_model_path.read_bytes()
    with pytest.raises(bananarig.InputError, match="already exists"):
        model.save(path)


def rewritten(path, change):
    """The model file's bytes, after `change` has edited a dict of its members."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("member", "content", "cause"),
    [
        ("model.json", json.dumps({"format": "bananarig model", "version": 3}), "newer bananarig"),
        ("model.json", json.dumps({"format": "bananarig model", "version": 1}), "objects"),
        ("model.json", "[]", "not a bananarig model"),
        ("model.json", "[" * 100_000, "damaged"),
        ("0/cascade/leaves.npy", npy(np.array([{}])), "damaged"),
        ("0/padding.npy", bytes(17_000_000), "unpacks to"),
    ],
    ids=["newer", "no objects", "other JSON", "nested", "pickle", "inflating"],
)
def test_a_bad_model_file_names_its_cause(can_model_path, tmp_path, member, content, cause):
    (tmp_path / "bad.model").write_bytes(
        rewritten(can_model_path, lambda members: members.update({member: content}))
    )
    with pytest.raises(bananarig.InputError, match=rf"bad\.model.*{cause}"):
        bananarig.load(tmp_path / "bad.model")


@given(st.floats(0, 0.999))
def test_a_truncated_model_is_refused(can_model_path, share):
    content = can_model_path.read_bytes()
    with pytest.raises(bananarig.InputError, match="cut short"):
        model_file.from_file(io.BytesIO(content[: int(share * len(content))]))


@pytest.mark.parametrize("flat", [False, True])
@given(seed=st.integers(0, 2**32))
def test_a_model_with_any_array_damaged_is_refused_or_runs(can_model_path, sightings, flat, seed):
    rng, part = np.random.default_rng(seed), Path(__file__).parents[1] / "fixtures" / "version-2"
    path = part / "flat.model" if flat else can_model_path
    image = bananarig.read_image(part / "scene.jpg") if flat else sightings[0].image

    def damage(members):
        arrays = {name: np.load(io.BytesIO(members[name])) for name in members if name.endswith(".npy")}
        name = rng.choice([name for name in arrays if arrays[name].size and ("shapes/" in name or not flat)])
        array = arrays[name]
        array.view(np.uint8).ravel()[rng.integers(array.nbytes, size=3)] = rng.choice([0, 127, 255])
        members[name] = npy(array[: rng.choice([0, -1, None, None, None])])

    try:
        detectors = model_file.from_file(io.BytesIO(rewritten(path, damage)))
    except bananarig.InputError as error:
        assert "damaged" in str(error) or "wrong type" in str(error)
    else:
        assert all(0 <= one.score <= 1 for one in bananarig.Model(detectors).detect(image, 90, 250, 0))


def test_after_warming_up_no_kernel_is_left_to_load(can_model_path, sightings, tmp_path):
    np.save(tmp_path / "image.npy", sightings[0].image)
    program = """
import gc, sys, numpy, bananarig
from engine.search import warm_up
def loaded():
    return sum(len(one.signatures) for one in gc.get_objects() if type(one).__name__ == "CPUDispatcher")
model = bananarig.load(sys.argv[1])
warm_up(list(model.detectors.values()))
before = loaded()
assert before and model.detect(numpy.load(sys.argv[2])) and loaded() == before
"""
    subprocess.run(
        [sys.executable, "-c", program, can_model_path, tmp_path / "image.npy"], check=True, timeout=280
    )
