"""Where frames wait for their consumer: the newest of each camera, served in turn."""

import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from rigs.zeromq.wire import BadMessage

MAX_CAMERAS = 64
_COMPLAINT_INTERVAL_S = 10.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Frame:
    """One image from one camera. Times are Unix seconds."""

    source: str
    camera: str
    number: int
    """As the sender counts; if it does not, counted here from 0. Skipped frames leave gaps."""
    captured_at: float
    """By the sender's clock; `received_at` if it gave none."""
    received_at: float
    image: np.ndarray = field(repr=False)
    dropped: int = 0
    """How many of this camera's frames a newer one has replaced, so far."""
    decode_s: float = 0.0


@dataclass(frozen=True)
class Arrival:
    """A frame that is not decoded yet."""

    source: str
    camera: str
    decode: Callable[[], np.ndarray]
    number: int | None = None
    captured_at: float | None = None
    release: Callable[[], None] = lambda: None
    """Called once, when the frame is taken or dropped: the cue for a waiting sender."""
    received_at: float = field(default_factory=time.time)


@dataclass
class _Counts:
    arrived: int = 0
    dropped: int = 0


class Inbox:
    """Any number of threads put frames in; one takes them out."""

    def __init__(self) -> None:
        self.rejected = 0
        self.last_rejection = ""
        self._changed = threading.Condition()
        # A newer frame keeps its camera's place in the queue, so a fast camera cannot crowd out a slow one.
        self._waiting: OrderedDict[tuple[str, str], Arrival] = OrderedDict()
        self._counts: OrderedDict[tuple[str, str], _Counts] = OrderedDict()
        self._quiet_until = 0.0

    def put(self, arrival: Arrival) -> None:
        key = arrival.source, arrival.camera
        with self._changed:
            counts = self._counts[key] = self._counts.pop(key, _Counts())
            counts.arrived += 1
            displaced = self._waiting.get(key)
            counts.dropped += displaced is not None
            self._waiting[key] = arrival
            if len(self._counts) > MAX_CAMERAS:  # forget the camera that has been silent longest
                displaced = self._waiting.pop(self._counts.popitem(last=False)[0], None)
            self._changed.notify()
        if displaced is not None:
            displaced.release()

    def reject(self, source: str, reason: str) -> None:
        """Count a message that could not be used, and say so now and then."""
        with self._changed:
            self.rejected += 1
            self.last_rejection = f"{source}: {reason}"
            if time.monotonic() >= self._quiet_until:
                self._quiet_until = time.monotonic() + _COMPLAINT_INTERVAL_S
                log.warning("Dropped a message from %s (%d so far).", self.last_rejection, self.rejected)

    def take(self, timeout_s: float) -> Frame | None:
        """The newest frame of the camera that has waited longest, or None after the timeout."""
        deadline = time.monotonic() + timeout_s
        while True:
            with self._changed:
                if not self._changed.wait_for(lambda: self._waiting, deadline - time.monotonic()):
                    return None
                key, arrival = self._waiting.popitem(last=False)
                counts = self._counts[key]
                number = counts.arrived - 1 if arrival.number is None else arrival.number
                dropped = counts.dropped
            arrival.release()
            started = time.perf_counter()
            try:
                image = arrival.decode()
            except BadMessage as error:
                self.reject(arrival.source, str(error))
                if time.monotonic() > deadline:
                    return None
                continue
            return Frame(
                source=arrival.source,
                camera=arrival.camera,
                number=number,
                captured_at=arrival.captured_at or arrival.received_at,
                received_at=arrival.received_at,
                image=image,
                dropped=dropped,
                decode_s=time.perf_counter() - started,
            )
