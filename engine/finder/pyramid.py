"""Running cascades over an image at every size. All objects share the levels and their channels."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from engine.boxes import suppress
from engine.finder.cascade import Cascade, scan, signed
from engine.finder.channels import CELL_PX, LEAST_WIDTH_PX, channels
from engine.finder.sifting import share_of_effort
from engine.jit import kernel, parallel_map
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


def _worth_a_look(cascade: Cascade, scores: np.ndarray, windows: float) -> int:
    """How many of the best places go to the judge.

    A share of the windows bounds the time in clutter; it is larger for an object that the cascade ranks
    poorly. Sure places come on top, so that a crowd is found whole.
    """
    # A small search is kept lean for the live loop; a large one is for small objects, which rank worse.
    lean = min(windows, _LEAN_WINDOWS) / 2 ** min(max(cascade.typical_score / 2.5, 0), 1.3)
    share = (lean + max(windows - _LEAN_WINDOWS, 0)) / _WINDOWS_PER_PLACE
    sure = int((scores >= max(cascade.typical_score, _SURE_SCORE)).sum())
    return max(_LEAST_PLACES, 4 + int(share) + sure)


def _shared_out(places: list[np.ndarray]) -> list[np.ndarray]:
    """The best places of all objects together: those that are in sight score higher."""
    scores = np.concatenate([rows[:, 4] for rows in places])
    share = share_of_effort(len(places))
    if share == 1 or not len(scores):
        return places
    least = min(np.sort(scores)[int((1 - share) * len(scores))], _SURE_SCORE)
    return [rows[: max(_OWN_PLACES, np.count_nonzero(rows[:, 4] >= least))] for rows in places]


@kernel
def _level(pixels: np.ndarray, octaves: np.ndarray, tile: _Tile, grey: bool) -> np.ndarray:
    step_px, matrix = tile.step_px, np.zeros((2, 3))
    matrix[0, 0], matrix[0, 2], matrix[1, 1], matrix[1, 2] = (
        step_px,
        tile.left * step_px,
        step_px,
        tile.top * step_px,
    )
    image = np.empty((1, tile.height, tile.width), np.uint32)
    sample(pixels, octaves, matrix, image[0])
    return signed(channels(image, np.full(1, grey), False))


@kernel
def _in_image(found: np.ndarray, tile: _Tile, width_px: float, height_px: float) -> np.ndarray:
    """A scan's findings as rows of a box and the score."""
    places = np.empty((len(found), 5))
    for n in range(len(found)):
        places[n, 0] = (tile.left + found[n, 1] - width_px / 2) * tile.step_px
        places[n, 1] = (tile.top + found[n, 2] - height_px / 2) * tile.step_px
        places[n, 2], places[n, 3], places[n, 4] = (
            width_px * tile.step_px,
            height_px * tile.step_px,
            found[n, 3],
        )
    return places


def candidates(
    cascades: Sequence[Cascade], atlas: Atlas, grey: bool, min_px: float, max_px: float
) -> list[np.ndarray]:
    """For each cascade, its best places in the atlas's first image: rows of a box and the score."""
    breadth = _BREADTH * share_of_effort(len(cascades))  # no use keeping windows that will get no look

    def scan_tile(job: tuple[_Tile, list[int]]) -> list[np.ndarray]:
        tile, users = job
        maps = _level(atlas.pixels, atlas.table[0], tile, grey)
        return [_in_image(scan(maps, cascades[i].trees, breadth), tile, *cascades[i].box_px) for i in users]

    jobs = list(_tiles(cascades, atlas.sizes[0].tolist(), min_px, max_px))
    found: list[list[np.ndarray]] = [[] for _ in cascades]
    windows = [0.0] * len(cascades)
    for (tile, users), places in zip(jobs, parallel_map(scan_tile, jobs), strict=True):
        for index, rows in zip(users, places, strict=True):
            found[index].append(rows)
            windows[index] += tile.width * tile.height / CELL_PX**2
    best = []
    for cascade, parts, count in zip(cascades, found, windows, strict=True):
        rows = np.concatenate(parts)
        limit = _worth_a_look(cascade, rows[:, 4], count)
        best.append(rows[suppress(rows, rows[:, 4].copy(), _SAME_PLACE, 2.0, limit)])
    return _shared_out(best)
