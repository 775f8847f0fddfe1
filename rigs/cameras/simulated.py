"""The USB camera driver, on a simulator's camera instead of OpenCV's."""

import numpy as np

from rigs.cameras.opencv import UsbCamera
from rigs.simulator_link import SimulatorLink


class _SimulatedCapture:
    """The part of `cv2.VideoCapture` that the driver uses."""

    def __init__(self, simulator: SimulatorLink) -> None:
        self._call = simulator.call

    def getBackendName(self) -> str:
        return "V4L2"

    def get(self, key: int) -> float:
        return self._call("get", key)

    def set(self, key: int, value: float) -> bool:
        return self._call("set", key, value)

    def grab(self) -> bool:
        return self._call("grab")

    def retrieve(self) -> tuple[bool, np.ndarray]:
        return True, self._call("retrieve")

    def release(self) -> None:
        """Opening it again starts it afresh."""


class SimulatedCamera(UsbCamera):
    def _new_capture(self) -> _SimulatedCapture:
        if self.bench.simulator is None:
            raise self._error("a simulated camera needs the [simulator] table that `bananarig sim` writes.")
        if not self.bench.simulator.call("open"):
            raise self._error("it cannot be opened.")
        return _SimulatedCapture(self.bench.simulator)
