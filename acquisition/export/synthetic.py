"""Synthetic scenes as labelled images."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from acquisition.dataset import Label, LabelledImage
from acquisition.images import Size, read_image
from acquisition.masks import Patch, mask_box
from engine.clutter import clutter_image
from engine.examples import ObjectExamples
from engine.scenes import compose_scene


def synthetic_scenes(
    objects: Sequence[ObjectExamples],
    backgrounds: Sequence[Path],
    count: int,
    size: Size,
    rng: np.random.Generator,
) -> Iterator[LabelledImage]:
    """Scenes one at a time. Box and mask cover what is in sight, as people label."""
    for _ in range(count):
        if backgrounds:
            background = read_image(
                backgrounds[int(rng.integers(len(backgrounds)))], max_side_px=2 * max(size)
            )
        else:
            background = clutter_image(rng, size)
        scene, placed = compose_scene(objects, background, rng, size)
        labels = [
            Label(item.name, mask_box(item.mask), Patch.of(item.mask), item.landmarks) for item in placed
        ]
        yield LabelledImage(Path("scene.jpg"), size, labels, loader=scene.copy)
