"""Learning the judge, against the backgrounds' windows that get past the cascade."""

from functools import partial

import numpy as np

from engine.finder import lessons
from engine.finder.cascade import Cascade
from engine.finder.channels import COLOURLESS
from engine.finder.judge import (
    CELLS,
    DEPTH,
    OBJECT_PX,
    PATCH_PX,
    ROLLS,
    SCORE,
    Judge,
    output_count,
    roll_bins_deg,
    standardised,
)
from engine.finder.network import Network, respond
from engine.finder.optimiser import Batch, Trainer
from engine.finder.studio import Studio
from engine.jit import kernel
from engine.pixels import Frame
from engine.vectors import load, store

_HIDDEN_LAYERS = ((16, 2, 1), (32, 3, 2), (32, 2, 1), (48, 3, 1), (64, 3, 1))
"""Units, side and stride."""
_STEPS, _HALF_BATCH = 1000, 64
_STEPS_PER_DRAW = 50
_MAX_STRETCH = 2.0
_EASY_ERROR = 0.1
_NOISE, _COVERED_SHARE = 0.15, 0.4
_FLIP, _SHIFT, _GAIN, _BIG = 0.0, 0.0, 0.0, 5.0
_MOST_EFFORT = 1.0
_POSITIVE_FLOOR, _NEGATIVE_FLOOR = 0.3, 0.06
_TASK_WEIGHTS = (1.0, 0.4, 0.3)


@kernel
def _vary(inputs: np.ndarray, rng: np.random.Generator, noise: np.ndarray, knobs: tuple) -> None:
    """Against learning by heart: cover parts of a batch with its negatives (the second half); add noise."""
    spread, patch_share, flip, shift, gain, big = knobs
    count = len(inputs)
    for n in range(count // 2, count):
        if rng.random() < flip:
            old = inputs[n].copy()
            for y in range(CELLS):
                for x in range(CELLS):
                    for c in range(DEPTH):
                        inputs[n, y, x, c] = old[y, CELLS - 1 - x, (8 - c) if 0 < c < 8 else c]
    offsets, gains = np.zeros(DEPTH, np.float32), np.ones(DEPTH, np.float32)
    for n in range(count):
        left_over = patch_share
        while rng.random() < left_over:
            left_over -= 0.5
            source = inputs[count // 2 + int(rng.random() * count / 2)]
            w, h = 3 + int(big * rng.random()), 3 + int(big * rng.random())
            left, top = int(rng.random() * (CELLS + 1) - w / 2), int(rng.random() * (CELLS + 1) - h / 2)
            for row in range(max(top, 0), min(top + h, CELLS)):
                for column in range(max(left, 0), min(left + w, CELLS)):
                    for channel in range(COLOURLESS):
                        inputs[n, row, column, channel] = source[row, column, channel]
        for c in range(COLOURLESS):
            offsets[c], gains[c] = shift * rng.standard_normal(), 1 + gain * rng.standard_normal()
        start, size = int(rng.random() * (len(noise) - CELLS * CELLS * DEPTH)), CELLS * CELLS * DEPTH
        for i in range(0, size, DEPTH):
            value = load(inputs, n * size + i, DEPTH) * load(gains, 0, DEPTH) + load(offsets, 0, DEPTH)
            store(inputs, n * size + i, value + spread * load(noise, start + i, DEPTH))


@kernel
def _cross_entropy(logits: np.ndarray, weight: float, gradient: np.ndarray) -> None:
    """Turn the wanted chances in `gradient` into the loss's gradient."""
    odds = np.exp(logits - logits.max())
    total = odds.sum()
    for i in range(len(odds)):
        gradient[i] = weight * (odds[i] / total - gradient[i])


@kernel
def _loss_gradient(
    geometry: np.ndarray,
    rolls: np.ndarray,
    members: np.ndarray,
    errors: np.ndarray,
    which: np.ndarray,
    luck: np.ndarray,
    answers: np.ndarray,
    weights: tuple,
) -> np.ndarray:
    """Of logistic loss on the score, Huber loss on the geometry, and cross-entropy on roll and view."""
    gradient, views = np.zeros_like(answers), ROLLS + rolls.shape[1]
    for n, sample in enumerate(which):
        error = 0.5 + 0.5 * np.tanh(answers[n, SCORE] / 2) - (sample < len(members))
        errors[sample] = abs(error)
        if sample >= len(members):
            # An easy negative mostly sits out, and counts the more when it does not.
            gradient[n, SCORE] = max(error, _EASY_ERROR) * (error > luck[n] * _EASY_ERROR)
            continue
        for i in range(ROLLS):
            gradient[n, i] = weights[0] * min(max(answers[n, i] - geometry[sample, i], -0.5), 0.5)
        for i in range(rolls.shape[1]):
            gradient[n, ROLLS + i] = rolls[sample, i]
        gradient[n, SCORE], gradient[n, views + members[sample]] = error, 1
        _cross_entropy(answers[n, ROLLS:views], weights[1], gradient[n, ROLLS:views])
        _cross_entropy(answers[n, views:], weights[2], gradient[n, views:])
    return gradient


class _Curriculum:
    """Samples, positives first, drawn more often the worse the judge last did on them."""

    def __init__(
        self, positives: lessons.Positives, negatives: np.ndarray, roll_bins_deg: np.ndarray
    ) -> None:
        self.cells = np.concatenate([positives.cells, negatives])
        self._geometry, self._members = positives.geometry, positives.member
        self._count = len(positives.cells)
        self._errors = np.ones(len(self.cells))
        apart_deg = np.abs((positives.roll_deg[:, None] - roll_bins_deg + 180) % 360 - 180)
        step_deg = roll_bins_deg[1] - roll_bins_deg[0] if len(roll_bins_deg) > 1 else 1
        self._rolls = np.maximum(0, 1 - apart_deg / step_deg).astype(np.float32)

    def draw(self, rng: np.random.Generator, steps: int) -> np.ndarray:
        """[step, half, sample]: in each half batch, positives and then as many negatives."""

        def among(samples: np.ndarray, floor: float) -> np.ndarray:
            odds = self._errors[samples] + floor
            return rng.choice(samples, (steps, _HALF_BATCH // 2), p=odds / odds.sum())

        # The halves share no sample, so the order in which their threads finish changes nothing.
        positives, negatives = np.split(np.arange(len(self.cells)), [self._count])
        halves = [
            np.hstack(
                [among(positives[half::2], _POSITIVE_FLOOR), among(negatives[half::2], _NEGATIVE_FLOOR)]
            )
            for half in range(2)
        ]
        return np.stack(halves, axis=1)

    def gradient(self, which: np.ndarray, luck: np.ndarray, answers: np.ndarray) -> np.ndarray:
        return _loss_gradient(
            self._geometry, self._rolls, self._members, self._errors, which, luck, answers, _TASK_WEIGHTS
        )


def _train(
    curriculum: _Curriculum, outputs: int, steps: int, rng: np.random.Generator
) -> tuple[Network, np.ndarray, np.ndarray]:
    """The network, and the means and gains that standardise its input."""
    some = curriculum.cells[::80].reshape(-1, DEPTH).astype(np.float32)
    means, gains = some.mean(axis=0), 1 / (some.std(axis=0) + 10)
    trainer = Trainer(CELLS, DEPTH, [*_HIDDEN_LAYERS, (outputs, 1, 1)], rng)
    noise = rng.standard_normal(1 << 15, np.float32)

    def half_batch(which: np.ndarray, rng: np.random.Generator) -> Batch:
        inputs = standardised(curriculum.cells, which, means, gains)
        _vary(inputs, rng, noise, (_NOISE, _COVERED_SHARE, _FLIP, _SHIFT, _GAIN, _BIG))
        return inputs, partial(curriculum.gradient, which, rng.random(len(which)))

    own_rngs = rng.spawn(2)
    for step in range(steps):
        if step % _STEPS_PER_DRAW == 0:
            drawn = curriculum.draw(rng, _STEPS_PER_DRAW)
        done = (step + 1) / steps
        halves = [partial(half_batch, *pair) for pair in zip(drawn[step % _STEPS_PER_DRAW], own_rngs, strict=True)]
        trainer.step(halves, pace=min(done / 0.05, (1 - done) / 0.8, 1))
    for layer in trainer.network.layers():
        layer.weights[:] = layer.weights.astype(np.float16)  # as the model file will hold them
    return trainer.network, means, gains


def learn_judge(
    studio: Studio, cascade: Cascade, members: np.ndarray, member_count: int, rng: np.random.Generator
) -> Judge:
    """`members[mirrored, sprite]` is the view that the judge is to name for each sprite."""
    frame = Frame(
        (PATCH_PX, PATCH_PX), tuple((OBJECT_PX / np.maximum(studio.extent, 1 / _MAX_STRETCH)).tolist())
    )
    # An object that the cascade can hardly see goes on gaining from further lessons.
    effort = min(max(2.2 - cascade.typical_score / 3, 1), _MOST_EFFORT)
    curriculum = _Curriculum(
        *lessons.gather(studio, frame, cascade, members, effort, rng), roll_bins_deg(studio.max_roll_deg)
    )
    outputs = output_count(studio.max_roll_deg, member_count)
    network, means, gains = _train(curriculum, outputs, round(effort * _STEPS), rng)
    fresh = lessons.positives(studio, frame, members, rng, 300).cells
    answers = respond(network, standardised(fresh, np.arange(len(fresh)), means, gains))[0]
    typical_logit = float(np.median(answers[:, SCORE]))
    return Judge(network, means, gains, frame, studio.max_roll_deg, member_count, typical_logit)
