"""From rough places to exact poses: which searches and fits to try, and which to believe."""

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise, product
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
from engine.refining.symmetry import shared, turned
from engine.refining.view import LEAST_EDGES
from engine.refining.wide import Scope, search_widely

_LEAST_AGREEMENT = 0.28
LEAST_SUPPORT, FIRM_SUPPORT = 0.38, 0.52
_SURE_SUPPORT = 0.65
"""No better fit is looked for."""
_SYMMETRIC_SHARE = 0.2
"""What the outline of a printed part gives alone, at a wrong turn."""
_CHANCE_SUPPORT = 0.45
_LEAST_PRESENCE, _SURE_PRESENCE, _TURN_ACCURACY = 0.05, 0.7, 0.01
_COLOUR_EDGES, _TELLING_WEIGHT = 24, 0.5
_CLEAR_GAIN = 0.1
_MOST_SHARED = 0.25
_MOST_VIEWS_TRIED, _LEAST_VIEW_CHANCE, _MOST_STARTS = 2, 0.02, 3
_ROLL_MARGIN_DEG = 10.0

_AROUND_SIDES, _AROUND_SIZES = 0.25, (0.74, 1.38)
"""How far off the finder's place and size may be."""
_LEAST_MERIT_CLOSER, _LEAST_MERIT_AROUND, _LEAST_MERIT_SWEPT = 0.42, 0.47, 0.495
_CLOSER_ZOOM = 2.0
_LEAST_SWEPT_PX = 36
"""A smaller part has too few edges to stand out from a whole image's clutter."""
_SWEPT_SPAN, _TILE_SIDES, _STARTS_PER_SQUARE_SIDE = 1.46, (14, 4), 3
"""Sizes within this ratio share their maps. Tiles bound the memory; wide ones waste least on margins."""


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

    @property
    def holds(self) -> bool:
        """Whether its pose is better than the finder's."""
        return self.support >= LEAST_SUPPORT

    @property
    def firm(self) -> bool:
        """Clutter seldom fits so well."""
        return self.support >= FIRM_SUPPORT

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


_support = attrgetter("support")


def _alike(pose: np.ndarray, other: np.ndarray) -> bool:
    """Whether two poses are about one place and size."""
    return math.dist(pose[:2], other[:2]) < 0.15 * pose[2] and 0.8 < other[2] / pose[2] < 1.25


def _inside(pose: np.ndarray, box: np.ndarray) -> bool:
    return bool(0 < pose[0] - box[0] < box[2] and 0 < pose[1] - box[1] < box[3])


def _borrows(fit: Fit, better: Fit) -> bool:
    """Whether a fit is only another reading of a better one of the same part."""
    if not intersection(fit.box, better.box):
        return False
    other_side = fit.member != better.member and _alike(fit.pose, better.pose)
    return other_side or fit.rests_on(better)


def _unexplained(fits: Iterable[Fit]) -> list[Fit]:
    kept: list[Fit] = []
    for fit in sorted(fits, key=_support, reverse=True):
        if not any(_borrows(fit, better) for better in kept):
            kept.append(fit)
    return kept


class Fitter:
    """Fits a flat part's views to the first image of an atlas."""

    def __init__(self, shapes: Shapes, atlas: Atlas, grey: bool, max_roll_deg: float) -> None:
        self._views, self._max_roll_deg = shapes.views, float(max_roll_deg)
        self._image, self._size = (atlas.pixels, atlas.table[0]), atlas.sizes[0]
        self._scene = Scene(*self._image, grey)

    def _as_fit(self, member: int, pose: np.ndarray, found_share: float) -> Fit:
        view, weight = self._views[member], (found_share, 0.0)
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
            return presences(self._scene, view.picture, edges, poses, accuracy)[:, :count].mean(axis=1)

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
            if other.support > fit.support and (other.firm or _alike(pose, other.pose)):
                fit = other
            if fit.support >= _SURE_SUPPORT:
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
        fit = max((self._rightly_turned(self.nearby(member, pose)) for member in members), key=_support)
        if fit.support < _SURE_SUPPORT:  # a swept pose is exact already, and the search may have left it
            fit = self._bettered(fit, [self._fit(members[0], pose.copy())], pose)
        x, y, side_px, roll_deg = pose.tolist()
        reach_px, (least, most) = _AROUND_SIDES * side_px, _AROUND_SIZES
        region = x - reach_px, y - reach_px, 2 * reach_px, 2 * reach_px
        scope = Scope(region, (least * side_px, most * side_px), 0.0, self._max_roll_deg)
        for member in members:
            if starts and fit.support < _SURE_SUPPORT:
                fit = self._bettered(fit, self._widely(member, scope, starts, _LEAST_MERIT_AROUND), pose)
        if starts >= _MOST_STARTS and not fit.firm:
            # Fine print shows only from closer up, where all rolls would cost too much.
            scope = scope._replace(roll_deg=roll_deg, leeway_deg=_ROLL_MARGIN_DEG, zoom=_CLOSER_ZOOM)
            fit = self._bettered(fit, self._widely(members[0], scope, starts, _LEAST_MERIT_CLOSER), pose)
        return fit if fit.holds else None

    def sweep(self, min_px: float, max_px: float) -> list[Fit]:
        """A flat part's fits that count as evidence, anywhere in the image."""
        min_px = max(min_px, _LEAST_SWEPT_PX)
        if min_px > max_px:
            return []
        spans = 1 + int(math.log(max_px / min_px, _SWEPT_SPAN))
        members, jobs = [member for member, view in enumerate(self._views) if view.fittable], []
        for sizes_px in pairwise(np.geomspace(min_px, max_px, spans + 1).tolist()):
            columns, rows = np.ceil(self._size / _TILE_SIDES / sizes_px[0]).astype(int).tolist()
            width, height = (self._size / (columns, rows)).tolist()
            count = _MOST_STARTS + int(_STARTS_PER_SQUARE_SIDE * width * height / sizes_px[0] ** 2)
            for member, row, column in product(members, range(rows), range(columns)):
                region = column * width, row * height, width, height
                jobs.append((member, Scope(region, sizes_px, 0.0, self._max_roll_deg), count))
        found = parallel_map(
            lambda job: list(filter(attrgetter("evidence"), self._widely(*job, _LEAST_MERIT_SWEPT))), jobs
        )
        return _unexplained(fit for fits in found for fit in fits)

    def polished(self, fit: Fit) -> Fit:
        view = self._views[fit.member]
        pose = polished(self._scene, view.picture, view.points, fit.pose)
        return fit._replace(pose=pose, box=box_at(view.outline, pose))

    def rehearse(self, pose: np.ndarray) -> None:
        """Take the steps that only a real part leads to."""
        for member, view in enumerate(self._views):
            if view.fittable:
                fit = self._as_fit(member, self._fit(member, self.nearby(member, pose).pose).pose, 1.0)
                self.polished(self._rightly_turned(fit))
                _borrows(fit, fit)

    def distinct(self, fits: list[Fit | None], poses: np.ndarray) -> list[int]:
        """Which of the places, with these fits and finder's poses, are more than a worse look at another."""
        firm = _unexplained(fit for fit in fits if fit and fit.firm)

        def stays(fit: Fit | None, pose: np.ndarray) -> bool:
            if fit and fit.firm:
                return any(fit is one for one in firm)
            return not any(_inside(pose, one.box) or (fit and _borrows(fit, one)) for one in firm)

        return [place for place, fit in enumerate(fits) if stays(fit, poses[place])]
