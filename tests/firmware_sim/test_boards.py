"""The simulated boards against exchanges written out by hand."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_sim.boards.grbl import FluidNc, Grbl, GrblHal
from firmware_sim.boards.horus import Horus
from firmware_sim.boards.lights import DmxUsbPro, Wled
from firmware_sim.boards.marlin import Marlin
from firmware_sim.errors import SimulatorError
from firmware_sim.faults import Faults
from firmware_sim.world import World

BANNER = b"\r\nGrbl 1.1h ['$' for help]\r\n"


def said(board, sent, wait_s=0.0):
    board.receive(sent)
    end_s = board.world.now_s + wait_s
    while board.next_event_s() <= end_s:
        board.world.now_s = board.next_event_s()
        board.run()
    board.world.now_s = end_s
    output = bytes(board.output)
    board.output.clear()
    return output


EXCHANGES = {
    "grbl waits for motion": (
        Grbl,
        [
            (b"G21 G90\r\n", 0, b"ok\r\nok\r\n"),
            (b"G1 X5\n", 0, b"error:22\r\n"),
            (b"G1 X181 F3600\nG4 P0\n", 3.3, b"ok\r\n"),
            (b"", 0.1, b"ok\r\n"),
            (b"?", 0, b"<Idle|MPos:181.010,0.000,0.000|FS:0,0|WCO:0.000,0.000,0.000>\r\n"),
        ],
    ),
    "grbl aborts with a false ok": (
        Grbl,
        [
            (b"G1 X90 F3600\nG4 P0\n", 0.5, b"ok\r\n"),
            (b"\x18", 1, b"ALARM:3\r\nok\r\n" + BANNER + b"[MSG:'$H'|'$X' to unlock]\r\n"),
            (b"G4 P0\n$X\n", 0, b"error:9\r\n[MSG:Caution: Unlocked]\r\nok\r\n"),
        ],
    ),
    "grbl stops cleanly": (
        Grbl,
        [(b"G1 X90 F3600\nG4 P0\n", 0.5, b"ok\r\n"), (b"!", 1, b""), (b"\x18", 0, b"ok\r\n" + BANNER)],
    ),
    "grblHAL repeats an error": (
        GrblHal,
        [(b"M17\r\nG90\n\nG90\n", 0, b"error:20\r\nerror:20\r\nok\r\nok\r\n")],
    ),
    "horus answers after the move": (
        Horus,
        [
            (b"G90\n\nG1 X1\n", 0, b"error: Unsupported command\r\nerror: Undefined feed rate\r\n"),
            (b"G1 X90 F60\n", 1.8, b""),
            (b"", 0.1, b"ok\r\n"),
            (b"?", 0, b"<Idle,MPos:90.000,0.000,0.000,WPos:90.000,0.000,0.000>\r\n"),
        ],
    ),
    "marlin clips to its bed": (
        Marlin,
        [
            (b"M9\n", 0, b'echo:Unknown command: "M9"\nok P15 B3\n'),
            (b"G1 X300 F3600\nM400\n", 3, b"ok P15 B3\necho:busy: processing\n"),
            (b"M114\n", 2, b"ok P15 B3\nX:220.00 Y:0.00 Z:0.00 E:0.00 Count X:1956 Y:0 Z:0\nok P15 B3\n"),
        ],
    ),
}


@pytest.mark.parametrize("name", EXCHANGES)
def test_exchange(name):
    kind, exchange = EXCHANGES[name]
    board = kind(World())
    assert [said(board, sent, wait_s) for sent, wait_s, _ in exchange] == [reply for _, _, reply in exchange]


def test_a_stalled_motor_still_reports_success():
    board = Grbl(World(faults=Faults(["stall@1"])))
    assert b"<Idle|MPos:89.999" in said(board, b"G1 X90 F3600\n", 3) + said(board, b"?")
    assert board.world.angle_deg == pytest.approx(45)


WORDS = [
    b"G1",
    b"G92",
    b"G4",
    b"X",
    b"F",
    b"P",
    b"S",
    b"M106",
    b"$",
    b"100=",
    b"0",
    b"9",
    b"-",
    b"\n",
    b"!",
    b"~",
    b"?",
]


@pytest.mark.parametrize("kind", [Grbl, GrblHal, FluidNc, Horus, Marlin, DmxUsbPro, Wled])
@given(
    st.lists(st.sampled_from([*WORDS, b"\x18", b"\x7e\x06", b'{"seg":']) | st.binary(max_size=3), max_size=40)
)
def test_no_input_breaks_a_board(kind, pieces):
    board = kind(World())
    for piece in pieces:
        said(board, piece, 0.1)
    assert all(0 <= level <= 1 for level in board.world.lamp_targets)


@pytest.mark.parametrize("text", ["stal", "stall@", "stall@-1", ""])
def test_an_unknown_fault_is_refused(text):
    with pytest.raises(SimulatorError, match="not a fault"):
        Faults([text])
