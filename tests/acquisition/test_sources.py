import json

import numpy as np
import pytest

from acquisition.images import write_image
from acquisition.sources import load_objects, objects_of, read_source
from engine.errors import InputError
from engine.examples import View


def write_cutouts(folder, names):
    cutout = np.zeros((40, 30, 4), np.uint8)
    cutout[5:35, 10:20] = 255
    for name in names:
        write_image(folder / name, cutout)
    return folder


def write_coco(folder, boxes_by_image):
    """Each image's boxes are (category id, box, iscrowd); its grey value is its id."""
    document = {
        "images": [],
        "annotations": [],
        "categories": [{"id": 1, "name": "mug"}, {"id": 2, "name": "can"}],
    }
    for n, boxes in enumerate(boxes_by_image):
        write_image(folder / f"{n}.png", np.full((80, 100, 3), n, np.uint8))
        document["images"].append({"id": n, "file_name": f"{n}.png"})
        document["annotations"] += [
            {"image_id": n, "category_id": c, "bbox": b, "iscrowd": i} for c, b, i in boxes
        ]
    (folder / "labels.json").write_text(json.dumps(document))
    return folder / "labels.json"


@pytest.mark.parametrize(
    ("names", "views"),
    [
        (["000.png", "022.5.PNG"], [View(0), View(22.5)]),
        (["090_15.png", "090_30.png"], [View(90, 15), View(90, 30)]),
        (["000.png", "front.png"], [None, None]),
        (["20240101_1200.png", "20240101_1201.png"], [None, None]),
    ],
)
def test_cutouts_take_their_name_from_the_folder_and_views_from_the_files(tmp_path, names, views):
    (mug,) = load_objects([write_cutouts(tmp_path / "mug", names)])
    assert (mug.name, [example.view for example in mug.examples]) == ("mug", views)
    assert mug.examples[0].box[2:] == (10, 30) and np.count_nonzero(mug.examples[0].mask) == 300


def test_sources_of_one_name_merge_in_rounds_of_their_own(tmp_path):
    folder, single = (
        write_cutouts(tmp_path / "mug", ["0.png"]),
        write_cutouts(tmp_path, ["mug.png"]) / "mug.png",
    )
    (mug,) = load_objects([folder, single])
    assert [example.round_index for example in mug.examples] == [0, 1]


def test_other_instances_and_crowds_are_never_negatives(tmp_path):
    first, second, crowd = [5, 5, 20, 20], [40, 5, 20, 20], [0, 40, 90, 30]
    images = [[(1, first, 0), (1, second, 0), (1, crowd, 1)], [(1, crowd, 1)], [(2, first, 0)], []]
    mug, can = load_objects([write_coco(tmp_path, images)])
    assert [list(map(list, example.other_boxes)) for example in mug.examples] == [
        [second, crowd],
        [first, crowd],
    ]
    assert sorted(image[0, 0, 0] for image in mug.negatives) == [2, 3]
    assert sorted(image[0, 0, 0] for image in can.negatives) == [0, 1, 3]


def test_a_large_data_set_is_sampled_to_fit(tmp_path, caplog):
    dataset = read_source(write_coco(tmp_path, [[(1, [5, 5, 20, 20], 0)]] * 30))
    (mug,) = objects_of(dataset, max_bytes=10 * 80 * 100 * 3)
    chosen = [example.image[0, 0, 0] for example in mug.examples]
    assert len(chosen) == 10 and chosen == sorted(chosen) and chosen[-1] > 15
    assert "10 of its 30" in caplog.text


def test_what_cannot_be_learned_from_is_named(tmp_path):
    write_image(tmp_path / "photos/a.jpg", np.zeros((9, 9, 3), np.uint8))
    write_image(tmp_path / "clear.png", np.zeros((9, 9, 4), np.uint8))
    (tmp_path / "empty").mkdir()
    (tmp_path / "list.json").write_text("[]")
    for path, message in {
        tmp_path / "photos": "a.jpg has no transparency .* bananarig label",
        tmp_path / "clear.png": "transparent all over",
        tmp_path / "empty": "no recording, no label files and no cut-outs",
        tmp_path / "list.json": "not a label file",
        tmp_path / "gone": "does not exist",
        write_coco(tmp_path / "bare", [[]]): "no labelled object",
    }.items():
        with pytest.raises(InputError, match=message):
            load_objects([path])
