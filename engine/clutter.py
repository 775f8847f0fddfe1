"""Generated clutter: pictures with the statistics of real scenes, for learning what is not the object."""

import string
from collections.abc import Iterator, Sequence
from functools import cache

import cv2
import numpy as np

_LETTERS = string.ascii_letters + string.digits
_SOLID_SHARE, _FOLIAGE_SHARE = 0.6, 0.3
_THING_SHARE, _THING_RADII_PX = 0.25, (14, 36)
"""Shapes about as large as an object is searched for, which the power law alone makes too rare."""
_SQUARE = np.array([[[-1.0, -1], [1, -1], [1, 1], [-1, 1]]])


def cloud(rng: np.random.Generator, size: tuple[int, int], roughness: float = 0.6) -> np.ndarray:
    """Noise with detail at every scale, as float32 of unit spread; `roughness` weighs the finer ones."""
    field, weight = rng.standard_normal((3, 3), np.float32), 1.0
    while 2 * len(field) < max(size):
        weight *= roughness
        field = cv2.pyrUp(field)
        field += weight * rng.standard_normal(field.shape, np.float32)
    field = cv2.resize(field, size, interpolation=cv2.INTER_LINEAR)
    return (field - field.mean()) / (field.std() + 1e-6)


def _colours(rng: np.random.Generator, count: int, palette: np.ndarray | None) -> np.ndarray:
    """Mostly dull colours around one cast, a few vivid ones, and some from the palette."""
    brightness = 255 * rng.beta(1.0, rng.uniform(0.8, 2.0), (count, 1))
    vividness = rng.uniform(0.2, 1.0) * rng.choice([0.08, 0.25, 0.9], (count, 1), p=[0.4, 0.35, 0.25])
    warmth = rng.normal(0.1, 0.15) + vividness * rng.normal(0.3, 0.8, (count, 1))
    colours = brightness * np.exp(warmth * [-1, 0, 0.7] + 0.7 * vividness * rng.standard_normal((count, 3)))
    if palette is not None:
        borrowed = rng.random(count) < rng.uniform(0.1, 0.6)
        picks = palette[rng.integers(len(palette), size=count)] * rng.uniform(0.7, 1.25, (count, 1))
        colours[borrowed] = picks[borrowed]
    return np.clip(colours, 0, 255)


def blob_outline(rng: np.random.Generator) -> np.ndarray:
    """A closed outline within the unit circle: angular, or smooth with a few lobes."""
    if rng.random() < 0.4:
        corners = rng.integers(3, 8)
        angles = (np.arange(corners) + rng.uniform(-0.3, 0.3, corners)) * 2 * np.pi / corners
        radii = rng.uniform(0.7, 1, corners)
    else:
        angles, lobes = np.linspace(0, 2 * np.pi, 40, endpoint=False), np.arange(2, 7)[:, None]
        waves = (
            rng.normal(0, rng.uniform(0, 0.5), (5, 1))
            / lobes
            * np.cos(lobes * angles + rng.uniform(0, 7, (5, 1)))
        )
        radii = np.exp(waves.sum(axis=0))
    return np.stack([np.cos(angles), np.sin(angles)], axis=1) * (radii / radii.max())[:, None]


def _relief(rng: np.random.Generator, outline: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """Parts of an outline and their brightness, which make it look solid: flat faces, a bulge or a hollow."""
    x, y, first, second, kind = rng.uniform(-0.45, 0.45, 5).tolist()
    corners = outline.shape[1]
    if corners < 10:
        for tint, start in (0.8 + first, 0), (0.8 + second, corners // 3):
            face = outline[:, start : start + max(corners // 3, 1) + 2].copy()
            face[0, -1] = x, y
            yield face, tint
    elif kind > 0.2:
        yield outline * (0.7 + first / 2), 0.5 + second
    else:
        for step in range(4):
            yield (outline - (x, y)) * (1 - step / 5) + (x, y), 0.65 + step * (0.15 + first / 5)


def _draw_leaf(
    image: np.ndarray,
    rng: np.random.Generator,
    kind: float,
    place: np.ndarray,
    colour: Sequence[float],
    outline: np.ndarray,
) -> None:
    """One shape. `place` takes its points, which lie within ±1, to the image."""

    def at(points: np.ndarray) -> np.ndarray:
        return cv2.transform(points, place).astype(np.int32)

    radius = max(map(abs, place[:, 0].tolist()))
    if kind < 0.66:
        points = outline if kind < 0.42 else _SQUARE
        cv2.fillPoly(image, at(points), colour)
        if radius > 9 and rng.random() < _SOLID_SHARE:
            for part, tint in _relief(rng, points):
                cv2.fillPoly(image, at(part), [value * tint for value in colour])
        return
    thickness = 1 + int(radius * 0.12 * rng.random() ** 2)
    if kind < 0.76:
        cv2.polylines(image, at(_SQUARE[:, :2] * 3), False, colour, thickness)
    elif kind < 0.86:
        points = _SQUARE if kind < 0.8 else outline[:, : rng.integers(3, 60)]
        cv2.polylines(image, at(points), kind < 0.8, colour, thickness)
    elif kind < 0.93:  # slats, keys or windows
        across, down = int(rng.integers(2, 9)), (1, 1, 2, 4)[rng.integers(4)]
        cells = np.indices((across, down)).T.reshape(-1, 1, 2)
        tiles = (2 * cells + 1 + _SQUARE * rng.uniform(0.3, 0.85)) / (across, down) - 1
        cv2.fillPoly(image, at(1.5 * tiles), colour)
    else:
        text = "".join(_LETTERS[i] for i in rng.integers(len(_LETTERS), size=rng.integers(2, 9)))
        corner, font = place[:, 2].astype(int).tolist(), int(rng.integers(4))
        cv2.putText(image, text, corner, font, min(radius, 50) / 22, colour, thickness)


@cache
def _outlines() -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [blob_outline(rng)[None] for _ in range(200)]


def clutter_image(
    rng: np.random.Generator, size: tuple[int, int] = (640, 480), palette: np.ndarray | None = None
) -> np.ndarray:
    """A BGR "dead leaves" picture of `size` (width, height): shapes of all sizes that hide one another.

    Layers further back are more blurred and shaded, as in a photo. `palette` holds BGR colours to borrow.
    """
    count = int(size[0] * size[1] / rng.uniform(250, 900)) + 8
    radii = np.minimum(4 / rng.random(count) ** rng.uniform(0.6, 0.9), 0.45 * max(size))
    radii[: count // 25 + 3] = rng.uniform(0.12, 0.45, count // 25 + 3) * max(size)
    things = int(_THING_SHARE * count)
    radii[count - things :] = rng.uniform(*_THING_RADII_PX, things)
    radii = radii[np.argsort(-radii * np.exp(rng.normal(0, 0.5, count)))]
    # Things made by people stand mostly upright.
    upright = rng.random(count) < rng.random()
    angles = np.where(
        upright,
        rng.integers(2, size=count) * np.pi / 2 + rng.normal(0, 0.04, count),
        rng.uniform(0, 7, count),
    )
    cosine, sine, slim = np.cos(angles), np.sin(angles), rng.uniform(0.25, 1, count)
    x, y = (rng.random((count, 2)) * size).T
    across, down = radii * cosine, radii * sine
    places = np.array([[across, -down * slim, x], [down, across * slim, y]]).transpose(2, 0, 1).copy()
    kinds, colours = rng.random(count).tolist(), _colours(rng, count, palette).tolist()
    outlines = [_outlines()[i] for i in rng.integers(len(_outlines()), size=count)]
    image = np.full((size[1], size[0], 3), colours[-1], np.uint8)
    for layer, leaves in enumerate(np.split(np.arange(count), [count // 5, count // 2])):
        for i in leaves.tolist():
            _draw_leaf(image, rng, kinds[i], places[i], colours[i], outlines[i])
        shade = 1 + rng.uniform(0.03, 0.2) * cloud(rng, size, rng.uniform(0.5, 1.0))
        if layer == 1 and rng.random() < _FOLIAGE_SHARE:
            dapples = np.sign(cloud(rng, size, rng.uniform(1.1, 1.6)) - rng.uniform(0, 0.7))
            shade *= np.where(
                cloud(rng, size, 0.5) > 0.2, 0.7 + np.float32(rng.uniform(0.3, 0.6)) * dapples, 1
            )
        image = cv2.multiply(image, cv2.merge([shade] * 3), dtype=cv2.CV_8U)
        image = cv2.GaussianBlur(image, (7 - 2 * layer,) * 2, rng.uniform(0.4, 1.8 - 0.5 * layer))
    return image
