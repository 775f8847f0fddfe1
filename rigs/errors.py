"""What can go wrong with a rig. Each message says who failed, what was seen and what to try."""


class RigError(Exception):
    """A rig file, an address or a device cannot be used."""


class DeviceError(RigError):
    """A device refused a command, reported a fault or was lost."""


class DeviceTimeout(DeviceError):
    """A device did not answer before its deadline."""
