"""The contract of a lamp controller."""

from collections.abc import Sequence

from rigs.device import Device

MAX_LAMPS = 512


class Lights(Device):
    """One or more lamps, each with a level from 0 to 1. Closing switches them off."""

    kind = "lights"

    class Settings(Device.Settings):
        @property
        def lamp_names(self) -> list[str]:
            return ["lamp"]

    levels: tuple[float, ...] | None = None
    """What the lamps were last told; None before the first time."""

    def set(self, levels: Sequence[float]) -> None:
        """The light may still be fading when this returns."""
        self._check_open()
        count = len(self.settings.lamp_names)
        if len(levels) != count or not all(0 <= level <= 1 for level in levels):
            raise self._error(f"it needs {count} levels from 0 to 1, not {tuple(levels)}.")
        if tuple(levels) != self.levels:
            self._set(tuple(levels))
            self.levels = tuple(levels)

    def _set(self, levels: tuple[float, ...]) -> None:
        raise NotImplementedError

    def _close(self) -> None:
        self._set((0.0,) * len(self.settings.lamp_names))


def distinct(numbers: list[int]) -> list[int]:
    if len(set(numbers)) < len(numbers):
        raise ValueError("a number is listed twice")
    return numbers
