import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.finder.network import add_gradient, respond
from engine.finder.optimiser import Trainer
from engine.finder.products import add_product, spaced

SHAPES = [(16, 2, 1), (32, 3, 2), (16, 2, 1)]


@given(rows=st.integers(0, 20), terms=st.integers(1, 700), blocks=st.integers(1, 3))
def test_the_product_is_numpys_at_any_size(rows, terms, blocks):
    rng = np.random.default_rng(terms)
    left, right = rng.standard_normal(900, np.float32), rng.standard_normal((terms, 16 * blocks), np.float32)
    starts, steps = rng.integers(400, size=rows, dtype="u4"), rng.integers(500, size=terms, dtype="u4")
    out, width = np.ones((rows, 16 * blocks), np.float32), 16 * blocks
    add_product(left, starts, steps, right.ravel(), out.ravel(), spaced(rows, width), spaced(width, 1))
    np.testing.assert_allclose(out, 1 + left[starts[:, None] + steps] @ right, atol=2e-3)


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    network, cells = Trainer(6, 16, SHAPES, rng).network, rng.standard_normal((30, 6, 6, 16), np.float32)
    gradient, counted = network._replace(values=0 * network.values), rng.random((30, 1)) < 0.7
    answers, activations = respond(network, cells)
    add_gradient(
        network, cells, activations, answers * counted, gradient.values
    )  # of half the sum of squares
    for layer, slopes in zip(network.layers(), gradient.layers(), strict=True):
        for values, slope in zip(layer[:2], slopes[:2], strict=True):
            move, losses = 1e-3 * slope / np.linalg.norm(slope), []
            for sign in (1, -2):
                values += sign * move
                losses.append(np.square(respond(network, cells)[0] * counted, dtype=float).sum() / 2)
            values += move
            assert (losses[0] - losses[1]) / 2e-3 == pytest.approx(np.linalg.norm(slope), rel=0.02)


def test_training_solves_what_no_linear_model_can():
    rng = np.random.default_rng(0)
    trainer = Trainer(6, 16, SHAPES, rng)

    def samples(count):
        cells, signs = rng.standard_normal((count, 6, 6, 16), np.float32), rng.choice([-1, 1], (2, count))
        cells[..., :2] += signs.T[:, None, None]
        return cells, signs.prod(axis=0)

    for step in range(60):
        halves = [samples(32) for _ in range(2)]
        batches = [lambda c=c, t=t: (c, lambda out: np.float32(out - t[:, None])) for c, t in halves]
        trainer.step(batches, pace=1 - step / 60)
    cells, targets = samples(200)
    assert (np.sign(respond(trainer.network, cells)[0][:, 0]) == targets).mean() > 0.98
