import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from acquisition.folders import file_name_for
from acquisition.images import (
    image_header,
    list_images,
    read_image,
    read_image_and_alpha,
    video_frames,
    write_image,
)
from engine.errors import InputError

BGR = np.zeros((32, 48, 3), np.uint8)
BGR[:16, :16], BGR[16:, 16:] = (250, 40, 10), (20, 90, 240)
PICTURE = Image.fromarray(BGR[..., ::-1])


def difference(a, b):
    assert a.shape == b.shape
    return np.median(np.abs(a.astype(int) - b).max(axis=2)[b.any(axis=2)])


@pytest.mark.parametrize("suffix", [".JPG", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied(tmp_path, suffix, orientation):
    exif, tagged = Image.Exif(), PICTURE.copy()
    exif[0x0112] = tagged.getexif()[0x0112] = orientation
    path = tmp_path / f"фото é{suffix}"
    PICTURE.save(path, exif=exif, quality=98) if suffix != ".tif" else PICTURE.save(path, exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(tagged))[..., ::-1]
    assert difference(read_image(path), upright) < 8
    assert image_header(path) == (upright.shape[1::-1], orientation)


@pytest.mark.parametrize(
    ("mode", "name"), [("CMYK", "a.jpg"), ("P", "a.png"), ("RGBA", "a.png"), ("RGB", "a.bmp")]
)
def test_colour_modes_give_the_same_colours(tmp_path, mode, name):
    PICTURE.convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / name)
    assert difference(read_image(tmp_path / name), BGR) < 8


@pytest.mark.parametrize("white", [255, 1023, 4095, 65535])
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("grey", [False, True])
def test_deep_images_keep_their_brightness(tmp_path, white, name, grey):
    source = BGR[..., 0] if grey else BGR
    cv2.imwrite(str(tmp_path / name), np.rint(source * (white / 255)).astype(np.uint16))
    assert np.array_equal(read_image(tmp_path / name), np.dstack([source] * 3) if grey else BGR)


def test_hidden_colours_stay_hidden(tmp_path):
    alpha = np.full(BGR.shape[:2], 255, np.uint8)
    alpha[:16] = 0
    write_image(tmp_path / "a.png", np.dstack([BGR, alpha]))
    assert (read_image(tmp_path / "a.png")[:16] == 128).all()
    assert np.array_equal(np.dstack(read_image_and_alpha(tmp_path / "a.png")), np.dstack([BGR, alpha]))


def test_reading_at_a_smaller_size(tmp_path):
    write_image(tmp_path / "a.jpg", cv2.resize(BGR, (1200, 800), interpolation=cv2.INTER_NEAREST))
    assert difference(read_image(tmp_path / "a.jpg", max_side_px=48), BGR) < 8


@pytest.mark.parametrize("side", [12_000, 30_000])
def test_a_huge_image_is_refused_by_its_header(tmp_path, side):
    content = bytearray(cv2.imencode(".png", BGR)[1])
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "huge.png").write_bytes(content)
    with pytest.raises(InputError, match=r"huge\.png is larger than the limit of 120 megapixels"):
        read_image(tmp_path / "huge.png")


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
@pytest.mark.parametrize("share", [0, 0.05, 0.9])
def test_a_file_cut_short_is_named(tmp_path, suffix, share):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    content = cv2.imencode(suffix, noise)[1].tobytes()
    (tmp_path / f"short{suffix}").write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError, match="short"):
        read_image(tmp_path / f"short{suffix}")


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from([".png", ".jpg", ".bmp", ".tif", ".webp"]), st.integers(0, 200), st.binary(max_size=4))
def test_a_damaged_image_is_read_or_refused(tmp_path_factory, suffix, at, damage):
    content = bytearray(cv2.imencode(suffix, BGR)[1])
    content[at : at + len(damage)] = damage
    try:
        image = read_image(tmp_path_factory.getbasetemp() / "damaged", bytes(content))
    except InputError as error:
        assert "damaged" in str(error)
    else:
        assert image.dtype == np.uint8 and image.shape[2] == 3


def test_listing_is_in_natural_order_and_skips_hidden_files(tmp_path):
    for name in ["10.png", "2.PNG", "._2.PNG", "notes.txt", "1.JPEG"]:
        (tmp_path / name).touch()
    assert [path.name for path in list_images(tmp_path)] == ["1.JPEG", "2.PNG", "10.png"]


def test_what_is_no_video_is_named(tmp_path):
    (tmp_path / "a.mp4").write_text("nothing to see")
    with pytest.raises(InputError, match=r"a\.mp4 is not a readable video"):
        next(video_frames(tmp_path / "a.mp4"))


@pytest.mark.parametrize(
    ("text", "name"), [("../a/b", "_._a_b"), ("CON", "CON_"), ("thé vert.", "thé vert_")]
)
def test_names_become_safe_file_names(text, name):
    assert file_name_for(text) == name
