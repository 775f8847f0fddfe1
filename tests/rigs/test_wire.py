"""Drivers against bytes written out by hand, so that a driver and its simulator cannot share a mistake."""

import os
import select
import threading
import time
from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigs.device import Bench
from rigs.errors import DeviceError
from rigs.lights import wled
from rigs.lights.dmx import DmxLights, MessageDecoder, encode_message
from rigs.lights.pwm import PwmLights
from rigs.serial_link import MAX_LINE_BYTES, LineDecoder, SerialLink
from rigs.turntables.ciclop import CiclopTurntable
from rigs.turntables.grbl import GrblTurntable
from rigs.turntables.grbl_replies import Banner, Status, parse_reply, parse_settings
from rigs.turntables.marlin import MarlinTurntable, parse_position

GRBL = b"\r\nGrbl 1.1h ['$' for help]\r\n"
HORUS = b"\r\nHorus 0.2 ['$' for help]\r\n"
GRBL_START = [
    (b"", GRBL),
    (b"?", b"<Idle|MPos:5.000,0.000,0.000|FS:0,0|WCO:2.000,0.000,0.000>\r\n"),
    (b"$$\n", b"$30=255\r\n$32=0\r\n$100=8.889\r\n$110=3600.000\r\n$120=180.000\r\nok\r\n"),
    (b"G21 G90\n", b"ok\r\n"),
    (b"?", b"<Idle|MPos:5.000,0.000,0.000|FS:0,0|Ov:100,100,100>\r\n"),
]
GRBL_END = [(b"!?", b"<Hold:0|MPos:95.000,0.000,0.000|FS:0,0>\r\n"), (b"\x18", GRBL)]


@pytest.fixture
def scripted(monkeypatch):
    """Opens a driver on a pseudo-terminal whose other end expects exactly the given exchange."""
    pty = pytest.importorskip("pty")
    is_open, open_link = threading.Event(), SerialLink.__init__
    monkeypatch.setattr(SerialLink, "__init__", lambda *arguments: open_link(*arguments) or is_open.set())

    @contextmanager
    def run(driver, exchange, **settings):
        far, near = pty.openpty()
        heard = []

        def play():
            is_open.wait(20)
            for expected, reply in exchange:
                got = b""
                while len(got) < len(expected) and select.select([far], [], [], 20)[0]:
                    got += os.read(far, len(expected) - len(got))
                heard.append(got)
                if got != expected:
                    return
                os.write(far, reply)

        player = threading.Thread(target=play)
        player.start()
        try:
            with driver(driver.Settings(port=os.ttyname(near), **settings)) as device:
                yield device
        finally:
            player.join()
            left_over = select.select([far], [], [], 0)[0] and os.read(far, 999)
            os.close(far)
            os.close(near)
            assert heard == [expected for expected, _ in exchange]
            assert not left_over

    return run


def test_grbl_moves_and_dims(scripted):
    move = [
        (b"G1 X93.0000 F3600.000\n", b"ok\r\n"),
        (b"G4 P0\n", b"[MSG:Pgm End]\r\nok\r\n"),
        (b"?", b"<Idle|MPos:95.061,0.000,0.000|FS:0,0>\r\n"),
        (b"M3 S51.0\n", b"ok\r\n"),
        (b"M5\n", b"ok\r\n"),
    ]
    with scripted(GrblTurntable, GRBL_START + move + GRBL_END) as table:
        table.turn_to(90)
        with PwmLights(PwmLights.Settings(), Bench(turntable=table)) as lamp:
            lamp.set([0.2])


@pytest.mark.parametrize(
    ("after_dwell", "message"),
    [
        ([(b"G4 P0\n", b"ok\r\n"), (b"?", GRBL)], "restarted"),
        ([(b"G4 P0\n", b"ok\r\n"), (b"?", b"<Idle|MPos:41.000,0.000,0.000|FS:0,0>\r\n")], "ended .* at X39"),
        ([(b"G4 P0\n", b"ALARM:3\r\n")], "reset in mid-move"),
    ],
)
def test_grbl_does_not_believe_a_false_ok(scripted, after_dwell, message):
    exchange = [*GRBL_START, (b"G1 X93.0000 F3600.000\n", b"ok\r\n"), *after_dwell, *GRBL_END]
    with scripted(GrblTurntable, exchange) as table, pytest.raises(DeviceError, match=message):
        table.turn_to(90)


def test_ciclop_feeds_per_second(scripted):
    exchange = [
        (b"", HORUS),
        (b"?", b"<Idle,MPos:0.000,0.000,0.000,WPos:0.000,0.000,0.000>\r\n"),
        (b"$$\n", b"$100=8.889 (x, step/deg)\r\n$110=180.000 (x max rate, deg/sec)\r\nok\r\n"),
        (b"G50\n", b"ok\r\n"),
        (b"M17\n", b"ok\r\n"),
        (b"G1 X-15.0000 F60.000\n", b"ok\r\n"),
        (b"?", b"<Idle,MPos:-14.963,0.000,0.000,WPos:-14.963,0.000,0.000>\r\n"),
        (b"!?", b"<Queue,MPos:-14.963,0.000,0.000,WPos:-14.963,0.000,0.000>\r\n"),
        (b"\x18", HORUS),
    ]
    with scripted(CiclopTurntable, exchange, reverse=True) as table:
        table.turn_to(15)


def test_a_board_of_another_make_is_named(scripted):
    with pytest.raises(DeviceError, match='driver = "ciclop"'), scripted(GrblTurntable, [(b"", HORUS)]):
        pass


def test_marlin_notices_a_clipped_move(scripted):
    at_220 = b"X:220.00 Y:0.00 Z:0.00 E:0.00 Count X:17600 Y:0 Z:0\nok\n"
    exchange = [
        (b"", b"start\nMarlin 2.0.9\necho: Compiled: Jan 1 2022\n"),
        (b"M115\n", b"FIRMWARE_NAME:Marlin 2.0.9 EXTRUDER_COUNT:1\nok\n"),
        (b"M211 S0\n", b'echo:Unknown command: "M211 S0"\nok\n'),
        (b"M18 S0\n", b"ok\n"),
        (b"G90\n", b"wait\nok P15 B3\n"),
        (b"M114\n", b"X:0.00 Y:0.00 Z:0.00 E:0.00 Count X:0 Y:0 Z:0\nok\n"),
        (b"G1 X270.0000 F3600.000\n", b"ok\n"),
        (b"M400\n", b"echo:busy: processing\necho:busy: processing\nok\n"),
        (b"M114\n", at_220),
        (b"M410\nM211 S1\nM18\nM114\n", b"ok\nok\nok\n" + at_220),
    ]
    with scripted(MarlinTurntable, exchange) as table, pytest.raises(DeviceError, match="endstops"):
        table.turn_to(270)


def test_dmx_frames(scripted):
    exchange = [
        (b"\x7e\x0a\x00\x00\xe7", b"\x00\x7e\x0a\x04\x00\x78\xe7\x34\x12\xe7"),
        (b"\x7e\x06\x19\x00\x00\xff\x33\x33\x00\x09" + bytes(19) + b"\xe7", b""),
        (b"\x7e\x06\x19\x00" + bytes(25) + b"\xe7", b""),
    ]
    with scripted(DmxLights, exchange, channels=[1, [2, 3]], fixed={"5": 9}, timeout_s=60) as lights:
        lights.set([1, 0.2])


def test_wled_tries_again_when_busy(scripted):
    request = b'{"on":%s,"bri":255,"tt":0,"seg":[{"id":0,"on":%s,"bri":%d,"fx":0,'
    request += b'"col":[[255,255,255]]}],"v":true}\n'
    state = b'{"state":{"on":true,"seg":[{"id":0}]},"info":{}}\r\n'
    on, off = request % (b"true", b"true", 51), request % (b"false", b"false", 1)
    exchange = [(b"v", b"Ada\r\nWLED 2412040\r\n"), (on, b'{"error":3}\r\n'), (on, state), (off, state)]
    with scripted(wled.WledLights, exchange) as lights:
        lights.set([0.2])


@pytest.mark.parametrize("port", ["/no/such/port", "nonsense://x", "socket://", "a\0b"])
def test_a_dead_port_is_named(port):
    with pytest.raises(DeviceError, match="cannot be opened"):
        GrblTurntable(GrblTurntable.Settings(port=port))


def test_a_trickle_does_not_outlast_the_deadline():
    link = SerialLink("echo", GrblTurntable.Settings(port="loop://"))
    for _ in link.chunks(0.1):
        link.write(b"x")
        time.sleep(0.01)
    assert list(link.lines(0.1)) == []
    link.close()


@pytest.mark.parametrize(
    ("line", "meaning"),
    [
        ("<Hold:1|WPos:-1.5,2.0|Pn:X|WCO:3.0,0.0>", Status("Hold:1", {"WPos": (-1.5, 2), "WCO": (3, 0)})),
        ("<Run|MPos:21.2?2,0.000|FS:3600,0>", None),
        ("Grbl 3.7 [FluidNC v3.7.8 (wifi) '$' for help]", Banner("Grbl")),
        ("GrblHAL 1.1f ['$' or '$HELP' for help]", Banner("GrblHAL")),
        ("[MSG:INFO: Grbl 3 ready]", None),
        (">:error:7", None),
    ],
)
def test_grbl_lines(line, meaning):
    assert parse_reply(line) == meaning


PIECES = [
    b"\n",
    b"\r\n",
    b"ok",
    b"<Idle",
    b"|MPos:",
    b",",
    b"1.5",
    b"-",
    b">",
    b"error:",
    b"$1=",
    b"X:",
    b'{"state":',
]


@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=4), max_size=30))
def test_any_bytes_parse_the_same_however_they_are_cut(pieces):
    decoder = LineDecoder()
    lines = [line for piece in pieces for line in decoder.feed(piece)]
    assert lines == LineDecoder().feed(b"".join(pieces))
    for line in lines:
        parse_reply(line), parse_position(line), wled.parse_reply(line), parse_settings([line])


def test_an_endless_line_takes_bounded_memory():
    decoder = LineDecoder()
    for _ in range(100):
        decoder.feed(b"x" * 10_000)
    assert [len(line) for line in decoder.feed(b"\nok\n")] == [MAX_LINE_BYTES, 2]


@given(st.binary(max_size=20), st.lists(st.tuples(st.integers(0, 255), st.binary(max_size=30)), max_size=4))
def test_dmx_messages_survive_noise_and_cutting(noise, messages):
    data = noise.replace(b"\x7e", b"") + b"".join(encode_message(*message) for message in messages)
    decoder = MessageDecoder()
    assert [message for byte in data for message in decoder.feed(bytes([byte]))] == messages
