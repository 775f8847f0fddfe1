"""The error for anything wrong with what a user gave us."""


class InputError(ValueError):
    """A file, array or setting cannot be used. The message names it and the cause."""
