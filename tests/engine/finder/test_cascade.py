import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.finder.boosting import Booster
from engine.finder.cascade import DEPTH, LEAVES, Cascade
from engine.finder.channels import CELL_PX, COLOURLESS, RED_GREEN, channels
from engine.finder.pyramid import _spans
from engine.pixels import packed


def picture(grey_levels):
    return packed(np.repeat(np.uint8(grey_levels)[None, ..., None], 4, axis=3))


@pytest.mark.parametrize("orientation", range(8))
def test_a_grating_excites_its_own_orientation_most(orientation):
    angle, (y, x) = np.pi * orientation / 8, np.indices((48, 64))
    grating = 128 + 60 * np.sin(2 * np.pi / 5 * (x * np.cos(angle) + y * np.sin(angle)))
    maps = channels(picture(grating), np.array([False]), False)[0]
    assert (maps[:8, 2:-2, 2:-2].argmax(axis=0) == orientation).all()


def test_channels_move_with_the_image():
    noise = np.random.default_rng(0).integers(0, 256, (100, 140))
    whole, part = (
        channels(picture(image), np.array([False]), False)[0].astype(int) for image in (noise, noise[8:, 12:])
    )
    assert np.abs(whole[:, 2:, 3:][:, 3:-3, 3:-3] - part[:, 3:-3, 3:-3]).max() <= 1


def test_colour_edges_show_what_luminance_hides():
    image = np.zeros((1, 32, 32, 4), np.uint8)
    image[:, :, :16, :3], image[:, :, 16:, :3] = (100, 60, 196), (100, 100, 100)
    plain, coloured = (
        channels(packed(image), np.array([False]), edges)[0, 0, 4, 4] for edges in (False, True)
    )
    assert coloured > 3 * int(plain)
    assert channels(packed(image), np.array([True]), False)[0, [RED_GREEN, COLOURLESS], 4, 1].tolist() == [
        128,
        64,
    ]


@given(st.integers(0, 1000))
def test_the_scan_finds_the_peaks_that_a_plain_walk_of_the_trees_does(seed):
    rng = np.random.default_rng(seed)
    features = np.uint8(rng.integers([3, 2, 4], size=(5, LEAVES, 3)))
    thresholds, leaves = (
        np.uint8(rng.integers(256, size=(5, LEAVES))),
        np.float32(rng.integers(-127, 128, (5, LEAVES)) / 64),
    )
    leaves[0, 0] = 127 / 64  # so that the scan, which counts in 127ths of the largest leaf, is exact
    cascade = Cascade(32, (4, 2), features, thresholds, leaves, -1.0, 0)
    maps = np.uint8(rng.integers(256, size=(2, 3, 7, 9)))

    def score(image, y, x):
        total = np.float32(0)
        for tree in range(5):
            node = 1
            for _ in range(DEPTH):
                channel, row, column = features[tree, node]
                node = 2 * node + (maps[image, channel, y + row, x + column] >= thresholds[tree, node])
            total += leaves[tree, node - LEAVES]
            if total < -1:
                return -np.inf
        return total

    scores = np.array([[[score(n, y, x) for x in range(6)] for y in range(6)] for n in range(2)])
    ranks = scores - 1e-12 * np.arange(scores.size).reshape(scores.shape)  # of equals, the first wins
    peaks = [
        [n, (x + 2) * CELL_PX, (y + 1) * CELL_PX, value]
        for (n, y, x), value in np.ndenumerate(scores)
        if value > -np.inf and ranks[n, y, x] == ranks[n, max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2].max()
    ]
    assert cascade.scan(maps).tolist() == peaks


def test_boosting_learns_a_rule_hidden_among_noise():
    rng = np.random.default_rng(0)
    values = np.uint8(rng.integers(256, size=(60, 6000)))
    truth = (values[7] > 100) & (values[31] < 180) | (values[45] > 220)
    booster, known = Booster(rng), np.arange(6000) < 4000
    booster.grow(values[:, known & truth], values[:, known & ~truth], 12)
    sums = booster.sums(values[:, ~known].copy())
    assert np.mean((sums > 0) == truth[~known]) > 0.96


@given(length_px=st.floats(1, 5000), window_cells=st.integers(3, 20))
def test_tiles_hold_every_window_exactly_once(length_px, window_cells):
    window_px = window_cells * CELL_PX
    starts = [
        x
        for left, width in _spans(length_px, 12, window_px)
        for x in range(left, left + width - window_px + 1, CELL_PX)
    ]
    assert starts == list(range(-12, starts[-1] + 1, CELL_PX))
    assert starts[-1] + window_px >= length_px + 12


def test_narrowing_the_scan_keeps_the_best_window_and_every_clear_one():
    features = np.zeros((200, LEAVES, 3), np.uint8)
    thresholds = np.tile(np.uint8([0, 128, 64, 192, 32, 96, 160, 224, *range(16, 256, 32)]), (200, 1))
    leaves = np.tile(np.float32(np.arange(LEAVES) - 7.5) / 60, (200, 1))  # a window scores by its brightness
    cascade, rng = Cascade(32, (3, 3), features, thresholds, leaves, -50.0, 0), np.random.default_rng(0)
    maps = np.uint8(rng.integers(100, size=(1, 1, 90, 90)))
    maps[0, 0, 40, 50] = 140
    assert max(cascade.scan(maps).tolist(), key=lambda row: row[3])[1:3] == [51.5 * CELL_PX, 41.5 * CELL_PX]
    maps[0, 0, :88:2, :88:2] = 255
    assert len(cascade.scan(maps)) == 44 * 44
