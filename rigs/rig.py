"""A rig whose devices are open."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from rigs.backdrops.base import Backdrop
from rigs.cameras.base import Camera
from rigs.device import Bench
from rigs.lights.base import Lights
from rigs.person import SimulatedPerson
from rigs.rig_file import RigFile
from rigs.simulator_link import SimulatorLink
from rigs.turntables.base import Turntable


@dataclass
class Rig:
    file: RigFile
    bench: Bench
    camera: Camera
    turntable: Turntable | None
    lights: list[Lights]
    backdrop: Backdrop | None

    def set_lamps(self, levels: Sequence[float]) -> None:
        """One level per lamp, in the rig file's order."""
        remaining = iter(levels)
        for controller in self.lights:
            controller.set([next(remaining) for _ in controller.settings.lamp_names])


@contextmanager
def open_bench(file: RigFile) -> Iterator[Bench]:
    if file.simulator_port is None:
        yield Bench()
        return
    with closing(SimulatorLink(file.simulator_port)) as simulator:
        simulator.now_s()
        yield Bench(SimulatedPerson(simulator), simulator.now_s, simulator=simulator)


@contextmanager
def open_rig(file: RigFile) -> Iterator[Rig]:
    """Open every device. However the block ends, the motor stops first and then the lights go off."""
    with open_bench(file) as bench, ExitStack() as devices, ExitStack() as motors:
        camera = devices.enter_context(file.camera.open(bench))
        bench.turntable = motors.enter_context(file.turntable.open(bench)) if file.turntable else None
        lights = [devices.enter_context(entry.open(bench)) for entry in file.lights]
        backdrop = devices.enter_context(file.backdrop.open(bench)) if file.backdrop else None
        yield Rig(file, bench, camera, bench.turntable, lights, backdrop)
