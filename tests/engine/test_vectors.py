import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine import vectors
from engine.vectors import load, store


@numba.njit
def arithmetic(a, b, out):
    x, y = load(a, 0, 8), load(b, 0, 8)
    for row, value in enumerate((x + y, x - y, 3 * x, min(x, y), max(x, 5), vectors.where(x > y, x, x + 1))):
        store(out, 8 * row, value)


@numba.njit
def bits(a, out):
    x = load(a, 0, 8)
    for row, value in enumerate((x >> 2, x << 3, x & 21, x | 21, x ^ 21)):
        store(out, 8 * row, value)


@numba.njit
def rearranged(values, places, out):
    even, odd = vectors.alternate(load(values, 1, 8))
    left, right = vectors.load_pairs(values, 2, load(places, 0, 4))
    for row, value in enumerate((even, odd, left, right)):
        store(
            out,
            4 * row,
            vectors.converted(vectors.root(vectors.converted(value, numba.float32)), numba.int32),
        )


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "u4", "f4"])
@given(seed=st.integers(0, 1000))
def test_lanes_compute_as_numpy_does_with_their_own_type(dtype, seed):
    (a, b), out = (
        np.random.default_rng(seed).integers(-120, 120, (2, 8)).astype(dtype),
        np.empty((6, 8), dtype),
    )
    arithmetic(a, b, out)
    assert (out == [a + b, a - b, 3 * a, np.minimum(a, b), np.maximum(a, 5), np.where(a > b, a, a + 1)]).all()
    if dtype != "f4":
        bits(a, out)
        assert (out[:5] == [a >> 2, a << 3, a & 21, a | 21, a ^ 21]).all()


def test_lanes_are_taken_from_the_right_places():
    out = np.empty((4, 4), np.int32)
    rearranged(np.arange(20, dtype=np.int32) ** 2, np.array([9, 0, 4, 4], np.uint32), out)
    assert out.tolist() == [[1, 3, 5, 7], [2, 4, 6, 8], [11, 2, 6, 6], [12, 3, 7, 7]]
