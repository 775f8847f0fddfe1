"""Running cascades over an image at every size. All objects share the levels and their channels."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain, pairwise
from operator import neg
from typing import NamedTuple

import numpy as np

from engine.boxes import suppress
from engine.cores import parallel_map
from engine.finder.cascade import LEAVES, Cascade, Trees, scan, signed
from engine.finder.channels import CELL_PX, LEAST_WIDTH_PX, channels
from engine.finder.sifting import share_of_effort
from engine.jit import kernel
from engine.pixels import Atlas, sample

LEVELS_PER_OCTAVE = 3
SMALLEST_OBJECT_PX = 32
"""A cascade's object size is this, or a whole number of levels more."""

_SIZE_TOLERANCE = 0.15
"""In octaves, either way: what a cascade accepts readily."""
_BEYOND_BORDER = 0.3
"""How much of an object may lie outside the image."""
_TILE_PX = 640
_SURE_SCORE = 5.0
_SAME_PLACE = 0.58
"""The overlap beyond which the judge would see the same in two windows."""
_OWN_PLACES = 3
_BREADTH = 1.5
"""Of a lone object's scan. A wider one takes longer, and finds no more."""
_WINDOWS_PER_PLACE, _LEAN_WINDOWS, _LEAST_PLACES = 600, 12_000, 12


class _Tile(NamedTuple):
    step_px: float
    """Image pixels per pixel of the level."""
    left: int
    top: int
    width: int
    height: int


def _spans(length_px: float, margin_px: int, window_px: int) -> Iterator[tuple[int, int]]:
    """Start and length of the tiles along one axis; together they hold every window once."""
    shared = window_px - CELL_PX
    cells = max(
        LEAST_WIDTH_PX // CELL_PX - shared // CELL_PX,
        1,
        math.ceil((length_px + 2 * margin_px - shared) / CELL_PX),
    )
    tiles = math.ceil(cells * CELL_PX / _TILE_PX)
    for tile in range(tiles):
        first, last = tile * cells // tiles, (tile + 1) * cells // tiles
        yield first * CELL_PX - margin_px, (last - first) * CELL_PX + shared


def _tiles(
    cascades: Sequence[Cascade], size: Sequence[int], min_px: float, max_px: float
) -> Iterator[tuple[_Tile, list[int]]]:
    """Largest first, each with its cascades.

    The finest level costs most, so it is as coarse as still finds the smallest size.
    """
    octaves = math.log2(max_px / min_px)
    count = 1 + max(0, math.ceil((octaves - 2 * _SIZE_TOLERANCE) * LEVELS_PER_OCTAVE))
    first_px = min_px * 2 ** min(_SIZE_TOLERANCE, octaves / 2)
    finer = [
        round(math.log2(cascade.object_px / SMALLEST_OBJECT_PX) * LEVELS_PER_OCTAVE) for cascade in cascades
    ]
    for level in range(-max(finer), count):
        users = [i for i, levels in enumerate(finer) if 0 <= level + levels < count]
        if not users:
            continue
        step_px = first_px / SMALLEST_OBJECT_PX * 2 ** (level / LEVELS_PER_OCTAVE)
        spans = []
        for axis in range(2):
            window_px = CELL_PX * max(cascades[i].window[axis] for i in users)
            spans.append(list(_spans(size[axis] / step_px, round(_BEYOND_BORDER * window_px), window_px)))
        for top, height in spans[1]:
            for left, width in spans[0]:
                yield _Tile(step_px, left, top, width, height), users


class _Forest(NamedTuple):
    """Several cascades, one after the other, so that one kernel can scan a tile with all."""

    features: np.ndarray
    limits: np.ndarray
    leaves: np.ndarray
    numbers: np.ndarray
    """[cascade]: its first tree, the next one's, then `floor`, `width` and `height` of its `Trees`."""
    measures: np.ndarray
    """[cascade]: the `unit` of its `Trees`, and the width and height of its box."""


class _Plan(NamedTuple):
    tiles: list[tuple[_Tile, np.ndarray]]
    """Each with its cascades."""
    windows: list[float]
    """About how many each cascade scans."""


@lru_cache(maxsize=16)
def _forest(cascades: tuple[Cascade, ...]) -> _Forest:
    trees = [cascade.trees for cascade in cascades]
    bounds = pairwise(accumulate((len(one.features) for one in trees), initial=0))
    return _Forest(
        np.concatenate([one.features for one in trees]),
        np.concatenate([one.limits for one in trees]),
        np.concatenate([one.leaves for one in trees]),
        np.array(
            [(*span, one.floor, one.width, one.height) for span, one in zip(bounds, trees, strict=True)]
        ),
        np.array([(cascade.trees.unit, *cascade.box_px) for cascade in cascades]),
    )


@lru_cache(maxsize=16)
def _plan(cascades: tuple[Cascade, ...], size: tuple[int, int], min_px: float, max_px: float) -> _Plan:
    plan = _Plan([], [0.0] * len(cascades))
    for tile, users in _tiles(cascades, size, min_px, max_px):
        plan.tiles.append((tile, np.array(users, np.int64)))
        for index in users:
            plan.windows[index] += tile.width * tile.height / CELL_PX**2
    return plan


@kernel
def _trees(forest: _Forest, index: int) -> Trees:
    first, end, floor, columns, rows = forest.numbers[index]
    limits, leaves = forest.limits[first * LEAVES : end * LEAVES], forest.leaves[first * LEAVES :]
    return Trees(forest.features[first:end], limits, leaves, forest.measures[index, 0], floor, columns, rows)


@kernel
def _scan_tile(
    pixels: np.ndarray,
    octaves: np.ndarray,
    grey: bool,
    forest: _Forest,
    breadth: float,
    tile: _Tile,
    users: np.ndarray,
) -> np.ndarray:
    """Rows of a box in the image, its score, and which cascade found it."""
    step_px, matrix = tile.step_px, np.zeros((2, 3))
    matrix[0, 0], matrix[0, 2] = step_px, tile.left * step_px
    matrix[1, 1], matrix[1, 2] = step_px, tile.top * step_px
    image = np.empty((1, tile.height, tile.width), np.uint32)
    sample(pixels, octaves, matrix, image[0])
    maps = signed(channels(image, np.full(1, grey), False))
    findings, count = [scan(maps, _trees(forest, index), breadth) for index in users], 0
    for found in findings:
        count += len(found)
    places, count = np.empty((count, 6)), 0
    for n, found in enumerate(findings):
        _, width, height = forest.measures[users[n]]
        for _, x, y, score in found:
            row, count = places[count], count + 1
            row[0], row[1] = (tile.left + x - width / 2) * step_px, (tile.top + y - height / 2) * step_px
            row[2], row[3], row[4], row[5] = width * step_px, height * step_px, score, users[n]
    return places


@kernel
def _by_cascade(places: np.ndarray, cascades: int) -> tuple[np.ndarray, np.ndarray]:
    """The places with each cascade's together, and where those begin; the last entry is their number."""
    starts, ordered = np.zeros(cascades + 2, np.int64), np.empty_like(places)
    for row in places:
        starts[int(row[5]) + 2] += 1
    for index in range(2, len(starts)):
        starts[index] += starts[index - 1]
    for row in places:
        for column in range(6):
            ordered[starts[int(row[5]) + 1], column] = row[column]
        starts[int(row[5]) + 1] += 1
    return ordered, starts[:-1]


@kernel
def _worth_a_look(places: np.ndarray, typical_score: float, windows: float) -> np.ndarray:
    """The best places of one cascade, which go to the judge.

    A share of the windows bounds the time in clutter; it is larger for an object that the cascade ranks
    poorly. Sure places come on top, so that a crowd is found whole.
    """
    scores, sure = places[:, 4].copy(), 0
    for score in scores:
        sure += score >= max(typical_score, _SURE_SCORE)
    # A small search is kept lean for the live loop; a large one is for small objects, which rank worse.
    lean = min(windows, _LEAN_WINDOWS) / 2 ** min(max(typical_score / 2.5, 0), 1.3)
    share = (lean + max(windows - _LEAN_WINDOWS, 0)) / _WINDOWS_PER_PLACE
    return places[suppress(places, scores, _SAME_PLACE, 2.0, max(_LEAST_PLACES, 4 + int(share) + sure))]


def _shared_out(places: list[np.ndarray]) -> list[np.ndarray]:
    """The best places of all objects together: those that are in sight score higher."""
    share, scores = share_of_effort(len(places)), [rows[:, 4].tolist() for rows in places]
    if share == 1 or not (ranked := sorted(chain(*scores))):
        return places
    least = min(ranked[int((1 - share) * len(ranked))], _SURE_SCORE)
    return [
        rows[: max(_OWN_PLACES, bisect_right(own, -least, key=neg))]
        for rows, own in zip(places, scores, strict=True)
    ]


def candidates(
    cascades: tuple[Cascade, ...], atlas: Atlas, grey: bool, min_px: float, max_px: float
) -> list[np.ndarray]:
    """For each cascade, its best places in the atlas's first image: rows that begin with box and score."""
    breadth = _BREADTH * share_of_effort(len(cascades))  # no use keeping windows that will get no look
    tiles, windows = _plan(cascades, tuple(atlas.sizes[0].tolist()), min_px, max_px)
    shared = atlas.pixels, atlas.table[0], grey, _forest(cascades), breadth
    found = np.concatenate(parallel_map(lambda job: _scan_tile(*shared, *job), tiles))
    places, starts = _by_cascade(found, len(cascades))
    return _shared_out(
        [
            _worth_a_look(places[starts[n] : starts[n + 1]], float(cascade.typical_score), windows[n])
            for n, cascade in enumerate(cascades)
        ]
    )
