"""The error for a simulation that cannot be set up."""


class SimulatorError(ValueError):
    """The object to simulate, or a setting, cannot be used. The message names it and the cause."""
