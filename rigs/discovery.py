"""What is plugged into this machine."""

from serial.tools import list_ports

from rigs.cameras.stream import open_capture
from rigs.errors import DeviceError

_CAMERA_INDICES = range(8)


def serial_ports() -> list[str]:
    """None is opened, since that would reset whatever is on it."""
    return [f'port = "{port.device}"  # {port.description}' for port in sorted(list_ports.comports())]


def cameras() -> list[str]:
    found = []
    for index in _CAMERA_INDICES:
        try:
            capture = open_capture(index, timeout_s=5)
        except DeviceError:
            continue
        succeeded, frame = capture.read()
        capture.release()
        if succeeded:
            found.append(f"source = {index}  # {frame.shape[1]} × {frame.shape[0]}")
    return found
