"""Every kind of SOURCE of `live`, `camera` and `calibrate`, feeding one inbox."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

from engine.errors import InputError
from rigs.cameras.stream import VideoFrame, VideoStream, describe
from rigs.closable import Closable
from rigs.errors import DeviceError, DeviceTimeout
from rigs.zeromq.address import HUB_PREFIX
from rigs.zeromq.inbox import Arrival, Frame, Inbox
from rigs.zeromq.keys import LOOPBACK_ONLY, Security
from rigs.zeromq.receiver import FrameReceiver

PLAIN_PREFIX = "plain:"
"""Exempts a ZeroMQ source from the keys, since unchanged imagezmq senders have none."""

_URL_SCHEMES = ("rtsp", "rtsps", "rtmp", "rtp", "srt", "udp", "http", "https")
_SIMULATED_RATE_HZ = 30
_RETRY_S = 1.0
_SILENCE_S = 5.0

log = logging.getLogger(__name__)


def public_name(source: str) -> str:
    """The source without the password that an RTSP address often holds."""
    return describe(source).removeprefix("camera ")


class Sources(Closable):
    """Opens the sources, and hands out their newest frames in turn. With `repeat`, files start over."""

    def __init__(
        self, sources: Sequence[str], security: Security = LOOPBACK_ONLY, repeat: bool = False
    ) -> None:
        self.inbox = Inbox()
        self.names: list[str] = []
        """Each source as messages name it: with its real port, and without its password."""
        self.ended = False
        """Every source is a file, and their last frames have been taken."""
        self._repeat = repeat
        self._closing = threading.Event()
        self._threads: list[threading.Thread] = []
        self._failure: Exception | None = None
        with ExitStack() as self._cleanup:
            self._cleanup.callback(self._stop_threads)
            for source in sources:
                self._open(source, security)
            self._cleanup = self._cleanup.pop_all()

    def take(self, timeout_s: float) -> Frame | None:
        """The next frame to handle, or None after the timeout or at the end."""
        finished = 0 < len(self._threads) == len(self.names) and not any(t.is_alive() for t in self._threads)
        frame = self.inbox.take(0 if finished else timeout_s)
        if self._failure is not None:
            raise self._failure
        self.ended = finished and frame is None
        return frame

    def _open(self, source: str, security: Security) -> None:
        scheme = source.partition("://")[0].lower() if "://" in source else None
        if scheme == "tcp" or source.startswith((HUB_PREFIX, PLAIN_PREFIX)):
            security = replace(security, keys=None) if source.startswith(PLAIN_PREFIX) else security
            receiver = FrameReceiver(source.removeprefix(PLAIN_PREFIX), security, self.inbox)
            self.names.append(self._cleanup.enter_context(receiver).source)
            return
        name = public_name(source)
        if source == "sim" or source.startswith("sim:"):
            frames = self._simulate(source.partition(":")[2])
        elif scheme is None:
            frames = self._read(self._cleanup.enter_context(VideoStream(source, loop=self._repeat)))
        elif scheme in _URL_SCHEMES:
            frames = self._read_when_up(source)
        else:
            raise InputError(
                f"{name} is not a source. Give a camera index, a video file, sim, hub:tcp://…, or an address "
                f"that starts with one of tcp, {', '.join(_URL_SCHEMES)}."
            )
        if name in self.names:  # two streams of one recorder may differ only in what the name leaves out
            name = f"{name} #{len(self.names) + 1}"
        self.names.append(name)
        self._threads.append(threading.Thread(target=self._feed, args=[name, frames], name=name, daemon=True))
        self._threads[-1].start()

    def _feed(self, name: str, frames: Iterator[VideoFrame]) -> None:
        try:
            for frame in frames:
                self.inbox.put(_arrival(name, frame))
        except Exception as error:  # `take` raises it on the consumer's thread
            self._failure = error

    def _read(self, stream: VideoStream) -> Iterator[VideoFrame]:
        number, heard_s, silent = -1, time.monotonic(), False
        while not self._closing.is_set():
            try:
                frame = stream.read(after=number, timeout_s=0.2)
            except DeviceTimeout:
                if not silent and time.monotonic() > heard_s + _SILENCE_S:
                    log.warning("%s has fallen silent. Still trying.", stream.name)
                    silent = True
                continue
            if frame is None:
                return
            number, heard_s, silent = frame.number, time.monotonic(), False
            yield frame

    def _read_when_up(self, url: str) -> Iterator[VideoFrame]:
        """A network camera may well boot more slowly than we do."""
        warned = False
        while True:
            try:
                stream = VideoStream(url)
                break
            except DeviceError as error:
                if not warned:
                    log.warning("%s Still trying.", error)
                warned = True
            if self._closing.wait(_RETRY_S):
                return
        with stream:
            yield from self._read(stream)

    def _simulate(self, subject: str) -> Iterator[VideoFrame]:
        from firmware_sim.scene import load_subject  # slow to import, and only this source needs it
        from firmware_sim.scene.wandering import wandering_frames

        scene = wandering_frames(load_subject(subject or None))

        def paced() -> Iterator[VideoFrame]:
            due_s = time.monotonic()
            for number, (image, _) in enumerate(scene):
                if self._closing.wait(max(0, due_s - time.monotonic())):
                    return
                yield VideoFrame(image, number, time.time())
                due_s = max(due_s + 1 / _SIMULATED_RATE_HZ, time.monotonic())

        return paced()

    def _stop_threads(self) -> None:
        self._closing.set()
        for thread in self._threads:
            thread.join(2)  # opening a silent network camera blocks for longer; its thread then tidies up

    def close(self) -> None:
        self._cleanup.close()


def _arrival(name: str, frame: VideoFrame) -> Arrival:
    return Arrival(name, name, lambda: frame.image, frame.number, frame.unix_time_s)
