"""The web server behind every page: on a thread of its own, and closed to other sites and strangers."""

import asyncio
import io
import ipaddress
import secrets
import socket
import threading
from collections.abc import Coroutine, Iterable
from pathlib import Path
from typing import Any, TypeVar

import ifaddr
import segno
from aiohttp import web
from aiohttp.typedefs import Handler

from rigs.closable import Closable
from rigs.errors import RigError

LOOPBACK = "127.0.0.1"
_DEADLINE_S = 30
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

_Result = TypeVar("_Result")


def is_loopback(host: str) -> bool:
    address = _ip_address(host)
    return address.is_loopback if address else host == "localhost"


class PageServer(Closable):
    """Serves `assets`/index.html at `/`, the other files of `assets` under their names, and `routes`.

    Port 0 takes a free one. Bound anywhere but loopback, the server wants a token: `url` carries it, and a
    cookie then covers the page's own requests. Handlers run on `loop`, so they must not block.
    """

    def __init__(
        self,
        assets: Path,
        routes: Iterable[web.AbstractRouteDef] = (),
        *,
        host: str = LOOPBACK,
        port: int = 0,
        token: str | None = None,
    ) -> None:
        self.host = host
        self.token = token or (None if is_loopback(host) else secrets.token_urlsafe(16))
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listener = socket.create_server((host, port), family=family)
        except (OSError, OverflowError, TypeError, ValueError) as error:
            raise RigError(f"Cannot serve a page on {host}, port {port}: {error}") from error
        self.port: int = listener.getsockname()[1]
        self._cookie = f"bananarig-{self.port}"  # browsers share cookies between a host's ports

        async def index(request: web.Request) -> web.StreamResponse:
            return web.FileResponse(assets / "index.html")

        app = web.Application(middlewares=[self._guard])
        app.add_routes([*routes, web.get("/", index), web.static("/", assets)])
        app.on_response_prepare.append(self._add_headers)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05, handler_cancellation=True)
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, name="pages", daemon=True)
        self._thread.start()
        self.run(self._start(listener))

    @property
    def url(self) -> str:
        """What to open in a browser, with the token if one is needed."""
        address = _ip_address(self.host)
        host = _network_address() if not self.host or (address and address.is_unspecified) else self.host
        host = f"[{host}]" if ":" in host else host
        return f"http://{host}:{self.port}/" + (f"?token={self.token}" if self.token else "")

    def qr_code(self) -> str:
        """`url` as a QR code to print on a terminal."""
        text = io.StringIO()
        segno.make_qr(self.url).terminal(text, compact=True, border=2)
        return text.getvalue()

    def run(self, coroutine: Coroutine[Any, Any, _Result]) -> _Result:
        """From another thread, run a coroutine on the server's loop and wait for it."""
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(_DEADLINE_S)

    def close(self) -> None:
        if self.loop.is_closed():
            return
        self.run(self._runner.cleanup())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join(_DEADLINE_S)
        self.loop.close()

    async def _start(self, listener: socket.socket) -> None:
        await self._runner.setup()
        await web.SockSite(self._runner, listener).start()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not self._is_our_name(request.host):
            raise web.HTTPForbidden(text="This page is not served under that host name.")
        own_origin = f"http://{request.host}"
        # An image or script tag on another site sends no Origin, but its browser says where it came from.
        embedded = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        followed_link = request.method == "GET" and request.headers.get("Sec-Fetch-Dest") == "document"
        if request.headers.get("Origin", own_origin) != own_origin or (embedded and not followed_link):
            raise web.HTTPForbidden(text="Requests from other sites are refused.")
        if self.token and not self._is_token(request.query.get("token") or request.cookies.get(self._cookie)):
            raise web.HTTPForbidden(text="Open the whole address that bananarig printed, with its token.")
        return await handler(request)

    async def _add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        if self._is_token(request.query.get("token")):
            response.headers.add(
                "Set-Cookie", f"{self._cookie}={self.token}; HttpOnly; SameSite=Strict; Path=/"
            )

    def _is_token(self, given: str | None) -> bool:
        return bool(self.token and given and given.isascii() and secrets.compare_digest(given, self.token))

    def _is_our_name(self, host_header: str) -> bool:
        """Another site can point its own name at us (DNS rebinding), but not a bare address."""
        name = (
            (host_header if host_header.endswith("]") else host_header.rsplit(":", 1)[0]).strip("[]").lower()
        )
        if is_loopback(name) or is_loopback(self.host):
            return is_loopback(name)
        machine = socket.gethostname().lower()
        return bool(_ip_address(name)) or name in (self.host.lower(), machine, f"{machine}.local")


def _ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _network_address() -> str:
    """The address under which a tablet on the same network most likely reaches this machine."""
    own = [ip.ip for adapter in ifaddr.get_adapters() for ip in adapter.ips if isinstance(ip.ip, str)]
    usable = [address for address in own if not address.startswith(("127.", "169.254."))]
    # Home and lab networks before those that Docker and VPNs favour.
    return min(usable, key=lambda a: (not a.startswith("192.168."), a.startswith("172.")), default=LOOPBACK)
