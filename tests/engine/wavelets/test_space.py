"""The plant, its paths, and the Möbius neighbourhood and metric."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from engine.wavelets.plant import Plant
from engine.wavelets.space import Metric, move_to_centres, neighbours

PLANT = Plant()
points = st.tuples(
    st.floats(-20, 20),
    st.floats(-20, 20),
    st.floats(4, 7),
    st.floats(0, 3.14),
    st.floats(-1.3, 1.3),
    st.floats(0.5, 1),
).map(np.array)


def test_standard_plant_has_336_kernels_free_of_dc_with_the_papers_gains():
    kernels = PLANT.kernels()
    assert len(kernels) == 336
    assert_allclose(kernels.sum(axis=(1, 2)), 0, atol=1e-5)
    norms = np.linalg.norm(kernels, axis=(1, 2)).reshape(PLANT.shape)
    assert_allclose(norms[1] / norms[0], 0.8**2 * (1 + 0.3 * 0.2), rtol=1e-4)
    assert_allclose(norms[..., 0] / norms[..., 2], 1 + 0.45 * 0.5, rtol=1e-4)


@given(points)
def test_half_a_turn_with_negated_curvature_conjugates_the_kernel(point):
    turned = point[2:] * (1, 1, -1, 1) + (0, np.pi, 0, 0)
    first, second = PLANT.wavelets(np.array([point[2:], turned]))
    assert_allclose(second, first.conj(), atol=1e-5)


def test_nearest_wavelet_is_found_across_the_seam():
    parameters = PLANT.parameters()
    assert (PLANT.nearest(parameters * (1, 1, -1, 1) + (0, np.pi - 0.1, 0, 0)) == np.arange(336)).all()


def test_a_path_follows_the_crest_of_its_kernel():
    plant = Plant(wavelength_px=30, levels=1)
    for kernel, path in zip(plant.kernels(), plant.paths(plant.parameters()), strict=True):
        columns, rows = (np.rint(path).astype(int) + plant.radius_px).T
        assert np.abs(np.angle(kernel[rows, columns])).max() < 0.45
        assert kernel[rows[0], columns[0]].real / kernel.real.max() == pytest.approx(np.exp(-0.5), abs=0.12)


@pytest.mark.parametrize(
    "wrong",
    [{"curvatures": 4}, {"s_min": 2}, {"sigma_x": np.nan}, {"levels": 8, "f_step": 0.1}, {"level": 2}],
)
def test_impossible_plants_are_refused(wrong):
    with pytest.raises(ValueError, match="Plant"):
        Plant(**wrong)


def test_neighbourhood_is_symmetric_and_flips_curvature_at_the_seam():
    table, index = neighbours(PLANT), np.arange(336).reshape(PLANT.shape)
    pairs = {(a, b) for a, row in enumerate(table) for b in row[row >= 0].tolist()}
    assert pairs == {(b, a) for a, b in pairs}
    assert (table[:, 0] == np.arange(336)).all()
    assert (index[0, 0, 0, 0], index[0, 7, 6, 0]) in pairs
    assert (index[0, 0, 0, 0], index[0, 7, 0, 0]) not in pairs
    assert np.count_nonzero(table[index[0, 3, 3, 1]] >= 0) == 2 * 3 * 3 * 3


@given(points, points, points)
def test_distance_is_a_metric(a, b, c):
    distance = Metric().distance
    assert distance(a, a) == 0
    assert distance(a, b) == pytest.approx(distance(b, a))
    assert distance(a, c) <= distance(a, b) + distance(b, c) + 1e-9


def test_distance_uses_table_1_and_crosses_the_seam():
    assert Metric().distance([0, 0, 6, 1, 0, 1], [4, 4, 16, 1.3, 0.4, 4]) == pytest.approx(np.sqrt(6))
    assert Metric().distance([0, 0, 6, 0.1, 1, 1], [0, 0, 6, np.pi - 0.2, -1, 1]) == pytest.approx(1)


def test_centre_of_gravity_respects_the_seam():
    pair = np.array([[0, 0, 6, 0.1, 1.0, 1], [2, 0, 6, np.pi - 0.3, -0.8, 1]])
    centre = pair[:1].copy()
    move_to_centres(pair, np.zeros(2, np.int64), centre, Metric().units() ** -2)
    assert_allclose(centre[0], [1, 0, 6, np.pi - 0.1, -0.9, 1])
