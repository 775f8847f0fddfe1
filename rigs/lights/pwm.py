"""Lamps on the turntable board's spindle or fan outputs.

Those may be wired to a real spindle or a laser, so they are used only when the rig file lists them.
"""

from typing import Annotated

from pydantic import AfterValidator, Field, NonNegativeInt

from rigs.lights.base import Lights, distinct


class PwmLights(Lights):
    class Settings(Lights.Settings):
        outputs: Annotated[list[NonNegativeInt], AfterValidator(distinct)] = Field(default=[0], min_length=1)

        @property
        def lamp_names(self) -> list[str]:
            return [f"PWM output {output}" for output in self.outputs]

    def _open(self) -> None:
        if self.bench.turntable is None or not (count := self.bench.turntable.pwm_output_count()):
            raise self._error("they need a turntable on a GRBL or Marlin board, whose port they share.")
        if max(self.settings.outputs) >= count:
            raise self._error(f"the board's last output is {count - 1}, not {max(self.settings.outputs)}.")
        self._board = self.bench.turntable

    def _set(self, levels: tuple[float, ...]) -> None:
        for output, level in zip(self.settings.outputs, levels, strict=True):
            self._board.set_pwm(output, level)

    def _close(self) -> None:
        if not self._board.closed:
            super()._close()
