import cv2
import numpy as np
import pytest

from engine.examples import Example, ObjectExamples
from engine.grid import landmark_grid
from engine.scenes import compose_scene


def wedge(zoom=1):
    mask = cv2.fillPoly(
        np.zeros((100 * zoom, 140 * zoom), np.uint8), [zoom * np.array([(20, 20), (120, 20), (20, 80)])], 255
    )
    image = np.full((*mask.shape, 3), (0, 255, 0), np.uint8)
    image[mask > 0] = (0, 0, 230)
    return Example(image, cv2.boundingRect(mask), mask, landmarks=zoom * np.array([[40.0, 35.0]]))


@pytest.mark.parametrize("seed", range(8))
def test_a_scenes_labels_say_where_its_objects_are(seed):
    subject = ObjectExamples("wedge", [wedge()], top_down=True)
    scene, placed = compose_scene(
        [subject], np.full((50, 60, 3), (200, 0, 0), np.uint8), np.random.default_rng(seed)
    )
    shown = np.max([item.mask for item in placed], axis=0) > 0
    assert np.mean(shown != (scene[..., 2] > scene[..., 0])) < 0.05 * shown.mean()
    assert (scene[..., 1].astype(int) - scene[..., [0, 2]].max(axis=2)).max() < 40, (
        "the example's backdrop shows"
    )
    for item in placed:
        assert item.visible_fraction >= 0.5
        if item.visible_fraction == 1:
            assert cv2.boundingRect(item.mask) == item.box
            assert item.mask[int(item.landmarks[0, 1]), int(item.landmarks[0, 0])]


def test_the_grid_is_regular_and_leaves_out_nodes_far_from_the_mask():
    example = wedge()
    nodes = landmark_grid(example.box, example.mask).reshape(6, 6, 2)
    assert np.diff(nodes[1, :, 0]) == pytest.approx(101 / 6)
    assert np.isfinite(nodes[4, 0]).all() and np.isnan(nodes[4, 5]).all() and np.isnan(nodes[0]).all()


def test_a_compact_example_keeps_its_labels_in_place():
    example = wedge(zoom=10)
    small = example.compact()
    assert small.image.size < example.image.size / 6
    assert small.box == pytest.approx(cv2.boundingRect(np.uint8(small.mask > 127)), abs=2)
    assert small.landmarks[0] - small.box[:2] == pytest.approx(np.array([200, 150]) * small.zoom)
