"""Lamps that a person switches."""

from pydantic import Field

from rigs.lights.base import MAX_LAMPS, Lights
from rigs.person import Chore


class ManualLights(Lights):
    by_hand = True

    class Settings(Lights.Settings):
        lamps: list[str] = Field(default=["the lamp"], min_length=1, max_length=MAX_LAMPS)
        """What the prompts call them."""

        @property
        def lamp_names(self) -> list[str]:
            return self.lamps

    def _set(self, levels: tuple[float, ...]) -> None:
        switches = [
            f"{name} {'on' if level else 'off'}"
            for index, (name, level) in enumerate(zip(self.settings.lamps, levels, strict=True))
            if self.levels is None or bool(level) != bool(self.levels[index])
        ]
        if switches:
            self.bench.person.ask_to(Chore(f"Switch {' and '.join(switches)}.", "lamps", levels))

    def _close(self) -> None:
        """Nobody is kept waiting for the switch."""
