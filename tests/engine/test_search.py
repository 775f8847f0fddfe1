"""How the objects of one model compete."""

import cv2
import numpy as np
import pytest

from acquisition.masks import mask_box
from engine.examples import Example, ObjectExamples
from engine.learning import learn_detector
from engine.search import search

OUTLINES = {
    "bracket": [(0, 0), (150, 0), (150, 40), (45, 40), (45, 120), (0, 120)],
    "bar": [(0, 0), (110, 0), (110, 40), (0, 40)],
}


def opacity_of(*parts):
    """Each part is a name and where its corner lies."""
    opacity = np.zeros((300, 400), np.uint8)
    for name, corner in parts:
        cv2.fillPoly(opacity, [np.add(OUTLINES[name], corner)], 255)
    return cv2.GaussianBlur(opacity, (0, 0), 0.7)


@pytest.mark.usefixtures("short_lessons")
def test_a_part_is_not_seen_in_a_piece_of_another_nor_outside_its_sizes():
    detectors, steel = [], np.full((300, 400, 3), 200, np.uint8)
    for name in OUTLINES:
        opacity = opacity_of((name, (50, 50)))
        detectors.append(
            learn_detector(ObjectExamples(name, [Example(steel, mask_box(opacity), opacity)]), 180)
        )
    scene = cv2.merge([60 + opacity_of(("bracket", (120, 120)), ("bar", (150, 76))) // 2] * 3)
    assert len(search(detectors[1:], scene, 80, 180, 0.5)) > 1
    found = search(detectors, scene, 80, 180, 0.5)
    assert len(found) == 2
    for sizes_px in (60, 105), (200, 280):  # the bracket is 151 px long
        assert not search(
            detectors[:1], cv2.merge([60 + opacity_of(("bracket", (120, 120))) // 2] * 3), *sizes_px, 0.5
        )
    assert {one.name: one.center for one in found} == {
        "bracket": pytest.approx((195.5, 180.5), abs=1),
        "bar": pytest.approx((205.5, 96.5), abs=1),
    }
