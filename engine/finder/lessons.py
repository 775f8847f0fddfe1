"""What the judge learns from: pasted examples, the backgrounds' windows that pass the cascade, and decoys."""

from functools import partial
from operator import call
from typing import NamedTuple

import numpy as np

from engine.cores import parallel_map
from engine.finder.cascade import Cascade
from engine.finder.cascade_learning import background_maps, learn_cascade
from engine.finder.channels import CELL_PX
from engine.finder.judge import (
    BOX,
    BOX_SIZE,
    CENTRE,
    GEOMETRY_GAIN,
    OBJECT_PX,
    PATCH_PX,
    ROLLS,
    SIDE,
    describe,
)
from engine.finder.studio import Studio, in_batches
from engine.lighting import photograph
from engine.pixels import Frame

POSITIVES, NEGATIVES, DECOYS = 13000, 8400, 5000
_NEGATIVES_PER_CANVAS = 3
"""About as few of its windows as a search hands to the judge."""
_MAX_STRETCH = 2.0


class Positives(NamedTuple):
    cells: np.ndarray
    geometry: np.ndarray
    roll_deg: np.ndarray
    mirrored: np.ndarray
    sprite: np.ndarray


class Lessons(NamedTuple):
    frame: Frame
    """A thin object is stretched to fill the patch."""
    positives: Positives
    negatives: np.ndarray
    """Their cells."""


def _positives(studio: Studio, frame: Frame, rng: np.random.Generator, count: int) -> Positives:
    """Half as far off as the cascade leaves them, half as the judge's first look does."""
    spread = rng.choice([0.5, 1.0], (count, 1))
    box_sides = np.exp(rng.normal(0, 0.13, count) * spread[:, 0])
    box_centres = rng.normal(0, 0.08, (count, 2)) * spread * np.sqrt(studio.extent)
    pixels, grey, poses, sides, centres = studio.objects(rng, frame, box_sides, box_centres)
    geometry = np.zeros((count, ROLLS), np.float32)
    geometry[:, BOX:BOX_SIZE], geometry[:, CENTRE:SIDE] = box_centres, centres
    geometry[:, BOX_SIZE:CENTRE], geometry[:, SIDE] = np.log(poses.box_size * sides[:, None]), np.log(sides)
    return Positives(
        describe(pixels, grey), geometry * GEOMETRY_GAIN, poses.roll_deg, poses.mirrored, poses.sprite
    )


def _false_candidates(
    studio: Studio, frame: Frame, cascade: Cascade, rng: np.random.Generator, count: int
) -> np.ndarray:
    views, maps = background_maps(studio, rng, count // _NEGATIVES_PER_CANVAS, cascade.object_px)
    found = cascade.scan(maps)
    found = found[np.argsort(-found[:, 3])[:count]]
    centres_px = found[:, 1:3] - maps.shape[2] * CELL_PX / 2 + rng.normal(0, 1, (len(found), 2))
    parts = views.parts(
        found[:, 0].astype(int), centres_px / cascade.object_px, np.exp(rng.normal(0, 0.08, len(found)))
    )
    pixels = studio.backgrounds.cut(parts, frame)
    photograph(pixels, rng)
    return describe(pixels, parts.grey)


def gather(studio: Studio, rng: np.random.Generator) -> tuple[Cascade, Lessons]:
    """Learn the cascade, and meanwhile make the lessons that do not depend on it."""
    zoom = OBJECT_PX / np.maximum(studio.extent, 1 / _MAX_STRETCH)
    frame, (first_rng, second_rng) = Frame((PATCH_PX, PATCH_PX), tuple(zoom.tolist())), rng.spawn(2)

    def searched() -> tuple:
        cascade = learn_cascade(studio, first_rng)
        return cascade, in_batches(
            partial(_false_candidates, studio, frame, cascade), NEGATIVES, first_rng, 300
        )

    def staged() -> tuple:
        batches = in_batches(partial(_positives, studio, frame), POSITIVES, second_rng)
        positives = Positives(*map(np.concatenate, zip(*batches, strict=True)))
        return positives, in_batches(
            lambda rng, n: describe(*studio.decoys(rng, n, frame)), DECOYS, second_rng
        )

    (cascade, mistaken), (positives, decoys) = parallel_map(call, [searched, staged])
    return cascade, Lessons(frame, positives, np.concatenate(mistaken + decoys))
