"""The turntable of the Ciclop scanner, on horus-fw. Its lasers are left off."""

from rigs.serial_link import SerialSettings
from rigs.turntables.base import Axis, Turntable
from rigs.turntables.grbl import GrblFamily


class CiclopTurntable(GrblFamily):
    _firmwares = ("Horus",)
    _rate_unit_s = 1

    class Settings(SerialSettings, Axis, Turntable.Settings):
        unlock: bool = False

    def _connect(self) -> None:
        self._wake()
        self._command("G50")
        self._command("M17")  # the reset at closing releases the motor again
        self._origin = {"X": 0.0}

    def _move(self, axis: str, target: float, distance: float, speed_per_s: float) -> None:
        self._command(f"G1 X{target:.4f} F{speed_per_s:.3f}", self._duration_s(axis, distance, speed_per_s))
        self._check_arrival(axis, target)
