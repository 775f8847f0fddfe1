"""CURVE keys: making them, and putting them on a socket.

The machine that runs detection is the CURVE server, whichever side binds. Cameras and robots are its clients.
Each machine holds one folder of ZeroMQ certificate files:

    server/     server.key_secret, and clients/NAME.key for every client that is let in
    NAME/       client.key_secret and server.key
"""

import asyncio
import os
import re
import shutil
import struct
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import zmq
import zmq.auth
from zmq.utils import z85

from rigs.errors import RigError
from rigs.zeromq.address import Address

_MAX_KEY_FILE_BYTES = 2**16


@dataclass(frozen=True)
class Security:
    """Who may reach a socket. With neither setting, only programs on this machine."""

    keys: Path | None = None
    """This machine's key folder."""
    insecure: bool = False
    """Allow binding beyond loopback without keys."""

    def check_listening(self, address: Address) -> None:
        if not (address.is_loopback or self.keys or self.insecure):
            raise RigError(
                f"Listening on {address.host} would let other machines in. Use 127.0.0.1, or give --keys "
                "(`bananarig keys` makes them), or --insecure if you trust everyone on the network."
            )


LOOPBACK_ONLY = Security()


class KeyFolder:
    """One machine's keys."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.is_server = (folder / "server.key_secret").exists()
        own = folder / ("server.key_secret" if self.is_server else "client.key_secret")
        if not own.exists():
            raise RigError(
                f"{folder} holds no secret key. Give one machine's folder from `bananarig keys DIR NAME`: "
                "DIR/server for detection, DIR/NAME for a camera or a robot."
            )
        self.public, secret = _read_key(own)
        if secret is None or zmq.curve_public(secret) != self.public:
            raise RigError(f"{own} is damaged: it has no secret key that fits its public key.")
        self._secret = secret
        self._server_public = self.public if self.is_server else _read_key(folder / "server.key")[0]

    def apply(self, socket: zmq.Socket) -> None:
        socket.curve_publickey, socket.curve_secretkey = self.public, self._secret
        if self.is_server:
            socket.curve_server = True
        else:
            socket.curve_serverkey = self._server_public

    def callback(self, domain: str, key: bytes) -> bool:
        """pyzmq's authenticator asks this at every handshake, so the list may change while we run."""
        for path in (self.folder / "clients").glob("*.key"):
            try:
                if _read_key(path)[0] == key:
                    return True
            except RigError:
                continue  # one damaged file must not lock out the other clients
        return False


@contextmanager
def admitting_clients(context: zmq.Context, keys: KeyFolder) -> Iterator[None]:
    """Check every client against the server's list. Without this, CURVE lets in any client key."""
    authenticator, closing = zmq.auth.Authenticator(context), threading.Event()
    authenticator.configure_curve_callback("*", keys)

    # pyzmq's own thread for this polls through asyncio, which Windows' event loop cannot do.
    def answer() -> None:
        while not closing.is_set():
            if authenticator.zap_socket.poll(100):
                asyncio.run(authenticator.handle_zap_message(authenticator.zap_socket.recv_multipart()))

    authenticator.start()
    thread = threading.Thread(target=answer, name="authenticator", daemon=True)
    thread.start()
    try:
        yield
    finally:
        closing.set()
        thread.join()
        authenticator.stop()


def make_keys(folder: Path, clients: Sequence[str]) -> list[Path]:
    """Make the server's folder unless it is there, and one for each new client. No key is ever replaced."""
    server = folder / "server"
    taken = {"server"}
    for name in clients:
        if not re.fullmatch(r"\w[\w.-]{0,63}", name):
            raise RigError(f"{name!r} cannot name a client. Use up to 64 letters, digits, dots and dashes.")
        if name.lower() in taken or (folder / name).exists() or (server / "clients" / f"{name}.key").exists():
            raise RigError(f"{name!r} is taken in {folder}. Choose another name for the client.")
        taken.add(name.lower())
    made = []
    with ExitStack() as undo:  # half a client, left by a full disk, would block its name

        def make_folder(path: Path) -> None:
            path.mkdir(mode=0o700, parents=True)
            undo.callback(shutil.rmtree, path, ignore_errors=True)
            made.append(path)

        if not server.exists():
            make_folder(server)
            _write_key(server / "server.key_secret", *zmq.curve_keypair())
        server_public = KeyFolder(server).public
        (server / "clients").mkdir(exist_ok=True)
        for name in clients:
            public, secret = zmq.curve_keypair()
            make_folder(folder / name)
            _write_key(folder / name / "client.key_secret", public, secret)
            _write_key(folder / name / "server.key", server_public)
            listed = server / "clients" / f"{name}.key"
            undo.callback(listed.unlink, missing_ok=True)
            _write_key(listed, public)
        undo.pop_all()
    return made


def _write_key(path: Path, public: bytes, secret: bytes | None = None) -> None:
    # pyzmq's own writer overwrites, and leaves secrets readable by all.
    content = b'curve\n    public-key = "%b"\n' % public
    if secret is not None:
        content += b'    secret-key = "%b"\n' % secret
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)


def _read_key(path: Path) -> tuple[bytes, bytes | None]:
    not_a_key = RigError(f"{path} is not a ZeroMQ key file.")
    try:
        if path.stat().st_size > _MAX_KEY_FILE_BYTES:
            raise not_a_key
        public, secret = zmq.auth.load_certificate(path)
        if any(len(z85.decode(key)) != 32 for key in (public, secret) if key is not None):
            raise not_a_key
    except OSError as error:
        raise RigError(f"{path}: {error.strerror or error}") from error
    except (ValueError, LookupError, struct.error) as error:
        raise not_a_key from error
    return public, secret
