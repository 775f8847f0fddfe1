import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pycocotools import mask as coco_masks

from acquisition.formats.outlines import single_ring, turned_box
from acquisition.masks import Patch, Polygons, Runs

masks = arrays(bool, (9, 7), fill=st.nothing()).filter(np.any).map(lambda mask: mask.astype(np.uint8) * 255)


@given(masks, st.integers(1, 40))
def test_run_lengths_read_as_pycocotools_wrote_them(mask, zoom):
    mask = mask.repeat(zoom, axis=0).repeat(zoom, axis=1)
    text = coco_masks.encode(np.asfortranarray(mask >> 7))["counts"].decode()
    assert np.array_equal(Runs.from_text(text).draw(mask.shape[::-1]), mask)


@given(masks)
def test_one_ring_keeps_every_part_and_hole(mask):
    assert np.array_equal(Polygons((single_ring(mask),)).draw((7, 9)), mask)


@given(masks, st.integers(-10, 10), st.integers(-10, 10))
def test_a_patch_is_cut_to_the_image(mask, left, top):
    expected = np.pad(mask, 10)[10 - top : 19 - top, 10 - left : 17 - left]
    assert np.array_equal(Patch.of(mask, left, top).draw((7, 9)), expected)


def test_the_turned_box_lies_on_pixel_edges():
    mask = np.zeros((20, 20), np.uint8)
    mask[3:8, 4:14] = 255
    assert sorted(turned_box(mask).round(3).tolist()) == [[4, 3], [4, 8], [14, 3], [14, 8]]
