"""The built-in subject: a can of banana soda whose print differs all round."""

import cv2
import numpy as np

from firmware_sim.scene.subjects import MeshSubject

_PRINT_SIZE = (1024, 600)
_LID_ROWS = 24
_NAVY, _YELLOW, _CREAM = (96, 44, 20), (40, 205, 250), (215, 240, 248)
_CORAL, _TEAL, _BROWN, _METAL = (70, 80, 232), (150, 160, 20), (25, 55, 90), (190, 186, 182)
# Radius and height in mm, from the middle of the base to the middle of the lid.
_PROFILE = [(0, 0), (26, 0), (31, 3), (33, 8), (33, 12), (33, 99), (33, 103), (31, 108), (27, 113), (28, 115)]
_LID = [(26, 115), (25, 111), (12, 111), (11, 112), (0, 112)]


def built_in_can() -> MeshSubject:
    sides = 64
    radius, height = np.array(_PROFILE + _LID, float).T
    turns = np.linspace(0, 1, sides + 1)[:, None]
    angle = 2 * np.pi * (turns - 0.25)  # the first half of the print faces the camera at angle 0
    vertices = np.stack(np.broadcast_arrays(radius * np.sin(angle), -radius * np.cos(angle), height), axis=-1)
    rows = _LID_ROWS + (1 - height / 115) * (_PRINT_SIZE[1] - _LID_ROWS - 1)
    rows[len(_PROFILE) :] = np.linspace(_LID_ROWS, 1, len(_LID))
    paint = np.stack(np.broadcast_arrays(turns * (_PRINT_SIZE[0] - 1), rows), axis=-1)
    number = np.arange(paint.size // 2).reshape(sides + 1, -1)
    a, b, c, d = number[:-1, :-1], number[1:, :-1], number[:-1, 1:], number[1:, 1:]
    faces = np.concatenate([np.stack([a, b, c], axis=-1), np.stack([b, d, c], axis=-1)]).reshape(-1, 3)
    texture = cv2.cvtColor(cv2.GaussianBlur(_print(), (0, 0), 0.8), cv2.COLOR_BGR2BGRA)
    return MeshSubject(vertices.reshape(-1, 3), faces, paint.reshape(-1, 2), texture, 0.6, lies_on_side=True)


def _print() -> np.ndarray:
    width, height = _PRINT_SIZE
    sheet = np.full((height, width, 3), _NAVY, np.uint8)

    def shape(x: np.ndarray, y: np.ndarray, colour: tuple[int, int, int]) -> None:
        cv2.fillPoly(sheet, [np.rint(np.stack([x, y], axis=1) * 16).astype(np.int32)], colour, cv2.LINE_AA, 4)

    def write(text: str, x: int, y: int, text_width: int, colour: tuple[int, int, int]) -> None:
        ink = np.zeros((120, 80 * len(text)), np.uint8)
        cv2.putText(ink, text, (10, 90), cv2.FONT_HERSHEY_DUPLEX, 2.5, 255, 6, cv2.LINE_AA)
        left, top, wide, high = cv2.boundingRect(ink)
        size = (text_width, round(1.25 * high * text_width / wide))
        ink = cv2.resize(ink[top : top + high, left : left + wide], size, interpolation=cv2.INTER_AREA)
        under = sheet[y : y + size[1], x - text_width // 2 :][:, :text_width]
        under[:] = under + ink[..., None] / 255 * (np.array(colour) - under)

    x = np.linspace(0, width, 200)
    for level, phase, colour in ((455, 0.0, _TEAL), (505, 2.0, _CORAL)):
        wave = level + 22 * np.sin(6 * np.pi * x / width + phase) + 12 * np.sin(2 * np.pi * x / width)
        shape(np.append(x, [width, 0]), np.append(wave, [height, height]), colour)
    cv2.rectangle(sheet, (0, 0), (width, 84), _YELLOW, cv2.FILLED)

    cv2.circle(sheet, (256, 320), 118, _CORAL, cv2.FILLED, cv2.LINE_AA)
    along = np.linspace(-0.25, 2.0, 40)
    girth = 30 * np.sin(np.linspace(0.12, np.pi - 0.12, 40)) ** 0.6
    for margin, colour in ((6, _BROWN), (0, _YELLOW)):
        angle, reach = np.append(along, along[::-1]), 135 + np.append(girth + margin, -girth[::-1] - margin)
        shape(200 + reach * np.cos(angle), 240 + reach * np.sin(angle), colour)
    cv2.line(sheet, (331, 208), (322, 186), _BROWN, 16, cv2.LINE_AA)
    write("BANANA", 256, 108, 290, _CREAM)
    write("soda", 256, 492, 150, _CREAM)

    spikes = np.arange(24)
    reach = np.where(spikes % 2, 58, 92)
    shape(560 + reach * np.cos(spikes * np.pi / 12), 220 + reach * np.sin(spikes * np.pi / 12), _YELLOW)
    write("No.1", 560, 200, 92, _NAVY)
    write("330 ml", 560, 350, 150, _CREAM)

    cv2.rectangle(sheet, (700, 120), (860, 410), _CREAM, cv2.FILLED)
    write("FACTS", 780, 134, 126, _CORAL)
    rng = np.random.default_rng(1)
    for row in range(190, 290, 20):
        cv2.line(sheet, (716, row), (int(rng.integers(770, 846)), row), _NAVY, 6)
    for column in range(718, 840, 11):
        cv2.rectangle(sheet, (column, 305), (column + int(rng.integers(2, 8)), 392), (20, 20, 20), cv2.FILLED)
    for index, row in enumerate(range(130, 420, 48)):
        center = (965 + int(32 * np.sin(index * 2.2)), row)
        cv2.circle(sheet, center, 26 - 3 * index, (_CREAM, _YELLOW, _TEAL)[index % 3], 7, cv2.LINE_AA)

    sheet[: _LID_ROWS + 16] = sheet[-22:] = _METAL
    sheet[10:19, 190:322] = (60, 58, 56)  # the opening in the lid
    return sheet
