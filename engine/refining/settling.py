"""From rough places to exact poses: which searches and fits to try, and which to believe."""

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise, product
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from engine.boxes import intersection
from engine.examples import Box
from engine.pixels import Atlas
from engine.refining.coarse import search_nearby
from engine.refining.fit import fit_pose
from engine.refining.shapes import Shapes
from engine.refining.symmetry import shared, told, turned
from engine.refining.wide import search_widely

_LEAST_AGREEMENT = 0.28
_LEAST_SUPPORT, _FIRM_SUPPORT, _SURE_SUPPORT = 0.38, 0.52, 0.65
_CHANCE_SUPPORT, _EVIDENCE_PER_SUPPORT, _MOST_EVIDENCE = 0.45, 50, 12
_TOLD = 0.7
_MOST_FITS = 3
_ROLL_MARGIN_DEG = 10
_SWEPT_SPAN, _TILE_SIDES, _LEAST_SWEPT_PX = 1.46, 6, 36
_STARTS, _LEAST_MERIT, _MOST_SHARED = 1.0, 0.0, 0.25


class Fit(NamedTuple):
    member: int
    pose: np.ndarray
    """Centre x, centre y, longer side and roll."""
    box: np.ndarray
    agreement: float
    """From 0 to 1: how well the edges' directions agree at a coarse scale. Clutter reaches about 0.35."""
    support: float
    """The share of the edges found within a pixel."""

    @property
    def holds(self) -> bool:
        """Whether its pose is better than the finder's."""
        return self.support >= _LEAST_SUPPORT

    @property
    def firm(self) -> bool:
        """Clutter seldom fits so well."""
        return self.support >= _FIRM_SUPPORT

    @property
    def evidence(self) -> float:
        """For a flat part, in the judge's log odds. It is capped, so the judge can still veto a look-alike."""
        return min(_EVIDENCE_PER_SUPPORT * max(0.0, self.support - _CHANCE_SUPPORT), _MOST_EVIDENCE)


_support = attrgetter("support")


def _alike(pose: np.ndarray, other: np.ndarray) -> bool:
    """Whether two poses are about one place and size."""
    return math.dist(pose[:2], other[:2]) < 0.15 * pose[2] and 0.8 < other[2] / pose[2] < 1.25


def _inside(pose: np.ndarray, box: np.ndarray) -> bool:
    return bool(0 < pose[0] - box[0] < box[2] and 0 < pose[1] - box[1] < box[3])


class Fitter:
    """Fits an object's views to the first image of an atlas."""

    def __init__(self, shapes: Shapes, atlas: Atlas, max_roll_deg: float) -> None:
        self._shapes, self._max_roll_deg = shapes, float(max_roll_deg)
        self._image, self._size = (atlas.pixels, atlas.table[0]), atlas.sizes[0]

    def _fit(self, member: int, pose: np.ndarray, agreement: float) -> Fit:
        worthwhile = agreement >= _LEAST_AGREEMENT
        support = fit_pose(*self._image, self._shapes.points[member], pose) if worthwhile else 0.0
        return Fit(member, pose, self._shapes.box(member, pose), agreement, support)

    def _coarse(self, member: int) -> tuple[np.ndarray, np.ndarray]:
        return self._shapes.points[member], self._shapes.facings[member]

    def nearby(self, member: int, pose: np.ndarray) -> Fit:
        if not self._shapes.fittable(member):
            return self._fit(member, pose, 0.0)
        return self._fit(member, *search_nearby(*self._image, *self._coarse(member), pose))

    def _widely(
        self, member: int, region: Box, sizes_px: tuple[float, float], count: int
    ) -> Iterator[Fit]:
        """Fits from the starts of `search_widely`, best first, for as long as they are worth a try."""
        poses, merits = search_widely(
            *self._image, *self._coarse(member), region, sizes_px, self._max_roll_deg, count
        )
        return (self.nearby(member, pose) for pose in poses[merits > _LEAST_MERIT])

    def _rightly_turned(self, fit: Fit) -> Fit:
        """The fit, or a better one among those that differ from it by a near symmetry of the view."""
        if fit.support < 0.2:
            return fit
        turns, telling = self._shapes.symmetries[fit.member]
        if not len(turns) or (share := told(*self._image, telling, fit.pose)) >= _TOLD:
            return fit
        poses, shares = turned(*self._image, turns, telling, fit.pose)
        shares[np.abs((poses[:, 3] + 180) % 360 - 180) > self._max_roll_deg + _ROLL_MARGIN_DEG] = 0
        best = [n for n in np.argsort(-shares)[:_MOST_FITS].tolist() if shares[n] > share]
        fits = [fit, *(self._fit(fit.member, poses[n], fit.agreement) for n in best)]
        return max(fits, key=lambda one: one.support + 0.25 * told(*self._image, telling, one.pose))

    def _around(self, pose: np.ndarray, members: list[int]) -> Fit | None:
        """A flat part's fit at or around the finder's pose, if one can be believed."""
        fit = max((self._rightly_turned(self.nearby(member, pose)) for member in members), key=_support)
        x, y, side_px, _ = pose.tolist()
        region = x - 0.25 * side_px, y - 0.25 * side_px, 0.5 * side_px, 0.5 * side_px
        for member in members if fit.support < _SURE_SUPPORT else ():
            for start in self._widely(member, region, (0.8 * side_px, 1.35 * side_px), _MOST_FITS):
                other = self._rightly_turned(start)
                if other.support > fit.support and (other.firm or _alike(pose, other.pose)):
                    fit = other
                if fit.support >= _SURE_SUPPORT:
                    return fit
        return fit if fit.holds else None

    def distinct_fits(self, poses: np.ndarray, chances: np.ndarray) -> dict[int, Fit | None]:
        """By place, a flat part's fit or None. Places that are only a worse look at another's are left out."""
        fits: dict[int, Fit | None] = {}
        for at, pose in enumerate(poses):
            members = [m for m in np.argsort(-chances[at])[:2].tolist() if chances[at, m] > 0.02 and self._shapes.fittable(m)]
            fits[at] = self._around(pose, members) if members else None
        firm = self._unexplained(fit for fit in fits.values() if fit and fit.firm)

        def stays(fit: Fit | None, pose: np.ndarray) -> bool:
            if fit and fit.firm:
                return any(fit is one for one in firm)
            return not any(_inside(pose, one.box) or (fit and self._shared(fit, one) > _MOST_SHARED) for one in firm)

        return {at: fit for at, fit in fits.items() if stays(fit, poses[at])}

    def _shared(self, fit: Fit, better: Fit) -> float:
        """The share of a fit's edges that lie on the better one's."""
        if not intersection(fit.box, better.box):
            return 0.0
        if _alike(fit.pose, better.pose) and fit.member != better.member:
            return 1.0
        return shared(self._shapes.points[fit.member], fit.pose, self._shapes.points[better.member], better.pose)

    def _unexplained(self, fits: Iterable[Fit]) -> list[Fit]:
        """Best first, without those that borrow a better one's edges, as a small ring does a washer's hole."""
        kept: list[Fit] = []
        for fit in sorted(fits, key=_support, reverse=True):
            if all(self._shared(fit, better) <= _MOST_SHARED for better in kept):
                kept.append(fit)
        return kept

    def sweep(self, min_px: float, max_px: float) -> list[Fit]:
        """The firm fits anywhere in the image, by edges alone."""
        min_px, fits = max(min_px, _LEAST_SWEPT_PX), []
        if min_px > max_px:
            return []
        min_px, max_px = min_px / 1.03, max_px * 1.03
        bounds_px = np.geomspace(min_px, max_px, 1 + math.ceil(math.log(max_px / min_px, _SWEPT_SPAN))).tolist()
        members = list(filter(self._shapes.fittable, range(len(self._shapes))))
        for sizes_px in pairwise(bounds_px):
            columns, rows = np.ceil(self._size / (_TILE_SIDES * sizes_px[0])).astype(int).tolist()
            width, height = (self._size / (columns, rows)).tolist()
            count = 4 + int(_STARTS * width * height / sizes_px[0] ** 2)
            for member, row, column in product(members, range(rows), range(columns)):
                fits += self._widely(member, (column * width, row * height, width, height), sizes_px, count)
        return self._unexplained(fit for fit in fits if fit.support > _CHANCE_SUPPORT)
