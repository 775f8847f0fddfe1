import json
from itertools import islice

import pytest

from acquisition.images import read_image, write_image
from firmware_sim.scene import load_subject
from firmware_sim.scene.wandering import wandering_frames


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    """Four cans; the last is labelled in the wrong place, which makes one miss and one false match."""
    folder, rows = tmp_path_factory.mktemp("cans"), ["image,label,x,y,width,height"]
    for n, sighting in enumerate(islice(wandering_frames(load_subject(None), step=10), 4)):
        write_image(folder / f"{n}.png", sighting.image)
        rows.append(f"{n}.png,Can," + ",".join(map(str, sighting.box if n < 3 else (0, 0, 30, 30))))
    (folder / "boxes.csv").write_text("\n".join(rows))
    return folder / "boxes.csv"


def test_figures_and_pictures(run, can_model_path, labels, tmp_path):
    pictures = ["--curve", tmp_path / "curve.png", "--mistakes", tmp_path / "mistakes.png"]
    (can,) = json.loads(run("eval", can_model_path, labels, "--json", *pictures).stdout)["objects"]
    assert (can["labels"], can["missed"], can["recall"]) == (4, 1, 0.75) and can["false"] >= 1
    assert 0.5 < can["ap50"] < 0.76
    assert f"{can['ap50']:.2f}"[:3] in run("eval", can_model_path, labels).stdout.splitlines()[1]
    for name, ink in {"curve": (178, 114, 0), "mistakes": (0, 160, 255)}.items():
        assert (read_image(tmp_path / f"{name}.png") == ink).all(axis=2).sum() > 200
    assert "already exists" in run("eval", can_model_path, labels, *pictures, status=1).output


def test_labels_of_other_objects_are_refused(run, can_model_path, labels):
    other = labels.with_name("mugs.csv")
    other.write_text(labels.read_text().replace("Can", "mug"))
    assert "knows can, but the labels name mug" in run("eval", can_model_path, other, status=1).output
