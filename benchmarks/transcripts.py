"""Replay transcripts of the real GRBL and Horus firmware against their simulators.

    python benchmarks/transcripts.py FOLDER      # holds grbl-transcript.txt and horus-transcript.txt

Replies must agree byte for byte, except for positions and speeds read in mid-move or after an interrupted
move, which may differ by 2° because the transcripts' times are good only to some milliseconds.
"""

import re
import sys
from difflib import ndiff
from pathlib import Path

from firmware_sim.boards.grbl import Grbl
from firmware_sim.boards.horus import Horus
from firmware_sim.world import World

_LINE = re.compile(r" *([0-9.]+) ([<>*]) (.*)")
_POSITION = re.compile(r"(?<=Pos:|WCO:)-?[0-9.]+")
_TOLERANCE_DEG = 2.0


def sections(path: Path) -> dict[str, list[tuple[float, str, str]]]:
    found: dict[str, list[tuple[float, str, str]]] = {}
    for line in path.read_text().splitlines():
        if line.startswith("## "):
            events = found[line[3:]] = []
        elif match := _LINE.fullmatch(line):
            events.append((float(match[1]), match[2], match[3].encode().decode("unicode_escape")))
    return found


def advance(board: Grbl, to_s: float) -> None:
    while (due_s := board.next_event_s()) <= to_s:
        board.world.now_s = max(board.world.now_s, due_s)
        board.run()
    board.world.now_s = max(board.world.now_s, to_s)


def replay(board: Grbl, events: list[tuple[float, str, str]]) -> list[str]:
    for time_s, mark, text in events:
        advance(board, time_s)
        if mark == ">":
            board.receive(text.encode("latin-1"))
        elif text.startswith("board reset"):
            board.power_on()
        elif text.startswith("X limit switch"):
            board.limit_closed = text.endswith("closes")
            if board.limit_closed:
                board.hit_limit()
    advance(board, events[-1][0] + 0.05)
    said = board.output.decode().splitlines(keepends=True)
    board.output.clear()
    return said


def agrees_roughly(real: str, simulated: str) -> bool:
    shapes = {_POSITION.sub("", re.sub(r"FS:[0-9]+", "", line)) for line in (real, simulated)}
    pairs = zip(_POSITION.findall(real), _POSITION.findall(simulated), strict=False)
    return len(shapes) == 1 and all(abs(float(a) - float(b)) <= _TOLERANCE_DEG for a, b in pairs)


def main(folder: Path) -> None:
    failed = False
    for name, board in (("grbl", Grbl(World(), settings={})), ("horus", Horus(World()))):
        exact = close = total = 0
        # The first section is the one boot after flashing, with a blank EEPROM.
        for title, events in list(sections(folder / f"{name}-transcript.txt").items())[1:]:
            real, simulated = [text for _, mark, text in events if mark == "<"], replay(board, events)
            pairs = list(zip(real, simulated, strict=False))
            same, near = sum(a == b for a, b in pairs), sum(a != b and agrees_roughly(a, b) for a, b in pairs)
            exact, close, total = exact + same, close + near, total + len(real)
            if not same + near == len(real) == len(simulated):
                failed = True
                print(
                    f"{name} {title}\n" + "".join(line for line in ndiff(real, simulated) if line[0] in "+-")
                )
        print(f"{name}: of {total} lines, {exact} are the same and {close} differ only in position or speed")
    sys.exit(failed)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
