"""From the RIG argument of a command to a rig: a TOML file, `sim` or `sim:OBJECT`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from acquisition.plan import Setup
from engine.errors import InputError
from rigs.rig_file import RigFile, parse_rig, read_rig_file


@contextmanager
def named_rig(argument: str | Path, setup: Setup | None = None) -> Iterator[RigFile]:
    """The rig's description. A simulated rig runs for as long as the block does."""
    if isinstance(argument, str) and argument.partition(":")[0] == "sim":
        from firmware_sim.scene import SceneSettings, load_subject
        from firmware_sim.simulator import Hardware, Simulator

        subject = load_subject(argument.partition(":")[2] or None)
        with Simulator(subject, Hardware(scene=SceneSettings(top_down=setup == "top-down"))) as simulator:
            yield parse_rig(simulator.rig_file())
        return
    file = read_rig_file(Path(argument))
    if setup not in (None, file.setup):
        raise InputError(f"{argument} describes a {file.setup} rig. To change that, edit its `setup`.")
    yield file
