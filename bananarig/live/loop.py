"""The loop itself: take the newest frame, search it, track, publish."""

import itertools
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import zmq

from bananarig.frame_sources import Sources
from bananarig.live import messages
from bananarig.live.cameras import CameraState, Result, Stages
from bananarig.live.locator import Locator
from bananarig.live.messages import Json
from bananarig.live.reloading import WatchedModel
from bananarig.live.requests import RequestServer
from bananarig.live.search import Search
from bananarig.model import Model
from engine.detection import Detection
from engine.errors import InputError
from rigs.closable import Closable
from rigs.zeromq.endpoint import Endpoint
from rigs.zeromq.inbox import MAX_CAMERAS, Frame
from rigs.zeromq.keys import LOOPBACK_ONLY, Security

_SUBSCRIBER_QUEUE = 1000


class LiveLoop(Closable):
    """Runs on threads of its own from construction until `close`, or until its files have ended."""

    def __init__(
        self,
        model_path: Path,
        sources: Sequence[str],
        *,
        publish: str | None = None,
        serve: str | None = None,
        search: Search = Search(),  # noqa: B008 (frozen)
        security: Security = LOOPBACK_ONLY,
        locator: Locator | None = None,
        repeat: bool = False,
        on_message: Callable[[bytes], None] | None = None,
    ) -> None:
        self.search = search
        """May be replaced while the loop runs."""
        self.locator = locator
        self.cameras: dict[tuple[str, str], CameraState] = {}
        self.handled = 0
        self.dropped = 0
        self._on_message = on_message
        self._track_identities, self._camera_numbers = itertools.count(1), itertools.count(1)
        self._stop = threading.Event()
        self._failure: Exception | None = None
        with ExitStack() as stack:
            self._publisher = requests = None
            if publish is not None:
                self._publisher = stack.enter_context(
                    Endpoint(zmq.PUB, publish, bind=True, security=security, queue_length=_SUBSCRIBER_QUEUE)
                )
            if serve is not None:
                requests = stack.enter_context(RequestServer(serve, security))
            self.publish_address = self._publisher.address if self._publisher else None
            self.serve_address = requests.address if requests else None
            self.watched = stack.enter_context(WatchedModel(model_path))
            if locator is not None:
                locator.check_names(self.watched.model.names)
            if self._publisher is not None:
                self._publisher.wait_for_subscribers()
            self._sources = stack.enter_context(Sources(sources, security, repeat))
            self.sources, self.inbox = self._sources.names, self._sources.inbox
            self._start(stack, self._run)
            if requests is not None:
                self._start(stack, lambda: requests.serve(self._answer, self.inbox.reject, self._stop))
            self._cleanup = stack.pop_all()

    def wait(self, timeout_s: float) -> bool:
        """True once the loop has ended. Raises whatever ended it early."""
        ended = self._stop.wait(timeout_s)
        if self._failure is not None:
            raise self._failure
        return ended

    def close(self) -> None:
        self._cleanup.close()

    def _start(self, stack: ExitStack, work: Callable[[], None]) -> None:
        def run() -> None:
            try:
                work()
            except Exception as error:  # a loop that is half alive would be worse than one that exits
                self._failure = error
            self._stop.set()

        thread = threading.Thread(target=run, name="live loop", daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(self._stop.set)

    def _run(self) -> None:
        while not self._stop.is_set() and not self._sources.ended:
            if (frame := self._sources.take(0.1)) is not None:
                try:
                    self._handle(frame)
                except InputError as error:  # such as a frame that the size range does not fit
                    self.inbox.reject(frame.source, str(error))

    def _handle(self, frame: Frame) -> None:
        wait_s, started_s = max(0, time.time() - frame.received_at - frame.decode_s), time.perf_counter()
        camera, model, search = self._camera(frame), self.watched.model, self.search
        found = camera.follower.find(model, frame, search)
        found_s = time.perf_counter()
        sightings = camera.follower.track(found, search.threshold)
        detections = self._describe(frame, model, [seen.detection for seen in sightings], is_request=False)
        tracked_s = time.perf_counter()
        for described, seen in zip(detections, sightings, strict=True):
            described.update(track=seen.track, score=float(seen.score), box=messages.pixels(seen.box))
        message = messages.describe_frame(frame, detections)
        message.update(
            full_scan=camera.follower.scanned_fully, dropped=frame.dropped, rejected=self.inbox.rejected
        )
        text = messages.encode(message)
        if self._publisher is not None:
            self._publisher.send([messages.TOPIC, text])
        if self._on_message is not None:
            self._on_message(text)
        self.handled += 1
        self.dropped += max(0, frame.dropped - (camera.result.frame.dropped if camera.result else 0))
        spans = found_s - started_s, tracked_s - found_s, time.perf_counter() - tracked_s
        camera.record(Result(frame, model, sightings, message), Stages(wait_s, frame.decode_s, *spans))

    def _answer(self, frame: Frame) -> Json:
        model, search = self.watched.model, self.search
        found = model.detect(frame.image, search.min_size, search.max_size, search.threshold)
        return messages.describe_frame(frame, self._describe(frame, model, found, is_request=True))

    def _describe(self, frame: Frame, model: Model, found: list[Detection], is_request: bool) -> list[Json]:
        described = list(map(messages.describe_detection, found))
        if self.locator is None:
            return described
        places = self.locator.millimetres(frame, model, found, is_request)
        return [keys | place for keys, place in zip(described, places, strict=True)]

    def _camera(self, frame: Frame) -> CameraState:
        key = frame.source, frame.camera
        if key not in self.cameras:
            if len(self.cameras) >= MAX_CAMERAS:
                del self.cameras[min(self.cameras, key=lambda known: self.cameras[known].handled_s)]
            self.cameras[key] = CameraState(next(self._camera_numbers), self._track_identities)
        return self.cameras[key]
