"""What the public API takes from the inner packages."""

from pathlib import Path

import numpy as np

from acquisition import images
from bananarig.model import PathName
from engine.detection import Detection
from engine.errors import InputError
from engine.examples import View
from rigs.errors import DeviceTimeout, RigError

__all__ = ["Detection", "DeviceTimeout", "InputError", "RigError", "View", "read_image"]


def read_image(path: PathName) -> np.ndarray:
    """An image file as upright BGR uint8, whatever its depth, colour space or EXIF rotation."""
    return images.read_image(Path(path))
