"""How surely each of a view's edges is there at a pose, and what that says for a fit."""

import numpy as np

from engine.jit import kernel
from engine.refining.edges import find_edges, placed, within
from engine.refining.pictures import (
    LENGTH,
    MIDDLE,
    OPACITY,
    OUTER,
    Picture,
    Scene,
    expected_profiles,
    rise,
    seen_profiles,
    surface_colours,
    taught_profiles,
)
from engine.refining.view import Witnesses

_FAINT_CONTRAST, _NOISE, _ERROR_PER_CONTRAST = 12.0, 4.6, 0.3
_AT_EDGE_WEIGHT, _BESIDE_EDGE_WEIGHT = 0.2, 0.4
"""Of the places that blur changes, and of the background's nearest, which the part must not reach."""
_USUAL_TINT, _USUAL_GAIN, _LOSS_PER_CHANGE = 0.3, 0.6, 0.45
"""Logarithms of what another light does to a surface's colour, and what any more takes off each share."""
FIT_ACCURACY, _FOUND_WEIGHT, _MOST_LEAD = 1 / 256, 0.15, 0.08
_CHANCE_BY_LINES = (25, 45), (0.62, 0.38)
"""The support that about one photo in 50 reaches, for shapes of so many lines: posts and frames abound."""
_CHANCE_WITHOUT_PICTURE = 0.08
_EVIDENCE_PER_SUPPORT, _MOST_EVIDENCE = 50, 12
_LEAST_INNER_EDGES, _CHANCE_PRESENCE, _LIKELY_PRESENCE = 8, 0.25, 0.4


@kernel
def _by_picture(seen: np.ndarray, taught: np.ndarray, shares: np.ndarray) -> None:
    """An edge is there if it has contrast, and the part's side of it looks as it was taught."""
    colours = surface_colours(seen, taught)
    expected, least, most, mean = expected_profiles(seen, taught, colours), np.inf, -np.inf, 0.0
    for c in range(3):
        change = np.log((colours[0, c] + 20) / (colours[1, c] + 20))
        least, most, mean = min(least, change), max(most, change), mean + change / 3
    excess = max(most - least - _USUAL_TINT, 0) + max(abs(mean) - _USUAL_GAIN, 0)
    for n in range(len(shares)):
        power, error, weights = 0.0, 0.0, 1e-9
        for c in range(3):
            power += rise(expected, 2, c, n) ** 2
        for place in range(OUTER, LENGTH):
            opacity = taught[place, OPACITY, n] / 255
            weight = opacity * (_AT_EDGE_WEIGHT if abs(place - MIDDLE) < 2 else 1)
            weight += (1 - opacity) * _BESIDE_EDGE_WEIGHT * (place == MIDDLE - 1)
            weights += weight
            for c in range(3):
                error += weight * (seen[place, c, n] - expected[place, c, n]) ** 2
        misfit = error / weights / (_ERROR_PER_CONTRAST**2 * power + _NOISE**2)
        share = power**2 / (power**2 + _FAINT_CONTRAST**4) / (1 + misfit**2)
        shares[n] = share * max(1 - _LOSS_PER_CHANGE * excess, 0)


@kernel
def presences(
    scene: Scene, picture: Picture, edges: np.ndarray, poses: np.ndarray, step: float
) -> np.ndarray:
    """[pose, edge], from 0 to 1, for poses of about one size. `step` is a share of that, and their accuracy.

    Without a picture, any edge that runs the right way counts.
    """
    shares, side_px, known = np.empty((len(poses), edges.shape[1])), poses[0, 2], len(picture.pixels) > 0
    step_px = max(1.0, step * side_px, 0.8 * side_px / picture.pose[2])
    taught = (
        taught_profiles(picture, edges, step_px / side_px, scene.grey)
        if known
        else np.empty((0, 0, 0), np.float32)
    )
    for index, own in enumerate(shares):
        points = placed(edges, poses[index], edges.shape[1])
        if known:
            _by_picture(seen_profiles(scene, points, step_px, 3)[0], taught, own)
        else:
            for n, offset_px in enumerate(find_edges(scene.pixels, scene.octaves, points, step_px, 1)[0]):
                own[n] = max(0.0, 1 - (offset_px / (2 * step_px)) ** 2)
        for n in range(len(own)):
            own[n] *= within(scene.octaves, points, n, step_px)
    return shares


def weighed(
    scene: Scene, picture: Picture, witnesses: Witnesses, pose: np.ndarray, found_share: float
) -> tuple[float, float]:
    """A fit's support, from 0 to 1, and what it adds to the judge's log odds.

    `found_share` is that of the edges which the fit found. The evidence is capped, so that the judge can veto
    a look-alike.
    """
    shares = presences(scene, picture, witnesses.points, pose[None], FIT_ACCURACY)[0]
    # Corners do not make up for missing sides.
    present = min(float(shares @ witnesses.weights), float(shares.mean()) + _MOST_LEAD)
    support = _FOUND_WEIGHT * found_share + (1 - _FOUND_WEIGHT) * present
    chance = float(np.interp(witnesses.lines, *_CHANCE_BY_LINES))
    chance += 0 if len(picture.pixels) else _CHANCE_WITHOUT_PICTURE
    evidence = min(_EVIDENCE_PER_SUPPORT * (support - chance), _MOST_EVIDENCE)
    # Discs and rectangles are everywhere, so holes and print must be there too.
    if evidence > 0 and len(inner := shares[witnesses.inner]) >= _LEAST_INNER_EDGES:
        evidence *= min(max((inner.mean() - _CHANCE_PRESENCE) / (_LIKELY_PRESENCE - _CHANCE_PRESENCE), 0), 1)
    return support, max(evidence, 0.0)
