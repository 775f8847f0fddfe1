"""Asking the person at the rig to do what no motor does."""

import select
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from tqdm import tqdm

from rigs.errors import DeviceTimeout, RigError
from rigs.pages import PageServer, is_loopback
from rigs.simulator_link import SimulatorLink

PATIENCE_S = 3600.0
"""A rig that is left alone for this long switches off; its capture can be resumed."""


class Chore(NamedTuple):
    text: str
    """What a person is told."""
    action: str
    """The same for a simulated person: place, remove, pose, turn, tilt, lamps or card."""
    value: Any = None


class Person:
    """Does chores, answers questions and opens pages."""

    def __init__(self) -> None:
        self._errand: list[Chore] | None = None

    def ask_to(self, chore: Chore) -> None:
        """Returns once the chore is done, unless an errand is being put together."""
        if self._errand is None:
            self._do([chore])
        else:
            self._errand.append(chore)

    @contextmanager
    def one_errand(self) -> Iterator[None]:
        """Ask for all the chores of the block at once, when it ends."""
        chores: list[Chore] = []
        self._errand = chores
        try:
            yield
        finally:
            self._errand = None
        if chores:
            self._do(chores)

    def confirm(self, text: str, topic: str) -> bool:
        raise NotImplementedError

    def open_page(self, text: str, page: PageServer) -> None:
        raise NotImplementedError

    def _do(self, chores: list[Chore]) -> None:
        raise NotImplementedError


def _wait_for_typing() -> None:
    deadline = time.monotonic() + PATIENCE_S
    while time.monotonic() < deadline:
        if sys.platform == "win32":  # where select knows only sockets
            import msvcrt

            if msvcrt.kbhit():
                return
            time.sleep(0.05)
        elif select.select([sys.stdin], [], [], 0.2)[0]:
            return
    raise DeviceTimeout(f"Nobody answered for {PATIENCE_S / 60:.0f} minutes, so the rig is switched off.")


class PersonAtTerminal(Person):
    """Reads prompts on standard error."""

    def confirm(self, text: str, topic: str) -> bool:
        while True:
            answer = self._prompt(f"{text} [y/n] ").strip().lower()
            if answer in ("y", "yes", "n", "no"):
                return answer.startswith("y")

    def open_page(self, text: str, page: PageServer) -> None:
        code = "" if is_loopback(page.host) else f"\n{page.qr_code()}"
        tqdm.write(f"{text} {page.url}{code}", file=sys.stderr)

    def _do(self, chores: list[Chore]) -> None:
        self._prompt(" ".join(chore.text for chore in chores) + " Then press Enter. ")

    def _prompt(self, text: str) -> str:
        with tqdm.external_write_mode(file=sys.stderr):
            print(text, end="", file=sys.stderr, flush=True)
            if sys.stdin.isatty():
                _wait_for_typing()
            answer = sys.stdin.readline()
            if not (answer and sys.stdin.isatty()):
                print(file=sys.stderr)
        if not answer:
            raise RigError(
                "This step needs a person at the rig, but there is no input to read. Use a terminal."
            )
        return answer


class SimulatedPerson(Person):
    def __init__(self, simulator: SimulatorLink) -> None:
        super().__init__()
        self._simulator = simulator

    def confirm(self, text: str, topic: str) -> bool:
        return self._simulator.call("answer", topic)

    def open_page(self, text: str, page: PageServer) -> None:
        self._simulator.call("open_page", page.url)

    def _do(self, chores: list[Chore]) -> None:
        self._simulator.call("do", [(chore.action, chore.value) for chore in chores])
