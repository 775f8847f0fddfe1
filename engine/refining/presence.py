"""How surely each of a view's edges is there at a pose, and what that says for a fit."""

import numpy as np

from engine.jit import inlined, kernel
from engine.lighting import LUMA
from engine.refining.edges import find_edges, placed, within
from engine.refining.pictures import (
    GLARE,
    INNER,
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

# Errors are squared, and summed over the channels. What is allowed grows with the edge's contrast.
_FAINT_POWER = 144.0
_EDGE_ERROR, _EDGE_ERROR_PER_POWER = 600.0, 0.07
_SURFACE_ERROR, _SURFACE_ERROR_PER_POWER = 80.0, 0.035
_SHADING_ERROR, _SHADING_ERROR_PER_BRIGHTNESS = 400.0, 0.7
_SAME_SURFACE_ERROR = 80.0
_AT_EDGE_WEIGHT, _BESIDE_EDGE_WEIGHT = 0.2, 0.4
"""Of the places that blur changes, and of the background's nearest, which the part must not reach."""
_USUAL_TINT, _USUAL_GAIN, _LOSS_PER_CHANGE = 0.2, 0.5, 0.55
"""Logarithms of what another light does to a surface's colour, and what any more takes off each share."""
FIT_ACCURACY, _FOUND_WEIGHT = 1 / 256, 0.18
_LOSS_PER_UNBROKEN, _MOST_LOSS = 4.0, 0.12
"""A background or a neighbour of the part's own colour also leaves its surface unbroken."""
_BLURRED_LEAD, _BLURRED_STEPS, _BLURRED_LOSS = 0.25, 3.0, 0.15
"""Edges that are found, yet not as taught, may be blurred. They get a look from afar, which counts less."""
_LINES, _CHANCE, _CHANCE_WITHOUT_PICTURE = (14, 24, 45), (0.435, 0.405, 0.35), (0.70, 0.70, 0.46)
"""The support that few photos reach, for shapes of so many lines: posts and frames abound."""
_EVIDENCE_PER_SUPPORT, _MOST_EVIDENCE = 50, 12
_LEAST_INNER_EDGES, _CHANCE_PRESENCE, _LIKELY_PRESENCE = 8, 0.25, 0.4


@inlined
def _small(error: float) -> float:
    """1 for no error, and a half where it is what is allowed."""
    return 1 / (1 + error * error)


@inlined
def _edge_error(seen: np.ndarray, expected: np.ndarray, taught: np.ndarray, n: int) -> float:
    error, weights = 0.0, 1e-6
    for place in range(OUTER, INNER):
        opacity = taught[place, OPACITY, n] / 255
        weight = opacity * (1 if place == OUTER else _AT_EDGE_WEIGHT)
        weight += (1 - opacity) * _BESIDE_EDGE_WEIGHT * (place == MIDDLE - 1)
        weights += weight
        for c in range(3):
            error += weight * (seen[place, c, n] - expected[place, c, n]) ** 2
    return error / weights


@inlined
def _surface(
    seen: np.ndarray, expected: np.ndarray, taught: np.ndarray, colours: np.ndarray, power: float, n: int
) -> float:
    """Whether the part's side of an edge looks as it was taught, and is lit about like the rest."""
    error = shading = brightness = texture = weights = 1e-6
    for c in range(3):
        gain, least, most = colours[0, c] / colours[1, c], 255.0, 0.0
        for place in range(INNER, LENGTH):
            value, weight = taught[place, c, n], taught[place, OPACITY, n] / 255
            error += weight * (seen[place, c, n] - expected[place, c, n]) ** 2
            shading += weight * (seen[place, c, n] - gain * value) ** 2
            least, most, weights = min(least, value), max(most, value), weights + weight / 3
        brightness += (gain * taught[INNER + 1, c, n] + seen[INNER + 1, c, n]) ** 2 / 4
        texture += (gain * (most - least)) ** 2
    alike = _small(error / weights / (_SURFACE_ERROR + _SURFACE_ERROR_PER_POWER * power + texture))
    return alike * _small(shading / weights / (_SHADING_ERROR + _SHADING_ERROR_PER_BRIGHTNESS * brightness))


@inlined
def _usual_light(colours: np.ndarray, tinted: bool) -> float:
    """From 0 to 1: whether another light explains how the surface's colour differs from the taught one."""
    least, most, ours, theirs = np.inf, -np.inf, GLARE, GLARE
    for c in range(3):
        change = np.log((colours[0, c] + GLARE) / (colours[1, c] + GLARE))
        least, most = min(least, change), max(most, change)
        ours, theirs = ours + LUMA[c] * colours[0, c], theirs + LUMA[c] * colours[1, c]
    excess = tinted * max(most - least - _USUAL_TINT, 0) + max(abs(np.log(ours / theirs)) - _USUAL_GAIN, 0)
    return max(1 - _LOSS_PER_CHANGE * excess, 0)


@kernel
def _by_picture(
    seen: np.ndarray, taught: np.ndarray, tinted: bool, shares: np.ndarray, unbroken: np.ndarray
) -> None:
    """An edge is there if it has contrast, and the part's side of it looks as it was taught."""
    colours = surface_colours(seen, taught)
    expected, light = expected_profiles(seen, taught, colours), _usual_light(colours, tinted)
    for n in range(len(shares)):
        power = beyond = 0.0
        for c in range(3):
            power += rise(expected, 2, c, n) ** 2
            for place in range(OUTER + 1):
                beyond += (seen[place, c, n] - seen[INNER + 1, c, n]) ** 2 / (OUTER + 1)
        surface = _surface(seen, expected, taught, colours, power, n)
        misfit = _edge_error(seen, expected, taught, n) / (_EDGE_ERROR + _EDGE_ERROR_PER_POWER * power)
        edge = (1 - _small(power / _FAINT_POWER)) * _small(misfit)
        shares[n] = surface * edge * light
        unbroken[n] = surface * _small(beyond / _SAME_SURFACE_ERROR) * (taught[OUTER, OPACITY, n] < 128)


@kernel
def presences(
    scene: Scene, picture: Picture, edges: np.ndarray, poses: np.ndarray, step: float
) -> tuple[np.ndarray, np.ndarray]:
    """[pose, edge], from 0 to 1: whether an edge is there, and whether the surface goes on unbroken instead.

    An edge that is neither is hidden. The poses are of about one size; `step` is a share of that, and their
    accuracy. Without a picture, any edge that runs the right way counts.
    """
    shares, side_px, known = np.empty((len(poses), edges.shape[1])), poses[0, 2], len(picture.pixels) > 0
    unbroken = np.zeros(shares.shape)
    step_px = max(1.0, step * side_px, 0.8 * side_px / picture.pose[2])
    taught = (
        taught_profiles(picture, edges, step_px / side_px, scene.grey)
        if known
        else np.empty((0, 0, 0), np.float32)
    )
    for index, own in enumerate(shares):
        points = placed(edges, poses[index], edges.shape[1])
        if known:
            _by_picture(
                seen_profiles(scene, points, step_px, 3)[0], taught, scene.tinted, own, unbroken[index]
            )
        else:
            for n, offset_px in enumerate(find_edges(scene.pixels, scene.octaves, points, step_px, 1)[0]):
                own[n] = max(0.0, 1 - (offset_px / (2 * step_px)) ** 2)
        for n in range(len(own)):
            if not within(scene.octaves, points, n, step_px):
                own[n] = unbroken[index, n] = 0
    return shares, unbroken


def weighed(
    scene: Scene, picture: Picture, witnesses: Witnesses, pose: np.ndarray, found_share: float
) -> tuple[float, float, float]:
    """A fit's support, evidence and unbroken share, as in `Fit`.

    `found_share` is that of the edges which the fit found. The evidence is capped, so that the judge can veto
    a look-alike.
    """

    def at(step: float, discount: float) -> tuple[float, np.ndarray, np.ndarray]:
        (shares,), (unbroken,) = presences(scene, picture, witnesses.points, pose[None], step)
        loss = discount + min(_LOSS_PER_UNBROKEN * float(unbroken @ witnesses.weights), _MOST_LOSS)
        present = float(shares @ witnesses.weights)
        return max(_FOUND_WEIGHT * found_share + (1 - _FOUND_WEIGHT) * present - loss, 0.0), shares, unbroken

    support, shares, unbroken = at(FIT_ACCURACY, 0.0)
    if len(picture.pixels) and found_share > support + _BLURRED_LEAD:
        afar = at(_BLURRED_STEPS * max(FIT_ACCURACY, 1 / pose[2]), _BLURRED_LOSS)
        support, shares, unbroken = afar if afar[0] > support else (support, shares, unbroken)
    chance = np.interp(witnesses.lines, _LINES, _CHANCE if len(picture.pixels) else _CHANCE_WITHOUT_PICTURE)
    evidence = min(_EVIDENCE_PER_SUPPORT * (support - float(chance)), _MOST_EVIDENCE)
    # Discs and rectangles are everywhere, so print must be there too, and a hole be there or be hidden.
    if evidence > 0 and witnesses.inner.sum() >= _LEAST_INNER_EDGES:
        hidden = (1 - shares - unbroken) * ~witnesses.points[4:].any(axis=0) * bool(len(picture.pixels))
        inner = float((shares + _LIKELY_PRESENCE * hidden)[witnesses.inner].mean())
        evidence *= min(max((inner - _CHANCE_PRESENCE) / (_LIKELY_PRESENCE - _CHANCE_PRESENCE), 0), 1)
    return support, max(evidence, 0.0), float(unbroken @ witnesses.weights)
