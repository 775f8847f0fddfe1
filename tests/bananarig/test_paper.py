"""The public parts of the published method, and its pictures."""

import cv2
import numpy as np
import pytest

import bananarig
from bananarig import paper
from bananarig.pictures.graphs import view_picture
from tests.engine.graphs.drawn import clutter, face, place, toy

FACE = face().image[30:130, 30:130]


def ink(picture):
    return picture.max(axis=2) < 110


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper") / "toy"
    folder.mkdir()
    for angle in (0, 90):
        cv2.imwrite(str(folder / f"{angle:03}.png"), np.dstack([toy(angle).image, toy(angle).mask]))
    paper.learn([folder], [paper.LEARNED.changed(features=40, patches=100)]).save(
        folder.with_suffix(".model")
    )
    return bananarig.load(folder.with_suffix(".model"))


def test_each_step_runs_on_a_colour_image():
    assert paper.responses(FACE).magnitudes([7]).shape == (1, 100, 100)
    assert 0 < paper.response_error(clutter(size=(64, 64))) < 0.12
    assert np.ptp(paper.normalised_responses(FACE)) == 1
    own, accidents = (
        paper.significant_features(FACE),
        paper.significant_features(clutter(size=(100, 100)))[:20],
    )
    kept = paper.cluster([own] * 5 + [np.vstack([own, accidents + np.array([200, 0, 0, 0, 0, 0])])])
    assert len(kept) > 10
    assert kept[:, 0].max() < 100


def test_bad_input_names_its_cause():
    with pytest.raises(bananarig.InputError, match="uint8"):
        paper.responses(FACE / 255)
    with pytest.raises(bananarig.InputError, match="six columns"):
        paper.cluster([np.zeros((3, 2))])
    with pytest.raises(bananarig.InputError, match="at least one wavelet"):
        paper.responses_picture(FACE, [])


def test_own_settings_survive_the_model_file(model):
    assert model.detectors["toy"].graphs.settings.features == 40
    assert model.detect(place(toy(90), clutter(), (120, 100), 100)[0], 80, 120)[0].view.angle_deg == 90


def test_wavelet_pictures_show_what_they_are_given():
    assert paper.plant_picture().size > 2 * paper.plant_picture(paper.Plant(sizes=1)).size
    assert paper.responses_picture(FACE, [11, 95]).shape[1] > paper.responses_picture(FACE, [11]).shape[1]
    drawn, empty = (ink(paper.features_picture(image)[40:, 400:]).sum() for image in (FACE, 0 * FACE))
    assert drawn > 300
    assert empty == 0
    assert paper.responses_picture(FACE[:1, :1], [0]).ndim == paper.features_picture(FACE[:1]).ndim == 3


def test_a_view_is_drawn_along_the_objects_edges(model):
    rows, columns = np.nonzero(ink(view_picture(model.detectors["toy"].graphs, 0, 200)))
    white = place(toy(0), np.full((200, 200, 3), 255, np.uint8), (100, 100), 172)[0]
    distances = cv2.distanceTransform(255 - cv2.Canny(white, 40, 80), cv2.DIST_L2, 3)
    assert len(rows) > 500
    assert np.median(distances[rows, columns]) < 4
    assert ink(paper.model_picture(model)).sum() > 2 * 500


def test_a_match_is_drawn_on_its_image(model):
    scene = place(toy(0), np.zeros((200, 240, 3), np.uint8), (120, 100), 100)[0]
    picture = paper.match_picture(scene[..., 0], model.detect(scene, 80, 120)[0], model)
    assert np.count_nonzero(np.ptp(picture[40:], axis=2) > 150) > 500  # only the graph has colour
