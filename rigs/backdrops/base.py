"""The contract of a backdrop."""

from collections.abc import Callable

import numpy as np

from rigs.device import Device, RigPath


class Backdrop(Device):
    kind = "backdrop"

    class Settings(Device.Settings):
        photos: RigPath | None = None
        """A folder of photos to show. Without it, the pictures are generated patterns."""

    shown: str | None = None

    def show(self, name: str, picture: Callable[[], np.ndarray]) -> None:
        """Show the BGR picture that `picture` makes. The same name always stands for the same picture."""
        self._check_open()
        if name != self.shown:
            self.shown = None
            self._show(name, picture)
            self.shown = name

    def _show(self, name: str, picture: Callable[[], np.ndarray]) -> None:
        raise NotImplementedError
