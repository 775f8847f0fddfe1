import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigs.zeromq import wire

IMAGE = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
JPEG = cv2.imencode(".jpg", IMAGE)[1].tobytes()
PNG = cv2.imencode(".png", IMAGE)[1].tobytes()


def header(**fields):
    return json.dumps({"msg": "cam", **fields}).encode()


def jpeg_claiming(side):
    at = JPEG.index(b"\xff\xc0") + 5
    return JPEG[:at] + side.to_bytes(2) * 2 + JPEG[at + 4 :]


def test_a_raw_message_is_spelled_as_imagezmq_spells_it():
    parts = wire.encode("cam", IMAGE)
    assert parts == [b'{"msg": "cam", "dtype": "uint8", "shape": [24, 32, 3]}', IMAGE.tobytes()]


def test_a_view_with_strides_arrives_whole_with_its_number_and_time():
    message = wire.parse(wire.encode("é/<b>", IMAGE[::2, ::-1], frame=7, captured_at=1.5))
    assert (message.header.camera, message.header.frame, message.header.captured_at) == ("é/<b>", 7, 1.5)
    assert np.array_equal(message.decode(), IMAGE[::2, ::-1])


@pytest.mark.parametrize("image", [IMAGE[..., 0], IMAGE[..., :1], IMAGE[..., [0, 0, 0, 1]]])
def test_grey_and_alpha_become_bgr(image):
    assert np.array_equal(wire.parse(wire.encode("cam", image)).decode(), IMAGE[..., [0, 0, 0]])


def test_png_and_a_name_that_is_no_text_are_taken():
    message = wire.parse([b'{"msg": {"id": 3}}', PNG])
    assert message.header.camera == '{"id": 3}'
    assert np.array_equal(message.decode(), IMAGE)


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ([JPEG], "2 parts"),
        ([b"\xff", JPEG], "Invalid JSON"),
        ([b"[" * 4000, JPEG], "Invalid JSON"),
        ([b"{}", JPEG], "msg"),
        ([header(pad="x" * 5000), JPEG], "limit is 4096"),
        ([header(), b""], "neither JPEG nor PNG"),
        ([header(), JPEG[:-200]], "cut short"),
        ([header(), PNG[:-200]], "cut short"),
        ([header(), jpeg_claiming(8000)], "8000 × 8000"),
        ([header(), jpeg_claiming(30000)], "limit is 40,000,000"),
        ([header(captured_at=float("nan")), JPEG], "captured_at"),
        ([header(dtype="object", shape=[1, 1]), bytes(8)], "uint8"),
        ([header(dtype="uint8"), bytes(8)], "both dtype and shape"),
        ([header(dtype="uint8", shape=[-2, -2]), bytes(4)], "shape"),
        ([header(dtype="uint8", shape=[2, 2, 2]), bytes(8)], "channels"),
        ([header(dtype="uint8", shape=[10**30, 2]), bytes(8)], "does not match"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_messages_are_refused_with_their_cause(parts, cause):
    with pytest.raises(wire.BadMessage, match=cause):
        wire.parse(parts)


@given(
    st.sampled_from([[header(), JPEG], [header(), PNG], wire.encode("cam", IMAGE, frame=1, captured_at=2.0)]),
    st.lists(st.tuples(st.integers(0, 1), st.integers(0, 700), st.binary(max_size=3)), max_size=4),
)
def test_a_mutated_message_gives_an_image_or_a_refusal(original, changes):
    parts = list(original)
    for index, position, new in changes:
        position %= len(parts[index])
        parts[index] = parts[index][:position] + new + parts[index][position + 1 :]
    try:
        image = wire.parse(parts).decode()
    except wire.BadMessage:
        assert changes
    else:
        assert image.dtype == np.uint8 and image.shape[2] == 3
