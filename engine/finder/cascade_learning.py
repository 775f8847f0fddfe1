"""Learning a cascade: pasted examples against background windows, in rounds of ever harder negatives."""

import numpy as np

from engine.backgrounds import Views
from engine.cores import parallel_map
from engine.finder.boosting import Booster
from engine.finder.cascade import Cascade
from engine.finder.channels import CELL_PX, CHANNELS, channels
from engine.finder.pyramid import LEVELS_PER_OCTAVE, SMALLEST_OBJECT_PX
from engine.finder.studio import Studio, in_batches
from engine.pixels import Frame

_ROUNDS = (32, 128, 256)
"""How many trees there are after each round."""
_POSITIVES, _HELD_OUT = 8000, 300
_NEGATIVES_PER_ROUND = 5000
_CANVASES, _CANVAS_PX = 600, 192
_FLOOR = -3.0
_MARGIN_CELLS = 2
"""Around a window, so that its cells are normalised as they are within an image."""


def background_maps(
    studio: Studio, rng: np.random.Generator, count: int, object_px: float
) -> tuple[Views, np.ndarray]:
    """Fresh views of the backgrounds, and their channels."""
    frame = Frame((_CANVAS_PX, _CANVAS_PX), (object_px, object_px))
    views = studio.backgrounds.random_views(rng, frame, studio.random_grey(rng, count))
    return views, channels(studio.backgrounds.cut(views, frame), views.grey, False)


def _windows_at(maps: np.ndarray, found: np.ndarray, window: np.ndarray) -> np.ndarray:
    """[sample, feature] for rows of map, centre x and centre y."""
    columns, rows = (found[:, 1:3] / CELL_PX - window / 2).astype(int).T
    every = np.lib.stride_tricks.sliding_window_view(maps, tuple(window[::-1]), (2, 3))
    return every[found[:, 0].astype(int), :, rows, columns].reshape(len(found), CHANNELS * window.prod())


def learn_cascade(studio: Studio, rng: np.random.Generator) -> Cascade:
    # A thin object is searched on finer levels, so that it is as many cells across as any other.
    levels = np.clip(np.round(LEVELS_PER_OCTAVE * np.log2(0.6 / studio.extent.min())), 0, 3)
    object_px = float(SMALLEST_OBJECT_PX * 2 ** (levels / LEVELS_PER_OCTAVE))
    window = np.round(studio.extent * object_px / CELL_PX).astype(int) + 2
    frame = Frame(tuple(((window + 2 * _MARGIN_CELLS) * CELL_PX).tolist()), (object_px, object_px))

    def windows(pixels: np.ndarray, grey: np.ndarray) -> np.ndarray:
        inner = np.s_[_MARGIN_CELLS:-_MARGIN_CELLS]
        return channels(pixels, grey, False)[:, :, inner, inner].reshape(len(pixels), -1)

    def objects(rng: np.random.Generator, count: int) -> np.ndarray:
        sides = 2 ** (rng.uniform(-0.6, 0.6, count) / LEVELS_PER_OCTAVE)
        return windows(
            *studio.objects(rng, frame, sides, rng.uniform(-0.55, 0.55, (count, 2)) * CELL_PX / object_px)[:2]
        )

    def anywhere(count: int) -> np.ndarray:
        centres = (rng.integers(_CANVAS_PX // CELL_PX - window + 1, size=(count, 2)) + window / 2) * CELL_PX
        return _windows_at(maps, np.column_stack([rng.integers(len(maps), size=count), centres]), window)

    def passing(cascade: Cascade) -> np.ndarray:
        found = np.vstack(
            parallel_map(
                lambda i: cascade.scan(maps[i : i + 20]) + np.array([i, 0, 0, 0]), range(0, len(maps), 20)
            )
        )
        hardest = found[np.argsort(-found[:, 3])[: 5 * _NEGATIVES_PER_ROUND // 2]]
        return _windows_at(maps, rng.permutation(hardest)[:_NEGATIVES_PER_ROUND], window)

    held_out, positives = (
        part.T.copy() for part in np.split(np.vstack(in_batches(objects, _POSITIVES, rng)), [_HELD_OUT])
    )
    maps = np.concatenate(
        in_batches(lambda rng, count: background_maps(studio, rng, count, object_px)[1], _CANVASES, rng, 50)
    )
    negatives = in_batches(lambda rng, count: windows(*studio.decoys(rng, count, frame)), 1400, rng)
    negatives.append(anywhere(_NEGATIVES_PER_ROUND))
    booster = Booster(rng)
    for trees in _ROUNDS:
        booster.grow(positives, np.vstack(negatives).T, trees)
        cells = np.stack(np.unravel_index(booster.features, (CHANNELS, *window[::-1])), axis=-1).astype(
            np.uint8
        )
        cascade = Cascade(
            object_px=object_px,
            window=tuple(window.tolist()),
            features=cells,
            thresholds=np.array(booster.thresholds),
            leaves=np.array(booster.leaves),
            floor=_FLOOR,
            typical_score=float(np.median(booster.sums(held_out))),
        )
        if trees != _ROUNDS[-1]:
            negatives.append(passing(cascade))
    return cascade
