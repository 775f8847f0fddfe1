"""Whatever is done to a label file, it is read into sound labels or refused by name."""

import copy
import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from acquisition.formats import read_labels
from acquisition.sources import objects_of
from engine.errors import InputError
from tests.acquisition.formats.samples import COCO, FILES, LABELME, write_sample

TOKENS = [
    "",
    "-1",
    "0",
    "1e-300",
    "1e999",
    "9999999",
    "nan",
    "9" * 5000,
    "[" * 5000,
    "\0",
    "é/..",
    "a" * 300,
    '"',
    "\n",
]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(TOKENS),
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(st.sampled_from(["size", "counts"]), inner),
    max_leaves=8,
)


def check(folder, name, text):
    try:
        dataset = read_labels(write_sample(folder, name, text))
    except InputError as error:
        assert str(folder) in str(error)
        return
    for subject in objects_of(dataset):
        for example in subject.examples:
            assert np.isfinite(example.box).all() and min(example.box[2:]) > 0 and example.image.size


@pytest.mark.parametrize("name", FILES)
@given(data=st.data())
def test_changed_text(tmp_path_factory, name, data):
    pieces = re.split(r"([\w.]+)", FILES[name])
    for _ in range(data.draw(st.integers(1, 2))):
        pieces[data.draw(st.integers(0, len(pieces) - 1))] = data.draw(st.sampled_from(TOKENS))
    check(tmp_path_factory.mktemp("fuzz"), name, "".join(pieces))


@pytest.mark.parametrize("name", FILES)
def test_files_cut_short(tmp_path, name):
    for length in range(0, len(FILES[name]), 7):
        check(tmp_path, name, FILES[name][:length])


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


@pytest.mark.parametrize(("name", "sample"), [("coco.json", COCO), ("a.json", LABELME)])
@given(data=st.data())
def test_changed_json_values(tmp_path_factory, name, sample, data):
    document = copy.deepcopy(sample)
    node, key = data.draw(st.sampled_from(list(places(document))))
    node[key] = data.draw(VALUES)
    check(tmp_path_factory.mktemp("fuzz"), name, json.dumps(document))
