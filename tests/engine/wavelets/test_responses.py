"""The three ways to a response."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.ndimage import correlate

from engine.clutter import clutter_image
from engine.errors import InputError
from engine.graphs.settings import LEARNED
from engine.wavelets.approximation import Approximation, kernel_error
from engine.wavelets.plant import Plant
from engine.wavelets.responses import Responses, Transform

SCENE = cv2.cvtColor(clutter_image(np.random.default_rng(1), (75, 61)), cv2.COLOR_BGR2GRAY).astype(np.float32)
MODES = ["exact", "approximated", "virtual"]


def error(found, exact):
    return np.mean(np.linalg.norm(found - exact, axis=(1, 2)) / np.linalg.norm(exact, axis=(1, 2)))


def test_exact_responses_are_the_correlation_with_each_kernel():
    found = Responses(SCENE, Transform(mode="exact")).magnitudes([5, 200])
    for response, kernel in zip(found, Plant().kernels()[[5, 200]], strict=True):
        assert_allclose(
            response, np.hypot(correlate(SCENE, kernel.real), correlate(SCENE, kernel.imag)), atol=0.01
        )


@pytest.mark.parametrize(
    "transform",
    [
        Transform(),
        LEARNED.transform,
        Transform(plant=Plant(wavelength_px=16, levels=1, curvatures=3)),  # too wide for the separable bank
        Transform(plant=Plant(wavelength_px=16, levels=1, curvatures=3, orientations=12), step_px=2),
    ],
)
def test_the_modes_agree(transform):
    exact, approximated, virtual = (
        Responses(SCENE, transform.model_copy(update={"mode": mode})).magnitudes() for mode in MODES
    )
    assert (approximated == virtual).all()
    assert error(virtual, exact) < 0.12


def test_fitted_taps_beat_the_papers_rule():
    assert kernel_error(Plant(), Approximation()) < 0.2
    assert kernel_error(Plant(wavelength_px=8), Approximation(rule="envelope")) == pytest.approx(
        0.34, abs=0.03
    )


@pytest.mark.parametrize("mode", MODES)
def test_brightness_changes_nothing_and_contrast_scales(mode):
    transform = Transform(mode=mode)
    plain, changed = (Responses(image, transform).magnitudes([3, 77]) for image in (SCENE, 2 * SCENE + 40))
    assert_allclose(changed, 2 * plain, atol=0.02)


@pytest.mark.parametrize("wavelet", [2, 47, 104, 125, 164])
def test_a_drawn_path_excites_its_own_orientation_and_sense_of_bend_most(wavelet):
    plant = Plant(wavelength_px=16, levels=1)
    image, path = (
        np.zeros((65, 65), np.uint8),
        plant.paths(plant.parameters()[[wavelet]], np.linspace(-2, 2, 21)),
    )
    cv2.polylines(image, np.rint(16 * (path + 32)).astype(np.int32), False, 255, 3, cv2.LINE_AA, 4)
    responses = Responses(image, Transform(plant=plant)).magnitudes()[:, 32, 32] / plant.gains()
    found, wanted = (
        np.array(np.unravel_index(index, plant.shape)) for index in (responses.argmax(), wavelet)
    )
    assert found[1] == wanted[1]
    assert np.sign(found[2] - 3) == np.sign(wanted[2] - 3)


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([Transform(), LEARNED.transform]))
def test_any_size_works_and_a_stack_equals_its_images(height, width, transform):
    stack = np.stack([SCENE[:height, :width], SCENE[-height:, -width:]])
    together = Responses(stack, transform).magnitudes([0, 11])
    assert together.shape == (2, 2, -(-height // transform.step_px), -(-width // transform.step_px))
    assert_allclose(together[1], Responses(stack[1], transform).magnitudes([0, 11]), atol=1e-3)


def test_bad_requests_are_refused():
    with pytest.raises(InputError, match="0 to 335"):
        Responses(SCENE, Transform()).magnitudes([336])
    with pytest.raises(InputError, match="shape"):
        Responses(np.zeros((0, 4)), Transform())
    with pytest.raises(InputError, match="2 GB"):
        Responses(np.broadcast_to(np.uint8(0), (30000, 30000)), Transform())
