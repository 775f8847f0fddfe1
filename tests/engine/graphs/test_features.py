"""Significant features, normalised responses and the published clustering."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.ndimage import maximum_filter, uniform_filter

from engine.graphs.clustering import important_features, learn_metric, merge, quantise, support
from engine.graphs.features import Features
from engine.graphs.settings import LEARNED, PLAIN
from engine.wavelets.space import Metric, neighbours
from tests.engine.graphs.drawn import clutter

GREY = cv2.cvtColor(clutter(size=(70, 50)), cv2.COLOR_BGR2GRAY)
PLANT, WEIGHTS = PLAIN.transform.plant, Metric().units() ** -2


def random_features(rng, count):
    return rng.uniform([-30, -30, 5, 0, -1.3, 0.5], [30, 30, 6.3, np.pi, 1.3, 1], (count, 6))


def test_activity_and_ramp_follow_the_paper():
    features = Features(GREY[None], PLAIN)
    magnitudes = features.responses.magnitudes()[0]
    activity = (
        uniform_filter(magnitudes[PLANT.gabor_indices()].mean(axis=0), 25, mode="nearest") + PLAIN.noise
    )
    assert_allclose(features.activity[0], activity, rtol=1e-4)
    assert_allclose(
        features.normalised(np.arange(336))[0], np.clip((magnitudes / activity - 0.8) / 0.9, 0, 1), atol=1e-3
    )


def test_significant_features_are_exactly_the_strong_local_maxima():
    features = Features(GREY[None], PLAIN)
    maps, local = features.responses.magnitudes()[0], features.activity[0]
    around = maximum_filter(maps, (1, 3, 3))
    best = np.array([around[row[row >= 0]].max(axis=0) for row in neighbours(PLANT)])
    expected = np.argwhere(((maps == best) & (maps > 2.5 * (local.mean() + local) / 4))[:, 1:-1, 1:-1])
    found = features.significant()[0]
    assert len(found) > 50
    assert (np.column_stack([PLANT.nearest(found[:, 2:]), found[:, 1::-1] - 1.5]) == expected).all()


def test_a_disc_gives_features_along_its_rim_and_a_plain_image_none():
    disc = cv2.circle(np.zeros((64, 64), np.uint8), (32, 32), 20, 200, -1, cv2.LINE_AA)
    rim, nothing = Features(np.stack([disc, np.full_like(disc, 90)]), PLAIN).significant()
    x, y = (rim[:, :2] - 32.5).T
    assert len(rim) > 15
    assert len(nothing) == 0
    assert np.abs(np.hypot(x, y) - 20).max() < 2
    assert np.abs(np.sin(rim[:, 3] - np.arctan2(y, x))).max() < 0.45


def test_shade_tells_dark_from_bright_and_nothing_is_present_outside():
    spot = cv2.circle(np.full((32, 32), 128, np.uint8), (16, 16), 3, 20, -1)
    images, channels = np.stack([spot, 255 - spot, spot]), np.arange(LEARNED.channels)
    outside = np.broadcast_to(np.array([False, False, True])[:, None, None], (3, 16, 16))
    dark, bright, beyond = Features(images, LEARNED, outside).normalised(channels)[..., 8, 8]
    assert_allclose(dark[:-1], bright[:-1], atol=1e-3)
    assert dark[-1] < 0.1 < 0.9 < bright[-1]
    assert_allclose(beyond, [0] * (len(channels) - 1) + [0.5], atol=1e-3)


@given(st.integers(0, 1000), st.integers(1, 60))
def test_quantising_and_merging_keep_their_promises(seed, count):
    rng = np.random.default_rng(seed)
    pool = random_features(rng, count) * (0.2, 0.2, 1, 1, 1, 1)
    codebook = merge(quantise(pool, 1 + count // 2, WEIGHTS, rng), 1.0, WEIGHTS)
    assert 1 <= len(codebook) <= 1 + count // 2
    assert ((codebook[:, 3] >= 0) & (codebook[:, 3] <= np.pi)).all()
    assert all(Metric().distance(a, b) >= 1 for i, a in enumerate(codebook) for b in codebook[:i])


def test_support_counts_examples_not_features():
    pool = np.tile([0.0, 0, 6, 1, 0, 1], (5, 1))
    assert support(pool[:1], pool, np.array([0, 0, 0, 0, 3]), 1.5, WEIGHTS).tolist() == [2]


def test_clustering_keeps_what_recurs_even_on_the_seam_and_drops_accidents():
    rng = np.random.default_rng(0)
    lasting = np.array([[-10, 0, 6, 0.0, 1.0, 1], [12, 5, 6, 1.5, 0.0, 0.5]])
    examples = [np.vstack([lasting + rng.normal(0, 0.1, (2, 6)), random_features(rng, 2)]) for _ in range(60)]
    pool = np.concatenate(examples)
    pool[pool[:, 3] < 0] = pool[pool[:, 3] < 0] * (1, 1, 1, 1, -1, 1) + (0, 0, 0, np.pi, 0, 0)
    codebook, shares = important_features(pool, np.arange(60).repeat(4), 60, PLAIN, Metric(), rng)
    kept = codebook[shares >= PLAIN.p2]
    assert len(kept) == 2
    assert all(min(Metric().distance(true, one) for one in kept) < 0.4 for true in lasting)


def test_learned_metric_widens_where_features_wander():
    rng = np.random.default_rng(0)
    lasting = random_features(rng, 12)
    metric = learn_metric(
        [lasting + rng.normal(0, [2, 0.8, 0, 0, 0, 0], (12, 6)) for _ in range(20)], Metric()
    )
    assert metric.e_x > 5 > 3.2 > metric.e_y
    assert metric.e_x * metric.e_y == pytest.approx(16)
    assert metric.e_c == 0.4
