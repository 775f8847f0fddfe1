"""How a capture is getting on: a bar on the terminal and, on request, a page with the camera's picture."""

import asyncio
import sys
import threading
import time
from pathlib import Path

import cv2
import numpy as np
from aiohttp import web
from tqdm import tqdm

from acquisition.images import shrink
from acquisition.plan import Pose
from rigs.closable import Closable
from rigs.errors import DeviceTimeout
from rigs.pages import PageServer
from rigs.person import PATIENCE_S


class Progress(Closable):
    def __init__(self, name: str, preview_port: int | None = None) -> None:
        self._name, self._activity = name, "Getting ready"
        self._bar: tqdm | None = None
        self._done = self._total = 0
        self._image: np.ndarray | None = None
        self._running = threading.Event()
        self._running.set()
        self.page: PageServer | None = None
        if preview_port is not None:
            routes = [
                web.get("/state", self._serve_state),
                web.get("/frame.jpg", self._serve_frame),
                web.post("/{switch:pause|continue}", self._switch),
            ]
            self.page = PageServer(Path(__file__).with_name("page"), routes, port=preview_port)
            print(f"Preview: {self.page.url}", file=sys.stderr, flush=True)

    def begin(self, done: int, total: int) -> None:
        self._done, self._total = done, total
        self._bar = tqdm(desc="Capturing", total=total, initial=done, unit="frame", disable=None)

    def show(self, image: np.ndarray) -> None:
        self._image = image

    def advance(self, pose: Pose | None) -> None:
        self._done += 1
        if pose is None:
            self._activity = "Empty rig"
        else:
            where = f"Pose {pose.round_index + 1}" if pose.angle_deg is None else f"{pose.angle_deg:g}°"
            self._activity = f"{where}, camera at {pose.tilt_deg:g}°"
        if self._bar is not None:
            self._bar.update()

    def wait_while_paused(self) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while not self._running.wait(0.2):  # on Windows, Ctrl-C does not end a long wait
            if time.monotonic() > deadline:
                raise DeviceTimeout(f"Paused for {PATIENCE_S / 60:.0f} minutes, so the rig is switched off.")

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        if self.page:
            self.page.close()

    async def _serve_state(self, request: web.Request) -> web.Response:
        state = {"name": self._name, "activity": self._activity, "done": self._done, "total": self._total}
        return web.json_response(state | {"paused": not self._running.is_set()})

    async def _serve_frame(self, request: web.Request) -> web.Response:
        if (image := self._image) is None:
            return web.Response(status=204)
        jpeg = await asyncio.to_thread(lambda: cv2.imencode(".jpg", shrink(image, 1280))[1].tobytes())
        return web.Response(body=jpeg, content_type="image/jpeg")

    async def _switch(self, request: web.Request) -> web.Response:
        (self._running.clear if request.match_info["switch"] == "pause" else self._running.set)()
        return await self._serve_state(request)
