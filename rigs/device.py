"""What every driver shares: validated settings, a name for messages, and a safe way to close."""

import logging
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo

from rigs.closable import Closable
from rigs.errors import DeviceError, RigError
from rigs.person import Person, PersonAtTerminal
from rigs.simulator_link import SimulatorLink

if TYPE_CHECKING:
    from rigs.turntables.base import Turntable

_log = logging.getLogger(__name__)


class Section(BaseModel):
    """One table of a rig file. Unknown keys are refused, since they hide typing mistakes."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def beside_rig_file(path: Path, info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path()) / os.path.expanduser(path)  # noqa: PTH111  (never raises)


RigPath = Annotated[Path, AfterValidator(beside_rig_file)]
"""A path in a rig file, which counts from that file's folder."""


@dataclass
class Bench:
    """What a driver may use besides its own device."""

    person: Person = field(default_factory=PersonAtTerminal)
    now_s: Callable[[], float] = time.monotonic
    """The time in which plates wobble and lamps fade. A simulator's runs faster; deadlines never use it."""
    turntable: "Turntable | None" = None
    simulator: SimulatorLink | None = None


class Device(Closable):
    """A driver. Making one opens the device; subclasses fill in `_open`, `_close` and their kind's hooks."""

    kind: ClassVar[str]
    by_hand: ClassVar[bool] = False
    """A person does the work, so it should be asked for as seldom as possible."""

    class Settings(Section):
        driver: str = ""

    settings: Any

    def __init__(self, settings: Settings, bench: Bench | None = None) -> None:
        self.settings, self.bench = settings, bench or Bench()
        port = getattr(settings, "port", None)
        self.name = f"{settings.driver} {self.kind}".strip() + (
            f" on {port}" if isinstance(port, str) else ""
        )
        self.closed = False
        self._open()

    def close(self) -> None:
        """Leave the device safe. This never fails, so that the other devices get their turn."""
        if self.closed:
            return
        try:
            self._close()
        except (RigError, OSError) as error:
            _log.warning("Could not shut down the %s. %s", self.kind, error)
        finally:
            self.closed = True

    def _open(self) -> None:
        """Connect. If this fails, it must release whatever it had opened."""

    def _close(self) -> None:
        """Stop, switch off and disconnect."""

    def _error(self, problem: str) -> DeviceError:
        return DeviceError(f"{self.name}: {problem}")

    def _check_open(self) -> None:
        if self.closed:
            raise self._error("it has been closed.")
