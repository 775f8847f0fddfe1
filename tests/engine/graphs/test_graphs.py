"""Learning graphs, matching them on located candidates, and storing them."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from engine.errors import InputError
from engine.examples import Example, ObjectExamples
from engine.graphs.graph import Arrays, ObjectGraphs
from engine.graphs.learning import learn_graphs
from engine.graphs.matching import match_at
from engine.graphs.settings import LEARNED, PLAIN
from engine.graphs.symmetry import mirror_partners
from engine.graphs.weights import alternatives
from engine.pixels import Atlas
from tests.engine.graphs.drawn import can, clutter, face, faces, place, toy, turntable

QUICK = LEARNED.changed(patches=200)
CENTRE = np.array([120.0, 100.0])


@pytest.fixture(scope="module")
def face_graphs():
    return learn_graphs(faces(), QUICK).graphs


@pytest.fixture(scope="module")
def toy_learned():
    return learn_graphs(turntable(toy, 15), QUICK)


def match(graphs, scene, pose=(*CENTRE, 90, 0)):
    return match_at(graphs, Atlas([scene]), np.array([pose], float))


def test_a_plain_can_ends_with_one_graph_that_keeps_its_views():
    learned = learn_graphs(turntable(can, 15), QUICK.changed(patches=1))
    assert len(learned.graphs) == 1
    assert [learned.graphs.view(member).angle_deg for member in learned.member_of_example[0]] == list(
        range(0, 360, 15)
    )
    assert_allclose(learned.graphs.box_shape(0), [64 / 120, 1], atol=1e-3)


def test_line_drawing_runs_along_the_outline():
    graphs = learn_graphs(turntable(can), QUICK).graphs
    x, y = (120 * graphs.line_drawing(0)).mean(axis=1).T
    on_sides, on_ends, on_band = abs(abs(x) - 32) < 5, abs(abs(y) - 60) < 5, abs(y + 46) < 10
    assert (on_sides | on_ends | on_band).all()
    assert all(part.any() for part in (on_sides & (x < 0), on_sides & (x > 0), on_ends & (y > 0)))


def test_unseen_views_are_matched_within_15_degrees(toy_learned):
    graphs, angles = toy_learned.graphs, np.tile(np.arange(5, 360, 20), 4)
    scenes = (place(toy(angle), clutter(seed), CENTRE, 92, 3)[0] for seed, angle in enumerate(angles))
    found = [match(graphs, scene).member[0] for scene in scenes]
    errors = (np.array([graphs.view(member).angle_deg for member in found]) - angles + 180) % 360 - 180
    assert np.mean(np.abs(errors) <= 15) >= 0.9


def test_the_number_of_graphs_is_bounded_and_examples_without_views_are_grouped():
    assert len(learn_graphs(turntable(toy, 15), QUICK.changed(max_graphs=5)).graphs) == 5
    mixed = [replace(example, view=None, landmarks=None) for example in [can(0), face()] * 3]
    learned = learn_graphs(ObjectExamples("two sides", mixed), QUICK)
    assert learned.member_of_example.tolist() == [[0, 1] * 3]
    assert learned.graphs.view(0) is None


@pytest.mark.parametrize(
    ("shift", "scale", "roll_deg"), [((4, -3), 1, 0), ((0, 0), 1.08, 0), ((-2, 2), 0.94, 7)]
)
def test_matching_corrects_shift_scale_and_roll(toy_learned, shift, scale, roll_deg):
    graphs, truth = toy_learned.graphs, [*(CENTRE + shift), 90 * scale, roll_deg]
    fits, errors = [], []
    for wall in map(clutter, range(9)):
        matches = match(graphs, place(toy(30), wall, truth[:2], *truth[2:])[0])
        fits.append((matches.fit[0], match(graphs, wall).fit[0]))
        errors.append(np.abs(matches.poses[0] - truth))
    on_object, on_wall = np.median(fits, axis=0)
    assert on_object > 0.6 > 0.45 > on_wall
    assert (np.median(errors, axis=0) < [2.5, 2.5, 3.5, 4.5]).all()


def test_landmarks_follow_a_face_that_is_not_the_average(face_graphs):
    scene, truth = place(face(eyes_apart=29, mouth_drop=25), clutter(), CENTRE, 90)
    held = replace(face_graphs, settings=face_graphs.settings.changed(stiffness=1e6))
    elastic, rigid = (
        np.linalg.norm(match(graphs, scene).landmarks[0] - truth, axis=1).mean()
        for graphs in (face_graphs, held)
    )
    assert elastic < min(1.5, 0.7 * rigid)


def test_a_match_does_not_depend_on_the_rest_of_the_batch(toy_learned):
    atlas = Atlas([place(toy(30), clutter(), CENTRE, 90)[0]])
    poses, shortlists = (
        np.array([[60 + 20 * n, 100, 90, 0.0] for n in range(7)]),
        np.arange(14).reshape(7, 2) % 5,
    )
    together = match_at(toy_learned.graphs, atlas, poses, shortlists).similarities
    assert_allclose(
        match_at(toy_learned.graphs, atlas, poses[5:6], shortlists[5:6]).similarities, together[5:6]
    )
    assert len(match_at(toy_learned.graphs, atlas, poses[:0]).graph) == 0


def test_plain_similarity_is_the_same_in_all_three_modes():
    graphs = learn_graphs(faces(), PLAIN.changed(object_px=48, pooled_examples=12)).graphs
    scene, found = place(face(), clutter(), CENTRE, 90)[0], []
    for mode in ("exact", "approximated", "virtual"):
        own = graphs.settings.changed(transform=graphs.settings.transform.model_copy(update={"mode": mode}))
        found.append(match(replace(graphs, settings=own), scene).similarities.max())
    assert 0.6 < found[0] <= 1
    assert_allclose(found, found[0], atol=0.04)


def test_alternatives_appear_only_where_a_landmark_has_two_looks():
    rng, usual, covariance = np.random.default_rng(0), np.zeros(3), 0.1 * np.eye(3)
    one_look = 0.5 + rng.normal(0, 0.1, (200, 3))
    assert not alternatives(one_look, covariance, usual, 2)[0].any()
    two_looks = one_look + np.where(np.arange(200) < 50, 1, -1)[:, None] * [0.4, -0.4, 0]
    weights, biases = alternatives(two_looks, covariance, usual, 2)
    kinds = (two_looks @ weights + biases).argmax(axis=1)
    assert (kinds[:50] == kinds[0]).all()
    assert (kinds[50:] != kinds[0]).all()


def test_mirrored_faces_swap_their_eyes():
    learned = learn_graphs(faces(), QUICK, mirror=True)
    assert learned.member_of_example.shape == (2, 10)
    assert_allclose(learned.graphs.nodes(0)[:2, 0], [-0.2, 0.2], atol=0.02)


def test_on_a_lopsided_object_only_left_and_right_swap():
    marks = np.array([[[-0.3, 0.3], [0.3, 0.3], [0.1, -0.2], [0.2, -0.2]]])
    lopsided = np.tril(np.ones((1, 32, 32)))
    assert mirror_partners(("front", "rear", "Left lamp", "right lamp"), marks, lopsided).tolist() == [
        0,
        1,
        3,
        2,
    ]


def test_mirrored_views_get_mirrored_graphs():
    graphs = learn_graphs(ObjectExamples("toy", [toy(30)]), QUICK, mirror=True).graphs
    scene = place(toy(30), clutter(), CENTRE, 90)[0]
    assert [graphs.mirrored(match(graphs, image).member[0]) for image in (scene, scene[:, ::-1])] == [
        False,
        True,
    ]


def test_a_seed_repeats_exactly(face_graphs):
    again, other = (learn_graphs(faces(), QUICK, seed=seed).graphs.arrays for seed in (0, 1))
    assert all(np.array_equal(a, b, equal_nan=True) for a, b in zip(again, face_graphs.arrays, strict=True))
    assert not np.array_equal(other.weights, again.weights)


BLANK = np.full((50, 50, 3), 90, np.uint8)


@pytest.mark.parametrize(
    "scoring", [QUICK, PLAIN.changed(object_px=32, pooled_examples=4)], ids=["learned", "plain"]
)
@pytest.mark.parametrize(
    "examples",
    [
        [Example(BLANK, (0, 0, 50, 50))],
        [Example(BLANK[:1, :1], (0, 0, 1, 1))],
        [Example(clutter(), (10, 50, 200, 1))],
        [Example(clutter(), (-40, -40, 100, 100), np.zeros((200, 240), np.uint8))],
        [
            replace(face(), landmarks=np.array([[80, 80], [np.nan, np.nan], [0, 1e9]])),
            replace(face(), landmarks=None),
            can(0),
        ],
    ],
    ids=["blank", "one pixel", "thin", "empty mask", "odd landmarks"],
)
def test_odd_examples_give_graphs_that_load_and_match(examples, scoring):
    graphs = ObjectGraphs.from_stored(
        *learn_graphs(ObjectExamples("odd", examples), scoring, mirror=True).graphs.to_stored()
    )
    matches = match(graphs, clutter())
    assert np.isfinite([*matches.poses[0], matches.fit[0]]).all()


def test_bad_requests_are_refused(face_graphs):
    for shortlists, cause in [([[1]], "does not have"), ([[-1]], "does not have"), ([[]], "at least one")]:
        with pytest.raises(InputError, match=cause):
            match_at(face_graphs, Atlas([BLANK]), np.array([[25, 25, 30, 0]]), np.array(shortlists))
    with pytest.raises(InputError, match="no example"):
        learn_graphs(ObjectExamples("nothing", []))


def test_a_match_whose_maps_would_be_too_large_is_refused(toy_learned, monkeypatch):
    graphs = toy_learned.graphs
    values = graphs.wavelets.any(axis=0).sum() * (graphs.geometry.patch_px // 2) ** 2
    monkeypatch.setattr("engine.wavelets.responses.MAX_RESPONSES", values - 1)
    with pytest.raises(InputError, match="over 2 GB"):
        match(graphs, BLANK)


def test_stored_graphs_come_back_the_same(toy_learned):
    description, arrays = toy_learned.graphs.to_stored()
    loaded = ObjectGraphs.from_stored(json.loads(json.dumps(description)), arrays)
    assert (loaded.settings, loaded.geometry) == (toy_learned.graphs.settings, toy_learned.graphs.geometry)
    assert all(np.array_equal(a, b) for a, b in zip(loaded.arrays, toy_learned.graphs.arrays, strict=True))


@pytest.mark.parametrize(("column", "value"), [(0, -1), (0, 99), (1, 49), (1, -1), (2, 2), (3, 29)])
def test_features_that_a_kernel_would_read_out_of_bounds_are_refused(face_graphs, column, value):
    description, arrays = face_graphs.to_stored()
    arrays["features"][-1, column] = value
    with pytest.raises(InputError, match="features are damaged"):
        ObjectGraphs.from_stored(description, arrays)


@pytest.mark.parametrize(
    "change", [{"patch_px": 10}, {"patch_px": 65}, {"box_px": "x"}, {"settings": {"theta1": 9}}]
)
def test_damaged_descriptions_are_refused(face_graphs, change):
    description, arrays = face_graphs.to_stored()
    with pytest.raises(InputError, match="damaged"):
        ObjectGraphs.from_stored(description | change, arrays)


@settings(max_examples=300)
@given(
    st.sampled_from(Arrays._fields),
    st.sampled_from(["bytes", "rows", "columns", "type"]),
    st.integers(0, 10_000),
)
def test_damaged_arrays_are_refused_or_harmless(face_graphs, name, damage, seed):
    (description, arrays), rng = face_graphs.to_stored(), np.random.default_rng(seed)
    table = arrays[name]
    if damage == "bytes":
        table.view(np.uint8).flat[rng.integers(table.nbytes, size=2)] = rng.choice([0, 127, 255], 2)
    else:
        arrays[name] = {"rows": table[1:], "columns": table[:, 1:], "type": table.astype(complex)}[damage]
    try:
        graphs = ObjectGraphs.from_stored(description, arrays)
    except InputError:
        return
    matches = match(graphs, BLANK)
    assert np.isfinite(matches.poses).all()
    assert graphs.line_drawing(matches.graph[0]).shape[1:] == (7, 2)
    assert graphs.example(matches.member[0]) >= 0
