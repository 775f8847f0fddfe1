import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.boxes import overlap, suppress
from engine.pixels import Atlas, Frame, packed, paste, placing, turning, unpacked

IMAGE = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, (90, 121, 3), np.uint8), (0, 0), 1.5)


@given(roll_deg=st.floats(-180, 180), step=st.floats(0.3, 1.6), x=st.floats(-50, 170), y=st.floats(-50, 140))
def test_a_patch_is_opencvs_warp_with_the_border_repeated(roll_deg, step, x, y):
    matrix = placing(turning(roll_deg) * step, np.array([12, 8]), np.array([x, y]))
    patch = unpacked(Atlas([IMAGE]).cut([0], matrix[None], (24, 16)))[0, ..., :3]
    points = (
        (np.stack(np.meshgrid(np.arange(24), np.arange(16)), axis=-1) + 0.5) @ matrix[:, :2].T
        + matrix[:, 2]
        - 0.5
    )
    expected = cv2.remap(IMAGE, np.float32(points), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    assert np.abs(patch.astype(int) - expected).max() <= 2


@given(
    height=st.integers(1, 700),
    width=st.integers(1, 500),
    depth=st.sampled_from([1, 3, 4]),
    octaves=st.integers(1, 7),
)
def test_an_atlas_holds_opencvs_conversion_and_halvings(height, width, depth, octaves):
    image = (
        np.random.default_rng(0)
        .integers(0, 256, (height, width, depth), np.uint8)[:, ::-1]
        .squeeze(axis=2 if depth == 1 else ())
    )
    atlas = Atlas([IMAGE, image], octaves)
    codes = {1: cv2.COLOR_GRAY2BGRA, 3: cv2.COLOR_BGR2BGRA}
    expected = cv2.cvtColor(image, codes[depth]) if depth < 4 else image
    for octave, (start, columns, rows) in enumerate(atlas.table[1].tolist()):
        if octave:  # a side of one pixel stays
            doubled = np.pad(expected, ((0, 1), (0, 1), (0, 0)), "edge")[: 2 * rows, : 2 * columns]
            expected = cv2.resize(doubled, (columns, rows), interpolation=cv2.INTER_AREA)
        assert np.array_equal(unpacked(atlas.pixels[start : start + rows * columns]), expected.reshape(-1, 4))


@pytest.mark.parametrize("step", [1, 2.5, 4, 9])
def test_a_point_stays_in_place_in_every_octave(step):
    rows, columns = np.indices((301, 403)) + 0.5
    spot = np.uint8(255 * np.exp(-((columns - 210.3) ** 2 + (rows - 140.8) ** 2) / (2 * (3 * step) ** 2)))
    frame = Frame((32, 32), (1 / step, 1 / step))
    matrices = frame.matrices(np.eye(2)[None], np.zeros(2), np.array([210.3, 140.8]))
    moments = cv2.moments(unpacked(Atlas([spot]).cut([0], matrices, frame.size))[0, ..., 0].copy())
    assert np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5 == pytest.approx(
        [16, 16], abs=0.03
    )


def test_a_positive_roll_turns_right_into_up():
    assert turning(90) @ (1, 0) == pytest.approx([0, -1])


def test_pasting_follows_the_opacity():
    canvas = packed(np.full((1, 1, 3, 4), 40, np.uint8))
    layer = packed(np.array([[[[240, 240, 240, opacity] for opacity in (0, 128, 255)]]], np.uint8))
    paste(canvas, np.array([0]), layer, layer)
    assert unpacked(canvas)[0, 0, :, 0].tolist() == [40, 141, 240]


def test_a_grey_jpeg_in_three_channels_is_grey():
    grey = cv2.cvtColor(IMAGE[..., 0], cv2.COLOR_GRAY2BGR)
    assert Atlas([cv2.imdecode(cv2.imencode(".jpg", grey)[1], cv2.IMREAD_COLOR)]).is_grey()
    assert not Atlas([IMAGE]).is_grey()


@given(st.integers(0, 10_000))
def test_suppression_keeps_exactly_the_boxes_that_no_better_kept_one_overlaps(seed):
    rng = np.random.default_rng(seed)
    boxes, scores = rng.uniform(5, 40, (20, 4)), rng.random(20)
    kept = suppress(boxes, scores, 0.3, 2.0, 20).tolist()
    for index in range(20):
        beaten = any(
            scores[other] > scores[index] and overlap(boxes[index], boxes[other]) > 0.3 for other in kept
        )
        assert (index in kept) != beaten
