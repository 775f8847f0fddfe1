"""The edges that border on a plain part's surface."""

import cv2
import numpy as np
import pytest

from engine.pixels import Atlas
from engine.refining.coarse import FACINGS
from engine.refining.pictures import Scene
from engine.refining.rims import find_rims, rims_within
from tests.engine.refining.parts import DISC, GEAR, TRIANGLE, scene, shapes_of

SURFACE = shapes_of(TRIANGLE).views[0].surfaces[True]
EVERYWHERE = (0, 0, 10_000, 10_000)


def rims_of(atlas, octave=0, box=EVERYWHERE):
    return find_rims(Scene(atlas.pixels, atlas.table[0], False, True), SURFACE, octave, box)


@pytest.mark.parametrize("octave", [0, 1])
def test_a_disc_has_rims_all_round_which_face_its_centre(octave):
    rims = rims_of(scene(DISC, [(200, 150, 200, 0)], brightest=80), octave)
    assert (np.diff(rims[:, 1]) >= 0).all()
    rims = rims[rims[:, 3] > 0.6 * 2**octave]  # noise and the dark side give faint ones
    assert np.abs(np.hypot(rims[:, 0] - 200, rims[:, 1] - 150) - 100).max() < 1.5 * 2**octave
    inwards = (200 - rims[:, 0]) + 1j * (150 - rims[:, 1])
    facings = np.exp(2j * np.pi * (rims[:, 2] / FACINGS - 0.5))
    assert np.degrees(np.abs(np.angle(facings / inwards))).mean() < 3
    assert rims[:, 3].sum() == pytest.approx(200 * np.pi, rel=0.15)


@pytest.mark.parametrize("kind", ["rough", "red"])
def test_a_disc_of_another_surface_has_few_clear_ones(kind):
    rough = np.random.default_rng(0).choice([150, 250], (140, 140, 1))
    rims = rims_of(scene(DISC, [(200, 150, 200, 0)], 0, rough if kind == "rough" else (20, 20, 250), 10, 80))
    assert rims[rims[:, 3] > 0.6, 3].sum() < 0.1 * 200 * np.pi


def test_any_box_gives_only_its_own_rims():
    rng = np.random.default_rng(0)
    for _ in range(200):
        width, height = rng.integers(1, 130, 2)
        blocks = np.uint8(rng.choice([40, 200], (12, 12, 1)).repeat(3, axis=2))
        atlas = Atlas([cv2.resize(blocks, (width, height), interpolation=cv2.INTER_NEAREST)])
        box = (*rng.integers(-40, 90, 2).tolist(), *rng.integers(20, 170, 2).tolist())
        expected = rims_within(rims_of(atlas), tuple(map(float, box)))
        assert rims_of(atlas, 0, box)[:, :3].tolist() == expected[:, :3].tolist()


def test_a_view_of_many_lines_or_with_print_all_over_needs_no_rims():
    print_all_over = np.random.default_rng(0).integers(0, 255, (140, 140, 3))
    assert not shapes_of(GEAR).views[0].surfaces and not shapes_of(TRIANGLE, print_all_over).views[0].surfaces
