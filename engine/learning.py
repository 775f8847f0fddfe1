"""Learning one object for the default detector."""

from collections.abc import Sequence
from dataclasses import replace
from operator import call

import numpy as np
from threadpoolctl import threadpool_limits

from engine.backgrounds import Backgrounds, evenly
from engine.cores import parallel_map
from engine.detector import Detector
from engine.examples import Example, ObjectExamples
from engine.finder.judge_learning import learn_judge
from engine.finder.lessons import gather
from engine.finder.studio import Studio
from engine.graphs.learning import learn_graphs
from engine.hidden import without_hidden
from engine.refining.shapes import learn_shapes
from engine.sprites import Sprites

MAX_EXAMPLES = 720
"""More add time and memory but no accuracy, so an even selection is learned from."""
_SPRITE_PX = 96


def _rival_examples(subject: ObjectExamples, others: Sequence[ObjectExamples]) -> list[Example]:
    rivals = evenly([example for other in others for example in evenly(other.examples, 36)], 120)
    mistaken = [
        Example(crop, (crop.shape[1] / 4, crop.shape[0] / 4, crop.shape[1] / 2, crop.shape[0] / 2))
        for crop in evenly(subject.false_matches, 120)
    ]
    return rivals + mistaken * (1 + len(rivals) // max(len(mistaken), 4))


def learn_detector(
    subject: ObjectExamples,
    roll_deg: float,
    mirror: bool = False,
    negatives: Sequence[np.ndarray] = (),
    others: Sequence[ObjectExamples] = (),
    seed: int = 0,
) -> Detector:
    """Learn to find `subject` within ±`roll_deg`, and not `others`. Equal input gives an equal detector."""
    subject = replace(subject, examples=without_hidden(evenly(subject.examples, MAX_EXAMPLES)))
    rng, rivals = np.random.default_rng(seed), _rival_examples(subject, others)

    def finder() -> tuple:
        sprites = Sprites(subject.examples, _SPRITE_PX)
        backgrounds = Backgrounds(subject, negatives, sprites.palette, rng)
        studio = Studio(
            sprites, backgrounds, roll_deg, mirror, Sprites(rivals, _SPRITE_PX) if rivals else None
        )
        return bool(sprites.grey.all()), *gather(studio, rng)

    def views() -> tuple:
        # Without negatives, the graphs of all objects share one measurement of generated clutter.
        learned = learn_graphs(replace(subject, negatives=[]), mirror=mirror, seed=seed)
        return learned, learn_shapes(subject.examples, learned.graphs)

    with threadpool_limits(1, "blas"):  # we spread the work over the cores ourselves
        (colourless, cascade, lessons), (learned, shapes) = parallel_map(call, [finder, views])
    judge = learn_judge(lessons, learned.member_of_example, len(shapes), roll_deg, rng)
    return Detector(subject.name, cascade, judge, learned.graphs, shapes, colourless)
