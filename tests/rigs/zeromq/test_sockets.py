import asyncio
import os
import threading

import numpy as np
import pytest
import zmq

from rigs.errors import RigError
from rigs.zeromq import endpoint, wire
from rigs.zeromq.address import Address
from rigs.zeromq.endpoint import Endpoint
from rigs.zeromq.inbox import MAX_CAMERAS, Arrival, Inbox
from rigs.zeromq.keys import KeyFolder, Security, make_keys
from rigs.zeromq.receiver import FrameReceiver
from rigs.zeromq.sender import FrameSender, Requester
from tests.waiting import until

IMAGE = np.full((8, 8, 3), 7, np.uint8)


def first_frame(sender, receiver):
    def attempt():
        sender.send(IMAGE, timeout_s=0.5)
        return receiver.receive(0.05)

    return until(attempt)


def test_cameras_take_turns_and_only_their_newest_frames_are_decoded():
    inbox, decoded = Inbox(), []
    for value, camera in enumerate(["fast", "fast", "slow", "fast"]):
        inbox.put(Arrival("here", camera, lambda value=value: decoded.append(value) or IMAGE))
    fast = inbox.take(0)
    inbox.put(Arrival("here", "fast", lambda: IMAGE))
    assert (fast.camera, fast.number, fast.dropped) == ("fast", 2, 2)
    assert [inbox.take(0).camera, inbox.take(0).camera, inbox.take(0)] == ["slow", "fast", None]
    assert decoded == [3, 2]


def test_endless_camera_names_cannot_fill_memory_or_strand_a_sender():
    inbox, released = Inbox(), []
    for index in range(500):
        inbox.put(Arrival("here", str(index), lambda: IMAGE, release=lambda: released.append(1)))
    assert len(list(iter(lambda: inbox.take(0), None))) == MAX_CAMERAS
    assert len(released) == 500


def test_a_publisher_may_restart():
    with FrameSender("0", "old") as sender, FrameReceiver(sender.address) as receiver:
        assert np.array_equal(first_frame(sender, receiver).image, IMAGE)
        sender.close()
        with FrameSender(sender.address, "new") as restarted:
            until(lambda: first_frame(restarted, receiver).camera == "new")
        assert receiver.inbox.rejected == 0


def test_a_hub_may_restart_and_loses_no_frame_of_a_fast_sender():
    with FrameReceiver("hub:0") as gone:
        sender = FrameSender(gone.source, "cam")
    assert not sender.send(IMAGE, timeout_s=0.05)
    with sender, FrameReceiver(gone.source) as hub:
        sending = threading.Thread(target=lambda: [sender.send(IMAGE, timeout_s=30) for _ in range(20)])
        sending.start()
        assert [hub.receive(30).number for _ in range(20)] == list(range(1, 21))
        sending.join()


def test_a_hub_answers_and_counts_junk():
    with FrameReceiver("hub:0") as hub, Requester(hub.source.removeprefix("hub:")) as client:
        assert client.request([b"junk"], 30).startswith(b"ERROR: expected 2 parts")
        assert hub.inbox.rejected == 1
        with FrameSender(hub.source, "cam") as sender, pytest.raises(wire.BadMessage, match="uint8"):
            sender.send(IMAGE.astype(float), timeout_s=30)


def test_a_subscriber_counts_a_message_that_cuts_the_link_and_reconnects(monkeypatch):
    monkeypatch.setattr(endpoint, "MAX_PART_BYTES", 10_000)
    with FrameSender("0", "cam") as sender, FrameReceiver(sender.address) as receiver:
        first_frame(sender, receiver)
        sender.send(np.zeros((100, 100, 3), np.uint8))
        until(lambda: receiver.inbox.rejected)
        receiver.receive(0)
        assert first_frame(sender, receiver).image.shape == IMAGE.shape


@pytest.mark.parametrize("host", ["*", "0.0.0.0", "[::]"])
def test_binding_beyond_loopback_is_refused_by_default(host):
    with pytest.raises(RigError, match=r"--keys.*--insecure"):
        Endpoint(zmq.PUB, f"tcp://{host}:0", bind=True)


@pytest.mark.parametrize(
    "text", ["", "tcp://", "tcp://a:70000", "ipc://file", "tcp://127.0.0.1:1;b:2", "a:٣"]
)
def test_bad_addresses_are_named(text):
    with pytest.raises(RigError, match="not an address"):
        Address.parse(text)


def test_only_literal_loopback_addresses_count_as_loopback():
    assert str(Address.parse("5556")) == str(Address.parse("tcp://LOCALHOST:5556")) == "tcp://127.0.0.1:5556"
    assert Address.parse("tcp://[::1]:1").is_loopback
    assert not Address.parse("tcp://127.0.0.1.example:1").is_loopback


def test_absurd_arguments_neither_hang_nor_make_frames_that_no_one_accepts():
    with Endpoint(zmq.ROUTER, 0, bind=True) as socket:
        assert socket.receive(float("nan")) is None
    with pytest.raises(RigError, match="longer than 300"):
        FrameSender("0", "x" * 5000)


def test_a_port_in_use_is_named():
    with FrameSender("0", "cam") as sender, pytest.raises(RigError, match=sender.address):
        FrameSender(sender.address, "cam")


@pytest.mark.parametrize("hub", [False, True], ids=["subscriber", "hub"])
def test_only_listed_clients_get_in_whichever_side_binds(tmp_path, monkeypatch, hub):
    monkeypatch.setattr(asyncio.SelectorEventLoop, "add_reader", None)  # which Windows' loop lacks
    server, listed, revoked = make_keys(tmp_path, ["listed", "revoked"])
    (server / "clients" / "revoked.key").write_text("no longer a key")
    for keys in (listed, revoked, None):
        if hub:
            receiver = FrameReceiver("hub:0", Security(server))
            sender = FrameSender(receiver.source, "cam", security=Security(keys))
        else:
            sender = FrameSender("0", "cam", security=Security(keys))
            receiver = FrameReceiver(sender.address, Security(server))
        with sender, receiver:
            if keys == listed:
                assert first_frame(sender, receiver).camera == "cam"
                continue
            for _ in range(3):
                sender.send(IMAGE, timeout_s=0.2)
                assert receiver.receive(0.1) is None


def test_keys_are_private_and_never_replaced(tmp_path):
    server, _ = make_keys(tmp_path, ["robot"])
    secret = (server / "server.key_secret").read_bytes()
    assert make_keys(tmp_path, ["camera"]) == [tmp_path / "camera"]
    for name in ("robot", "Server", "../up", ""):
        with pytest.raises(RigError, match=r"taken|cannot name"):
            make_keys(tmp_path, [name])
    assert (server / "server.key_secret").read_bytes() == secret
    assert os.name == "nt" or all(path.stat().st_mode & 0o077 == 0 for path in tmp_path.glob("*/*_secret"))


@pytest.mark.parametrize("content", [b"", b"public-key", b'public-key = "short"', b"\xff" * 100_000], ids=len)
def test_a_damaged_key_file_is_named(tmp_path, content):
    (tmp_path / "server.key_secret").write_bytes(content)
    with pytest.raises(RigError, match=r"server\.key_secret is not a ZeroMQ key"):
        KeyFolder(tmp_path)


def test_a_name_that_is_not_utf_8_still_gets_its_frames_through():
    with FrameSender("0", "caf\udce9") as sender, FrameReceiver(sender.address) as receiver:
        assert first_frame(sender, receiver).camera == "caf?"
