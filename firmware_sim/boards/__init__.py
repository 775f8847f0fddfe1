"""Firmware on the far side of a serial port: bytes in, bytes out, and no I/O of its own."""
