import base64
import copy
import json

import cv2
import numpy as np
import pytest
from PIL import Image

from acquisition.formats import read_labels
from acquisition.formats.reading import ReadOptions
from acquisition.images import write_image
from acquisition.masks import mask_box
from engine.errors import InputError
from tests.acquisition.formats.samples import BOX, COCO, FILES, LABELME, write_sample


def only_label(path, **options):
    (image,) = read_labels(path, ReadOptions(default_name="mug", **options)).images
    (label,) = image.labels
    return label


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("from_windows", [False, True])
def test_every_format_gives_the_same_box_as_a_file_and_as_a_folder(tmp_path, name, from_windows):
    text = "\ufeff" + FILES[name].replace("\n", "\r\n") + "\r\n\r\n" if from_windows else FILES[name]
    path = write_sample(tmp_path, name, text.lstrip("\ufeff") if name == "dlib.xml" else text)
    if from_windows:
        (tmp_path / "a.jpg").rename(tmp_path / "a.JPG")
    for label in only_label(path), only_label(tmp_path):
        assert label.name == "mug"
        assert label.box == pytest.approx(BOX)


@pytest.mark.parametrize(
    ("name", "rim"), [("coco.json", 15), ("a.json", 15), ("cvat.xml", 15), ("dlib.xml", 14.5)]
)
def test_landmarks_keep_their_names(tmp_path, name, rim):
    dataset = read_labels(write_sample(tmp_path, name))
    assert dataset.landmark_names["mug"][0] == "rim"
    assert dataset.images[0].labels[0].landmarks[0].tolist() == [rim, rim + 10]


@pytest.mark.parametrize("name", [name for name in FILES if name != "data.yaml"])
def test_a_missing_image_is_named(tmp_path, name):
    path = write_sample(tmp_path, name)
    (tmp_path / "a.jpg").unlink()
    with pytest.raises(InputError, match=rf"{name}.*image .*a.* is missing"):
        read_labels(path)


@pytest.mark.parametrize("name", ["coco.json", "a.json", "a.xml", "cvat.xml", "boxes.csv"])
def test_a_size_mismatch_is_named(tmp_path, name):
    path = write_sample(tmp_path, name)
    write_image(tmp_path / "a.jpg", np.zeros((160, 200, 3), np.uint8))
    with pytest.raises(InputError, match=rf"{name}.*a\.jpg is 200 × 160, but was labelled as 100 × 80"):
        read_labels(path)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("coco.json", "[10, 20, 40, 30]", "[110, 20, 40, 30]", "annotation 1: the box .* lies outside a.jpg"),
        ("coco.json", "[10, 20, 40, 30]", "[10, 20, NaN, 30]", "annotation 1: nan is not a usable number"),
        ("coco.json", "[10, 20, 40, 30]", "[10, 20, -4, 30]", "annotation 1: the box .* has no area"),
        ("coco.json", '"image_id": 7', '"image_id": 8', "annotation 1: there is no image 8"),
        ("coco.json", '"category_id": 3', '"category_id": 4', "annotation 1: there is no category 4"),
        ("coco.json", ", 0, 0, 0]", "]", "annotation 1: it has 1 landmarks, but mug has 2"),
        ("a.xml", "<xmax>50</xmax>", "", "object 1: 'xmax' is missing"),
        ("a.xml", "<annotation>", '<!DOCTYPE a [<!ENTITY b "c">]><annotation>', "EntitiesForbidden"),
        ("cvat.xml", "<version>", "<track/><version>", "CVAT for video"),
        ("dlib.xml", "top='20'", "top='200'", "image a.jpg, box 1: the box .* lies outside"),
        ("boxes.csv", "10,20", "ten,20", "line 2: 'ten' is not a number"),
        ("boxes.csv", "10,20", "10,5,20", "line 2 has 9 fields where 8 are expected"),
        ("boxes.csv", "xmin", "west", "no header names the image and the box"),
        ("a.txt", "0.3 0.4375", "30 35", "line 1: .*fractions"),
        ("a.txt", "0 0.3", "1 0.3", "line 1: there is no class 1"),
        ("a.pts", "n_points: 2", "n_points: 3", "announces 3 points and holds 2"),
    ],
)
def test_a_faulty_entry_is_named(tmp_path, name, old, new, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_labels(write_sample(tmp_path, name, FILES[name].replace(old, new)))


def test_a_box_cut_by_the_border_is_kept_and_named(tmp_path, caplog):
    path = write_sample(
        tmp_path, "coco.json", FILES["coco.json"].replace("[10, 20, 40, 30]", "[80, 20, 40, 30]")
    )
    assert only_label(path).box == (80, 20, 40, 30)
    assert "coco.json, annotation 1: the box reaches outside" in caplog.text


@pytest.mark.parametrize("orientation", range(5, 9))
def test_labels_on_the_stored_pixels_follow_the_photo_upright(tmp_path, orientation):
    path = write_sample(tmp_path, "coco.json")
    stored, exif = np.zeros((80, 100), np.uint8), Image.Exif()
    stored[20:50, 10:50], stored[23:27, 13:17], exif[0x0112] = 160, 255, orientation
    Image.fromarray(stored).save(tmp_path / "a.jpg", exif=exif, quality=100)
    (image,) = read_labels(path).images
    pixels, label = image.read()[..., 0], image.labels[0]
    assert label.box == mask_box(pixels)
    assert np.array_equal(label.mask.draw(image.size) > 0, pixels > 128)
    assert pixels[tuple(label.landmarks[0, ::-1].astype(int))] > 240


@pytest.mark.parametrize(
    "text",
    [
        "a.jpg,10,20,50,50,mug",
        "Boxes, week 3\n\nImage;Label;X Min;Y_MIN;xmax (px);ymax\n;;;;;\na.jpg; mug ;10,0;20;50;50",
        "label\tx\ty\twidth\theight\timage\nmug\t10\t20\t40\t30\tC:\\photos\\A.JPG",
        "ImageID,LabelName,XMin,XMax,YMin,YMax\na,mug,0.1,0.5,0.25,0.625",
        "Filename;Annotation tag;Upper left corner X;Upper left corner Y;Lower right corner X;"
        "Lower right corner Y;Occluded\na.jpg;mug;10;20;50;50;0",
    ],
)
def test_csv_dialects(tmp_path, text):
    label = only_label(write_sample(tmp_path, "boxes.csv", text))
    assert (label.name, label.box) == ("mug", pytest.approx(BOX))


def test_the_switches(tmp_path):
    table = write_sample(tmp_path, "boxes.csv", "Bild,x,y,w,h\na.jpg,10,20,40,30")
    assert only_label(table, columns={"image": "bild"}).box == BOX
    assert only_label(write_sample(tmp_path, "a.xml"), zero_based=True).box == (11, 21, 39, 29)
    pose = write_sample(tmp_path, "a.txt", "0 0.3 0.4375 0.4 0.375 0.15 0.25")
    assert only_label(pose, yolo_task="pose").landmarks.tolist() == [[15, 20]]


def test_coco_masks_in_plain_run_lengths(tmp_path):
    document = copy.deepcopy(COCO)
    counts = [10 * 80 + 20, *[30, 50] * 39, 30, 30 + 50 * 80]
    document["annotations"][0] |= {"segmentation": {"size": [80, 100], "counts": counts}, "bbox": []}
    assert only_label(write_sample(tmp_path, "coco.json", json.dumps(document))).box == BOX


def test_labelme_groups_masks_and_embedded_image(tmp_path, caplog):
    def encoded(pixels):
        return base64.b64encode(cv2.imencode(".png", pixels)[1]).decode()

    patch = {
        "shape_type": "mask",
        "points": [[40, 45], [49, 49]],
        "mask": encoded(np.ones((5, 10), np.uint8)),
    }
    shapes = [
        {"label": "mug", "group_id": 1, "shape_type": "circle", "points": [[20, 30], [20, 40]]},
        {"label": "mug", "group_id": 1, **patch},
        {"label": "mug", "shape_type": "polygon", "points": [[1, 1], [5, 5]]},
    ]
    document = LABELME | {"shapes": shapes, "imageData": encoded(np.full((80, 100), 7, np.uint8))}
    (tmp_path / "a.json").write_text(json.dumps(document))
    (image,) = read_labels(tmp_path).images
    (label,) = image.labels
    assert label.box == pytest.approx(BOX) and (image.read() == 7).all()
    assert np.count_nonzero(label.mask.draw(image.size)) == pytest.approx(314 + 50, abs=6)
    assert "shape 3: the shape has no area" in caplog.text


def test_cvat_masks_run_along_rows_and_boxes_turn(tmp_path):
    shapes = """<mask label="mug" rle="1, 2, 3" left="10" top="20" width="3" height="2"/>
        <box label="mug" xtl="15" ytl="15" xbr="45" ybr="55" rotation="90"/>"""
    text = f'<annotations><image name="a.jpg">{shapes}</image></annotations>'
    masked, turned = read_labels(write_sample(tmp_path, "cvat.xml", text)).images[0].labels
    assert np.argwhere(masked.mask.draw((100, 80))).tolist() == [[20, 11], [20, 12]]
    assert turned.box == pytest.approx(BOX)


def test_dlib_parts_are_in_numeric_order_and_ignore_marks_a_crowd(tmp_path):
    parts = "<part name='10' x='30' y='30'/><part name='2' x='20' y='20'/>"
    text = (
        FILES["dlib.xml"]
        .replace("<part name='rim' x='14' y='24'/>", parts)
        .replace("<box", "<box ignore='1'")
    )
    label = only_label(write_sample(tmp_path, "dlib.xml", text.replace("mug", "thé")))
    assert (label.name, label.crowd, label.landmarks[:, 0].tolist()) == ("thé", True, [20.5, 30.5])


def test_yolo_as_roboflow_lays_it_out(tmp_path):
    for name in ("a.jpg", "empty.jpg"):
        write_image(tmp_path / "train/images" / name, np.zeros((80, 100, 3), np.uint8))
    (tmp_path / "train/labels").mkdir()
    (tmp_path / "train/labels/a.txt").write_text("1 0.1 0.25 0.5 0.25 0.5 0.625")
    (tmp_path / "data.yaml").write_text("train: ../train/images\ntest: ../test/images\nnames: [mug, no]")
    for path in (tmp_path, tmp_path / "train/labels", tmp_path / "train/images"):
        labelled, empty = read_labels(path).images
        assert [(label.name, label.box) for label in labelled.labels] == [("no", BOX)] and not empty.labels


def test_a_training_and_a_test_file_are_never_merged(tmp_path):
    write_sample(tmp_path, "coco.json").rename(tmp_path / "test.json")
    write_sample(tmp_path, "coco.json")
    with pytest.raises(InputError, match="several label files"):
        read_labels(tmp_path)


def test_one_image_does_not_stand_in_for_two(tmp_path):
    rows = "monday/a.jpg,10,20,50,50,mug\ntuesday/a.jpg,1,2,5,5,mug"
    with pytest.raises(InputError, match=r"line 2: .*could stand for tuesday/a\.jpg or for monday/a\.jpg"):
        read_labels(write_sample(tmp_path, "boxes.csv", rows))


def test_unrelated_yaml_does_no_harm(tmp_path):
    (tmp_path / "compose.yaml").write_text("a: {{ template")
    assert only_label(write_sample(tmp_path, "a.txt").parent).name == "mug"
