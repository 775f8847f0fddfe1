"""What all simulated serial devices share, and what the G-code boards share."""

import math
import re
from collections.abc import Callable, Generator

from firmware_sim.motion import Steps
from firmware_sim.world import World

Program = Generator[float, None, None]
"""A firmware's main loop. It yields the time until which it has nothing to do, unless bytes arrive."""

AXES = "XYZ"


class Board:
    """A device that reacts to bytes at once."""

    unplug_fault = "lights-unplug"

    def __init__(self, world: World) -> None:
        self.world = world
        self.output = bytearray()

    def port_opened(self) -> None:
        """A host has opened the port, which resets many boards."""

    def receive(self, data: bytes) -> None:
        raise NotImplementedError

    def run(self) -> None:
        """Do what is due at the world's time."""

    def next_event_s(self) -> float:
        return math.inf

    def is_working(self) -> bool:
        """Whether the host is waiting for something that only takes time."""
        return False


class Rejected(Exception):
    """A line cannot be run. The argument is GRBL's error number."""


def words(line: str) -> Generator[tuple[str, float], None, None]:
    """The letters and numbers of a line without spaces."""
    while line:
        if not "A" <= line[0] <= "Z":
            raise Rejected(1)
        number = re.match(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)", line[1:])
        if number is None:
            raise Rejected(2)
        yield line[0], float(number[0])
        line = line[1 + number.end() :]


class GcodeBoard(Board):
    """A motion controller that reads a line, runs it, and answers."""

    unplug_fault = "unplug"
    line_end = b"\r\n"
    chatter: str
    """A message that this firmware may send at any time."""
    receive_buffer_bytes = 128

    def __init__(self, world: World, pwm_lamps: bool = False) -> None:
        super().__init__(world)
        self._pwm_lamps = pwm_lamps
        self._received = bytearray()
        self._until_s = math.inf
        self._planned_fault: tuple[float, Callable[[], None]] | None = None
        self._program: Program = self._silence()
        self.power_on()
        self.output.clear()

    def port_opened(self) -> None:
        if self.world.faults.active("no-reset"):
            self.receive(b"G91\n")  # as the last program to use it left it
            self.output.clear()
        else:
            self.power_on()

    def power_on(self) -> None:
        self.world.motion.zero(self.world.now_s)
        self._planned_fault = None
        if self.world.faults.active("boot-noise"):
            self.output += b"\x00\xfe\xf8\x80ok\r\nerror:7\r\n$0=10\r\n\xff"
        self._switch_to(self._boot())

    def receive(self, data: bytes) -> None:
        self._received += data[: self.receive_buffer_bytes - len(self._received)]
        self.run()

    def run(self) -> None:
        if self._planned_fault and self.world.now_s >= self._planned_fault[0]:
            strike, self._planned_fault = self._planned_fault[1], None
            strike()
        self._until_s = next(self._program)

    def next_event_s(self) -> float:
        return min(self._until_s, self._planned_fault[0] if self._planned_fault else math.inf)

    def is_working(self) -> bool:
        return self._until_s < math.inf

    def _boot(self) -> Program:
        raise NotImplementedError

    def _mid_move_faults(self) -> dict[str, Callable[[], None]]:
        return {"power-dip": self.power_on}

    def _switch_to(self, program: Program) -> None:
        self._received.clear()
        self._program = program
        self._until_s = next(program)

    def _silence(self) -> Program:
        while True:
            yield math.inf

    def _say(self, *lines: str) -> None:
        for line in lines:
            self.output += line.encode() + self.line_end

    def _say_ok(self, text: str = "ok") -> None:
        faults = self.world.faults
        if faults.active("split-output"):
            self._say(self.chatter)
        if not self.world.motion.is_moving(self.world.now_s) and faults.strikes("garbled-reply"):
            self.output += b"o\xeb" + self.line_end
        elif not faults.strikes("lost-reply"):
            self._say(text)

    def _read_line(self) -> Generator[float, None, str]:
        line = bytearray()
        while True:
            while not self._received:
                yield math.inf
            byte = self._received.pop(0)
            if byte in b"\r\n":
                return line.decode("latin-1")
            if len(line) < 1024:
                line.append(byte)

    def _pause(self, duration_s: float) -> Program:
        end_s = self.world.now_s + duration_s
        while self.world.now_s < end_s:
            yield end_s

    def _finish_motion(self) -> Program:
        motion = self.world.motion
        while motion.is_moving(self.world.now_s) or motion.held:
            yield motion.end_s() if motion.is_moving(self.world.now_s) else math.inf

    def _start_move(self, target: Steps, length: float, speed: float, acceleration: float) -> None:
        now_s, motion = self.world.now_s, self.world.motion
        motion.start(now_s, target, max(length, 1e-6), speed, acceleration)
        for name, strike in self._mid_move_faults().items():
            if motion.is_moving(now_s) and self.world.faults.strikes(name):
                self._planned_fault = (now_s + motion.end_s()) / 2, strike

    def _accepts_move(self) -> bool:
        self.world.faults.move_count += 1
        return not self.world.faults.strikes("rejected")

    def _set_pwm(self, output: int, level: float) -> None:
        if self._pwm_lamps:
            self.world.set_lamp(output, level)
