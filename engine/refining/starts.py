"""Where to start fitting a flat part all over an image: the tiles, and a plain part's rims in them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from engine.cores import parallel_map
from engine.refining.growing import grown
from engine.refining.pictures import Scene
from engine.refining.rims import Surface, find_rims
from engine.refining.view import ViewEdges
from engine.refining.wide import Scope, reach_of, search_rims

_LEAST_SWEPT_PX = 36
"""A smaller part has too few edges to stand out from a whole image's clutter."""
_SWEPT_SPAN, _TILE_SIDES = 1.46, (14, 4)
"""Sizes within this ratio share their maps. Tiles bound the memory; wide ones waste least on margins."""
_LEAST_STARTS, _STARTS_PER_SQUARE_SIDE = 3, 1.5
_LEAST_RIM_MERIT = 0.45
_BAND_ROWS = 240
_CLEAR_GROWTH = 1.04


class Tile(NamedTuple):
    member: int
    scope: Scope
    starts: int
    """At most."""


def tiles_of(
    size: np.ndarray, members: Sequence[int], min_px: float, max_px: float, leeway_deg: float
) -> Iterator[Tile]:
    """Together they hold every pose in an image of this width and height."""
    min_px = max(min_px, _LEAST_SWEPT_PX)
    spans = 1 + int(math.log(max_px / min_px, _SWEPT_SPAN)) if min_px <= max_px else 0
    for sizes_px in pairwise(np.geomspace(min_px, max_px, spans + 1).tolist()):
        columns, rows = np.ceil(size / _TILE_SIDES / sizes_px[0]).astype(int).tolist()
        width, height = (size / (columns, rows)).tolist()
        starts = _LEAST_STARTS + int(_STARTS_PER_SQUARE_SIDE * width * height / sizes_px[0] ** 2)
        for member, row, column in product(members, range(rows), range(columns)):
            yield Tile(
                member,
                Scope((column * width, row * height, width, height), sizes_px, 0.0, leeway_deg),
                starts,
            )


class RimSearch:
    """Searches for plain views. It keeps the rims that it has found all over the image."""

    def __init__(self, views: Sequence[ViewEdges], scene: Scene) -> None:
        self._views, self._scene = views, scene
        self._rims: dict[tuple[int, int], np.ndarray] = {}

    def _surface(self, member: int) -> Surface:
        return self._views[member].surfaces[self._scene.tinted]

    def suits(self, member: int) -> bool:
        return self._scene.tinted in self._views[member].surfaces

    def _octave(self, member: int, sizes_px: tuple[float, float]) -> int:
        step_px = math.sqrt(math.prod(sizes_px)) / self._views[member].rim_steps
        return min(max(round(math.log2(step_px)), 0), len(self._scene.octaves) - 1)

    def prepare(self, tiles: Iterable[Tile]) -> None:
        for member, octave in {
            (m, self._octave(m, scope.sizes_px)) for m, scope, _ in tiles if self.suits(m)
        }:
            _, width, height = self._scene.octaves[octave].tolist()
            bands = [(0, top, width, top + _BAND_ROWS) for top in range(0, height, _BAND_ROWS)]
            self._rims[member, octave] = np.vstack(
                parallel_map(partial(find_rims, self._scene, self._surface(member), octave), bands)
            )

    def starts(self, tile: Tile) -> np.ndarray:
        """For a prepared tile."""
        rims = self._rims[tile.member, self._octave(tile.member, tile.scope.sizes_px)]
        return search_rims(rims, self._surface(tile.member).edges, tile.scope, tile.starts, _LEAST_RIM_MERIT)

    def larger(self, member: int, pose: np.ndarray) -> np.ndarray:
        """The best start for a part of which this pose may have caught just one end."""
        (x, y, side_px, _), surface = pose.tolist(), self._surface(member)
        octave = self._octave(member, (side_px, side_px))
        if (rims := self._rims.get((member, octave))) is None:
            box_px = reach_of(surface.edges, Scope((x, y, 0.0, 0.0), (side_px, side_px), 0.0, 0.0))
            left, top, right, bottom = (int(px) >> octave for px in box_px)
            rims = find_rims(self._scene, surface, octave, (left, top, right, bottom))
        return grown(rims, surface.edges, pose, _CLEAR_GROWTH, 0.0)[0]
