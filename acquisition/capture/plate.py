"""Knowing the angle of a motorised plate. Its board counts steps, but only images show them made."""

import numpy as np

from acquisition.capture.looks import Look, distance, something_moved
from acquisition.capture.photographer import Photographer
from rigs.errors import DeviceError
from rigs.person import Person
from rigs.turntables.base import Turntable

CLOSURE_TOLERANCE_DEG = 1.3
_BACKLASH_DEG = 2.0
_SWEEP_DEG = 5.0
_FINEST_DEG = 0.07
_PROBES_DEG = (100, 215)
"""No symmetry of an everyday object makes both look like 0."""
_MATCH = 0.3
"""Of the distance that wrong angles give."""


class AngleLost(DeviceError):
    """The plate is not where its board says."""


class Plate:
    """Its angles are the plan's."""

    def __init__(self, table: Turntable, photographer: Photographer, person: Person) -> None:
        self._table, self._photographer, self._person = table, photographer, person
        self._offset_deg = 0.0
        self.seen_turning = False
        self.looks_round = False

    def go_to(self, angle_deg: float) -> None:
        """Always forwards, so that slack in the gears stays on one side."""
        ahead_deg = (angle_deg + self._offset_deg - self._table.angle_deg) % 360
        if 1e-4 < ahead_deg < 360 - 1e-4:
            self._table.turn_to(round(self._table.angle_deg + ahead_deg, 6))

    def check_turning(self) -> None:
        """After a move that changed nothing: is the object round, or has the motor stalled?"""
        start_deg, here = self._table.angle_deg, self._photographer.look
        if any(something_moved(here, self._look_at(start_deg + probe_deg)) for probe_deg in _PROBES_DEG):
            self.seen_turning = True
        elif not self.seen_turning and self._person.confirm(
            "The picture is the same at every angle. Did the plate turn just now?", "did-it-turn"
        ):
            self.looks_round = True
        else:
            raise AngleLost(
                f"{self._table.name}: the board reports moves, but the picture does not change, so the motor "
                "has stalled. Check its power, its current limit and the belt."
            )

    def check_return(self, angle_deg: float, first: Look) -> None:
        """Go on to the angle at which `first` was taken, and see that the picture is the same."""
        self.go_to(angle_deg)
        start_deg = self._table.angle_deg
        if not something_moved(first, self._look_at(start_deg).aligned_to(first)):
            return
        found_deg, residue = self._refine(first, start_deg, 1.0, 0.2)
        wrong = distance(first, self._look_at(start_deg + 20).aligned_to(first))
        self._look_at(start_deg)
        if abs(found_deg - start_deg) > CLOSURE_TOLERANCE_DEG or residue > 2 * _MATCH * wrong:
            raise AngleLost(
                f"{self._table.name}: a full turn did not come back to the first picture. The motor has "
                "stalled or lost steps, `gear_ratio` is wrong, or the object has slid."
            )

    def find(self, reference: Look, angle_deg: float, step_deg: float) -> bool:
        """Learn the angle anew: turn until the picture is `reference`, which was taken at `angle_deg`."""
        start_deg = self._table.angle_deg
        here = self._look_at(start_deg).aligned_to(reference)
        # A capture mostly stops at its last pose, or on the way to the next.
        nearby = start_deg + np.linspace(-step_deg, 0, 7)
        for sweep in (nearby, start_deg + np.arange(0, 360, _SWEEP_DEG)):
            looks = [self._look_at(at_deg).aligned_to(reference) for at_deg in sweep]
            if not any(something_moved(here, look) for look in looks):
                continue
            distances = np.array([distance(reference, look) for look in looks])
            for index in np.argsort(distances)[: 1 if sweep is nearby else 3]:
                found_deg, residue = self._refine(reference, float(sweep[index]), _SWEEP_DEG / 2, _FINEST_DEG)
                exact = not something_moved(reference, self._look_at(found_deg).aligned_to(reference))
                if exact or (sweep is not nearby and residue < _MATCH * np.median(distances)):
                    self._offset_deg, self.seen_turning = found_deg - angle_deg, True
                    return True
            if sweep is not nearby:
                return False
        self.check_turning()
        self._offset_deg = self._table.angle_deg - angle_deg  # a round object is right at any angle
        return not something_moved(reference, here)

    def _refine(
        self, reference: Look, at_deg: float, step_deg: float, finest_deg: float
    ) -> tuple[float, float]:
        """The angle within twice `step_deg` that looks most like `reference`, and its distance."""

        def tried(angle_deg: float) -> tuple[float, float]:
            return distance(reference, self._look_at(angle_deg).aligned_to(reference)), angle_deg

        best = tried(at_deg)
        while step_deg >= finest_deg:
            best = min(best, tried(best[1] - step_deg), tried(best[1] + step_deg))
            step_deg /= 2
        return best[1], best[0]

    def _look_at(self, table_deg: float) -> Look:
        if table_deg < self._table.angle_deg:
            self._table.turn_to(table_deg - _BACKLASH_DEG)
        self._table.turn_to(table_deg)
        return self._photographer.glance_after_move(self._table.settings.settle_s)
