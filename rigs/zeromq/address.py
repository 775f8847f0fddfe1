"""ZeroMQ addresses, checked before a socket sees them."""

import ipaddress
import re
from dataclasses import dataclass

from rigs.errors import RigError

HUB_PREFIX = "hub:"

_ADDRESS = re.compile(
    r"(?:(?:tcp://)?(?P<host>\*|[\w.-]{1,253}|\[[0-9a-f:.]{2,45}\]):)?(?P<port>\d{1,5}|\*)",
    re.ASCII | re.IGNORECASE,
)


@dataclass(frozen=True)
class Address:
    """A TCP host and port. Port 0 lets the system choose."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Read `tcp://HOST:PORT`, `HOST:PORT`, or a bare port, which means loopback."""
        match = _ADDRESS.fullmatch(str(text).strip())
        port = int(match["port"].replace("*", "0")) if match else -1
        if match is None or port > 65535:
            raise RigError(f"{text!r} is not an address. Write it like tcp://127.0.0.1:5555.")
        host = match["host"] or "localhost"
        return cls("127.0.0.1" if host.lower() == "localhost" else host, port)

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host.strip("[]")).is_loopback
        except ValueError:
            return False  # a name may resolve to anything

    def __str__(self) -> str:
        return f"tcp://{self.host}:{self.port}"
