"""Choosing among the guesses at one place's view and pose, by how their edges fit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from engine.pixels import Atlas
from engine.refining.shapes import FIRM_SUPPORT, Fit, Shapes

_LEAST_SUPPORT = 0.45
"""The share of a view's edges that must be found for the fit to give the pose."""
_CHANCE_SUPPORT, _EVIDENCE_PER_SUPPORT = 0.55, 25
"""For a flat part, support beyond what clutter gives adds to the evidence."""
_LEAST_EVIDENCE, _LEAST_EVIDENCE_IF_FLAT = 4.0, -3.0


class Guess(NamedTuple):
    member: int
    pose: np.ndarray
    """Centre x, centre y, longer side and roll."""
    evidence: float
    """In the judge's log odds."""
    merit: float
    """Against the other guesses for the same place."""


class Settled(NamedTuple):
    chosen: int
    """The guess whose view it is."""
    pose: np.ndarray
    box: np.ndarray | None
    """None where the edges fit too loosely to better the finder's box."""
    evidence: float


def settle(shapes: Shapes, atlas: Atlas, guesses: Sequence[Guess]) -> Settled:
    """The best of the guesses, which come likeliest first, made exact where its edges are found."""
    chosen, fit = 0, Fit(guesses[0].pose, 0.0, 0.0)
    if shapes.edges.size and guesses[0].evidence > (
        _LEAST_EVIDENCE_IF_FLAT if shapes.flat else _LEAST_EVIDENCE
    ):
        fits = shapes.refine(atlas, [one.member for one in guesses], [one.pose for one in guesses])
        chosen = max(
            range(len(fits)), key=lambda n: guesses[n].merit + 4 * (fits[n].agreement + fits[n].support)
        )
        fit = fits[chosen]
    guess = guesses[chosen]
    edge_evidence = _EVIDENCE_PER_SUPPORT * max(0.0, fit.support - _CHANCE_SUPPORT) if shapes.flat else 0
    return Settled(
        chosen,
        fit.pose if fit.support >= _LEAST_SUPPORT else guess.pose,
        shapes.box(guess.member, fit.pose) if fit.support >= FIRM_SUPPORT else None,
        guess.evidence + edge_evidence,
    )
