"""Drawn objects whose every point is known."""

import cv2
import numpy as np

from engine.clutter import clutter_image
from engine.examples import Example, ObjectExamples, View

BOX = (20.0, 20.0, 120.0, 120.0)
FACE_NAMES = ("one_eye", "other_eye", "nose", "mouth")


def face(turn=0.0, eyes_apart=24.0, mouth_drop=30.0, glasses=False):
    """A round face whose features move sideways with `turn`."""
    image, mask = np.full((160, 160, 3), 190, np.uint8), np.zeros((160, 160), np.uint8)
    cv2.circle(mask, (80, 80), 60, 255, -1, cv2.LINE_AA)
    marks = np.array([[-eyes_apart, -20], [eyes_apart, -20], [turn / 2, 5], [0, mouth_drop]]) + np.array(
        [80 + turn, 80]
    )
    (*eyes, nose, mouth), dark = marks.astype(int), (30, 30, 30)
    for eye in eyes:
        cv2.circle(image, eye, 7, dark, -1, cv2.LINE_AA)
        if glasses:
            cv2.rectangle(image, eye - 15, eye + 15, dark, 4)
    cv2.line(image, nose - (0, 9), nose + np.array([0, 7]), dark, 4, cv2.LINE_AA)
    cv2.ellipse(image, mouth, (18, 5), 0, 0, 360, dark, -1, cv2.LINE_AA)
    return Example(image, BOX, mask, marks + 0.5)


def faces(name="face", turn=0.0, count=10):
    rng = np.random.default_rng(0)
    examples = [face(turn, rng.uniform(21, 27), rng.uniform(27, 33)) for _ in range(count)]
    return ObjectExamples(name, examples, landmark_names=FACE_NAMES)


def can(angle_deg):
    image, mask = np.full((160, 160, 3), 200, np.uint8), np.zeros((160, 160), np.uint8)
    mask[20:140, 48:112], image[30:38] = 255, 60
    return Example(image, (48.0, 20.0, 64.0, 120.0), mask, view=View(angle_deg))


def toy(angle_deg):
    """Balls and rods around an upright axis, so that every view differs."""
    image, mask = np.full((160, 160, 3), 170, np.uint8), np.zeros((160, 160), np.uint8)
    cv2.line(mask, (80, 24), (80, 136), 255, 14)
    for height, phase_deg, radius in ((34, 0, 12), (66, 80, 9), (96, 200, 13), (124, 310, 10)):
        centre = round(80 + 42 * np.cos(np.radians(angle_deg + phase_deg))), height
        cv2.line(mask, (80, height), centre, 255, 7)
        cv2.circle(mask, centre, radius, 255, -1)
        cv2.circle(image, centre, radius - 4, (40, 40, 40), -1)
    return Example(image, tuple(map(float, cv2.boundingRect(mask))), mask, view=View(angle_deg))


def turntable(draw, step_deg=30):
    return ObjectExamples(draw.__name__, [draw(angle) for angle in range(0, 360, step_deg)])


def clutter(seed=5, size=(240, 200)):
    return clutter_image(np.random.default_rng(seed), size)


def place(example, image, centre, side_px, roll_deg=0.0):
    """The image with the example's box centred there, and its landmarks there."""
    x, y, width, height = example.box
    linear = cv2.getRotationMatrix2D((0, 0), roll_deg, side_px / max(width, height))[:, :2]
    shift = centre - linear @ (x + width / 2, y + height / 2)
    matrix = np.column_stack([linear, shift + linear.sum(axis=1) / 2 - 0.5])
    colours, opacity = (
        cv2.warpAffine(cv2.GaussianBlur(plane, (0, 0), 0.8), matrix, image.shape[1::-1])
        for plane in (example.image, example.mask)
    )
    scene = (image + opacity[..., None] / 255 * (colours.astype(float) - image)).astype(np.uint8)
    return scene, None if example.landmarks is None else example.landmarks @ linear.T + shift
