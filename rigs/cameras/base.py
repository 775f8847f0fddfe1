"""The contract of a camera."""

import numpy as np

from rigs.device import Device


class Camera(Device):
    """Frames are BGR, uint8, and all of one size."""

    kind = "camera"
    _shape: tuple[int, ...] | None = None

    def fresh_frame(self, after_s: float = 0.0) -> np.ndarray:
        """A frame whose exposure began at least `after_s` after this call."""
        self._check_open()
        self._skip(after_s)
        return self.next_frame()

    def next_frame(self) -> np.ndarray:
        """A frame later than the last one returned."""
        self._check_open()
        frame = self._read()
        self._shape = self._shape or frame.shape
        if frame.ndim != 3 or frame.shape[2] != 3 or frame.dtype != np.uint8 or min(frame.shape[:2]) < 32:
            raise self._error(f"a frame of shape {frame.shape} and type {frame.dtype} cannot be used.")
        if frame.shape != self._shape:
            raise self._error(f"its frames changed size to {frame.shape[1]} × {frame.shape[0]}.")
        return frame

    def lock(self, values: dict[str, float] | None = None) -> dict[str, float]:
        """Hold exposure, focus and white balance where they are now, or at `values` from an earlier lock.

        Returns, as read back, those that the camera agreed to hold.
        """
        return {}

    def _skip(self, duration_s: float) -> None:
        """Let `duration_s` pass, then drop every frame that was begun so far."""
        raise NotImplementedError

    def _read(self) -> np.ndarray:
        raise NotImplementedError
