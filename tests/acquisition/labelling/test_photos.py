import cv2
import numpy as np
import pytest

from acquisition.images import write_image
from acquisition.labelling.masking.cloth import cut_from_cloth
from acquisition.sources import load_objects
from engine.clutter import clutter_image

BLUE = (170, 90, 70)


def mug_photo(cloth, zoom=1, shift=0):
    """A mug with a handle, a dark band and a shadow, on a cloth whose wall is darker than its table."""
    rng = np.random.default_rng(0)
    mask, light = np.zeros((200, 260), np.uint8), np.ones((200, 260), np.float32)
    cv2.rectangle(mask, (80, 50), (150, 150), 255, -1)
    cv2.ellipse(mask, (150, 100), (30, 28), 0, -90, 90, 255, 7)
    cv2.ellipse(light, (150, 152), (70, 10), 0, 0, 360, 0.55, -1)
    light = cv2.GaussianBlur(light, (0, 0), 5)
    light[:125] *= 0.8
    mug = np.full((200, 260, 3), (60, 190, 230))
    mug[90:110] = (25, 20, 110)
    photo = np.where(mask[..., None], mug, light[..., None] * cloth).astype(np.float32)
    photo, mask = (
        np.roll(each, shift, axis=1).repeat(zoom, axis=0).repeat(zoom, axis=1) for each in (photo, mask)
    )
    return np.clip(cv2.GaussianBlur(photo, (0, 0), 0.6) + rng.normal(0, 2, photo.shape), 0, 255).astype(
        np.uint8
    ), mask


@pytest.mark.parametrize(
    ("cloth", "zoom"), [(BLUE, 1), (BLUE, 5), ((60, 150, 60), 1), ((230,) * 3, 1), ((25,) * 3, 1)]
)
def test_the_mask_keeps_the_hole_and_leaves_the_shadow(cloth, zoom):
    photo, truth = mug_photo(cloth, zoom)
    mask, quality, doubt = cut_from_cloth(photo)
    assert ((mask >= 128) & (truth > 0)).sum() / ((mask >= 128) | (truth > 0)).sum() > 0.985
    assert mask[100 * zoom, 165 * zoom] == mask[155 * zoom, 170 * zoom] == 0
    assert quality > 0.9 and doubt is None


@pytest.mark.parametrize(
    ("photo", "doubt"),
    [
        (np.full((100, 100, 3), BLUE, np.uint8), "no object"),
        (np.zeros((1, 1, 3), np.uint8), "too small"),
        (mug_photo(BLUE)[0][:, 120:], "touches the edge"),
        (clutter_image(np.random.default_rng(1), (240, 200)), ""),
    ],
)
def test_a_photo_that_cannot_be_labelled_is_doubted(photo, doubt):
    assert doubt in cut_from_cloth(photo)[2]


def grey_jar_photo(cloth):
    """A jar lit from above, so that its top is as light as a white cloth."""
    mask, light = np.zeros((200, 260), np.uint8), np.ones((200, 260), np.float32)
    cv2.ellipse(mask, (130, 100), (40, 55), 0, 0, 360, 255, -1)
    cv2.ellipse(light, (160, 150), (45, 9), 0, 0, 360, 0.55, -1)
    jar = np.repeat(np.interp(np.arange(200), (70, 150), (226, 130))[:, None], 260, axis=1)
    cv2.ellipse(jar, (130, 100), (40, 55), 0, 0, 360, 170, 1)
    photo = np.where(mask[..., None], jar[..., None], cv2.GaussianBlur(light, (0, 0), 4)[..., None] * cloth)
    noise = np.random.default_rng(0).normal(0, 2, photo.shape)
    return np.uint8(np.clip(cv2.GaussianBlur(photo, (0, 0), 0.6) + noise, 0, 255)), mask > 0


def test_a_grey_object_is_doubted_on_white_and_cut_out_on_blue():
    assert "another colour" in cut_from_cloth(grey_jar_photo((226,) * 3)[0])[2]
    photo, truth = grey_jar_photo(BLUE)
    mask, _, doubt = cut_from_cloth(photo)
    assert doubt is None and ((mask >= 128) != truth).sum() < 0.02 * truth.sum()


def test_a_folder_becomes_a_recording_to_learn_from(run, tmp_path):
    for angle in (0, 90, 180):
        write_image(tmp_path / f"photos/{angle}.JPG", mug_photo(BLUE, shift=angle // 10)[0])
    write_image(tmp_path / "photos/270.JPG", np.full((200, 260, 3), BLUE, np.uint8))
    arguments = ["label", tmp_path / "photos", "--name", "mug", "--out", tmp_path / "mug"]
    assert "3 of 4 poses kept" in run(*arguments).stdout
    (tmp_path / "photos/300.JPG").write_text("broken")
    assert "300.JPG" in run(*arguments, "--force", status=1).output
    (mug,) = load_objects([tmp_path / "mug"])
    assert [example.view.angle_deg for example in mug.examples] == [0, 90, 180]
    assert mug.examples[0].box[2:] == pytest.approx((105, 101), abs=1.5)
