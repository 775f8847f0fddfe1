"""What the public API takes from the inner packages."""

import numpy as np

from acquisition import images
from acquisition.folders import PathName, as_path
from engine.detection import Detection
from engine.errors import InputError
from engine.examples import View
from rigs.errors import DeviceTimeout, RigError

__all__ = ["Detection", "DeviceTimeout", "InputError", "RigError", "View", "read_image"]


def read_image(path: PathName) -> np.ndarray:
    """An image file as upright BGR uint8, whatever its depth, colour space or EXIF rotation."""
    return images.read_image(as_path(path, "image file"))
