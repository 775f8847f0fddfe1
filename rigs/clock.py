"""The time that devices live in. A simulated rig brings a faster clock of its own."""

import time


class Clock:
    """For waiting on physical things: a plate that wobbles, a lamp that fades.

    Deadlines do not use it. They guard against silence, and always run on real time.
    """

    def now_s(self) -> float:
        return time.monotonic()

    def sleep(self, duration_s: float) -> None:
        time.sleep(max(0.0, duration_s))
