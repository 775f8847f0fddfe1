"""Training the judge on its lessons."""

from functools import partial

import numpy as np

from engine.finder.channels import COLOURLESS
from engine.finder.judge import CELLS, DEPTH, ROLLS, SCORE, Judge, output_count, roll_bins_deg, standardised
from engine.finder.lessons import Lessons
from engine.finder.network import respond
from engine.finder.optimiser import Batch, Trainer
from engine.jit import kernel

_HIDDEN_LAYERS = ((16, 2, 1), (32, 3, 2), (32, 2, 1), (48, 3, 1), (64, 3, 1))
"""Units, side and stride."""
STEPS, _HALF_BATCH = 880, 64
_STEPS_PER_DRAW = 50
_HELD_OUT = 300
_NOISE, _COVERED_SHARE = 0.15, 0.4
_EASY_ERROR = 0.1
_ROLL_WEIGHT, _VIEW_WEIGHT = 0.4, 0.3


@kernel
def _vary(inputs: np.ndarray, draws: np.ndarray, noise: np.ndarray) -> None:
    """Against learning by heart: cover parts of a batch with its negatives (the second half); add noise."""
    count = len(inputs)
    for n in range(count):
        chance, donor, x, y, width, height, start, _ = draws[n]
        if chance < _COVERED_SHARE:
            source = inputs[count // 2 + int(donor * count / 2)]
            left, top = int(x * CELLS) - 2, int(y * CELLS) - 2
            for row in range(max(top, 0), min(top + 3 + int(5 * height), CELLS)):
                for column in range(max(left, 0), min(left + 3 + int(5 * width), CELLS)):
                    for channel in range(COLOURLESS):
                        inputs[n, row, column, channel] = source[row, column, channel]
        values = inputs[n].ravel()
        grain = noise[int(start * (len(noise) - len(values))) :]
        for i in range(len(values)):
            values[i] += grain[i]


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
    draws: np.ndarray,
    answers: np.ndarray,
) -> np.ndarray:
    """Of logistic loss on the score, Huber loss on the geometry, and cross-entropy on roll and view."""
    gradient, views = np.zeros_like(answers), ROLLS + rolls.shape[1]
    for n, sample in enumerate(which):
        error = 0.5 + 0.5 * np.tanh(answers[n, SCORE] / 2) - (sample < len(members))
        errors[sample] = abs(error)
        if sample >= len(members):
            # An easy negative mostly sits out, which saves time, and counts the more when it does not.
            gradient[n, SCORE] = max(error, _EASY_ERROR) * (error > draws[n, -1] * _EASY_ERROR)
            continue
        for i in range(ROLLS):
            gradient[n, i] = min(max(answers[n, i] - geometry[sample, i], -0.5), 0.5)
        for i in range(rolls.shape[1]):
            gradient[n, ROLLS + i] = rolls[sample, i]
        gradient[n, SCORE], gradient[n, views + members[sample]] = error, 1
        _cross_entropy(answers[n, ROLLS:views], _ROLL_WEIGHT, gradient[n, ROLLS:views])
        _cross_entropy(answers[n, views:], _VIEW_WEIGHT, gradient[n, views:])
    return gradient


class _Curriculum:
    """Samples, positives first, drawn more often the worse the judge last did on them."""

    def __init__(self, lessons: Lessons, members: np.ndarray, bins_deg: np.ndarray) -> None:
        positives = lessons.positives
        self.cells = np.concatenate([positives.cells, lessons.negatives])
        self._count, self._errors = len(positives.cells), np.ones(len(self.cells))
        apart_deg = np.abs((positives.roll_deg[:, None] - bins_deg + 180) % 360 - 180)
        step_deg = bins_deg[1] - bins_deg[0] if len(bins_deg) > 1 else 1
        rolls = np.maximum(0, 1 - apart_deg / step_deg).astype(np.float32)
        views = members[positives.mirrored.astype(int), positives.sprite]
        self.loss_gradient = partial(_loss_gradient, positives.geometry, rolls, views, self._errors)

    def draw(self, rng: np.random.Generator, steps: int) -> np.ndarray:
        """[step, half, sample]: in each half batch, positives and then as many negatives."""

        def among(samples: np.ndarray, floor: float) -> np.ndarray:
            odds = self._errors[samples] + floor
            return rng.choice(samples, (steps, _HALF_BATCH // 2), p=odds / odds.sum())

        # The halves share no sample, so the order in which their threads finish changes nothing.
        _, positives, negatives = np.split(np.arange(len(self.cells)), [_HELD_OUT, self._count])
        halves = [
            np.hstack([among(positives[half::2], 0.3), among(negatives[half::2], 0.06)]) for half in range(2)
        ]
        return np.stack(halves, axis=1)


def learn_judge(
    lessons: Lessons, members: np.ndarray, views: int, max_roll_deg: float, rng: np.random.Generator
) -> Judge:
    """`members[mirrored, sprite]` is which of the views the judge is to name for each sprite."""
    curriculum = _Curriculum(lessons, members, roll_bins_deg(max_roll_deg))
    some = curriculum.cells[::80].reshape(-1, DEPTH).astype(np.float32)
    means, gains = some.mean(axis=0), 1 / (some.std(axis=0) + 10)
    trainer = Trainer(CELLS, DEPTH, [*_HIDDEN_LAYERS, (output_count(max_roll_deg, views), 1, 1)], rng)
    noise = _NOISE * rng.standard_normal(1 << 15, np.float32)

    def half_batch(which: np.ndarray, draws: np.ndarray) -> Batch:
        inputs = standardised(curriculum.cells, which, means, gains)
        _vary(inputs, draws, noise)
        return inputs, partial(curriculum.loss_gradient, which, draws)

    for step in range(STEPS):
        if step % _STEPS_PER_DRAW == 0:
            drawn = curriculum.draw(rng, _STEPS_PER_DRAW)
        done = (step + 1) / STEPS
        halves = [
            partial(half_batch, which, rng.random((len(which), 8))) for which in drawn[step % _STEPS_PER_DRAW]
        ]
        trainer.step(halves, pace=min(done / 0.05, (1 - done) / 0.8, 1))
    for layer in trainer.network.layers():
        layer.weights[:] = layer.weights.astype(np.float16)  # as the model file will hold them
    answers = respond(trainer.network, standardised(curriculum.cells, np.arange(_HELD_OUT), means, gains))[0]
    typical_logit = float(np.median(answers[:, SCORE]))
    return Judge(trainer.network, means, gains, lessons.frame, float(max_roll_deg), views, typical_logit)
