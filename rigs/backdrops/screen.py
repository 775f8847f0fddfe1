"""A monitor or tablet that shows a web page.

On the WebSocket `/screen` we send a picture's number (4 bytes, big-endian) followed by its JPEG. The page
answers `{"painted": number}` once the picture is on the glass.
"""

import json
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from aiohttp import WSMsgType, web
from pydantic import Field

from rigs.backdrops.base import Backdrop
from rigs.errors import DeviceTimeout
from rigs.pages import LOOPBACK, PageServer


class ScreenBackdrop(Backdrop):
    class Settings(Backdrop.Settings):
        host: str = Field(default=LOOPBACK, min_length=1)
        port: int = Field(default=8770, ge=0, le=65535)
        token: str | None = Field(default=None, pattern=r"^[A-Za-z0-9_-]{16,128}$")
        """Keeps the page's address the same from run to run."""
        open_timeout_s: float = Field(default=300.0, ge=0.1, le=3600)
        timeout_s: float = Field(default=10.0, ge=0.1, le=600)

    def _open(self) -> None:
        self._jpegs: dict[str, bytes] = {}
        self._number, self._message = 0, b""
        self._painted: dict[web.WebSocketResponse, int] = {}
        self._changed = threading.Condition()
        settings, routes = self.settings, [web.get("/screen", self._serve_screen)]
        assets = Path(__file__).with_name("page")
        self.page = PageServer(assets, routes, host=settings.host, port=settings.port, token=settings.token)
        try:
            self.bench.person.open_page("On the backdrop screen, open this page and tap it:", self.page)
            deadline_s = time.monotonic() + settings.open_timeout_s
            with self._changed:
                # In short waits, since on Windows Ctrl-C does not end one.
                while not self._changed.wait_for(lambda: self._painted, 0.1):
                    if time.monotonic() > deadline_s:
                        raise DeviceTimeout(
                            f"{self.name}: nobody opened its page in {settings.open_timeout_s:g} s. Another "
                            'device reaches it only with `host = "0.0.0.0"` in the rig file.'
                        )
        except BaseException:
            self.page.close()
            raise

    def _show(self, name: str, picture: Callable[[], np.ndarray]) -> None:
        if name not in self._jpegs:
            self._jpegs[name] = cv2.imencode(".jpg", picture(), [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes()
        self._number += 1
        self._message = self._number.to_bytes(4, "big") + self._jpegs[name]
        self.page.loop.call_soon_threadsafe(self._broadcast)
        with self._changed:
            self._changed.wait_for(
                lambda: set(self._painted.values()) == {self._number}, self.settings.timeout_s
            )
            if self._number not in self._painted.values():
                raise DeviceTimeout(
                    f"{self.name}: its page did not confirm a picture in {self.settings.timeout_s:g} s. "
                    "Is the page still open and in front, and the screen awake?"
                )
            # A second viewer that has fallen asleep must not delay every picture.
            self._painted = {link: number for link, number in self._painted.items() if number == self._number}

    def _broadcast(self) -> None:
        with self._changed:
            self._sending = [self.page.loop.create_task(self._send(link)) for link in self._painted]

    async def _send(self, link: web.WebSocketResponse) -> None:
        with suppress(ConnectionError):
            if self._message:
                await link.send_bytes(self._message)

    async def _serve_screen(self, request: web.Request) -> web.WebSocketResponse:
        link = web.WebSocketResponse(max_msg_size=1024, compress=False)
        await link.prepare(request)
        try:
            self._note(link, 0)
            await self._send(link)
            async for message in link:
                with suppress(ValueError, TypeError, KeyError, OverflowError, RecursionError):
                    if message.type == WSMsgType.TEXT:
                        self._note(link, int(json.loads(message.data)["painted"]))
        finally:
            with self._changed:
                self._painted.pop(link, None)
                self._changed.notify_all()
        return link

    def _note(self, link: web.WebSocketResponse, number: int) -> None:
        with self._changed:
            self._painted[link] = number
            self._changed.notify_all()

    def _close(self) -> None:
        self.page.close()
