"""The person at the simulated rig, who does what the capture asks for."""

from typing import Any

import numpy as np

from firmware_sim.errors import SimulatorError
from firmware_sim.world import World

CHORE_S = 2.0
_TURNED_OVER_DEG = (0, 180, 90, 270)


class Person:
    def __init__(self, world: World) -> None:
        self._world = world
        self._cards: dict[str, np.ndarray] = {}
        self._angle_deg = world.angle_deg
        self._saw_turning = False
        self.errands: list[list[str]] = []
        """The chores of each time that they were called."""

    def watch(self) -> None:
        self._saw_turning |= self._world.angle_deg != self._angle_deg
        self._angle_deg = self._world.angle_deg

    def answer(self, question: str) -> bool:
        if question != "did-it-turn":
            raise SimulatorError(f"The simulated person cannot answer {question!r}.")
        return self._saw_turning and not self._world.faults.active("stall")

    def do(self, chores: list[tuple[str, Any]]) -> None:
        world = self._world
        self.errands.append([action for action, _ in chores])
        for action, value in chores:
            if action in ("place", "remove"):
                world.object_present = action == "place"
            elif action == "pose":
                world.turned_over_deg = _TURNED_OVER_DEG[value % 4]
                world.hand_angle_deg += 40 * (value > 0 and value % 4 == 0)
            elif action == "turn":
                world.faults.move_count += 1
                world.hand_angle_deg = value
            elif action == "tilt":
                world.hand_tilt_deg += value - world.tilt_deg
            elif action == "lamps":
                for lamp, level in enumerate(value):
                    world.set_lamp(lamp, level)
            elif action == "card":
                shade = {"light": 235, "dark": 25}[value]
                world.show(self._cards.setdefault(value, np.full((2, 2, 3), shade, np.uint8)))
            else:
                raise SimulatorError(f"The simulated person cannot do {action!r}.")
