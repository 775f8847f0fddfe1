"""Drawn parts, and scenes that show them at known poses."""

from types import SimpleNamespace

import cv2
import numpy as np

from acquisition.masks import mask_box
from engine.examples import Example
from engine.pixels import Atlas
from engine.refining.shapes import learn_shapes


def drawn(corners, holes=(), notch=None):
    """The opacity of a part in a picture of 140 px, from measures at 10 × that."""
    opacity = np.zeros((1400, 1400), np.uint8)
    cv2.fillPoly(opacity, [np.int32(corners)], 255)
    for x, y, radius in holes:
        cv2.circle(opacity, (x, y), radius, 0, cv2.FILLED)
    if notch:
        cv2.rectangle(opacity, *notch, 0, cv2.FILLED)
    return cv2.resize(opacity, (140, 140), interpolation=cv2.INTER_AREA)


def wheel(tooth):
    angles = np.linspace(0, 2 * np.pi, 900)
    radii = 600 - tooth + tooth * np.clip(2 * np.sin(12 * angles), -1, 1)
    return 700 + (radii * [np.cos(angles), np.sin(angles)]).T


BRACKET = drawn(
    [(100, 200), (1300, 200), (1300, 500), (550, 650), (550, 1200), (100, 1200)],
    [(320, 420, 110), (320, 980, 80)],
)
GEAR = drawn(wheel(60), [(700, 700, 200)], ((700, 630), (1020, 770)))
WASHER = drawn(wheel(0), [(700, 700, 300)], ((1150, 600), (1400, 800)))
TRIANGLE = drawn([(50, 250), (1350, 250), (330, 1100)])
HEX_KEY = drawn([(40, 500), (1360, 500), (1360, 950), (1270, 950), (1270, 590), (40, 590)])
DISC = drawn(wheel(0))


def shapes_of(opacity, colours=200, mirrored=False):
    example = Example(np.full((*opacity.shape, 3), colours, np.uint8), mask_box(opacity), opacity)
    one_view = SimpleNamespace(
        arrays=SimpleNamespace(members=[0]), example=lambda _: 0, mirrored=lambda _: mirrored
    )
    return learn_shapes([example], one_view)


def scene(opacity, poses, seed=0, colours=200, blotch_px=10, brightest=150, blur_px=0.1, hidden=None):
    """An atlas of the part at each pose, on blotches and with noise. `hidden` is a disc in front."""
    rng, (x, y, width, height) = np.random.default_rng(seed), mask_box(opacity)
    blotches = rng.uniform(0, brightest, (300 // blotch_px, 400 // blotch_px, 3))
    image, share = cv2.resize(blotches, (400, 300), interpolation=cv2.INTER_CUBIC), opacity[..., None] / 255
    layer = np.dstack([np.full((*opacity.shape, 3), colours) * share, share])
    for *centre, side_px, roll_deg in poses:
        matrix = cv2.getRotationMatrix2D((0, 0), roll_deg, 4 * side_px / max(width, height))
        matrix[:, 2] = (
            4 * np.array(centre) - 0.5 - matrix[:, :2] @ (x + width / 2 - 0.5, y + height / 2 - 0.5)
        )
        moved = cv2.resize(
            cv2.warpAffine(layer, matrix, (1600, 1200)), (400, 300), interpolation=cv2.INTER_AREA
        )
        image = image * (1 - moved[..., 3:]) + moved[..., :3]
    if hidden:
        cv2.circle(image, hidden[:2], hidden[2], (30, 90, 60), cv2.FILLED)
    image = cv2.GaussianBlur(image, (0, 0), blur_px)
    return Atlas([np.clip(rng.normal(image, 3), 0, 255).astype(np.uint8)])
