"""Exposure, focus and white balance through OpenCV, whose backends each spell them their own way."""

from typing import Any, NamedTuple

import cv2


class _Control(NamedTuple):
    switch: int
    manual: float
    automatic: float
    value: int


_V4L2 = {
    "exposure": _Control(cv2.CAP_PROP_AUTO_EXPOSURE, 1, 3, cv2.CAP_PROP_EXPOSURE),
    "focus": _Control(cv2.CAP_PROP_AUTOFOCUS, 0, 1, cv2.CAP_PROP_FOCUS),
    "white_balance": _Control(cv2.CAP_PROP_AUTO_WB, 0, 1, cv2.CAP_PROP_WB_TEMPERATURE),
}
_DIRECT_SHOW = _V4L2 | {
    "exposure": _Control(cv2.CAP_PROP_AUTO_EXPOSURE, 0, 1, cv2.CAP_PROP_EXPOSURE),
    "white_balance": _Control(cv2.CAP_PROP_AUTO_WB, 0, 1, cv2.CAP_PROP_WHITE_BALANCE_BLUE_U),
}
CONTROL_NAMES = tuple(_V4L2)


class Controls:
    """The controls of one open `cv2.VideoCapture`. On macOS there are none."""

    def __init__(self, capture: Any) -> None:
        self._capture = capture
        backend = capture.getBackendName()
        self._is_v4l2 = backend.startswith("V4L")
        self._controls = _V4L2 if self._is_v4l2 else _DIRECT_SHOW if backend == "DSHOW" else {}

    def hold(self, values: dict[str, float]) -> dict[str, float]:
        """Switch to manual, at `values` or else the present value. Returns what reads back as held."""
        held, capture = {}, self._capture
        for name, control in self._controls.items():
            value = values.get(name, capture.get(control.value))
            # `set` may return True and change nothing. Only V4L2 can read the switch back.
            switched = capture.set(control.switch, control.manual)
            capture.set(control.value, value)
            if switched and (not self._is_v4l2 or capture.get(control.switch) == control.manual):
                held[name] = capture.get(control.value)
        return held

    def release(self, names: list[str]) -> None:
        """A camera keeps its settings after it is closed, which would spoil the next video call."""
        for name in names:
            self._capture.set(self._controls[name].switch, self._controls[name].automatic)

    def scaled_exposure(self, exposure: float, factor: float) -> float:
        """V4L2 counts in 100 µs, and DirectShow in whole powers of two."""
        if self._is_v4l2:
            return max(1, round(exposure * factor))
        return exposure + (factor > 1.5) - (factor < 0.67)
