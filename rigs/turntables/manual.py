"""A lazy Susan."""

from rigs.person import Chore
from rigs.turntables.base import Turntable


class ManualTurntable(Turntable):
    by_hand = True

    def _turn(self, angle_deg: float) -> None:
        step_deg = angle_deg - self.angle_deg
        direction = "counter-clockwise" if step_deg > 0 else "clockwise"
        text = f"Turn the plate {abs(step_deg):g}° {direction}, to {angle_deg % 360:g}°."
        self.bench.person.ask_to(Chore(text, "turn", angle_deg))
