"""What the judge learns from: pasted examples, the backgrounds' windows that pass the cascade, and decoys."""

from functools import partial
from typing import NamedTuple

import numpy as np

from engine.finder.cascade import Cascade
from engine.finder.cascade_learning import background_maps
from engine.finder.channels import CELL_PX
from engine.finder.judge import (
    BOX,
    BOX_SIZE,
    CENTRE,
    GEOMETRY_GAIN,
    ROLLS,
    SIDE,
    describe,
)
from engine.finder.studio import Studio, in_batches
from engine.lighting import photograph
from engine.pixels import Frame

_PER_CANVAS = 3
_POSITIVES, _NEGATIVES, _DECOYS = 15000, 10000, 6000


class Positives(NamedTuple):
    cells: np.ndarray
    geometry: np.ndarray
    roll_deg: np.ndarray
    member: np.ndarray


def positives(
    studio: Studio, frame: Frame, members: np.ndarray, rng: np.random.Generator, count: int
) -> Positives:
    """Half as far off as the cascade leaves them, half as the judge's first look does."""
    spread = rng.choice([0.5, 1.0], (count, 1))
    box_sides = np.exp(rng.normal(0, 0.13, count) * spread[:, 0])
    box_centres = rng.normal(0, 0.08, (count, 2)) * spread * np.sqrt(studio.extent)
    pixels, grey, poses, sides, centres = studio.objects(rng, frame, box_sides, box_centres)
    geometry = np.zeros((count, ROLLS), np.float32)
    geometry[:, BOX:BOX_SIZE], geometry[:, CENTRE:SIDE] = box_centres, centres
    geometry[:, BOX_SIZE:CENTRE], geometry[:, SIDE] = np.log(poses.box_size * sides[:, None]), np.log(sides)
    member = members[poses.mirrored.astype(int), poses.sprite]
    return Positives(describe(pixels, grey), geometry * GEOMETRY_GAIN, poses.roll_deg, member)


def _false_candidates(
    studio: Studio, frame: Frame, cascade: Cascade, rng: np.random.Generator, count: int
) -> np.ndarray:
    views, maps = background_maps(studio, rng, count // _PER_CANVAS, cascade.object_px)
    found = cascade.scan(maps)
    found = found[np.argsort(-found[:, 3])[:count]]
    centres_px = found[:, 1:3] - maps.shape[2] * CELL_PX / 2 + rng.normal(0, 1, (len(found), 2))
    parts = views.parts(
        found[:, 0].astype(int), centres_px / cascade.object_px, np.exp(rng.normal(0, 0.08, len(found)))
    )
    pixels = studio.backgrounds.cut(parts, frame)
    photograph(pixels, rng)
    return describe(pixels, parts.grey)


def gather(
    studio: Studio,
    frame: Frame,
    cascade: Cascade,
    members: np.ndarray,
    effort: float,
    rng: np.random.Generator,
) -> tuple[Positives, np.ndarray]:
    """The positives, and the negatives' cells."""
    batches = in_batches(partial(positives, studio, frame, members), effort * _POSITIVES, rng)
    negatives = in_batches(partial(_false_candidates, studio, frame, cascade), effort * _NEGATIVES, rng, 400)
    negatives += in_batches(
        lambda rng, count: describe(*studio.decoys(rng, count, frame)), effort * _DECOYS, rng
    )
    return Positives(*map(np.concatenate, zip(*batches, strict=True))), np.concatenate(negatives)
