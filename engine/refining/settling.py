"""From rough places to exact poses: which searches and fits to try, and which to believe."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from engine.boxes import intersection
from engine.cores import parallel_map
from engine.jit import chained
from engine.pixels import Atlas
from engine.refining.coarse import search_nearby
from engine.refining.fit import HOPELESS_SUPPORT, fit_pose
from engine.refining.pictures import Scene
from engine.refining.polish import polished
from engine.refining.presence import FIT_ACCURACY, presences, weighed
from engine.refining.shapes import Shapes, box_at
from engine.refining.starts import RimSearch, Tile, tiles_of
from engine.refining.symmetry import shared, turned
from engine.refining.view import LEAST_EDGES
from engine.refining.wide import Scope, search_widely

_LEAST_AGREEMENT = 0.28
LEAST_SUPPORT, FIRM_SUPPORT = 0.38, 0.52
_SURE_SUPPORT, _TELLING_UNBROKEN = 0.65, 0.05
_SYMMETRIC_SHARE = 0.2
"""What the outline of a printed part gives alone, at a wrong turn."""
_CHANCE_SUPPORT = 0.45
_IDLE_SUPPORT, _UNBROKEN_WEIGHT = 0.2, 0.3
"""What clutter gives a fit of any size, and what an unbroken surface takes off among rivals."""
_LEAST_PRESENCE, _SURE_PRESENCE, _TURN_ACCURACY = 0.05, 0.7, 0.01
_COLOUR_EDGES, _TELLING_WEIGHT = 24, 0.5
_CLEAR_GAIN, _SHOWN_PRESENCE = 0.1, 0.3
_MOST_SHARED = 0.25
_MOST_VIEWS_TRIED, _LEAST_VIEW_CHANCE, _MOST_STARTS = 2, 0.02, 3
_ROLL_MARGIN_DEG, _SIZE_MARGIN = 10.0, 1.15

_AROUND_SIDES, _AROUND_SIZES = 0.25, (0.74, 1.38)
"""How far off the finder's place and size may be."""
_LEAST_MERIT_CLOSER, _LEAST_MERIT_AROUND, _LEAST_MERIT_SWEPT = 0.42, 0.47, 0.495
_CLOSER_ZOOM = 2.0


class Fit(NamedTuple):
    member: int
    edges: np.ndarray
    """That view's points."""
    pose: np.ndarray
    """Centre x, centre y, longer side and roll."""
    box: np.ndarray
    found_share: float
    """Of the view's edge points, at which the fit found some edge."""
    support: float
    """From 0 to 1: how much of the view is there."""
    evidence: float
    """What it adds to the judge's log odds."""
    unbroken: float
    """The share of its outline across which the surface goes on."""

    @property
    def holds(self) -> bool:
        """Whether its pose is better than the finder's."""
        return self.support >= LEAST_SUPPORT

    @property
    def firm(self) -> bool:
        """Clutter seldom fits so well."""
        return self.support >= FIRM_SUPPORT

    @property
    def sure(self) -> bool:
        """No better fit is looked for."""
        return self.support >= _SURE_SUPPORT

    @property
    def counts(self) -> bool:
        """Whether it claims its edges."""
        return self.firm or self.evidence > 0

    @property
    def extent_px(self) -> float:
        """How much it explains, by which rivals are ranked: see `growing.py`."""
        return (self.support - _IDLE_SUPPORT - _UNBROKEN_WEIGHT * self.unbroken) * self.pose[2]

    def within(self, min_px: float, max_px: float) -> bool:
        """Whether its box or its own length, which no turn changes, is about in a range of sizes."""
        sizes_px = self.pose[2], max(self.box[2:])
        return bool(max(sizes_px) * _SIZE_MARGIN > min_px and min(sizes_px) < max_px * _SIZE_MARGIN)

    def rests_on(self, better: "Fit") -> bool:
        """Whether it is little without the other's edges, as a small ring is on a washer's hole."""
        share = shared(self.edges, self.pose, better.edges, better.pose)
        return share > max(_MOST_SHARED, self.support - _CHANCE_SUPPORT)


@chained
def fit_nearby(
    pixels: np.ndarray, octaves: np.ndarray, edges: np.ndarray, pose: np.ndarray, zoom: float
) -> tuple[np.ndarray, float, float]:
    """The pose that fits near this one, its agreement as in `search_nearby`, and the share of edges found."""
    if edges.shape[1] < LEAST_EDGES:
        return pose, 0.0, 0.0
    pose, agreement = search_nearby(pixels, octaves, edges, pose, zoom)
    return pose, agreement, fit_pose(pixels, octaves, edges, pose) if agreement >= _LEAST_AGREEMENT else 0.0


_extent = attrgetter("extent_px")


def _alike(pose: np.ndarray, other: np.ndarray) -> bool:
    """Whether two poses are about one place and size."""
    return math.dist(pose[:2], other[:2]) < 0.15 * pose[2] and 0.8 < other[2] / pose[2] < 1.25


def _inside(pose: np.ndarray, box: np.ndarray) -> bool:
    return bool(0 < pose[0] - box[0] < box[2] and 0 < pose[1] - box[1] < box[3])


def _borrows(fit: Fit, better: Fit) -> bool:
    """Whether a fit is only another reading of a better one of the same part."""
    if not intersection(fit.box, better.box):
        return False
    in_its_place = (fit.member != better.member or not fit.sure) and _alike(fit.pose, better.pose)
    return in_its_place or fit.rests_on(better)


def _unexplained(fits: Iterable[Fit]) -> list[Fit]:
    kept: list[Fit] = []
    for fit in sorted(fits, key=_extent, reverse=True):
        if not any(_borrows(fit, better) for better in kept):
            kept.append(fit)
    return kept


class Fitter:
    """Fits a flat part's views to the first image of an atlas."""

    def __init__(self, shapes: Shapes, atlas: Atlas, grey: bool, max_roll_deg: float) -> None:
        self._views, self._max_roll_deg = shapes.views, float(max_roll_deg)
        self._image, self._size = (atlas.pixels, atlas.table[0]), atlas.sizes[0]
        # A part of one colour stands out by that colour, even if it was taught in grey.
        by_luminance = grey and (shapes.printed or atlas.is_grey())
        self._scene = Scene(*self._image, by_luminance, not grey)
        self._rims = RimSearch(self._views, self._scene)

    def _as_fit(self, member: int, pose: np.ndarray, found_share: float) -> Fit:
        view, weight = self._views[member], (found_share, 0.0, 0.0)
        if found_share > HOPELESS_SUPPORT:
            weight = weighed(self._scene, view.picture, view.witnesses, pose, found_share)
        return Fit(member, view.points, pose, box_at(view.outline, pose), found_share, *weight)

    def _fit(self, member: int, pose: np.ndarray) -> Fit:
        return self._as_fit(member, pose, fit_pose(*self._image, self._views[member].points, pose))

    def nearby(self, member: int, pose: np.ndarray, zoom: float = 1.0) -> Fit:
        pose, _, found_share = fit_nearby(*self._image, self._views[member].points, pose, zoom)
        return self._as_fit(member, pose, found_share)

    def _widely(self, member: int, scope: Scope, count: int, least_merit: float) -> Iterator[Fit]:
        """Fits from the starts of `search_widely`, best first."""
        view = self._views[member]
        poses = search_widely(*self._image, view.points, scope, count, least_merit)
        return (self.nearby(member, pose, _CLOSER_ZOOM) for pose in poses)

    def _swept(self, tile: Tile) -> list[Fit]:
        if self._rims.suits(tile.member):
            fits: Iterable[Fit] = (self._fit(tile.member, pose) for pose in self._rims.starts(tile))
        else:
            fits = self._widely(*tile, _LEAST_MERIT_SWEPT)
        return [fit for fit in fits if fit.evidence]

    def _full_size(self, fit: Fit) -> Fit:
        """The fit, or a better one of which it is just an end."""
        if (fit.sure and fit.unbroken < _TELLING_UNBROKEN) or not self._rims.suits(fit.member):
            return fit
        return self._bettered(fit, [self._fit(fit.member, self._rims.larger(fit.member, fit.pose))], fit.pose)

    def _rightly_turned(self, fit: Fit) -> Fit:
        """The fit, or a better one among those that differ from it by a near symmetry of the view."""
        if fit.found_share < _SYMMETRIC_SHARE:
            return fit
        view = self._views[fit.member]
        turns, telling = view.symmetry
        if not len(turns):
            return fit
        # The telling edges are too few to show the part's colour by themselves.
        edges, count = np.hstack([telling, view.points[:, :_COLOUR_EDGES]]), telling.shape[1]

        def told(poses: np.ndarray, accuracy: float = FIT_ACCURACY) -> np.ndarray:
            return presences(self._scene, view.picture, edges, poses, accuracy)[0][:, :count].mean(axis=1)

        if told(fit.pose[None])[0] >= _SURE_PRESENCE:
            return fit
        shares = told(poses := turned(turns, fit.pose), _TURN_ACCURACY)
        shares[np.abs((poses[:, 3] + 180) % 360 - 180) > self._max_roll_deg + _ROLL_MARGIN_DEG] = 0
        fits = [fit]
        for n in np.argsort(-shares)[:_MOST_STARTS].tolist():
            if shares[n] > _LEAST_PRESENCE:  # clutter can lead a new fit astray, so the turned one counts too
                fits += [
                    self._as_fit(fit.member, poses[n], fit.found_share),
                    self._fit(fit.member, poses[n].copy()),
                ]
        # Chance would outweigh them in the support.
        fit, loose = max(fits, key=lambda one: one.support + _TELLING_WEIGHT * told(one.pose[None])[0]), fit
        # The turns of a loose fit miss the telling edges, so one that has just caught hold is asked again.
        return self._rightly_turned(fit) if fit.support > loose.support + _CLEAR_GAIN else fit

    def _bettered(self, fit: Fit, others: Iterable[Fit], pose: np.ndarray) -> Fit:
        """The best fit until one is sure. A loose one is believed only near the finder's pose."""
        for other in map(self._rightly_turned, others):
            if other.extent_px > fit.extent_px and (other.counts or _alike(pose, other.pose)):
                fit = other
            if fit.sure:
                break
        return fit

    def around(self, pose: np.ndarray, chances: np.ndarray, starts: int) -> Fit | None:
        """A flat part's fit at the finder's pose, or from up to so many `starts` around it, if one holds."""
        members = [
            member
            for member in np.argsort(-chances)[:_MOST_VIEWS_TRIED].tolist()
            if chances[member] > _LEAST_VIEW_CHANCE and self._views[member].fittable
        ]
        if not members:
            return None
        fit = max((self._rightly_turned(self.nearby(member, pose)) for member in members), key=_extent)
        x, y, side_px, roll_deg = pose.tolist()
        reach_px, (least, most) = _AROUND_SIDES * side_px, _AROUND_SIZES
        region = x - reach_px, y - reach_px, 2 * reach_px, 2 * reach_px
        scope = Scope(region, (least * side_px, most * side_px), 0.0, self._max_roll_deg)
        for member in members:
            if starts and not fit.sure:
                fit = self._bettered(fit, self._widely(member, scope, starts, _LEAST_MERIT_AROUND), pose)
        if starts >= _MOST_STARTS and not fit.firm:
            # Fine print shows only from closer up, where all rolls would cost too much.
            scope = scope._replace(roll_deg=roll_deg, leeway_deg=_ROLL_MARGIN_DEG, zoom=_CLOSER_ZOOM)
            fit = self._bettered(fit, self._widely(members[0], scope, starts, _LEAST_MERIT_CLOSER), pose)
        return self._full_size(fit) if fit.holds else None

    def sweep(self, min_px: float, max_px: float) -> list[Fit]:
        """A flat part's fits that count as evidence, anywhere in the image."""
        members = [member for member, view in enumerate(self._views) if view.fittable]
        tiles = list(tiles_of(self._size, members, min_px, max_px, self._max_roll_deg))
        self._rims.prepare(tiles)
        fits = _unexplained(chain(*parallel_map(self._swept, tiles)))
        return parallel_map(lambda fit: self._full_size(self._rightly_turned(fit)), fits)

    def polished(self, fit: Fit) -> Fit:
        view = self._views[fit.member]
        # What hides the part has edges too, and they would have the most leverage on its size.
        (shares,), _ = presences(self._scene, view.picture, view.points, fit.pose[None], FIT_ACCURACY)
        pose = polished(
            self._scene, view.picture, view.points.compress(shares > _SHOWN_PRESENCE, 1), fit.pose
        )
        return fit._replace(pose=pose, box=box_at(view.outline, pose))

    def rehearse(self, pose: np.ndarray) -> None:
        """Take the steps that only a real part leads to."""
        for member, view in enumerate(self._views):
            if view.fittable:
                fit = self._as_fit(member, self._fit(member, self.nearby(member, pose).pose).pose, 1.0)
                self.polished(self._rightly_turned(fit))
                self._full_size(fit._replace(support=0.0))
                _borrows(fit, fit)

    def distinct(self, fits: list[Fit | None], poses: np.ndarray) -> list[int]:
        """Which of the places, with these fits and finder's poses, are more than a worse look at another."""
        claiming = _unexplained(fit for fit in fits if fit and fit.counts)

        def stays(fit: Fit | None, pose: np.ndarray) -> bool:
            if fit and fit.counts:
                return any(fit is one for one in claiming)
            return not any(_inside(pose, one.box) or (fit and _borrows(fit, one)) for one in claiming)

        return [place for place, fit in enumerate(fits) if stays(fit, poses[place])]
