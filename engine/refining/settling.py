"""From rough places to exact poses: which searches and fits to try, and which to believe."""

import math
from collections.abc import Iterator
from itertools import product
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from engine.boxes import overlap
from engine.pixels import Atlas
from engine.refining.coarse import search_nearby
from engine.refining.fit import fit_pose
from engine.refining.shapes import Shapes
from engine.refining.symmetry import told, turned
from engine.refining.wide import SIZE_STEP, search_widely

_LEAST_AGREEMENT = 0.28
_LEAST_SUPPORT, _FIRM_SUPPORT, _SURE_SUPPORT = 0.38, 0.52, 0.65
_CHANCE_SUPPORT, _EVIDENCE_PER_SUPPORT, _MOST_EVIDENCE = 0.45, 50, 12
_TOLD = 0.7
_MOST_FITS = 3
_ROLL_MARGIN_DEG = 10
_SWEPT_SIZES, _TILE_SIDES, _LEAST_SWEPT_PX = 4, 6, 36
_STARTS, _SWEPT_AGREEMENT = 1.0, 0.4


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


class Fitter:
    """Fits an object's views to the first image of an atlas."""

    def __init__(self, shapes: Shapes, atlas: Atlas, max_roll_deg: float) -> None:
        self._shapes, self._max_roll_deg = shapes, float(max_roll_deg)
        self._image, self._size = (atlas.pixels, atlas.table[0]), atlas.sizes[0]

    def _fit(self, member: int, pose: np.ndarray, agreement: float) -> Fit:
        worthwhile = agreement >= _LEAST_AGREEMENT
        support = fit_pose(*self._image, self._shapes.points[member], pose) if worthwhile else 0.0
        return Fit(member, pose, self._shapes.box(member, pose), agreement, support)

    def nearby(self, member: int, pose: np.ndarray) -> Fit:
        if not self._shapes.fittable(member):
            return self._fit(member, pose, 0.0)
        return self._fit(member, *search_nearby(*self._image, self._shapes.points[member], pose, 3))

    def _starts(
        self, member: int, region: tuple[float, ...], least_px: float, sizes: int, count: int
    ) -> Iterator[tuple[np.ndarray, float]]:
        """The poses and agreements of `search_widely`, best first."""
        edges = self._shapes.points[member]
        rows = search_widely(*self._image, edges, region, least_px, sizes, self._max_roll_deg, count)
        return ((row[:4], row[4]) for row in rows[np.argsort(-rows[:, 4])])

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
        for member in members:
            if fit.support < _SURE_SUPPORT:
                for start, agreement in self._starts(member, region, side_px * 0.83, 6, _MOST_FITS):
                    if fit.support < _SURE_SUPPORT:
                        other = self._rightly_turned(self._fit(member, start, agreement))
                        if other.support > fit.support and (other.firm or _alike(pose, other.pose)):
                            fit = other
        return fit if fit.holds else None

    def distinct_fits(self, poses: np.ndarray, chances: np.ndarray) -> dict[int, Fit | None]:
        """By place, a flat part's fit or None. Places that are only a worse look at another's are left out."""
        fits: dict[int, Fit | None] = {}
        for at, pose in enumerate(poses):
            members = [m for m in np.argsort(-chances[at])[:2].tolist() if chances[at, m] > 0.02 and self._shapes.fittable(m)]
            fits[at] = self._around(pose, members) if members else None
        firm = sorted((at for at in fits if fits[at] and fits[at].firm), key=lambda at: -fits[at].support)
        for at in firm:
            if at in fits:
                best = fits[at]
                for other, fit in list(fits.items()):
                    pose = fit.pose if fit else poses[other]
                    if other != at and (_alike(best.pose, pose) if fit and fit.firm else math.dist(pose[:2], best.pose[:2]) < 0.5 * best.pose[2]):
                        del fits[other]
        return fits

    def sweep(self, min_px: float, max_px: float) -> list[Fit]:
        """The firm fits anywhere in the image, by edges alone."""
        least_px, fits = max(min_px, _LEAST_SWEPT_PX), []
        members = list(filter(self._shapes.fittable, range(len(self._shapes))))
        while least_px < max_px * SIZE_STEP**0.5:
            sizes = min(_SWEPT_SIZES, round(math.log(max_px / least_px, SIZE_STEP)) + 1)
            columns, rows = np.ceil(self._size / (_TILE_SIDES * least_px)).astype(int).tolist()
            width, height = (self._size / (columns, rows)).tolist()
            count = 4 + int(_STARTS * width * height / least_px**2)
            for member, row, column in product(members, range(rows), range(columns)):
                region = column * width, row * height, width, height
                for start, agreement in self._starts(member, region, float(least_px), sizes, count):
                    if agreement >= _SWEPT_AGREEMENT:
                        fits.append(self._fit(member, start, agreement))
            least_px *= SIZE_STEP**_SWEPT_SIZES
        kept: list[Fit] = []
        for fit in sorted(fits, key=_support, reverse=True):
            if fit.support > _CHANCE_SUPPORT and not any(_alike(one.pose, fit.pose) for one in kept):
                kept.append(fit)
        return kept
