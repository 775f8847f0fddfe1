import numpy as np
import pytest

from acquisition.conditions import SCREEN_BACKDROPS, backdrop_picture, default_conditions
from acquisition.labelling.masking.stack import lighting_groups
from engine.errors import InputError


@pytest.mark.parametrize("lamp_count", range(6))
@pytest.mark.parametrize("dimmable", [True, False])
def test_a_screen_gets_three_pairs_each_under_one_light(lamp_count, dimmable):
    conditions = default_conditions(lamp_count, dimmable=dimmable)
    assert len(set(conditions)) == 6
    assert all(len(condition.lamps) == lamp_count for condition in conditions)
    assert lighting_groups(conditions).backdrop_pairs == [(0, 1), (2, 3), (4, 5)]
    assert dimmable or {level for condition in conditions for level in condition.lamps} <= {0, 1}


@pytest.mark.parametrize("lamp_count", range(1, 6))
def test_the_lamps_can_be_cancelled(lamp_count):
    conditions = default_conditions(lamp_count, "none")
    weights = lighting_groups(conditions).room_weights
    assert weights.sum() == pytest.approx(1, abs=1e-5)
    assert weights @ [condition.lamps for condition in conditions] == pytest.approx(0, abs=1e-5)


def test_a_bare_rig_takes_one_frame_and_cards_take_two():
    assert len(default_conditions(0, "none")) == 1
    assert [condition.backdrop for condition in default_conditions(0, "manual")] == ["light", "dark"]


@pytest.mark.parametrize("photos", [[], [np.random.default_rng(0).integers(0, 256, (37, 91, 3), np.uint8)]])
def test_the_pictures_of_a_pair_differ_at_every_pixel(photos):
    pictures = np.array([backdrop_picture(name, (160, 90), photos) for name in SCREEN_BACKDROPS], int)
    assert pictures.shape == (6, 90, 160, 3)
    assert np.abs(pictures[::2] - pictures[1::2]).max(axis=-1).min() >= 128


def test_an_unknown_backdrop_is_named():
    with pytest.raises(InputError, match="'sky'"):
        backdrop_picture("sky")
