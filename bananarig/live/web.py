"""The page's server side. Viewers pull: the loop does nothing for them, and never waits for one."""

import asyncio
import base64
import itertools
import time
from collections import OrderedDict, deque
from pathlib import Path
from typing import Annotated, NamedTuple, TypeVar

import cv2
import numpy as np
from aiohttp import web
from pydantic import BaseModel, Field, ValidationError

from acquisition.images import shrink
from bananarig.live import messages
from bananarig.live.cameras import Result
from bananarig.live.loop import LiveLoop
from bananarig.live.negatives import false_match_crop, save_negative
from bananarig.live.search import Search
from rigs.pages import PageServer
from rigs.zeromq.address import Address
from rigs.zeromq.keys import Security

_PICTURE_PX = 960
_MAX_SHOWN = 24
_CPU_SHARE = 0.08
"""Of one core: what all viewers together may cost in pictures."""
_REMEMBERED_TRACKS, _CROPS_PER_TRACK = 48, 8

_Body = TypeVar("_Body", bound=BaseModel)


class _Threshold(BaseModel):
    threshold: Annotated[float, Field(ge=0, le=1)]


class _Match(BaseModel):
    picture: int
    track: int


class _Crop(NamedTuple):
    picture: int
    name: str
    image: np.ndarray


def serve_page(loop: LiveLoop, address: str, security: Security) -> PageServer:
    where = Address.parse(address)
    security.check_listening(where)
    page = _Page(loop)
    routes = [
        web.get("/state", page.state),
        web.get(r"/cameras/{number:\d{1,15}}", page.picture),
        web.post("/threshold", page.set_threshold),
        web.post("/negatives", page.save_negative),
        web.delete(r"/negatives/{number:\d{1,15}}", page.undo_negative),
    ]
    host = "0.0.0.0" if where.host == "*" else where.host.strip("[]")
    return PageServer(Path(__file__).with_name("page"), routes, host=host, port=where.port)


async def _body(request: web.Request, kind: type[_Body]) -> _Body:
    try:
        return kind.model_validate_json(await request.read())
    except ValidationError as error:
        raise web.HTTPBadRequest(text=error.errors()[0]["msg"]) from error


class _Page:
    """All of this runs on the server's thread."""

    def __init__(self, loop: LiveLoop) -> None:
        self._loop = loop
        self._pictures: dict[int, tuple[Result, bytes]] = {}
        self._picture_numbers = itertools.count(1)
        self._rendering = asyncio.Lock()
        self._rested_s = 0.0
        # The button must save what the person saw, and by then the camera has moved on.
        self._crops: OrderedDict[int, deque[_Crop]] = OrderedDict()
        self._saved: list[Path] = []

    async def state(self, request: web.Request) -> web.Response:
        loop = self._loop
        cameras = [
            {"number": camera.number, "name": result.frame.camera, "source": result.frame.source}
            | {"dropped": result.frame.dropped, **camera.figures()}
            for camera in list(loop.cameras.values())
            if (result := camera.result) is not None
        ]
        problems = [loop.watched.problem, loop.locator.problem if loop.locator else ""]
        return web.json_response(
            {
                "model": loop.watched.path.name,
                "objects": list(loop.watched.model.names),
                "reloads": loop.watched.reloads,
                "sources": loop.sources,
                "threshold": loop.search.threshold,
                "rejected": loop.inbox.rejected,
                "last_rejection": loop.inbox.last_rejection,
                "problems": list(filter(None, problems)),
                "cameras": cameras,
            }
        )

    async def picture(self, request: web.Request) -> web.Response:
        number = int(request.match_info["number"])
        async with self._rendering:
            if number not in self._pictures or self._pictures[number][0] is not self._results().get(number):
                await asyncio.sleep(self._rested_s - time.monotonic())
                results = self._results()
                self._pictures = {key: value for key, value in self._pictures.items() if key in results}
                if number not in results:
                    raise web.HTTPNotFound(text="There is no such camera.")
                started_s = time.thread_time()
                self._pictures[number] = results[number], self._render(results[number])
                self._rested_s = time.monotonic() + (time.thread_time() - started_s) / _CPU_SHARE
            return web.Response(body=self._pictures[number][1], content_type="application/json")

    def _results(self) -> dict[int, Result]:
        return {camera.number: camera.result for camera in list(self._loop.cameras.values()) if camera.result}

    def _render(self, result: Result) -> bytes:
        number, image = next(self._picture_numbers), result.frame.image
        detections = []
        for seen, described in zip(result.sightings[:_MAX_SHOWN], result.message["detections"], strict=False):
            name = seen.detection.name
            others = (o.box for o in result.sightings if o is not seen and o.detection.name == name)
            crops = self._crops[seen.track] = self._crops.pop(seen.track, deque(maxlen=_CROPS_PER_TRACK))
            crops.append(_Crop(number, name, false_match_crop(image, seen.box, others)))
            lines = [messages.pixels(line) for line in result.model.line_drawing(seen.detection)]
            detections.append(described | {"lines": lines})
        while len(self._crops) > _REMEMBERED_TRACKS:
            self._crops.popitem(last=False)
        jpeg = cv2.imencode(".jpg", shrink(image, _PICTURE_PX), [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
        extras = {"picture": number, "jpeg": base64.b64encode(jpeg).decode(), "detections": detections}
        return messages.encode(result.message | extras)

    async def set_threshold(self, request: web.Request) -> web.Response:
        threshold, search = (await _body(request, _Threshold)).threshold, self._loop.search
        self._loop.search = Search(search.min_size, search.max_size, threshold)
        return web.json_response({"threshold": threshold})

    async def save_negative(self, request: web.Request) -> web.Response:
        match = await _body(request, _Match)
        crop = next(
            (crop for crop in self._crops.get(match.track, ()) if crop.picture == match.picture), None
        )
        if crop is None:
            raise web.HTTPGone(text="That picture is too old to save. Wait for the match to show again.")
        try:
            path = await asyncio.to_thread(save_negative, self._loop.watched.path, crop.name, crop.image)
        except OSError as error:
            raise web.HTTPInsufficientStorage(
                text=f"Cannot save {error.filename}: {error.strerror}"
            ) from error
        self._saved.append(path)
        return web.json_response({"number": len(self._saved) - 1})

    async def undo_negative(self, request: web.Request) -> web.Response:
        try:
            self._saved[int(request.match_info["number"])].unlink(missing_ok=True)
        except (IndexError, OSError) as error:
            raise web.HTTPNotFound(text="That negative cannot be removed.") from error
        return web.json_response({})
