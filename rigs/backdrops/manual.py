"""A light and a dark card or cloth that a person swaps."""

from collections.abc import Callable

import numpy as np

from rigs.backdrops.base import Backdrop
from rigs.device import Device
from rigs.person import Chore


class ManualBackdrop(Backdrop):
    by_hand = True
    Settings = Device.Settings  # type: ignore[assignment]  # cards show no photos

    def _show(self, name: str, picture: Callable[[], np.ndarray]) -> None:
        self.bench.person.ask_to(Chore(f"Put up the {name} backdrop.", "card", name))
