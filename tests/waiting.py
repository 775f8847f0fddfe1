"""Waiting for another thread or process, however loaded the machine is."""

import socket
import time


def until(attempt, timeout_s=60):
    """The first true result of `attempt`."""
    deadline = time.monotonic() + timeout_s
    while not (result := attempt()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return result


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"
