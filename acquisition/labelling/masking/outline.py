"""From whole pixels to a soft mask: a pixel on the outline is a mix of the colours on either side."""

import cv2
import numpy as np

from acquisition.labelling.masking.screen import ScreenMatte
from acquisition.labelling.masking.stack import BLACK

_AROUND = np.indices((5, 5)).reshape(2, -1, 1) - 2


def soft_mask(solid: np.ndarray, now: np.ndarray, empty: np.ndarray, screen: ScreenMatte) -> np.ndarray:
    """Opacity, uint8. `now` and `empty` are `Stack.lit` with and without the object."""
    now, empty = now.reshape(-1, *solid.shape), empty.reshape(-1, *solid.shape)
    inner, outer = cv2.erode(solid, None), 1 - cv2.dilate(solid, None)
    outline = (inner | outer) == 0
    rows, columns = np.nonzero(outline & ~screen.on_screen)
    around = (
        np.clip(rows + _AROUND[0], 0, len(solid) - 1),
        np.clip(columns + _AROUND[1], 0, solid.shape[1] - 1),
    )
    inside, outside, near = (
        inner[around].astype(np.float32),
        outer[around].astype(np.float32),
        now[:, *around],
    )
    front = (near * inside).sum(axis=1) / np.maximum(inside.sum(axis=0), 1)
    # Behind the outline lies the empty rig, in the shade that the pixels just outside show.
    shade = ((near + BLACK) * outside).sum(axis=1) / (
        ((empty[:, *around] + BLACK) * outside).sum(axis=1) + 1e-9
    )
    back = (empty[:, rows, columns] + BLACK) * shade - BLACK
    power = np.square(front - back).sum(axis=0)
    share = np.clip(((now[:, rows, columns] - back) * (front - back)).sum(axis=0) / (power + 1e-9), 0, 1)
    trust = (
        power
        / (power + 0.003 * np.square(back).sum(axis=0) + 1e-5)
        * inside.any(axis=0)
        * outside.any(axis=0)
    )
    opacity = np.where(
        screen.on_screen, screen.opacity, cv2.GaussianBlur(solid.astype(np.float32), (3, 3), 0.6)
    )
    opacity[rows, columns] += trust * (share - opacity[rows, columns])
    return np.rint(255 * np.where(outline, opacity, solid)).astype(np.uint8)
