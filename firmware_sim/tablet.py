"""A tablet that has the backdrop page open, and does what that page's script does."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from urllib.parse import urlsplit

import aiohttp
import cv2
import numpy as np

from firmware_sim.errors import SimulatorError


@lru_cache(8)
def _decoded(picture: bytes) -> np.ndarray:
    """The scene renders faster when it meets the same array again."""
    return cv2.imdecode(np.frombuffer(picture, np.uint8), cv2.IMREAD_COLOR)


def open_page(url: str, paint: Callable[[np.ndarray], None]) -> None:
    """Follow the page at `url` on a thread of its own, until the page's server closes."""
    parts = urlsplit(url)
    if parts.hostname not in ("127.0.0.1", "localhost"):
        raise SimulatorError(f"The simulated tablet reaches only 127.0.0.1, not {parts.hostname}.")

    async def follow() -> None:
        with suppress(aiohttp.ClientError, OSError):
            async with (
                aiohttp.ClientSession() as session,
                session.ws_connect(parts._replace(path="/screen").geturl(), max_msg_size=0) as link,
            ):
                async for message in link:
                    if message.type == aiohttp.WSMsgType.BINARY:
                        paint(_decoded(message.data[4:]))
                        await link.send_json({"painted": int.from_bytes(message.data[:4], "big")})

    threading.Thread(target=asyncio.run, args=[follow()], name="tablet", daemon=True).start()
