"""What a plug-in needs to add a device. docs/rig-file.md has an example."""

from rigs.backdrops.base import Backdrop
from rigs.cameras.base import Camera
from rigs.errors import DeviceError, DeviceTimeout
from rigs.lights.base import Lights
from rigs.turntables.base import Turntable

__all__ = ["Backdrop", "Camera", "DeviceError", "DeviceTimeout", "Lights", "Turntable"]
