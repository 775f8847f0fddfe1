"""What the simulator can be told to get wrong."""

from collections.abc import Iterable

from firmware_sim.errors import SimulatorError

FROM_THE_START = {
    "slow-boot": "the board is deaf for 2 s after its port opens",
    "no-reset": "opening the port does not reset the board, which keeps its old modes",
    "boot-noise": "junk comes before the board's banner",
    "boots-locked": "the board starts in its alarm state",
    "split-output": "replies come a few bytes at a time, with other messages between them",
    "light-lag": "lamps react after 0.3 s and then fade for 0.75 s",
    "screen-lag": "the screen changes 0.4 s after it has confirmed a picture",
    "stale-frames": "the camera queues 12 frames, whatever it reports",
    "camera-ignores-settings": "the camera accepts settings and goes on with automatic exposure",
    "zeromq-junk": "malformed messages come between the remote camera's frames",
    "wrong-gear": "the table turns 4 % less than it is told to",
    "blur": "the lens is out of focus",
    "overexposed": "the picture is far too bright",
    "flicker": "the light flickers",
    "screen-drift": "the screen dims by itself",
}
AT_A_MOVE = {
    "power-dip": "the board restarts in mid-move",
    "abort": "the move is aborted, and still answered with ok",
    "limit": "a limit switch closes",
    "feed-hold": "the board pauses in mid-move",
    "rejected": "the board refuses the move",
    "lost-reply": "an ok never arrives",
    "garbled-reply": "an ok arrives damaged",
    "unplug": "the board's cable is pulled",
    "halt": "the board halts and stays silent",
    "stall": "the motor stops half way and never turns again, while the board reports success",
    "slip": "the motor loses half of one move",
    "lights-unplug": "the cable of the lamps' controller is pulled",
    "lamp-dies": "the first lamp goes dark for good",
    "screen-freezes": "the screen confirms pictures without showing them",
    "camera-glitch": "the camera is lost, and comes back when reopened",
    "camera-lost": "the camera is lost for good",
    "camera-bumped": "the camera is knocked aside",
}
DEFAULT_MOVE = 3


class Faults:
    """Faults written `NAME` or `NAME@MOVE`. Moves count from 1; from move 0 means from the start."""

    def __init__(self, specifications: Iterable[str] = ()) -> None:
        self.move_count = 0
        self._first_move: dict[str, int] = {}
        self._struck: set[str] = set()
        for specification in specifications:
            self.add(specification)

    def add(self, specification: str) -> None:
        name, at, move = specification.partition("@")
        if name not in FROM_THE_START | AT_A_MOVE or (at and not (move.isdecimal() and len(move) < 9)):
            known = ", ".join(FROM_THE_START | AT_A_MOVE)
            raise SimulatorError(
                f"{specification!r} is not a fault. Write NAME or NAME@MOVE with one of: {known}."
            )
        self._first_move[name] = int(move) if at else DEFAULT_MOVE if name in AT_A_MOVE else 0

    def clear(self) -> None:
        """Repair everything."""
        self._first_move.clear()
        self._struck.clear()

    def active(self, name: str) -> bool:
        return name in self._first_move and self.move_count >= self._first_move[name]

    def strikes(self, name: str) -> bool:
        """True the first time that an active fault is asked about."""
        if not self.active(name) or name in self._struck:
            return False
        self._struck.add(name)
        return True
