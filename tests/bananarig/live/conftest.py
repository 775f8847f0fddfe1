import itertools
import shutil

import numpy as np
import pytest

from firmware_sim.scene import load_subject
from firmware_sim.scene.wandering import wandering_frames


@pytest.fixture(scope="session")
def sightings():
    """Consecutive frames of the can with its true boxes. The clutter is painted over: it tests the model."""
    frames = list(itertools.islice(wandering_frames(load_subject(None), size=(480, 360)), 12))
    for image, (x, y, width, height) in frames:
        wall = np.ones(image.shape[:2], bool)
        wall[y : y + height, x : x + width] = False
        image[wall] = 120
    return frames


@pytest.fixture
def model_path(can_model_path, tmp_path):
    """A copy that a test may replace, or save negatives beside."""
    return shutil.copy(can_model_path, tmp_path / "can.model")
