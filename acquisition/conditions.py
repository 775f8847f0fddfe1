"""What changes around the object while it stands still: the backdrop and the lamps.

Screen pictures come in pairs that differ strongly at every pixel. Both are shown under the same light, so
that within the screen only the object stays as it was. The light changes from pair to pair, which moves the
shadows.
"""

from collections.abc import Sequence
from typing import Annotated, Literal

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from engine.errors import InputError

BackdropKind = Literal["screen", "manual", "none"]

PAIRS = 3
SCREEN_BACKDROPS = tuple(f"{pair + 1}{side}" for pair in range(PAIRS) for side in "ab")
MANUAL_BACKDROPS = ("light", "dark")
"""Two cards or cloths that a person swaps."""


class Condition(BaseModel):
    """One setting of backdrop and lamps."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    backdrop: str | None = None
    """One of `SCREEN_BACKDROPS` or `MANUAL_BACKDROPS`; None where the backdrop cannot be changed."""
    lamps: tuple[Annotated[float, Field(ge=0, le=1)], ...] = ()
    """The level of each lamp, from 0 to 1."""


def default_conditions(
    lamp_count: int, backdrop: BackdropKind = "screen", dimmable: bool = True
) -> tuple[Condition, ...]:
    """Six conditions for a rig with a screen, and as many as differ for a simpler one.

    The first is the brightest. Lamps that are not `dimmable`, such as those switched by hand, get only the
    levels 0 and 1, and fewer settings.
    """
    lightings = _lightings(lamp_count, dimmable)
    if backdrop == "screen":
        return tuple(
            Condition(backdrop=name, lamps=lightings[index // 2 * len(lightings) // PAIRS])
            for index, name in enumerate(SCREEN_BACKDROPS)
        )
    names = MANUAL_BACKDROPS if backdrop == "manual" else (None,)
    return tuple(Condition(backdrop=name, lamps=lamps) for lamps in lightings for name in names)


def _lightings(lamp_count: int, dimmable: bool) -> list[tuple[float, ...]]:
    """All lamps, then with some left out: subtracting the frames gives the light of those lamps alone.

    Lamps are fully on or off where possible, since dimmed LEDs flicker.
    """
    if lamp_count == 0:
        return [()]
    if lamp_count == 1:
        return [(1.0,), (0.6,), (0.2,)] if dimmable else [(1.0,), (0.0,)]
    first_half = tuple(float(lamp < lamp_count / 2) for lamp in range(lamp_count))
    second_half = tuple(1 - level for level in first_half)
    return [(1.0,) * lamp_count, first_half, second_half][: 3 if dimmable else 2]


def backdrop_picture(
    name: str, size: tuple[int, int] = (1280, 720), photos: Sequence[np.ndarray] = ()
) -> np.ndarray:
    """The BGR picture, `size` wide and high, that a screen shows for one of `SCREEN_BACKDROPS`.

    With `photos`, each pair is a photo and its counterpart, half the range of brightness away in every
    channel. The first pair is always a pattern: it has no edges, so it tolerates blur and a drifting camera.
    """
    if name not in SCREEN_BACKDROPS:
        raise InputError(f"A screen has no backdrop {name!r}; it has {', '.join(SCREEN_BACKDROPS)}.")
    pair, is_second = divmod(SCREEN_BACKDROPS.index(name), 2)
    if photos and pair > 0:
        return _filling(photos[(pair - 1) % len(photos)], size) ^ np.uint8(128 * is_second)
    # Opposite hues are equally far apart everywhere, and throw nearly the same light on the object.
    turns = np.arange(256)[:, None] / 256 + is_second / 2 + np.arange(3) / 3
    palette = np.rint(255 * (0.5 + 0.5 * np.cos(2 * np.pi * turns)) ** 0.75).astype(np.uint8)
    return palette[_hues(pair, size)]


def _hues(pair: int, size: tuple[int, int]) -> np.ndarray:
    """Hue in 256ths of a turn: smooth waves, and from the second pair on, shapes scattered over them."""
    width, height = size
    x, y = np.meshgrid(*(np.linspace(0, 1, side, dtype=np.float32) for side in size), sparse=True)
    turns = 3 * x + (1 - 2 * pair) * y + 0.25 * np.sin(7 * y + pair) + 0.15 * np.sin(11 * x)
    hues = (turns % 1 * 255.99).astype(np.uint8)
    rng = np.random.default_rng(pair)
    for _ in range(90 if pair else 0):
        center, radius = rng.random(2) * size, rng.uniform(0.03, 0.11) * max(width, height)
        corners = int(rng.choice([3, 4, 40]))
        angles = rng.uniform(0, 2 * np.pi) + np.arange(corners) * 2 * np.pi / corners
        outline = center + radius * np.stack([np.cos(angles), np.sin(angles)], axis=1)
        cv2.fillConvexPoly(hues, outline.astype(np.int32), int(rng.integers(256)))
    return hues


def _filling(photo: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The photo's middle, scaled to fill `size` undistorted."""
    height, width = photo.shape[:2]
    shrink = min(width / size[0], height / size[1])
    left, top = int((width - size[0] * shrink) / 2), int((height - size[1] * shrink) / 2)
    return cv2.resize(photo[top : height - top, left : width - left], size, interpolation=cv2.INTER_AREA)
